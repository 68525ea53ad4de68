// The statistics of one chain. They observe a kernel, and are independent of the moves.
#pragma once

#include "posterior/posterior_moments.hpp"
#include "sampling/batch_means.hpp"
#include "sampling/distinct_counter.hpp"
#include "sampling/metropolis_kernel.hpp"
#include "sampling/trace.hpp"
#include "sampling/visited_models.hpp"

namespace bmakit {

struct StatisticsCapacity {
  int model_count, distinct_hash_count, batch_count, trace_length;
};

// Each column's moments given all other inclusion indicators, for the length of `moments`.
void compute_conditional_moments(const FullConditionals& conditionals, const Tableau& tableau,
                                 PosteriorMoments& moments);

// Models are weighted either by their holding times, or equally as draws; not both in one run.
class ChainStatistics {
 public:
  ChainStatistics(const Problem& problem, StatisticsCapacity capacity);

  // Records that the chain moved to `state` at `time`.
  void record_visit(const ModelState& state, std::int64_t time) {
    accumulate_holding_time(time);
    set_state(state);
  }
  void accumulate_holding_time(std::int64_t time) {
    add_visits(time - std::exchange(last_update_time_, time));
  }

  void record_draw(const ModelState& state) {
    set_state(state);
    add_visits(1);
    record_trace(state);
  }
  void record_trace(const ModelState& state) {
    trace.try_add(state.columns, state.hash, state.log_posterior);
  }

  void end_round() { parity_ ^= 1; }

  // Averages the conditional moments (Rao-Blackwellisation).
  void record_moments(const PosteriorMoments& conditional_moments);

  void archive(Archive& archive);

  PosteriorMoments moments;
  BatchMeans batches;
  VisitedModels models;
  DistinctCounter distinct;
  Trace trace;
  std::vector<std::int64_t> size_visits;
  std::array<std::int64_t, 2> visit_totals{};  // in even rounds, and in odd ones
  std::int64_t conditional_count = 0;

 private:
  void set_state(const ModelState& state) {
    size_ = state.term_count;
    entry_index_ = models.record_visit(state.hash, state.log_posterior, state.columns);
    distinct.add(state.hash);
  }
  void add_visits(std::int64_t count) {
    size_visits[size_] += count;
    visit_totals[parity_] += count;
    if (entry_index_ >= 0) models.add_visits(entry_index_, parity_, count);
  }

  std::int64_t last_update_time_ = 0;
  int size_ = 0, entry_index_ = -1, parity_ = 0;
};

}  // namespace bmakit
