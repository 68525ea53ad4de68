// The statistics of several chains, merged in chain order.
#pragma once

#include "posterior/model_list.hpp"
#include "sampling/chain.hpp"

namespace bmakit {

// `chains` must have equal lengths.
inline PosteriorMoments pool_moments(const std::vector<const Chain*>& chains) {
  PosteriorMoments pooled = chains.front()->get_statistics().moments;
  for (std::size_t c = 1; c < chains.size(); ++c) {
    pooled.mix_with(chains[c]->get_statistics().moments, c / (c + 1.0), 1 / (c + 1.0));
  }
  // The estimator of `SubstituteGroups` is unbiased, but not bounded by one.
  for (double& inclusion : pooled.inclusion) inclusion = std::min(inclusion, 1.0);
  for (const Chain* chain : chains) pooled.diverged_model.merge(chain->get_diverged_model());
  return pooled;
}

struct PooledModels {
  PooledModels(const Problem& problem, const std::vector<const Chain*>& chains,
               StatisticsCapacity capacity) {
    std::size_t entry_count = 1;
    for (const Chain* chain : chains)
      entry_count += chain->get_statistics().models.get_entries().size();
    VisitedModels visited(entry_count, 0);
    DistinctCounter counter(capacity.distinct_hash_count * chains.size());
    for (const Chain* chain : chains) {
      visited.merge(chain->get_statistics().models);
      counter.merge(chain->get_statistics().distinct);
    }
    visited.prune(capacity.model_count);
    for (const VisitedModels::Entry& entry : visited.get_entries()) {
      top_models.add(problem, visited.get_model(entry), entry.log_posterior);
      visits.push_back(entry.visits);
    }
    top_models.recompute_evidence(problem);
    distinct_count = counter.estimate_count();
    is_distinct_count_exact = counter.is_exact();
  }

  ModelList top_models;
  std::vector<std::array<std::int64_t, 2>> visits;
  double distinct_count;
  bool is_distinct_count_exact;
};

}  // namespace bmakit
