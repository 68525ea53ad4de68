// Upper bounds on a subtree's mass, and the accounting of the pruning tolerance.
#include "enumeration/subtree_traversal.hpp"

namespace bmakit {

using namespace subtree;

// A node may use its models' fraction of the tolerance, and a part of what earlier nodes left
// unused. No model of the node has a lower RSS than the largest, and the minimum RSS is known for
// up to one added column.
[[gnu::noinline]] int SubtreeTraversal::prune_node(int t, bool may_truncate) {
  // A node this many levels below the top may use all of the unused tolerance.
  constexpr int kFullUseLevelCount = 8;
  const Level& node = levels_[t];
  const double model_count = kLanes * static_cast<double>(std::uint64_t{1} << t);
  const int excess_level_count = std::max(depth_ - t - kFullUseLevelCount, 0);
  const double limit =
      model_count + unused_tolerance_ / static_cast<double>(std::uint64_t{1} << excess_level_count);

  const auto [null_rss, min_single_column_rss] =
      t == kBlockDepth && node.column_count == t
          ? compute_small_model_rss(node.factor.data(), Constant<kBlockDepth>{})
          : compute_small_model_rss(node.factor.data(), node.column_count);
  for (int j = 0; j <= t; ++j) {
    simd::store(&bounds_.rss[j * kLanes], j == 0 ? null_rss
                                          : j == 1 && t <= single_column_term_count_
                                              ? min_single_column_rss
                                              : node.factor.back());
  }
  const auto [max_size, mass] = bound_large_models(t, limit);
  if (max_size >= 0 && !(may_truncate && max_size <= kMaxTruncatedSize)) {
    if (t == block_depth_) unused_tolerance_ += model_count;
    return t;
  }
  pruned_mass_ += mass;
  unused_tolerance_ += model_count - mass;
  return max_size;
}

// Returns the least size such that the models that add more terms have a mass of at most `limit`,
// and a bound on that mass. `bounds_.rss` has a lower bound for each size, and no model has a
// smaller determinant than the smallest.
std::pair<int, double> SubtreeTraversal::bound_large_models(int t, double limit) {
  const Level& node = levels_[t];
  const ModelPrior& model_prior = problem_.model_prior;
  bounds_.count = (t + 1) * kLanes;
  for (int j = 0; j <= t; ++j) {
    simd::store(&bounds_.size[j * kLanes],
                simd::min(node.size + static_cast<double>(j),
                          simd::broadcast(model_prior.max_column_count)));
  }
  problem_.prior->evaluate_batch(bounds_, root_->ridge);

  Vec log_node_bound = node.log_weight - log_tolerance_unit_;
  const double* log_priors[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    log_priors[lane] = &model_prior.log_prior_by_size[static_cast<int>(node.term_count[lane])];
    if (order_prior_) log_node_bound[lane] += order_prior_->compute_log_bound(node.bits[lane]);
  }
  constexpr double kMaxLogMass = 100;  // above any `limit`, and in the domain of exp
  const double max_log_mass =
      std::min(kMaxLogMass, root_->max_pruned_log_posterior - log_tolerance_unit_);
  double mass = 0;
  for (int j = t; j >= 0; --j) {
    Vec log_mass;
    for (int lane = 0; lane < kLanes; ++lane) log_mass[lane] = log_priors[lane][j];
    log_mass +=
        simd::load(&bounds_.log_weight[j * kLanes]) + log_node_bound + root_->log_subset_odds[t][j];
    const double next_mass = mass + simd::sum(simd::exp_or_zero(log_mass));
    if (simd::any(log_mass >= max_log_mass) || !(next_mass <= limit)) return {j, mass};
    mass = next_mass;
  }
  return {-1, mass};
}

}  // namespace bmakit
