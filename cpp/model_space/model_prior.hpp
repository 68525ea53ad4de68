// The allowed models and their prior: a factor for the number of free terms, and a factor per term.
// With interactions, `OrderPrior` replaces the first factor, which then only limits the size.
// A term is a set of columns that are included together, identified by its first column.
#pragma once

#include <algorithm>
#include <vector>

#include "core/ragged_array.hpp"
#include "core/simd.hpp"
#include "model_space/order_prior.hpp"

namespace bmakit {

struct ModelPriorSettings {
  RaggedArray terms;                 // the free terms
  std::vector<int> forced;           // columns
  std::vector<int> minimal_model;    // an allowed model
  RaggedArray heredity_constraints;  // a column, then the columns of which it requires at least one
  std::vector<double> log_prior_by_size,
      term_log_odds;  // sizes beyond `log_prior_by_size` are forbidden
  int max_column_count;
  bool is_diluted;  // the mass is multiplied by the determinant of the model's correlation matrix
  std::vector<int> term_orders = {};  // indices into `order_factors`; both may be empty
  std::vector<OrderFactors> order_factors = {};
};

// Flipping a term costs the cube of its column count. Chains flip terms of this size less often.
inline constexpr std::size_t kLargeTermColumnCount = 64;

class ModelPrior {
 public:
  explicit ModelPrior(const ModelPriorSettings& settings);

  // Without the dilution.
  double compute_log_mass(Columns model) const;

  // Whether the constraints that involve `columns` hold in the model defined by `contains`.
  template <class Contains>
  bool satisfies_heredity(Columns columns, Contains contains) const {
    if (heredity_constraints.size() == 0) return true;
    for (const int column : columns) {
      for (const int index : constraints_by_column_[column]) {
        const Columns constraint = heredity_constraints[index];
        if (contains(constraint.front()) && std::ranges::none_of(constraint.subspan(1), contains))
          return false;
      }
    }
    return true;
  }

  std::uint64_t compute_hash(Columns model) const {
    std::uint64_t hash = hash_keys.back();
    for (const int column : model) hash ^= hash_keys[column];
    return hash;
  }

  bool is_by_order() const { return !order_prior.factors.empty(); }
  bool is_separable() const { return !is_diluted && !is_by_order(); }

  // Updates `counts`, which are of the model defined by `contains`, for `flips`.
  template <class Contains>
  void update_order_counts(OrderCounts& counts, Columns flips, Contains contains) const {
    const auto contains_after = [&](int column) {
      return contains(column) != (std::ranges::find(flips, column) != flips.end());
    };
    for (const int column : flips) {
      if (!is_first_column(column)) continue;
      counts.included[order_prior.order_by_column[column]] += contains(column) ? -1 : 1;
      for (const int child : order_prior.children[column]) {
        const int change = is_allowed(child, contains_after) - is_allowed(child, contains);
        if (change != 0 && find_first_parent(child, flips) == column)
          order_prior.count_allowed(counts, child, change);
      }
    }
  }

  bool is_forced(int column) const { return hash_keys[column] == 0; }
  bool is_first_column(int column) const { return term_by_column[column] >= 0; }
  bool is_single_column_term(int column) const {
    return is_first_column(column) && terms[term_by_column[column]].size() == 1;
  }

  RaggedArray terms, heredity_constraints;
  std::vector<int> forced, minimal_model;
  std::vector<int> term_by_column;      // -1 unless the column is the first of a free term
  std::vector<int> multi_column_terms;  // term indices
  std::vector<int> first_columns;       // by term
  Doubles term_column_counts;
  bool has_identity_terms;  // term j is column j, and any further columns are forced
  int max_term_count, max_column_count;
  bool is_diluted;
  Doubles log_prior_by_size, log_odds;  // the latter by column
  // By column: `log_odds`, or ∞ where adding the column can allow other terms.
  Doubles log_odds_bounds;
  OrderPrior order_prior;
  std::vector<std::uint64_t> hash_keys;  // zero for forced columns

 private:
  void build_order_prior(const ModelPriorSettings& settings);

  // Whether the model defined by `contains` has the parents that `child` requires.
  template <class Contains>
  bool is_allowed(int child, Contains contains) const {
    return heredity_constraints.size() == 0 ||
           std::ranges::all_of(constraints_by_column_[child], [&](int index) {
             const Columns constraint = heredity_constraints[index];
             return constraint.front() != child ||
                    std::ranges::any_of(constraint.subspan(1), contains);
           });
  }
  int find_first_parent(int child, Columns columns) const {
    return *std::ranges::find_if(columns, [&](int column) {
      return std::ranges::binary_search(order_prior.children[column], child);
    });
  }

  std::vector<std::vector<int>> constraints_by_column_;
};

}  // namespace bmakit
