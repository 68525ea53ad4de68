#include "special/student_distribution.hpp"

#include "special/chebyshev.hpp"
#include "special/numerics.hpp"

namespace bmakit {

StudentDistribution::StudentDistribution(double df) : inverse_df_(1 / df), power_(0.5 * (df + 1)) {
  // The tail probability over the density, by the trapezoid rule in the log distance from z.
  const auto compute_mills_ratio = [&](double z) {
    constexpr double kStep = 0.125, kIntegrationLimit = 40;
    const double kernel_base = 1 + z * z * inverse_df_, unit = kernel_base / (1 + z);
    Vec sum{};
    for (Vec t = simd::iota() * kStep - kIntegrationLimit; t[0] < kIntegrationLimit;
         t += kLanes * kStep) {
      const Vec distance = unit * simd::exp(t),
                square_increment = distance * (2 * z + distance) / kernel_base;
      sum +=
          distance * simd::exp_or_zero(inverse_df_ == 0
                                           ? -0.5 * square_increment
                                           : -power_ * simd::log1p(square_increment * inverse_df_));
    }
    return simd::sum(sum) * kStep;
  };
  log_constant_ = -std::log(2 * compute_mills_ratio(0));
  const auto interpolant = interpolate<kTermCount>([&](double x) {
    const double shifted = 2 * kShift / (x + 1), z = shifted - kShift;
    return Eigen::Array<double, 1, 1>(compute_mills_ratio(z) * shifted / (1 + z * z * inverse_df_));
  });
  for (int i = 0; i < kTermCount; ++i) ratio_[i] = interpolant.powers[i][0];
}

double StudentDistribution::compute_quantile(double tail) const {
  const auto compute_log_tail_ratio = [&](double u) {
    const Point point = evaluate_at(simd::broadcast(-std::sinh(u)));
    return ValueAndDerivative{std::log(point.cdf[0] / tail),
                              -std::cosh(u) * point.density[0] / point.cdf[0]};
  };
  return -std::sinh(find_root_safeguarded_newton(compute_log_tail_ratio, -1, 40, 1, 1e-13));
}

}  // namespace bmakit
