#include "enumeration/enumeration.hpp"

#include "bindings/bindings.hpp"

namespace bmakit {

void bind_enumeration(py::module_& module) {
  module.attr("MAX_ENUMERATED_TERM_COUNT") = subtree::kMaxTermCount;
  module.def("is_tree_eligible", Enumeration::is_tree_eligible, "term_column_counts"_a,
             "has_evaluator"_a);
  module.def("count_large_terms", Enumeration::count_large_terms, "term_column_counts"_a);
  py::classh<RidgeGrid>(module, "RidgeGrid")
      .def(py::init<double, std::vector<long>, double>(), "step"_a, "indices"_a,
           "log_negligible_weight"_a)
      .def_static("estimate_grid", &RidgeGrid::estimate_grid, "problem"_a, WithoutGil())
      .def_readonly("step", &RidgeGrid::step)
      .def_readonly("indices", &RidgeGrid::indices)
      .def_readonly("log_negligible_weight", &RidgeGrid::log_negligible_weight);

  py::classh<EnumerationSettings>(module, "EnumerationSettings")
      .def(py::init<int, std::vector<int>, std::uint64_t, double, std::optional<double>, int,
                    std::uint64_t, std::optional<RidgeGrid>>(),
           "model_capacity"_a, "order"_a, "first_mask"_a, "log_pruning_tolerance"_a,
           "min_listed_log_posterior"_a, "sample_capacity"_a, "sample_seed"_a, "grid"_a);
  bind_serialization(py::classh<PartialEnumeration>(module, "PartialEnumeration"))
      .def_property_readonly("moments", [](const PartialEnumeration& self) { return self.moments; })
      .def_readonly("log_pruned_mass", &PartialEnumeration::log_pruned_mass)
      .def_readonly("chunk_count", &PartialEnumeration::chunk_count)
      .def_property_readonly("threshold", [](const PartialEnumeration& self) {
        return self.models.top.get_threshold();
      });
  py::classh<Enumeration>(module, "Enumeration")
      .def(py::init<const Problem&, EnumerationSettings>(), "problem"_a, "settings"_a,
           py::keep_alive<1, 2>(), WithoutGil())
      .def_static("uses_tree", &Enumeration::uses_tree, "problem"_a)
      .def_property_readonly("chunk_count", &Enumeration::get_chunk_count)
      .def_property_readonly("total", &Enumeration::get_total)
      .def("estimate_visit_count", &Enumeration::estimate_visit_count, WithoutGil())
      .def("create_partial_result", &Enumeration::create_partial_result)
      .def("run_chunk", &Enumeration::run_chunk, "chunk"_a, WithoutGil())
      .def("merge_partial_result", &Enumeration::merge_partial_result, "partial_result"_a)
      .def("get_sample", &Enumeration::get_sample, WithoutGil())
      .def("get_top_models", &Enumeration::get_top_models, WithoutGil());
}

}  // namespace bmakit
