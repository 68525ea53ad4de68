// The last levels of a subtree, a block of leaves at a time.
#include <utility>

#include "enumeration/subtree_traversal.hpp"

namespace bmakit {

using namespace subtree;

namespace {

struct LeafWriter {
  double* rss;
  Vec* determinants;

  void operator()(int leaf, Vec value, Vec determinant) const {
    simd::store(rss + leaf * kLanes, value);
    determinants[leaf] = determinant;
  }
};

struct SingularLeafFilter {
  double* log_weights;

  void operator()(int leaf, Vec inflation) const {
    double* entry = log_weights + leaf * kLanes;
    simd::store(entry,
                inflation <= kSingularInflation ? simd::load(entry) : simd::broadcast(-kInfinity));
  }
};

struct LeafReader {
  const Vec* weights;
  const double *shrinkage, *shrinkage_variance, *variance_factor;

  void operator()(int leaf, Vec* moments) const {
    const int offset = leaf * kLanes;
    moments[kWeight] = weights[leaf];
    moments[kVarianceFactor] = weights[leaf] * simd::load(variance_factor + offset);
    moments[kMean] = -simd::load(shrinkage + offset);
    moments[get_covariance_offset(0)] = weights[leaf] * simd::load(shrinkage_variance + offset);
  }
};

}  // namespace

void SubtreeTraversal::visit_block(int max_size, std::uint64_t mask, Vec* result) {
  if (max_size == block_depth_) return visit_block_at(max_size, mask, result);
  visit_block_at<kBlockDepth, kMaxTruncatedSize>(max_size, mask, result);
}

template <int kDepth, int kMaxSize>
void SubtreeTraversal::visit_block_at(int max_size, std::uint64_t mask, Vec* result) {
  if constexpr (kMaxSize > 0) {
    if (kMaxSize > max_size)
      return visit_block_at<kDepth - (kMaxSize == kDepth), kMaxSize - 1>(max_size, mask, result);
  }
  using Block = LeafBlock<kDepth, kMaxSize>;
  const Leaves leaves = leaves_by_max_size_[kMaxSize];
  const Level& node = levels_[kDepth];
  const Vec* const factor = node.factor.data();
  if (problem_.model_prior.is_diluted) {
    Block::visit_leaves(node.unregularized_factor.data(), scratch_.data(), simd::broadcast(1), 0,
                        LeafWriter{batch_.rss.data(), unregularized_determinants_.data()});
  }
  Block::visit_leaves(factor, scratch_.data(), simd::broadcast(1), 0,
                      LeafWriter{batch_.rss.data(), determinants_.data()});

  // Sizes are clamped to `max_column_count`, the largest size at which every prior is defined.
  const Vec max_column_count = simd::broadcast(problem_.model_prior.max_column_count);
  Vec sizes[kMaxSize + 1];
  for (int size = 0; size <= kMaxSize; ++size)
    sizes[size] = simd::min(node.size + static_cast<double>(size), max_column_count);
  double* size_entry = batch_.size.data();
  for (const unsigned leaf : leaves)
    simd::store(std::exchange(size_entry, size_entry + kLanes), sizes[std::popcount(leaf)]);
  batch_.count = kLanes * static_cast<int>(leaves.size());
  problem_.prior->evaluate_batch(batch_, root_->ridge);
  for (std::size_t i = 0; i < inflation_state_count_; ++i) {
    Block::visit_inflations(factor, scratch_.data(), &node.inflation_states[i * (kDepth + 1)], 0,
                            SingularLeafFilter{batch_.log_weight.data()});
  }
  apply_heredity_constraints();
  if (order_prior_) add_order_factors();
  accumulate_block(leaves, mask, add_log_priors(leaves));

  const LeafReader reader{weights_.data(), batch_.shrinkage.data(),
                          batch_.shrinkage_variance.data(), batch_.variance_factor.data()};
  if (inflation_state_count_ == 0) {
    Block::template accumulate_moments<false>(factor, scratch_.data(), result, 0, reader);
  } else {
    Block::template accumulate_moments<true>(factor, scratch_.data(), result, 0, reader);
  }
}

void SubtreeTraversal::apply_heredity_constraints() {
  const simd::Bits bits = levels_[block_depth_].bits;
  const std::uint64_t block_mask = (1u << block_depth_) - 1;
  for (int bit = 0; bit < block_depth_; ++bit) {
    for (const auto [child, parents] : root_->heredity_constraints[bit]) {
      const Mask can_violate = ((bits & child) == (child & ~block_mask)) & ((bits & parents) == 0);
      if (!simd::any(can_violate)) continue;
      for (std::uint64_t leaf = 0; leaf <= block_mask; ++leaf) {
        if ((leaf & child) != (child & block_mask) || (leaf & parents) != 0) continue;
        double* const entry = &batch_.log_weight[leaf * kLanes];
        simd::store(entry, can_violate ? simd::broadcast(-kInfinity) : simd::load(entry));
      }
    }
  }
}

void SubtreeTraversal::add_order_factors() {
  const Level& node = levels_[block_depth_];
  for (int lane = 0; lane < kLanes; ++lane) {
    if (node.log_weight[lane] > -kInfinity)
      order_prior_->add_log_factors(node.bits[lane], 1 << block_depth_, &batch_.log_weight[lane]);
  }
}

// Adds the model prior and determinant terms to the leaves' log weights, and returns the maximum.
double SubtreeTraversal::add_log_priors(Leaves leaves) {
  const Level& node = levels_[block_depth_];
  std::array<Vec, kBlockDepth + 1> log_prior_by_size;
  for (int size = 0; size <= std::popcount(leaves.back()); ++size) {
    for (int lane = 0; lane < kLanes; ++lane) {
      log_prior_by_size[size][lane] =
          problem_.model_prior.log_prior_by_size[static_cast<int>(node.term_count[lane]) + size];
    }
    log_prior_by_size[size] +=
        node.size > static_cast<double>(problem_.model_prior.max_column_count - size)
            ? simd::broadcast(-kInfinity)
            : node.log_weight;
  }
  double* const log_weights = batch_.log_weight.data();
  const bool has_ridge = root_->ridge > 0, is_diluted = problem_.model_prior.is_diluted;
  Vec max_log_weight = simd::broadcast(-kInfinity);
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    Vec log_weight = simd::load(log_weights + i * kLanes) +
                     log_prior_by_size[std::popcount(leaves[i])] + leaf_log_odds_[leaves[i]];
    if (has_ridge) log_weight -= 0.5 * simd::log(determinants_[i]);
    if (is_diluted) log_weight += simd::log(unregularized_determinants_[i]);
    simd::store(log_weights + i * kLanes, log_weight);
    max_log_weight = simd::max(max_log_weight, log_weight);
  }
  return simd::reduce_max(max_log_weight);
}

