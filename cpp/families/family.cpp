#include "families/family.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace bmakit {

Doubles Family::pad(std::span<const double> values, double fill) const {
  if (std::ssize(values) != row_count) {
    throw std::invalid_argument("a row variable has length " + std::to_string(values.size()) +
                                "; expected " + std::to_string(row_count));
  }
  Doubles padded(padded_count, fill);
  std::ranges::copy(values, padded.begin());
  return padded;
}

// The third derivatives are forward differences of the second.
void Family::compute_trace_gradient(const Doubles& predictors, double log_precision,
                                    const RowDerivatives& rows, TraceGradient& gradient) const {
  constexpr double kStep = 0x1p-23;
  const double predictor_step = kStep * compute_predictor_scale(log_precision);
  RowDerivatives shifted(padded_count);
  Doubles& result = gradient.by_row;
  for (int i = 0; i < padded_count; i += kLanes)
    simd::store(&result[i], simd::load(&predictors[i]) + predictor_step);
  evaluate_rows(result, log_precision, Information::kObserved, shifted);
  const auto differentiate = [&](Doubles RowDerivatives::* member, int i) {
    return (simd::load(&(shifted.*member)[i]) - simd::load(&(rows.*member)[i])) * (1 / kStep);
  };
  for (int i = 0; i < padded_count; i += kLanes) {
    simd::store(&result[i], differentiate(&RowDerivatives::weights, i) * (kStep / predictor_step) *
                                simd::load(&gradient.variances[i]));
  }
  if (!traits.has_precision) return;

  evaluate_rows(predictors, log_precision + kStep, Information::kObserved, shifted);
  Vec total{};
  for (int i = 0; i < padded_count; i += kLanes) {
    const Vec weight_slope = differentiate(&RowDerivatives::weights, i),
              cross_slope = differentiate(&RowDerivatives::cross_weights, i),
              covariance = simd::load(&gradient.precision_covariances[i]);
    simd::store(&result[i], simd::load(&result[i]) + 2 * weight_slope * covariance +
                                cross_slope * gradient.precision_variance);
    total += weight_slope * simd::load(&gradient.variances[i]) + 2 * cross_slope * covariance;
  }
  gradient.by_precision =
      simd::sum(total) + gradient.precision_variance *
                             (shifted.precision_information - rows.precision_information) / kStep;
}

}  // namespace bmakit
