// The arithmetic of enumeration. Each SIMD lane processes a separate subtree.
//
// A node with r undecided columns holds L·D·L' of their cross-products and y's, given the columns
// included so far. Row i is packed as d_i followed by the coefficients of the later columns and of
// y on column i; the last row is the RSS alone. Including the first column leaves the other rows
// unchanged. Excluding it is a positive rank-one update, so the descent has no cancellation.
//
// A subtree returns the posterior mean and covariance of z = (its coefficients, -s), where s is the
// shrinkage. The first column's coefficient is then -l'z plus an independent error, with l its row.
//
// Sizes are ints, or integral constants where the loops should unroll.
#pragma once

#include <algorithm>
#include <type_traits>

#include "core/simd.hpp"

namespace bmakit::subtree {

inline constexpr int kMaxTermCount = 62, kMaxColumnCount = 1000;

template <int kValue>
using Constant = std::integral_constant<int, kValue>;

template <class Size>
inline constexpr int kCapacity = kMaxColumnCount + 1;
template <int kValue>
inline constexpr int kCapacity<Constant<kValue>> = kValue + 1;

constexpr int get_factor_length(int r) { return (r + 1) * (r + 2) / 2; }

// Moments are packed as the weight, the weighted variance factor, the mean, and the covariance
// times the weight in the layout of a factor.
enum { kWeight, kVarianceFactor, kMean };
constexpr int get_covariance_offset(int r) { return kMean + r + 1; }
constexpr int get_moments_length(int r) { return get_covariance_offset(r) + get_factor_length(r); }

// Scales the entries of `moments` that are proportional to the weight.
inline void scale_moments(Vec* moments, int r, Vec factor) {
  moments[kWeight] *= factor;
  moments[kVarianceFactor] *= factor;
  for (int i = get_covariance_offset(r); i < get_moments_length(r); ++i) moments[i] *= factor;
}

inline const Vec* include_column(const Vec* factor, int r) { return factor + r + 1; }

// Gentleman's rotations, without square roots.
template <class Size>
BMAKIT_INLINE void exclude_column(const Vec* __restrict factor, Vec* __restrict child, Size size) {
  const int r = size;
  Vec weight = factor[0];
  Vec row[kCapacity<Size>];
  BMAKIT_UNROLL for (int i = 0; i < r; ++i) row[i] = factor[1 + i];
  factor = include_column(factor, r);
  BMAKIT_UNROLL for (int i = 0; i < r - 1; ++i) {
    const Vec weighted = weight * row[i];
    child[0] = factor[0] + weighted * row[i];
    const Vec inverse = 1 / child[0];
    const Vec cosine = factor[0] * inverse, sine = weighted * inverse;
    weight *= cosine;
    BMAKIT_UNROLL for (int j = 1; j < r - i; ++j) {
      child[j] = cosine * factor[j] + sine * row[i + j];
      row[i + j] -= row[i] * factor[j];
    }
    factor += r - i;
    child += r - i;
  }
  child[0] = factor[0] + weight * row[r - 1] * row[r - 1];
}

// The RSS with none of a node's columns, and the minimum RSS with one of them.
template <class Size>
std::pair<Vec, Vec> compute_small_model_rss(const Vec* factor, Size size) {
  const int r = size;
  Vec squares[kCapacity<Size>], products[kCapacity<Size>];
  std::fill_n(squares, r, Vec{});
  std::fill_n(products, r, Vec{});
  Vec null_explained_ss{}, max_explained_ss{};
  for (int i = 0; i < r; factor = include_column(factor, r - i++)) {
    const Vec response = factor[0] * factor[r - i];
    null_explained_ss += response * factor[r - i];
    max_explained_ss =
        simd::max(max_explained_ss,
                  (products[i] + response) * (products[i] + response) / (squares[i] + factor[0]));
    for (int j = 1; j < r - i; ++j) {
      squares[i + j] += factor[0] * factor[j] * factor[j];
      products[i + j] += response * factor[j];
    }
  }
  return {factor[0] + null_explained_ss,
          factor[0] + simd::max(null_explained_ss * (1 - 1e-12) - max_explained_ss, Vec{})};
}

// Merges the moments of two children about their means. `kHasSingularModels` prevents overflow from
// the coefficients of singular models, which have zero weight.
template <bool kHasSingularModels, class Size>
BMAKIT_INLINE void merge_moments(const Vec* __restrict factor, const Vec* __restrict included,
                                 const Vec* __restrict excluded, Vec* __restrict result,
                                 Size size) {
  const int r = size;
  Vec coefficients[kCapacity<Size>], product[kCapacity<Size>], difference[kCapacity<Size>];
  Vec mean{};
  BMAKIT_UNROLL for (int i = 0; i < r; ++i) {
    coefficients[i] = factor[1 + i];
    if constexpr (kHasSingularModels)
      coefficients[i] = included[kWeight] > 0 ? coefficients[i] : Vec{};
    mean -= coefficients[i] * included[kMean + i];
    difference[i] = included[kMean + i] - excluded[kMean + i];
  }
  const Vec* const included_covariance = included + get_covariance_offset(r - 1);
  const Vec* const excluded_covariance = excluded + get_covariance_offset(r - 1);
  const Vec* entry = included_covariance;
  BMAKIT_UNROLL for (int i = 0; i < r; ++i) {
    product[i] = i == 0 ? entry[0] * coefficients[0] : product[i] + entry[0] * coefficients[i];
    BMAKIT_UNROLL for (int j = i + 1; j < r; ++j) {
      product[i] += entry[j - i] * coefficients[j];
      product[j] =
          i == 0 ? entry[j] * coefficients[0] : product[j] + entry[j - i] * coefficients[i];
    }
    entry += r - i;
  }

  const Vec weight = included[kWeight] + excluded[kWeight];
  const Vec included_fraction = included[kWeight] / (weight + 1e-290);
  const Vec between_weight = included_fraction * excluded[kWeight];
  result[kWeight] = weight;
  result[kVarianceFactor] = included[kVarianceFactor] + excluded[kVarianceFactor];
  result[kMean] = included_fraction * mean;
  Vec* const first_row = result + get_covariance_offset(r);
  Vec* const covariance = first_row + r + 1;
  Vec variance = included[kVarianceFactor] / factor[0] + between_weight * mean * mean;
  int index = 0;
  BMAKIT_UNROLL for (int i = 0; i < r; ++i) {
    variance += coefficients[i] * product[i];
    result[kMean + 1 + i] = excluded[kMean + i] + included_fraction * difference[i];
    const Vec weighted_difference = between_weight * difference[i];
    first_row[1 + i] = weighted_difference * mean - product[i];
    BMAKIT_UNROLL for (int j = i; j < r; ++j, ++index) {
      covariance[index] = included_covariance[index] + excluded_covariance[index] +
                          weighted_difference * difference[j];
    }
  }
  first_row[0] = variance;
}

// An inflation state tracks one column's variance inflation factor. It is an auxiliary response
// whose cross-product is 1 with that column and 0 with the others, so its explained sum of squares
// is that column's entry of G⁻¹. It is packed as that sum, then the cross-products.
inline void advance_inflation_state(const Vec* factor, const Vec* inflation_state, Vec* child,
                                    int r, Mask include_mask) {
  const Vec pivot_product = include_mask ? inflation_state[1] : Vec{};
  child[0] = inflation_state[0] + pivot_product * pivot_product / factor[0];
  for (int i = 1; i < r; ++i) child[i] = inflation_state[1 + i] - pivot_product * factor[i];
}

// The last levels are processed as one block: a descent to its leaves, one batched evaluation of
// the prior, and an ascent. The leaves are the masks with at most kMaxSize set bits, in ascending
// order. `scratch` stores the intermediate factors.
constexpr int count_leaves(int r, int max_size) {
  return r == 0 || max_size == 0
             ? 1
             : count_leaves(r - 1, max_size) + count_leaves(r - 1, max_size - 1);
}
constexpr int get_scratch_length(int r) {
  return r == 0 ? 0 : get_factor_length(r - 1) + 2 * get_scratch_length(r - 1);
}

template <int kDepth, int kMaxSize = kDepth>
struct LeafBlock {
  using Included = LeafBlock<kDepth - 1, kMaxSize - 1>;
  using Excluded = LeafBlock<kDepth - 1, std::min(kMaxSize, kDepth - 1)>;
  static constexpr int kExcludedCount = count_leaves(kDepth - 1, kMaxSize);

