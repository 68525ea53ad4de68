// The root of the model tree at one λ, with the forced columns included. Terms with many columns
// are decided above the root, and each subset of them has its own.
//
// Bit i of a mask represents term `order[i]`, and bits are decided from the highest to the lowest.
// Columns are scaled so that G + λI has a unit diagonal.
#pragma once

#include "model_space/problem.hpp"

namespace bmakit {

struct TreeRoot {
  // Violated by a mask that has all bits of `child` and no bit of `parents`.
  struct HeredityConstraint {
    std::uint64_t child, parents;
  };

  // Subtrees may be pruned while a bound on their total mass is below exp(log_pruning_tolerance).
  // `min_listed_log_posterior` is as in `EnumerationSettings`.
  TreeRoot(const Problem& problem, Columns order, int tree_term_count,
           std::uint64_t large_term_mask, double ridge, double log_weight,
           double log_pruning_tolerance, std::optional<double> min_listed_log_posterior);

  // Then the large terms violate a constraint, and there is no factor.
  bool is_empty() const { return log_weight == -kInfinity; }

  double ridge, log_weight, log_pruning_tolerance;
  double max_pruned_log_posterior;  // of any one model
  int tree_term_count;              // the low bits; the others are the large terms
  std::uint64_t large_term_mask;    // of those that are included
  std::vector<int> forced;          // with the columns of the included large terms
  RaggedArray terms;                // by bit
  std::vector<double> log_odds;     // the prior log odds, plus the scales' log determinant term
  std::vector<std::vector<HeredityConstraint>> heredity_constraints;  // by their last decided bit
  // [t][j]: the log of the prior odds, summed over the j-element subsets of the first t bits.
  std::vector<std::vector<double>> log_subset_odds;

  // These are in the factor's column order, which reverses the columns of the tree's terms.
  std::vector<double> factor;
  std::vector<double> unregularized_factor;  // with no ridge, under dilution
  std::vector<double> inflation_states;      // for each column that is singular in some model
  std::vector<double> scales;

  // The forced coefficients are -forced_rows · z, plus an error with variance `forced_variances`
  // times the variance factor.
  Eigen::MatrixXd forced_rows;
  Eigen::VectorXd forced_variances;

 private:
  void add_heredity_constraints(const ModelPrior& model_prior, Columns order);
};

}  // namespace bmakit
