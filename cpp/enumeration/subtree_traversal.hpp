// Sums over kLanes adjacent subtrees of the model space, at one λ. A node at level t has t
// undecided terms, with r columns in total.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "enumeration/mask_order_prior.hpp"
#include "enumeration/subtree_kernel.hpp"
#include "enumeration/top_k_models.hpp"
#include "enumeration/tree_root.hpp"
#include "posterior/posterior_moments.hpp"

namespace bmakit {

class SubtreeTraversal {
 public:
  // Each subtree has the first `depth` terms free, and the others fixed. All roots that it is given
  // must have the same large terms as `root`.
  SubtreeTraversal(const Problem& problem, const TreeRoot& root, int depth);

  // Lane i traverses the subtree whose fixed terms, other than the large ones, are the bits of
  // `first` + i. Merges its moments at each root into `total_moments`, and inserts its models,
  // summed over `roots`, into `models`.
  void run_subtrees(const std::vector<TreeRoot>& roots, std::uint64_t first,
                    std::vector<PosteriorMoments>& total_moments, KeptModels& models);

  // The log of an upper bound on the pruned mass.
  double get_log_pruned_mass() const { return log_pruned_mass_; }

  // An unbiased estimate of the number of unpruned models, from one random path (Knuth 1975).
  double estimate_visit_count(const TreeRoot& root, Random& random);

 private:
  static constexpr int kBlockDepth = 7;
  static constexpr int kBlockLeaves = 1 << kBlockDepth;

  // A block whose larger models are pruned is visited up to this size, or else in full.
  static constexpr int kMaxTruncatedSize = 4;

  using Leaves = std::span<const std::uint8_t>;  // masks, in ascending order

  // A node on the current path, and storage for its children's moments.
  struct Level {
    int column_count;
    std::vector<Vec> factor, unregularized_factor, inflation_states, included, excluded;
    Vec size, term_count, log_weight;
    simd::Bits bits;
  };

  void initialize_root(const TreeRoot& root);
  // Returns false, and does not write `result`, if no model of the node was visited.
  bool visit_node(int t, std::uint64_t mask, Vec* result);
  bool is_empty(int t) const { return !simd::any(levels_[t].log_weight > -kInfinity); }
  // Returns the most terms that a visit must add to the node, or -1 if it is pruned entirely.
  int prune_node(int t, bool may_truncate);
  std::pair<int, double> bound_large_models(int t, double limit);
  Mask get_fixed_bit(int t) const;
  void enter_child(int t, Mask include_mask);
  Vec advance_factor(const std::vector<Vec>& factor, std::vector<Vec>& child, int t,
                     Mask include_mask, bool with_log_det);
  void advance_inflation_states(int t, Mask include_mask);
  void merge_children(int t, Vec* result);
  void merge_lane_moments(const Vec* moments, PosteriorMoments& total_moments);

  // The last levels, whose terms have one column each.
  template <int kDepth = kBlockDepth, int kMaxSize = kDepth>
  void visit_block_at(int max_size, std::uint64_t mask, Vec* result);
  void visit_block(int max_size, std::uint64_t mask, Vec* result);
  void apply_heredity_constraints();
  void add_order_factors();
  double add_log_priors(Leaves leaves);
  void accumulate_block(Leaves leaves, std::uint64_t mask, double max_log_weight);
  void rescale_weights(double log_scale);

  const Problem& problem_;
  int term_count_, column_count_, depth_;
  bool has_gradient_statistic_;
  int single_column_term_count_ = 0, block_depth_;  // counts the leading terms only
  const TreeRoot* root_ = nullptr;
  std::optional<MaskOrderPrior> order_prior_;
  std::size_t inflation_state_count_ = 0;
  std::uint64_t first_subtree_ = 0;
  KeptModels* models_ = nullptr;

  std::vector<Level> levels_;
  std::vector<Vec> scratch_, root_moments_, zero_moments_;
  std::array<std::vector<Vec>, 2> buffers_;
  EvidenceBatch batch_, bounds_;
  std::array<Vec, kBlockLeaves> determinants_, unregularized_determinants_, weights_;
  std::array<double, kBlockLeaves> leaf_log_odds_;
  std::array<std::vector<std::uint8_t>, kBlockDepth + 1> leaves_by_max_size_;
  bool can_truncate_blocks_ = false;

  // Weights are in units of exp(log_scale_), which increases with the maximum weight.
  double log_scale_ = 0;
  double log_pruned_mass_ = -kInfinity;
  // Of the current root, in units of one model's fraction of the pruning tolerance.
  double log_tolerance_unit_ = 0, pruned_mass_ = 0, unused_tolerance_ = 0;
  std::vector<Vec> inclusion_weights_, size_weights_, model_weights_;
  Vec gradient_sum_{};
  PosteriorMoments lane_moments_;
};

}  // namespace bmakit