  static Vec* get_excluded_scratch(Vec* scratch) { return scratch + get_factor_length(kDepth - 1); }
  static Vec* get_included_scratch(Vec* scratch) {
    return get_excluded_scratch(scratch) + get_scratch_length(kDepth - 1);
  }

  template <class Leaf>
  static void visit_leaves(const Vec* factor, Vec* scratch, Vec determinant, int leaf,
                           const Leaf& visit) {
    exclude_column(factor, scratch, Constant<kDepth>{});
    Included::visit_leaves(include_column(factor, kDepth), get_included_scratch(scratch),
                           determinant * factor[0], leaf + kExcludedCount, visit);
    Excluded::visit_leaves(scratch, get_excluded_scratch(scratch), determinant, leaf, visit);
  }

  template <bool kHasSingularModels, class Leaf>
  static void accumulate_moments(const Vec* factor, Vec* scratch, Vec* result, int leaf,
                                 const Leaf& read_leaf) {
    Vec excluded[get_moments_length(kDepth - 1)], included[get_moments_length(kDepth - 1)];
    Excluded::template accumulate_moments<kHasSingularModels>(
        scratch, get_excluded_scratch(scratch), excluded, leaf, read_leaf);
    Included::template accumulate_moments<kHasSingularModels>(
        include_column(factor, kDepth), get_included_scratch(scratch), included,
        leaf + kExcludedCount, read_leaf);
    merge_moments<kHasSingularModels>(factor, included, excluded, result, Constant<kDepth>{});
  }

