#include "enumeration/mask_order_prior.hpp"

namespace bmakit {

MaskOrderPrior::MaskOrderPrior(const OrderPrior& prior, const TreeRoot& root)
    : orders_(prior.factors.size()) {
  for (int bit = 0; bit < root.terms.size(); ++bit) {
    const int column = root.terms[bit].front();
    const double log_factor = prior.log_allowed_factors[column];
    orders_[prior.order_by_column[column]].terms |= std::uint64_t{1} << bit;
    log_allowed_factors_.push_back(log_factor);
    nonzero_factor_bits_ |= std::uint64_t{log_factor != 0} << bit;
    for (const TreeRoot::HeredityConstraint& constraint : root.heredity_constraints[bit]) {
      constraints_.push_back(constraint);
      parent_bits_ |= constraint.parents;
    }
  }
  for (std::size_t index = 0; index < orders_.size(); ++index) {
    Order& order = orders_[index];
    const int term_count = std::popcount(order.terms);
    order.log_factors.assign((term_count + 2) * kCountLimit, -kInfinity);
    order.log_bounds = order.log_factors;
    for (int allowed = term_count; allowed >= 0; --allowed) {
      for (int included = term_count; included >= 0; --included) {
        const int entry = allowed * kCountLimit + included;
        order.log_factors[entry] = prior.factors[index].compute_log_factor(included, allowed);
        order.log_bounds[entry] = std::max({order.log_factors[entry], order.log_bounds[entry + 1],
                                            order.log_bounds[entry + kCountLimit]});
      }
    }
  }
}

std::uint64_t MaskOrderPrior::find_allowed(std::uint64_t mask) const {
  std::uint64_t allowed = ~std::uint64_t{0};
  for (const auto [child, parents] : constraints_) allowed &= ~((mask & parents) == 0 ? child : 0);
  return allowed;
}

double MaskOrderPrior::sum_allowed_factors(std::uint64_t allowed) const {
  double total = 0;
  for (std::uint64_t bits = allowed & nonzero_factor_bits_; bits != 0; bits &= bits - 1)
    total += log_allowed_factors_[std::countr_zero(bits)];
  return total;
}

void MaskOrderPrior::add_log_factors(std::uint64_t prefix, int leaf_count,
                                     double* log_weights) const {
  std::uint64_t parents = ~std::uint64_t{0}, allowed = 0;
  double log_allowed_factor = 0;
  for (int leaf = 0; leaf < leaf_count; ++leaf) {
    if (log_weights[leaf * kLanes] == -kInfinity) continue;
    const std::uint64_t mask = prefix + leaf;
    if ((mask & parent_bits_) != parents) {
      parents = mask & parent_bits_;
      allowed = find_allowed(mask);
      log_allowed_factor = sum_allowed_factors(allowed);
    }
    double total = log_allowed_factor;
    for (const Order& order : orders_) total += order.log_factors[order.get_index(mask, allowed)];
    log_weights[leaf * kLanes] += total;
  }
}

// A superset allows every term that `mask` allows.
double MaskOrderPrior::compute_log_bound(std::uint64_t mask) const {
  const std::uint64_t allowed = find_allowed(mask);
  double total = sum_allowed_factors(allowed);
  for (std::uint64_t bits = ~allowed & nonzero_factor_bits_; bits != 0; bits &= bits - 1)
    total += std::max(log_allowed_factors_[std::countr_zero(bits)], 0.0);
  for (const Order& order : orders_) total += order.log_bounds[order.get_index(mask, allowed)];
  return total;
}

}  // namespace bmakit
