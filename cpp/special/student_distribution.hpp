// Student's t distribution, or the normal, vectorised.
#pragma once

#include <array>

#include "core/simd.hpp"

namespace bmakit {

class StudentDistribution {
 public:
  struct Point {
    Vec density, cdf;
    Vec log_density_derivative;  // with respect to z
    Vec kernel_base;             // 1 + z² / ν
  };

  // `df` is at least 1, and may be infinite.
  explicit StudentDistribution(double df);

  double get_inverse_df() const { return inverse_df_; }

  BMAKIT_INLINE Vec compute_log_density(Vec z) const {
    if (inverse_df_ == 0) return log_constant_ - 0.5 * z * z;
    // The rounding error of 1 + x is amplified by ν, so only a large ν requires log1p.
    const Vec x = z * z * inverse_df_;
    return log_constant_ - power_ * (inverse_df_ > 1e-4 ? simd::log(1 + x) : simd::log1p(x));
  }

  // The lower tail has a relative error below 1e-9, down to 1e-130.
  BMAKIT_INLINE Point evaluate_at(Vec z) const {
    const Vec density = simd::exp_or_zero(compute_log_density(z));
    const Vec kernel_base = 1 + z * z * inverse_df_, shifted = kShift + simd::max(z, -z);
    const Vec inverse = 1 / (kernel_base * shifted), v = inverse * kernel_base;
    const Vec x = 2 * kShift * v - 1, square = x * x;
    Vec even = simd::broadcast(ratio_[kTermCount - 2]),
        odd = simd::broadcast(ratio_[kTermCount - 1]);
    BMAKIT_UNROLL for (int i = kTermCount - 4; i >= 0; i -= 2) {
      even = even * square + ratio_[i];
      odd = odd * square + ratio_[i + 1];
    }
    const Vec tail = density * kernel_base * v * (even + x * odd);
    return {density, z < 0 ? tail : 1 - tail, -(1 + inverse_df_) * z * inverse * shifted,
            kernel_base};
  }

  // `tail` is a lower tail probability of at most 0.5.
  double compute_quantile(double tail) const;

 private:
  // tail / density = (1 + z²/ν) · v · ratio(2·kShift·v - 1), with v = 1 / (kShift + |z|).
  static constexpr double kShift = 3;
  static constexpr int kTermCount = 22;

  double inverse_df_, power_, log_constant_ = 0;
  std::array<double, kTermCount> ratio_;
};

}  // namespace bmakit
