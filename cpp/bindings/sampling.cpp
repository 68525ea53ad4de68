#include <pybind11/typing.h>

#include "bindings/bindings.hpp"
#include "sampling/pooled_chains.hpp"
#include "sampling/without_replacement_sampler.hpp"

namespace bmakit {
namespace {

py::typing::Dict<py::str, py::int_> to_named_counts(const Chain::Counts& counts) {
  py::dict named_counts;
  for (int move = 0; move < Chain::kMoveCount; ++move)
    named_counts[Chain::kMoveNames[move]] = counts[move];
  return named_counts;
}

void bind_chain(py::module_& module) {
  module.attr("MOVE_NAMES") = Chain::kMoveNames;
  using Count = std::int64_t;
  py::classh<StatisticsCapacity>(module, "StatisticsCapacity")
      .def(py::init<int, int, int, int>(), "model_count"_a, "distinct_hash_count"_a,
           "batch_count"_a, "trace_length"_a);
  py::classh<GibbsSettings>(module, "GibbsSettings")
      .def(py::init<double, std::vector<double>, std::vector<double>>(), "spike"_a,
           "pseudo_means"_a, "pseudo_sds"_a);
  py::classh<ChainSettings>(module, "ChainSettings")
      .def(py::init<double, double, RaggedArray, bool, std::optional<GibbsSettings>, Count, Count,
                    Count, StatisticsCapacity>(),
           "group_probability"_a, "swap_probability"_a, "groups"_a, "is_systematic_scan"_a,
           "gibbs"_a, "ridge_interval"_a, "conditional_interval"_a, "round_length"_a, "capacity"_a)
      .def_readwrite("min_early_rejection_term_count",
                     &ChainSettings::min_early_rejection_term_count)
      .def_readonly("capacity", &ChainSettings::capacity);
  py::classh<IndependenceProposal>(module, "IndependenceProposal")
      .def(py::init<>())
      .def(py::init([](const Problem& problem, const RaggedArray& models,
                       const std::vector<double>& log_posteriors) {
             return IndependenceProposal(problem.model_prior, models, log_posteriors);
           }),
           "problem"_a, "models"_a, "log_posteriors"_a);
  py::classh<ModeTransition>(module, "ModeTransition")
      .def(py::init<RaggedArray, std::vector<double>, std::vector<double>>(), "terms"_a, "first"_a,
           "second"_a);
  py::classh<WorkingSetSettings>(module, "WorkingSetSettings")
      .def(py::init<std::vector<int>, std::vector<double>, int, int, int, int>(), "columns"_a,
           "pips"_a, "slot_count"_a, "sweep_count"_a, "replace_count"_a, "scan_interval"_a);
  py::classh<AdaptiveMoves>(module, "AdaptiveMoves")
      .def(py::init<Count, Count, RaggedArray, IndependenceProposal, Count,
                    std::vector<ModeTransition>>(),
           "replace_interval"_a, "mode_jump_interval"_a, "mode_jumps"_a, "independence_proposal"_a,
           "transition_interval"_a = 0, "transitions"_a = py::list())
      .def_readwrite("working_set", &AdaptiveMoves::working_set);
  py::classh<Trace>(module, "Trace")
      .def_readonly("stride", &Trace::stride)
      .def_readonly("observed_count", &Trace::observed_count)
      .def_readonly("models", &Trace::models)
      .def_property_readonly("hashes", make_array_getter(&Trace::hashes))
      .def_property_readonly("log_posteriors", make_array_getter(&Trace::log_posteriors));

  bind_serialization(py::classh<Chain>(module, "Chain"))
      .def(py::init<const Problem&, ChainSettings, std::uint64_t, const std::vector<int>&>(),
           "problem"_a, "settings"_a, "seed"_a, "start"_a, py::keep_alive<1, 2>(), WithoutGil())
      .def(
          "move_to",
          [](Chain& self, const std::vector<int>& model, double ridge) {
            self.move_to(model, ridge);
          },
          "model"_a, "ridge"_a, WithoutGil())
      .def("start_recording", &Chain::start_recording, WithoutGil())
      .def("advance", &Chain::advance, "proposal_count"_a, WithoutGil())
      .def("set_adaptive_moves", &Chain::set_adaptive_moves, "moves"_a, WithoutGil())
      .def_property_readonly(
          "replacement_weights",
          [](const Chain& self) { return to_array(self.get_replacement_weights()); })
      .def_property_readonly("visit_totals",
                             [](const Chain& self) { return self.get_statistics().visit_totals; })
      .def_property_readonly(
          "proposed_by_move",
          [](const Chain& self) { return to_named_counts(self.get_proposed_counts()); })
      .def_property_readonly(
          "accepted_by_move",
          [](const Chain& self) { return to_named_counts(self.get_accepted_counts()); })
      .def_property_readonly("tableau", &Chain::get_tableau)
      .def_property_readonly("trace", [](const Chain& self) { return self.get_statistics().trace; })
      .def_property_readonly(
          "batch_means",
          [](const Chain& self) { return self.get_statistics().batches.compute_means(); })
      .def_property_readonly("fractional_batch_count",
                             [](const Chain& self) {
                               return self.get_statistics().batches.get_fractional_batch_count();
                             })
      .def_property_readonly("size_visits", [](const Chain& self) {
        return to_array(self.get_statistics().size_visits);
      });

  module.def("pool_moments", pool_moments, "chains"_a);
  py::classh<PooledModels>(module, "PooledModels")
      .def(py::init<const Problem&, const std::vector<const Chain*>&, StatisticsCapacity>(),
           "problem"_a, "chains"_a, "capacity"_a, WithoutGil())
      .def_readonly("top_models", &PooledModels::top_models)
      .def_readonly("visits", &PooledModels::visits)
      .def_readonly("distinct_count", &PooledModels::distinct_count)
      .def_readonly("is_distinct_count_exact", &PooledModels::is_distinct_count_exact);
}

}  // namespace

void bind_sampling(py::module_& module) {
  bind_chain(module);
  py::classh<WithoutReplacementSampler::SampleBatch>(module, "SampleBatch")
      .def_readonly("models", &WithoutReplacementSampler::SampleBatch::models)
      .def_readonly("attempt_count", &WithoutReplacementSampler::SampleBatch::attempt_count)
      .def_property_readonly(
          "log_sampling_probabilities",
          make_array_getter(&WithoutReplacementSampler::SampleBatch::log_sampling_probabilities));
  py::classh<WithoutReplacementSampler>(module, "WithoutReplacementSampler")
      .def(py::init<const Problem&, std::vector<int>, std::size_t, std::uint64_t>(), "problem"_a,
           "order"_a, "capacity"_a, "seed"_a, py::keep_alive<1, 2>())
      .def("draw_models", &WithoutReplacementSampler::draw_models, "probabilities"_a, "count"_a,
           "max_attempt_count"_a, WithoutGil());
}

}  // namespace bmakit
