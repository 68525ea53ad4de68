// Dropping a column cannot raise the maximised likelihood, so it raises the log Bayes factor by at
// most the column's penalty. Each evaluated model thus bounds its subsets that are visited later.
#pragma once

#include "model_space/model_prior.hpp"

namespace bmakit {

class SupersetBounds {
 public:
  // Bit i of a mask is term `order[i]`. Only the most frequently flipped bits are tracked.
  SupersetBounds(const ModelPrior& model_prior, const std::vector<int>& order, bool is_enabled)
      : entries_(is_enabled ? 1 << kBitCount : 0) {
    for (std::size_t bit = 0; is_enabled && bit < std::min(order.size(), kBitCount); ++bit)
      column_counts_.push_back(model_prior.term_column_counts[order[bit]]);
  }

  // Also stores the bound, for the subsets of `mask`.
  double compute_bound(std::uint64_t mask) {
    if (entries_.empty()) return kInfinity;
    Entry best{mask};
    for (std::size_t bit = 0; bit < column_counts_.size(); ++bit) {
      const std::uint64_t superset = mask | std::uint64_t{1} << bit;
      const Entry& entry = get_entry(superset);
      const double bound = entry.bound + column_counts_[bit] * entry.column_penalty;
      if (entry.mask == superset && bound < best.bound) best = {mask, bound, entry.column_penalty};
    }
    return (get_entry(mask) = best).bound;
  }

  // The margin covers the error of a fit that stopped early, and the change in its weights.
  void record(std::uint64_t mask, double log_bayes_factor, double column_penalty) {
    constexpr double kMargin = 2;
    if (!entries_.empty() && log_bayes_factor > -kInfinity)
      get_entry(mask) = {mask, log_bayes_factor + kMargin, column_penalty};
  }

 private:
  static constexpr std::size_t kBitCount = 10;

  struct Entry {
    std::uint64_t mask = 0;
    double bound = kInfinity, column_penalty = kInfinity;
  };

  Entry& get_entry(std::uint64_t mask) { return entries_[mask & (entries_.size() - 1)]; }

  std::vector<Entry> entries_;
  std::vector<double> column_counts_;
};

}  // namespace bmakit