void SubtreeTraversal::accumulate_block(Leaves leaves, std::uint64_t mask, double max_log_weight) {
  constexpr double kRescaleThreshold = 50;
  if (max_log_weight > log_scale_ + kRescaleThreshold) rescale_weights(max_log_weight);
  const int leaf_count = static_cast<int>(leaves.size());
  const double* const log_weights = batch_.log_weight.data();
  const double log_scale = log_scale_;
  for (int leaf = 0; leaf < leaf_count; ++leaf)
    weights_[leaf] = simd::exp_or_zero(simd::load(log_weights + leaf * kLanes) - log_scale);

  if (has_gradient_statistic_) {
    for (int leaf = 0; leaf < leaf_count; ++leaf)
      gradient_sum_ += weights_[leaf] * simd::load(&batch_.gradient_statistic[leaf * kLanes]);
  }

  if (!model_weights_.empty()) {
    for (int leaf = 0; leaf < leaf_count; ++leaf)
      model_weights_[mask + leaves[leaf]] += weights_[leaf];
  } else {
    const simd::Bits bits = levels_[block_depth_].bits;
    if (models_->top.might_accept(max_log_weight)) {
      for (int leaf = 0; leaf < leaf_count; ++leaf)
        models_->top.try_insert(simd::load(log_weights + leaf * kLanes), bits + leaves[leaf]);
    }
    if (models_->sample && models_->sample->might_accept(max_log_weight))
      models_->sample->try_insert_block(leaves, bits, log_weights, weights_.data(), log_scale);
  }

  Vec* const size_weights = &size_weights_[std::popcount(mask)];
  for (int leaf = 0; leaf < leaf_count; ++leaf)
    size_weights[std::popcount(leaves[leaf])] += weights_[leaf];

  if (leaf_count < 1 << block_depth_) {
    for (int leaf = 0; leaf < leaf_count; ++leaf) {
      for (unsigned bits = leaves[leaf]; bits != 0; bits &= bits - 1)
        inclusion_weights_[std::countr_zero(bits)] += weights_[leaf];
    }
    return;
  }

  // The upper half of the leaves includes the highest column. Adding it to the lower half
  // marginalises that column.
  std::array<Vec, kBlockLeaves / 2> folded;
  const Vec* source = weights_.data();
  for (int column = block_depth_ - 1; column >= 0; --column, source = folded.data()) {
    const int half = 1 << column;
    Vec sum{};
    for (int i = 0; i < half; ++i) {
      sum += source[half + i];
      folded[i] = source[i] + source[half + i];
    }
    inclusion_weights_[column] += sum;
  }
}

void SubtreeTraversal::rescale_weights(double log_scale) {
  const Vec factor = simd::exp_or_zero(simd::broadcast(log_scale_ - log_scale));
  log_scale_ = log_scale;
  gradient_sum_ *= factor;
  for (int t = block_depth_ + 1; t <= depth_; ++t)
    scale_moments(levels_[t].included.data(), levels_[t - 1].column_count, factor);
  for (auto* sums : {&inclusion_weights_, &size_weights_, &model_weights_}) {
    for (Vec& sum : *sums) sum *= factor;
  }
}

}  // namespace bmakit
