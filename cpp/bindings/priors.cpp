#include <pybind11/native_enum.h>

#include "bindings/bindings.hpp"
#include "evidence/ridge_laplace.hpp"
#include "priors/flat_evidence.hpp"
#include "priors/g_mixtures.hpp"

namespace bmakit {
namespace {

template <class Formula>
std::shared_ptr<GPrior> create_closed_form(double row_count, Formula formula) {
  return std::make_shared<ClosedForm<Formula>>(row_count, formula);
}

}  // namespace

void bind_priors(py::module_& module) {
  py::classh<Prior>(module, "Prior")
      .def(
          "compute_log_bayes_factor",
          [](const Prior& self, const Design& design, const std::vector<int>& model) {
            return self.compute_log_bayes_factor(design, model);
          },
          "design"_a, "model"_a, WithoutGil())
      .def_property_readonly("degrees_of_freedom", &Prior::get_degrees_of_freedom)
      .def(
          "get_degrees_of_freedom_at",
          [](const Prior& self, const Array<int>& sizes) {
            std::vector<double> values;
            for (const int size : to_vector(sizes))
              values.push_back(self.get_degrees_of_freedom_at(size));
            return to_array(values);
          },
          "sizes"_a);
  py::classh<FlatEvidence, Prior>(module, "FlatEvidence")
      .def(py::init<bool>(), "allows_singular_models"_a);
  py::classh<GPrior, Prior>(module, "GPrior")
      .def("log_bayes_factor_at", py::vectorize(&GPrior::compute_log_bayes_factor_at), "size"_a,
           "rss"_a);
  module.def(
      "create_fixed_g",
      [](double row_count, double g) {
        return create_closed_form(row_count, FixedShrinkage::from_g(row_count, g));
      },
      "row_count"_a, "g"_a);
  module.def(
      "create_information_criterion",
      [](double row_count, double size_penalty, bool uses_residual_df) -> std::shared_ptr<GPrior> {
        const FixedShrinkage formula{size_penalty, row_count / 2, 0};
        if (uses_residual_df) return std::make_shared<InformationCriterion>(row_count, formula);
        return create_closed_form(row_count, formula);
      },
      "row_count"_a, "size_penalty"_a, "uses_residual_df"_a = true);
  module.def(
      "create_local_empirical_bayes",
      [](double row_count) {
        return create_closed_form(row_count, LocalEmpiricalBayes{row_count - 1});
      },
      "row_count"_a);
  py::classh<FixedGWithGradient, GPrior>(module, "FixedGWithGradient")
      .def(py::init<double, double>(), "row_count"_a, "g"_a);

  py::native_enum<Hyperprior>(module, "Hyperprior", "enum.Enum")
      .value("HYPER_G", Hyperprior::kHyperG)
      .value("HYPER_G_N", Hyperprior::kHyperGN)
      .value("ZELLNER_SIOW", Hyperprior::kZellnerSiow)
      .value("ROBUST", Hyperprior::kRobust)
      .finalize();
  py::classh<MixtureSettings>(module, "MixtureSettings")
      .def(py::init<Hyperprior, double, bool>(), "hyperprior"_a, "tail"_a = 0.0,
           "use_laplace"_a = false);
  py::classh<GMixture, GPrior>(module, "GMixture")
      .def(py::init<double, int, MixtureSettings>(), "row_count"_a, "max_size"_a, "settings"_a);
  py::classh<FullBasedMixture, GMixture>(module, "FullBasedMixture")
      .def(py::init<double, int, double, MixtureSettings>(), "row_count"_a, "full_size"_a,
           "full_rss"_a, "settings"_a);

  py::classh<ConjugateRidge, Prior>(module, "ConjugateRidge")
      .def(py::init<double, double, double>(), "degrees_of_freedom"_a, "b0"_a, "ridge"_a);
  py::classh<StudentSettings>(module, "StudentSettings")
      .def(py::init<double, double, double, double>(), "degrees_of_freedom"_a, "inverse_df"_a,
           "variance"_a, "b0"_a);
  py::classh<StudentRidge, Prior>(module, "StudentRidge")
      .def(py::init<const Design&, StudentSettings>(), "design"_a, "settings"_a);
  py::classh<LaplaceRidge, Prior>(module, "LaplaceRidge", py::multiple_inheritance())
      .def(py::init<const Design&, StudentSettings>(), "design"_a, "settings"_a);
}

}  // namespace bmakit
