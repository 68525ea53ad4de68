// Polynomial interpolation at Chebyshev's nodes on [-1, 1].
#pragma once

#include <Eigen/Core>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

namespace bmakit {

template <class Values, int kTermCount>
struct Interpolant {
  std::array<Values, kTermCount> powers;  // the coefficients of 1, x, x², ...
  Values last_coefficient;                // the last Chebyshev coefficient, an error estimate
};

// `function` returns a fixed-size Eigen array.
template <int kTermCount, class Function, class Values = std::invoke_result_t<Function, double>>
Interpolant<Values, kTermCount> interpolate(Function function) {
  // The series interpolates differences from `base`, so that rounding is relative to them.
  std::array<Values, kTermCount> series;
  series.fill(Values::Zero());
  Values base = Values::Zero();
  for (int node = 0; node < kTermCount; ++node) {
    const double x = std::cos(std::numbers::pi * (node + 0.5) / kTermCount);
    const Values values = function(x);
    if (node == 0) base = values;
    double previous = x, current = 1;
    for (int order = 0; order < kTermCount; ++order) {
      series[order] += (values - base) * (current * (order == 0 ? 1.0 : 2.0) / kTermCount);
      previous = std::exchange(current, 2 * x * current - previous);
    }
  }

  Interpolant<Values, kTermCount> result;
  result.powers.fill(Values::Zero());
  result.powers[0] = base;
  result.last_coefficient = series.back();
  using Powers = Eigen::Array<double, kTermCount + 1, 1>;
  Powers previous = Powers::Zero(), current = Powers::Zero();
  previous[1] = current[0] = 1;
  for (int order = 0; order < kTermCount; ++order) {
    for (int power = 0; power <= order; ++power)
      result.powers[power] += current[power] * series[order];
    Powers next = -previous;
    next.template tail<kTermCount>() += 2 * current.template head<kTermCount>();
    previous = std::exchange(current, next);
  }
  return result;
}

}  // namespace bmakit
