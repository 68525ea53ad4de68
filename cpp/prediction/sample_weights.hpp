// The weights of a sample, and averages over it with their standard errors.
#pragma once

#include <array>
#include <vector>

#include "core/simd.hpp"

namespace bmakit {

struct SampleWeight {
  double weight;
  double weight_se;     // weight · √(1 - sampling probability), the Horvitz–Thompson term
  int replicate_group;  // groups are mutually independent
};

inline constexpr int kReplicateGroupCount = 16;

struct Estimate {
  Vec value, standard_error;
};

// The weighted mean of `get_value(i)` and its random-group standard error, over the items for which
// `get_nonzero_mask(i)` is 1 rather than 0.
template <class Value, class GetNonzeroMask>
Estimate compute_weighted_mean(const std::vector<SampleWeight>& sample_weights, Value get_value,
                               GetNonzeroMask get_nonzero_mask) {
  Vec total{}, mass{};
  std::array<Vec, kReplicateGroupCount> group_sums{}, group_weight_se{};
  for (std::size_t i = 0; i < sample_weights.size(); ++i) {
    const SampleWeight& sample_weight = sample_weights[i];
    const Vec nonzero_mask = get_nonzero_mask(i), term = nonzero_mask * get_value(i);
    total += sample_weight.weight * term;
    mass += sample_weight.weight * nonzero_mask;
    group_sums[sample_weight.replicate_group] += sample_weight.weight_se * term;
    group_weight_se[sample_weight.replicate_group] += sample_weight.weight_se * nonzero_mask;
  }
  const Vec mean = total / mass;
  // The sampled items have a fixed total weight, so they vary about their own mean.
  Vec center{}, weight_se = simd::broadcast(1e-300), squares{};
  for (int g = 0; g < kReplicateGroupCount; ++g) {
    center += group_sums[g];
    weight_se += group_weight_se[g];
  }
  center /= weight_se;
  for (int g = 0; g < kReplicateGroupCount; ++g)
    squares += (group_sums[g] - center * group_weight_se[g]) *
               (group_sums[g] - center * group_weight_se[g]);
  return {mean, simd::sqrt(squares * kReplicateGroupCount / (kReplicateGroupCount - 1)) / mass};
}

// The log of the weighted mean of exp(`log_values`).
template <class GetNonzeroMask>
Estimate compute_log_mean_exp(const std::vector<SampleWeight>& sample_weights,
                              const std::vector<Vec>& log_values, GetNonzeroMask get_nonzero_mask) {
  Vec max_log_value = simd::broadcast(-kInfinity);
  for (const Vec value : log_values) max_log_value = simd::max(max_log_value, value);
  const Estimate mean = compute_weighted_mean(
      sample_weights,
      [&](std::size_t i) { return simd::exp_or_zero(log_values[i] - max_log_value); },
      get_nonzero_mask);
  return {mean.value > 0 ? max_log_value + simd::log(mean.value) : mean.value,
          mean.standard_error / mean.value};
}

}  // namespace bmakit
