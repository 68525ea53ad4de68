// Special functions that several families share.
#pragma once

#include <map>
#include <vector>

#include "core/simd.hpp"

namespace bmakit {

// The argument is clamped so that products of two results stay finite and normal.
BMAKIT_INLINE Vec compute_clamped_exp(Vec x) {
  return simd::exp(simd::min(simd::max(x, simd::broadcast(-340)), simd::broadcast(340)));
}

// exp(x) - 1 - x without cancellation, given `exponential` = exp(x).
BMAKIT_INLINE Vec compute_exp_remainder(Vec x, Vec exponential) {
  const Vec square = x * x;
  const Vec series =
      square * ((0.5 + x * (1. / 6)) + square * ((1. / 24 + x * (1. / 120)) + square * (1. / 720)));
  return square < 1e-4 ? series : exponential - 1 - x;
}

// S(x) = log Γ(x) - (x - ½) log x + x - ½ log 2π, and its first two derivatives.
struct StirlingRemainder {
  explicit StirlingRemainder(double x) {
    constexpr double kMinSeriesArgument = 16;
    const double original = x;
    double product = 1;
    for (; x < kMinSeriesArgument; x += 1) {
      const double inverse = 1 / x;
      product *= x;
      slope -= inverse;
      curvature += inverse * inverse;
    }
    const double r = 1 / x, s = r * r;
    if (x != original) {
      const double log_ratio = std::log(x / original), inverse = 1 / original;
      value = (x - 0.5) * log_ratio + (x - original) * (std::log(original) - 1) - std::log(product);
      slope += log_ratio + 0.5 * (inverse - r);
      curvature += r - inverse + 0.5 * (s - inverse * inverse);
    }
    value += r * (1. / 12 - s * (1. / 360 - s * (1. / 1260 - s * (1. / 1680 - s / 1188))));
    slope -= s * (1. / 12 - s * (1. / 120 - s * (1. / 252 - s * (1. / 240 - s / 132))));
    curvature += r * s * (1. / 6 - s * (1. / 30 - s * (1. / 42 - s * (1. / 30 - s * 5 / 66))));
  }

  double value = 0, slope = 0, curvature = 0;
};

// Each distinct value with the sum of its weights.
inline std::vector<std::pair<double, double>> tabulate_values(const std::vector<double>& values,
                                                              const std::vector<double>& weights) {
  std::map<double, double> totals;
  for (std::size_t i = 0; i < values.size(); ++i) totals[values[i]] += weights.at(i);
  return {totals.begin(), totals.end()};
}

}  // namespace bmakit
