#include "bindings/bindings.hpp"
#include "platform/supported_builds.hpp"

PYBIND11_MODULE(BMAKIT_MODULE, module) {
  module.def("get_supported_builds", bmakit::get_supported_builds);
  bmakit::bind_linalg(module);
  bmakit::bind_priors(module);
  bmakit::bind_problem(module);
  bmakit::bind_families(module);
  bmakit::bind_sampling(module);
  bmakit::bind_mode_search(module);
  bmakit::bind_enumeration(module);
  bmakit::bind_prediction(module);
}
