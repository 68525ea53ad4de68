// One-dimensional root finding, and the step that makes the trapezoid rule exact to rounding.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

namespace bmakit {

// Integrands are truncated this many log units below their maximum.
inline constexpr double kNegligibleLog = 34;

// The step at which the trapezoid rule has an error of about e^-log_accuracy on exp(αt - e^t),
// whose curvature at the mode is α. The integrands here are at least as smooth.
inline double compute_trapezoid_step(double curvature, double log_accuracy = 30) {
  return 2 * std::numbers::pi / std::sqrt(2 * log_accuracy * (curvature + 0.22 * log_accuracy));
}

// log(exp(a) + exp(b))
inline double log_add_exp(double a, double b) {
  return a == b ? a + std::numbers::ln2 : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

struct ValueAndDerivative {
  double value, derivative;
};

// A root in [low, high] at which `function` changes from positive to negative, by Newton's method
// with bisection as a safeguard. The last call of `function` is at the returned point.
template <class Function>
double find_root_safeguarded_newton(Function function, double low, double high, double x,
                                    double tolerance) {
  double previous_step = high - low;
  for (int iteration = 0;; ++iteration) {
    const ValueAndDerivative result = function(x);
    (result.value > 0 ? low : high) = x;
    double step = -result.value / result.derivative;
    const bool converged =
        (result.derivative < 0 && std::abs(step) <= tolerance) || high - low <= tolerance;
    if (converged || iteration == 200) return x;
    if (!(x + step > low && x + step < high && std::abs(step) < 0.7 * previous_step)) {
      step = 0.5 * (low + high) - x;
    }
    previous_step = std::abs(step);
    x += step;
  }
}

}  // namespace bmakit
