#include "bindings/bindings.hpp"
#include "mode_search/local_mode_search.hpp"
#include "mode_search/size_tempering.hpp"
#include "mode_search/stepwise_candidates.hpp"

namespace bmakit {

void bind_mode_search(py::module_& module) {
  using Model = const std::vector<int>&;
  module.def("find_correlated_groups", find_correlated_groups, "design"_a, "threshold"_a,
             "cancellation_token"_a, WithoutGil());
  py::classh<CorrelationStructure>(module, "CorrelationStructure")
      .def(py::init<const Design&, int, const CancellationToken&>(), "design"_a, "row_count"_a,
           "cancellation_token"_a, WithoutGil())
      .def_readonly("is_collinear", &CorrelationStructure::is_collinear);
  module.def(
      "find_stepwise_candidates",
      [](const Problem& problem, const CorrelationStructure& structure, Model mode, double rss,
         int row_count) {
        return find_stepwise_candidates(problem, structure, mode, rss, row_count);
      },
      "problem"_a, "structure"_a, "mode"_a, "rss"_a, "row_count"_a, WithoutGil());

  py::classh<LocalMode>(module, "LocalMode")
      .def_readonly("columns", &LocalMode::columns)
      .def_readonly("ridge", &LocalMode::ridge)
      .def_readonly("rss", &LocalMode::rss)
      .def_readonly("log_posterior", &LocalMode::log_posterior)
      .def_readonly("log_mass", &LocalMode::log_mass)
      .def_property_readonly("inclusion_probabilities",
                             make_array_getter(&LocalMode::inclusion_probabilities));
  py::classh<GreedyAscent>(module, "GreedyAscent")
      .def(py::init<const Problem&, double>(), "problem"_a, "ridge"_a, py::keep_alive<1, 2>(),
           WithoutGil())
      .def(
          "find_mode_from",
          [](GreedyAscent& self, Model start) {
            self.move_to(start);
            return self.find_mode();
          },
          "start"_a, WithoutGil())
      .def(
          "compute_barrier",
          [](GreedyAscent& self, Model target, double log_ratio, double limit) {
            return self.compute_barrier(target, log_ratio, limit);
          },
          "target"_a, "log_ratio"_a, "limit"_a, WithoutGil());

  py::classh<ModeJump>(module, "ModeJump")
      .def_readonly("flips", &ModeJump::flips)
      .def_readonly("log_ratio", &ModeJump::log_ratio)
      .def_readonly("barrier", &ModeJump::barrier);
  py::classh<RareJump>(module, "RareJump")
      .def_readonly("flips", &RareJump::flips)
      .def_readonly("probability", &RareJump::probability)
      .def_readonly("columns", &RareJump::columns)
      .def_readonly("squared_shifts", &RareJump::squared_shifts);
  module.def(
      "find_mode_jumps",
      [](const Problem& problem, const CorrelationStructure& structure, GreedyAscent& ascent,
         int row_count) {
        const LocalModeSearch search(problem, structure, ascent, row_count);
        return std::tuple(search.jumps, search.rare_jumps, search.starts);
      },
      "problem"_a, "structure"_a, "ascent"_a, "row_count"_a, WithoutGil());
  module.def(
      "search_larger_models",
      [](const Problem& problem, const WorkingSetSettings& settings, Model start, double ridge,
         double mean_term_count, std::uint64_t seed) {
        return search_larger_models(problem, settings, start, ridge, mean_term_count, seed);
      },
      "problem"_a, "settings"_a, "start"_a, "ridge"_a, "mean_term_count"_a, "seed"_a, WithoutGil());
}

}  // namespace bmakit
