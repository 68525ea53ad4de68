// The model prior by order of interaction (Taylor-Rodriguez, Womack and Bliznyuk 2016): a size
// prior on the main effects, then on the two-way terms that heredity allows given those, and so on.
#pragma once

#include <vector>

#include "core/simd.hpp"

namespace bmakit {

// The log factor of a model with k of the A allowed terms of one order is
// included[k] + excluded[A - k] - normalizer[A].
struct OrderFactors {
  std::vector<double> included, excluded, normalizer;

  double compute_log_factor(int included_count, int allowed_count) const {
    if (included_count > allowed_count) return -kInfinity;
    return included[included_count] + excluded[allowed_count - included_count] -
           normalizer[allowed_count];
  }
};

// The statistics of a model on which `OrderPrior` depends.
struct OrderCounts {
  std::vector<int> included, allowed;  // term counts, by order
  double log_allowed_factor = 0;       // the sum over the allowed terms
};

// Terms are identified by their first columns. `ModelPrior` applies the terms' log odds.
struct OrderPrior {
  std::vector<OrderFactors> factors;        // by order; empty if the prior is not applied by order
  std::vector<int> order_by_column;         // -1 unless the column is the first of a free term
  std::vector<double> log_allowed_factors;  // by column: normalises the term's log odds
  std::vector<std::vector<int>> children;   // by column: the free terms that it can allow
  OrderCounts null_counts;                  // of the model with no free term

  double compute_log_factor(const OrderCounts& counts) const {
    double total = counts.log_allowed_factor;
    for (std::size_t order = 0; order < factors.size(); ++order)
      total += factors[order].compute_log_factor(counts.included[order], counts.allowed[order]);
    return total;
  }

  // `change` is 1 if the term becomes allowed, and -1 if it stops being allowed.
  void count_allowed(OrderCounts& counts, int column, int change) const {
    counts.allowed[order_by_column[column]] += change;
    counts.log_allowed_factor += change * log_allowed_factors[column];
  }
};

}  // namespace bmakit