  template <class Leaf>
  static void visit_inflations(const Vec* factor, Vec* scratch, const Vec* state, int leaf,
                               const Leaf& visit) {
    Vec child[kDepth];
    advance_inflation_state(factor, state, child, kDepth, Mask{});
    Excluded::visit_inflations(scratch, get_excluded_scratch(scratch), child, leaf, visit);
    advance_inflation_state(factor, state, child, kDepth, ~Mask{});
    Included::visit_inflations(include_column(factor, kDepth), get_included_scratch(scratch), child,
                               leaf + kExcludedCount, visit);
  }
};

// One leaf, which has none of the columns.
template <int kDepth>
struct LeafBlock<kDepth, 0> {
  template <class Leaf>
  BMAKIT_INLINE static void visit_leaves(const Vec* factor, Vec*, Vec determinant, int leaf,
                                         const Leaf& visit) {
    Vec rss = factor[get_factor_length(kDepth) - 1];
    BMAKIT_UNROLL for (int r = kDepth; r > 0; factor = include_column(factor, r--)) rss +=
        factor[0] * factor[r] * factor[r];
    visit(leaf, rss, determinant);
  }
  template <bool, class Leaf>
  BMAKIT_INLINE static void accumulate_moments(const Vec*, Vec*, Vec* result, int leaf,
                                               const Leaf& read_leaf) {
    Vec moments[get_moments_length(0)];
    read_leaf(leaf, moments);
    constexpr int kLength = get_moments_length(kDepth);
    // Unrolled, since a call of memset costs more.
    _Pragma("GCC unroll 64") for (int i = kMean; i < kLength; ++i) result[i] = Vec{};
    result[kWeight] = moments[kWeight];
    result[kVarianceFactor] = moments[kVarianceFactor];
    result[kMean + kDepth] = moments[kMean];
    result[kLength - 1] = moments[get_covariance_offset(0)];
  }
  template <class Leaf>
  static void visit_inflations(const Vec*, Vec*, const Vec* state, int leaf, const Leaf& visit) {
    visit(leaf, state[0]);
  }
};

}  // namespace bmakit::subtree
