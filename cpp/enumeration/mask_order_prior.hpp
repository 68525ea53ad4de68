// `OrderPrior` for models that are bit masks, with upper bounds for pruning.
#pragma once

#include <bit>

#include "enumeration/tree_root.hpp"

namespace bmakit {

class MaskOrderPrior {
 public:
  MaskOrderPrior(const OrderPrior& prior, const TreeRoot& root);

  // Adds the log factor of model `prefix` + i to each finite `log_weights[i * kLanes]`, for i below
  // `leaf_count`, a power of two.
  void add_log_factors(std::uint64_t prefix, int leaf_count, double* log_weights) const;

  // An upper bound on the log factors of `mask` and all its supersets.
  double compute_log_bound(std::uint64_t mask) const;

 private:
  static constexpr int kCountLimit = 64;

  struct Order {
    std::uint64_t terms = 0;
    // [allowed count * kCountLimit + included count]; the bound covers all larger counts too.
    std::vector<double> log_factors, log_bounds;

    int get_index(std::uint64_t mask, std::uint64_t allowed) const {
      return std::popcount(allowed & terms) * kCountLimit + std::popcount(mask & terms);
    }
  };

  std::uint64_t find_allowed(std::uint64_t mask) const;
  double sum_allowed_factors(std::uint64_t allowed) const;

  std::vector<Order> orders_;
  std::vector<TreeRoot::HeredityConstraint> constraints_;
  std::vector<double> log_allowed_factors_;  // by bit
  std::uint64_t parent_bits_ = 0, nonzero_factor_bits_ = 0;
};

}  // namespace bmakit
