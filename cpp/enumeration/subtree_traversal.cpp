#include "enumeration/subtree_traversal.hpp"

#include <utility>

#include "special/numerics.hpp"

namespace bmakit {

using namespace subtree;

namespace {

// Not inlined, so that their large stack frames are not part of the recursion.
[[gnu::noinline]] void exclude_column_noinline(const Vec* factor, Vec* child, int r) {
  exclude_column(factor, child, r);
}
[[gnu::noinline]] void merge_moments_noinline(const Vec* factor, const Vec* included,
                                              const Vec* excluded, Vec* result, int r) {
  merge_moments<true>(factor, included, excluded, result, r);
}

}  // namespace

SubtreeTraversal::SubtreeTraversal(const Problem& problem, const TreeRoot& root, int depth)
    : problem_(problem),
      term_count_(root.tree_term_count),
      column_count_(static_cast<int>(root.scales.size())),
      depth_(depth),
      has_gradient_statistic_(problem.prior->has_gradient_statistic()),
      levels_(term_count_ + 1),
      scratch_(get_scratch_length(kBlockDepth)),
      root_moments_(get_moments_length(column_count_)),
      zero_moments_(root_moments_),
      buffers_{root_moments_, root_moments_},
      batch_(kLanes * kBlockLeaves),
      bounds_(kLanes * (term_count_ + 1)),
      lane_moments_(round_up(problem.design->get_column_count())) {
  const RaggedArray& terms = root.terms;
  while (single_column_term_count_ < term_count_ && terms[single_column_term_count_].size() == 1)
    ++single_column_term_count_;
  block_depth_ = std::min({depth, single_column_term_count_, kBlockDepth});
  for (int t = block_depth_; t <= term_count_; ++t) {
    Level& level = levels_[t];
    level.column_count = t > 0 ? terms.end_offsets[t - 1] : 0;
    level.factor.resize(get_factor_length(level.column_count));
    if (problem.model_prior.is_diluted) level.unregularized_factor = level.factor;
    level.included = level.excluded = std::vector<Vec>(get_moments_length(level.column_count - 1));
  }
  for (unsigned leaf = 0; leaf < 1u << block_depth_; ++leaf) {
    for (int size = std::popcount(leaf); size <= block_depth_; ++size)
      leaves_by_max_size_[size].push_back(leaf);
  }
}

void SubtreeTraversal::run_subtrees(const std::vector<TreeRoot>& roots, std::uint64_t first,
                                    std::vector<PosteriorMoments>& total_moments,
                                    KeptModels& models) {
  first_subtree_ = first;
  models_ = &models;
  log_scale_ = std::numeric_limits<double>::lowest();
  model_weights_.assign(roots.size() > 1 ? std::size_t{1} << depth_ : 0, Vec{});
  for (std::size_t i = 0; i < roots.size(); ++i) {
    problem_.cancellation_token->throw_if_cancelled();
    initialize_root(roots[i]);
    if (visit_node(term_count_, 0, root_moments_.data()))
      merge_lane_moments(root_moments_.data(), total_moments[i]);
    log_pruned_mass_ = log_add_exp(log_pruned_mass_, log_tolerance_unit_ + std::log(pruned_mass_));
  }
  const simd::Bits prefixes =
      make_consecutive_keys(first) << depth_ | roots.front().large_term_mask;
  for (std::size_t mask = 0; mask < model_weights_.size(); ++mask) {
    models.try_insert(model_weights_[mask] > 1e-300 ? simd::log(model_weights_[mask]) + log_scale_
                                                    : simd::broadcast(-kInfinity),
                      prefixes | mask);
  }
}

void SubtreeTraversal::initialize_root(const TreeRoot& root) {
  root_ = &root;
  if (problem_.model_prior.is_by_order() && !order_prior_)
    order_prior_.emplace(problem_.model_prior.order_prior, root);
  inflation_state_count_ = root.inflation_states.size() / (column_count_ + 1);
  inclusion_weights_.assign(term_count_, Vec{});
  size_weights_.assign(depth_ + 1, Vec{});
  gradient_sum_ = Vec{};
  log_tolerance_unit_ = root.log_pruning_tolerance - root.terms.size() * std::numbers::ln2;
  pruned_mass_ = unused_tolerance_ = 0;
  // Constraints and order factors index a full block.
  can_truncate_blocks_ = block_depth_ == kBlockDepth && !order_prior_ &&
                         problem_.model_prior.heredity_constraints.size() == 0;
  leaf_log_odds_[0] = 0;
  for (unsigned leaf = 1; leaf < 1u << block_depth_; ++leaf) {
    leaf_log_odds_[leaf] =
        leaf_log_odds_[leaf & (leaf - 1)] + root.log_odds[std::countr_zero(leaf)];
  }
  for (int t = block_depth_; t < term_count_; ++t)
    levels_[t].inflation_states.resize(inflation_state_count_ * (levels_[t].column_count + 1));
  Level& root_level = levels_[term_count_];
  root_level.inflation_states.resize(root.inflation_states.size());
  const auto broadcast_value = [](double value) { return simd::broadcast(value); };
  std::ranges::transform(root.factor, root_level.factor.begin(), broadcast_value);
  std::ranges::transform(root.unregularized_factor, root_level.unregularized_factor.begin(),
                         broadcast_value);
  std::ranges::transform(root.inflation_states, root_level.inflation_states.begin(),
                         broadcast_value);
  root_level.size = simd::broadcast(static_cast<double>(root.forced_rows.rows()));
  root_level.term_count = simd::broadcast(std::popcount(root.large_term_mask));
  root_level.bits = simd::Bits{} + root.large_term_mask;
  root_level.log_weight = make_consecutive_keys(first_subtree_) >> (term_count_ - depth_) == 0
                              ? simd::broadcast(root.log_weight)
                              : simd::broadcast(-kInfinity);
}

// Returns the sum of the term's log pivots if `with_log_det`, and otherwise zero.
Vec SubtreeTraversal::advance_factor(const std::vector<Vec>& factor, std::vector<Vec>& child, int t,
                                     Mask include_mask, bool with_log_det) {
  const int parent_column_count = levels_[t].column_count,
            child_column_count = levels_[t - 1].column_count;
  const Vec* source = factor.data();
  for (int r = parent_column_count; r > child_column_count && simd::any(~include_mask); --r) {
    Vec* const target = r == child_column_count + 1 ? child.data() : buffers_[r % 2].data();
    exclude_column_noinline(std::exchange(source, target), target, r);
  }
  Vec log_det{};
  if (!simd::any(include_mask)) return log_det;
  source = factor.data();
  for (int r = parent_column_count; r > child_column_count; source = include_column(source, r--)) {
    if (with_log_det) log_det += simd::log(source[0]);
  }
  for (std::size_t i = 0; i < child.size(); ++i) child[i] = include_mask ? source[i] : child[i];
  return log_det;
}

void SubtreeTraversal::advance_inflation_states(int t, Mask include_mask) {
  const int parent_column_count = levels_[t].column_count,
            child_column_count = levels_[t - 1].column_count;
  for (std::size_t i = 0; i < inflation_state_count_; ++i) {
    const Vec *factor = levels_[t].factor.data(),
              *source = &levels_[t].inflation_states[i * (parent_column_count + 1)];
    for (int r = parent_column_count; r > child_column_count;
         factor = include_column(factor, r--)) {
      Vec* const target = r == child_column_count + 1 ? &levels_[t - 1].inflation_states[i * r]
                                                      : buffers_[r % 2].data();
      advance_inflation_state(factor, std::exchange(source, target), target, r, include_mask);
    }
  }
}

void SubtreeTraversal::enter_child(int t, Mask include_mask) {
  const ModelPrior& model_prior = problem_.model_prior;
  const Level& node = levels_[t];
  Level& child = levels_[t - 1];
  Vec log_weight_delta =
      root_->log_odds[t - 1] -
      0.5 * advance_factor(node.factor, child.factor, t, include_mask, root_->ridge > 0);
  if (model_prior.is_diluted)
    log_weight_delta += advance_factor(node.unregularized_factor, child.unregularized_factor, t,
                                       include_mask, true);
  advance_inflation_states(t, include_mask);
  child.size = include_mask
                   ? node.size + static_cast<double>(node.column_count - child.column_count)
                   : node.size;
  child.term_count = include_mask ? node.term_count + 1 : node.term_count;
  child.bits = include_mask ? node.bits | std::uint64_t{1} << (t - 1) : node.bits;

  Mask forbidden = (child.size > static_cast<double>(model_prior.max_column_count)) |
                   (child.term_count > static_cast<double>(model_prior.max_term_count));
  for (const TreeRoot::HeredityConstraint& constraint : root_->heredity_constraints[t - 1])
    forbidden |= (child.bits & (constraint.child | constraint.parents)) == constraint.child;
  child.log_weight = forbidden      ? simd::broadcast(-kInfinity)
                     : include_mask ? node.log_weight + log_weight_delta
                                    : node.log_weight;
}

Mask SubtreeTraversal::get_fixed_bit(int t) const {
  return (make_consecutive_keys(first_subtree_) >> (t - 1 - depth_) & 1) == 1;
}

double SubtreeTraversal::estimate_visit_count(const TreeRoot& root, Random& random) {
  first_subtree_ = 0;
  initialize_root(root);
  double path_count = 1;
  for (int t = term_count_; t > block_depth_; --t) {
    if (t > depth_ && std::uint64_t{1} << (t - depth_) <= kLanes) {
      enter_child(t, get_fixed_bit(t));
      continue;
    }
    Mask unpruned_branches[2];
    int count = 0;
    for (const Mask include_mask : {Mask{}, ~Mask{}}) {
      enter_child(t, include_mask);
      unused_tolerance_ = 0;
      if (!is_empty(t - 1) &&
          (root.log_pruning_tolerance == -kInfinity || prune_node(t - 1, false) >= 0))
        unpruned_branches[count++] = include_mask;
    }
    if (count == 0) return 0;
    path_count *= count;
    enter_child(t, unpruned_branches[random.draw_index(count)]);
  }
  return path_count * (kLanes << block_depth_);
}

bool SubtreeTraversal::visit_node(int t, std::uint64_t mask, Vec* result) {
  constexpr int kMinCancellableColumnCount = 12;
  Level& node = levels_[t];
  if (node.column_count >= kMinCancellableColumnCount)
    problem_.cancellation_token->throw_if_cancelled();
  if (is_empty(t)) return false;
  const int max_size = root_->log_pruning_tolerance > -kInfinity && t <= depth_
                           ? prune_node(t, t == kBlockDepth && can_truncate_blocks_)
                           : t;
  if (max_size < 0) return false;
  if (t == block_depth_) {
    visit_block(max_size, mask, result);
    return true;
  }
  if (t > depth_) {
    const Mask include_mask = get_fixed_bit(t);
    enter_child(t, include_mask);
    if (!visit_node(t - 1, mask, node.included.data())) return false;
    node.excluded = node.included;
    const Vec included_fraction = include_mask ? simd::broadcast(1) : Vec{};
    scale_moments(node.included.data(), levels_[t - 1].column_count, included_fraction);
    scale_moments(node.excluded.data(), levels_[t - 1].column_count, 1 - included_fraction);
  } else {
    enter_child(t, ~Mask{});
    const bool has_included =
        visit_node(t - 1, mask | std::uint64_t{1} << (t - 1), node.included.data());
    enter_child(t, Mask{});
    const bool has_excluded = visit_node(t - 1, mask, node.excluded.data());
    if (!has_included && !has_excluded) return false;
    if (!has_included) std::ranges::fill(node.included, Vec{});
    if (!has_excluded) std::ranges::fill(node.excluded, Vec{});
  }
  inclusion_weights_[t - 1] += node.included[kWeight];
  merge_children(t, result);
  return true;
}

// All but the first of a term's columns are merged with an empty sibling.
void SubtreeTraversal::merge_children(int t, Vec* result) {
  Level& node = levels_[t];
  const Vec* const end = node.factor.data() + node.factor.size();
  for (int r = levels_[t - 1].column_count + 1; r < node.column_count; ++r) {
    merge_moments_noinline(end - get_factor_length(r), node.included.data(), zero_moments_.data(),
                           buffers_[0].data(), r);
    merge_moments_noinline(end - get_factor_length(r), zero_moments_.data(), node.excluded.data(),
                           buffers_[1].data(), r);
    std::copy_n(buffers_[0].data(), get_moments_length(r), node.included.data());
    std::copy_n(buffers_[1].data(), get_moments_length(r), node.excluded.data());
  }
  merge_moments_noinline(node.factor.data(), node.included.data(), node.excluded.data(), result,
                         node.column_count);
}

void SubtreeTraversal::merge_lane_moments(const Vec* moments, PosteriorMoments& total_moments) {
  const Columns forced = root_->forced;
  Eigen::VectorXd mean(column_count_ + 1);
  Eigen::MatrixXd covariance(column_count_ + 1, column_count_ + 1);
  for (int lane = 0; lane < kLanes; ++lane) {
    const double weight = moments[kWeight][lane];
    if (!(weight > 1e-200)) continue;
    const Vec* entry = moments + get_covariance_offset(column_count_);
    for (int i = 0; i <= column_count_; ++i) {
      mean[i] = moments[kMean + i][lane];
      for (int j = i; j <= column_count_; ++j)
        covariance(i, j) = covariance(j, i) = (*entry++)[lane] / weight;
    }
    lane_moments_.log_weight = log_scale_ + std::log(weight);
    lane_moments_.shrinkage = -mean[column_count_];
    lane_moments_.variance_factor = moments[kVarianceFactor][lane] / weight;
    lane_moments_.gradient_statistic = gradient_sum_[lane] / weight;
    for (int bit = 0, i = column_count_ - 1; bit < term_count_; ++bit) {
      for (const int column : root_->terms[bit]) {
        lane_moments_.inclusion[column] = inclusion_weights_[bit][lane] / weight;
        lane_moments_.mean[column] = mean[i] * root_->scales[i];
        lane_moments_.variance[column] = covariance(i, i) * root_->scales[i] * root_->scales[i];
        --i;
      }
    }
    for (int i = 0; i < std::ssize(forced); ++i) {
      const Eigen::VectorXd row = root_->forced_rows.row(i);
      lane_moments_.inclusion[forced[i]] = 1;
      lane_moments_.mean[forced[i]] = -row.dot(mean);
      lane_moments_.variance[forced[i]] =
          std::max(row.dot(covariance.lazyProduct(row)), 0.0) +
          lane_moments_.variance_factor * root_->forced_variances[i];
    }
    lane_moments_.size_probabilities.assign(root_->terms.size() + 1, 0);
    const int fixed_term_count =
        std::popcount(first_subtree_ + lane) + std::popcount(root_->large_term_mask);
    for (int size = 0; size <= depth_; ++size)
      lane_moments_.size_probabilities[fixed_term_count + size] =
          size_weights_[size][lane] / weight;
    total_moments.merge(lane_moments_);
  }
}

}  // namespace bmakit
