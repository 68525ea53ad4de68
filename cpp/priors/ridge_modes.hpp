// The paper's prior, and the modes of its posterior along a model's ridge path.
#pragma once

#include <algorithm>
#include <cmath>

#include "linalg/ridge_path.hpp"
#include "special/numerics.hpp"

namespace bmakit {

// σ² ~ InvGamma(a0/2, b0/2), and coefficients that are multivariate t with scale ω, independent of
// it.
struct StudentSettings {
  double degrees_of_freedom;  // N = n - 1 + a0
  double inverse_df;          // 1 / ν, and 0 for the normal prior
  double variance;            // ω²
  double b0;
  double total_sum_of_squares = 1;  // y'y

  // S = |y - Zβ|² + b0
  double compute_residual_scale(const RidgePoint& point) const {
    return b0 + std::max(0.0, point.rss - point.ridge * point.coefficient_squared_norm);
  }
  // ω² + β'β / ν
  double compute_prior_scale(const RidgePoint& point) const {
    return variance + inverse_df * point.coefficient_squared_norm;
  }
  double compute_null_ridge() const {
    return (total_sum_of_squares + b0) / (degrees_of_freedom * variance);
  }
};

enum class ModeKind { kCoefficients, kLogRidge };

// Both kinds of mode solve λ = φ(λ) = (1 + c/ν) S / ((N - e)(ω² + β'β/ν)). For the coefficients c =
// k and e = 0; for log λ, both are the effective number of coefficients. Each factor of φ is
// monotone in λ, so φ at the ends of an interval bounds every solution inside it. Contracting and
// bisecting intervals thus finds all modes, for any initial λ of the path.
class RidgeModes {
 public:
  RidgeModes(const StudentSettings& prior, RidgePath& path, ModeKind kind)
      : prior_(prior), path_(path), is_marginal_(kind == ModeKind::kLogRidge) {}

  template <class Visit>
  void for_each(Visit visit) {
    RidgePoint low = path_.estimate_near_zero_ridge();
    while (compute_fixed_point_map(low, low) < low.ridge && low.ridge > 1e-250)
      low = path_.evaluate_at(1e-4 * low.ridge);
    search_interval(low, {kInfinity, 1, 0, 0, 0, 0, 0, 1}, visit);
  }

  template <class LogDensity>
  RidgePoint find_global_mode(LogDensity compute_log_density) {
    RidgePoint best{};
    for_each([&](const RidgePoint& mode) {
      if (best.ridge == 0 || compute_log_density(mode) > compute_log_density(best)) best = mode;
    });
    return best;
  }

 private:
  // φ, with S and β'β from `fit_point` and the effective size from `size_point`.
  double compute_fixed_point_map(const RidgePoint& fit_point, const RidgePoint& size_point) const {
    const double residual_scale = fit_point.ridge < kInfinity
                                      ? prior_.compute_residual_scale(fit_point)
                                      : prior_.total_sum_of_squares + prior_.b0;
    const double coefficient_count = is_marginal_ ? size_point.effective_size : path_.size();
    return (1 + prior_.inverse_df * coefficient_count) * residual_scale /
           (compute_residual_degrees_of_freedom(size_point) *
            prior_.compute_prior_scale(fit_point));
  }

  double compute_residual_degrees_of_freedom(const RidgePoint& point) const {
    return is_marginal_ ? std::max(prior_.degrees_of_freedom - point.effective_size, 1e-12)
                        : prior_.degrees_of_freedom;
  }

  template <class Visit>
  void search_interval(RidgePoint low, RidgePoint high, Visit& visit) {
    constexpr double kTolerance = 1 + 1e-5;  // covers rounding in φ
    constexpr double kMinModeRatio = 1.2;    // modes within this ratio are treated as one
    while (true) {
      const double lower_bound =
          std::max(low.ridge, compute_fixed_point_map(low, high) / kTolerance);
      const double upper_bound =
          std::min(high.ridge, compute_fixed_point_map(high, low) * kTolerance);
      if (!(lower_bound <= upper_bound)) return;
      if (upper_bound < kMinModeRatio * lower_bound) {
        const double low_excess = compute_fixed_point_map(low, low) - low.ridge,
                     high_excess = compute_fixed_point_map(high, high) - high.ridge;
        if (low_excess >= 0 && high_excess < 0) {
          const double secant_root =
              high.ridge < kInfinity
                  ? std::lerp(low.ridge, high.ridge, low_excess / (low_excess - high_excess))
                  : lower_bound;
          visit(refine_mode(lower_bound, upper_bound,
                            std::clamp(secant_root, lower_bound, upper_bound)));
        }
        return;
      }
      if ((upper_bound / lower_bound) * (upper_bound / lower_bound) < high.ridge / low.ridge) {
        low = path_.evaluate_at(lower_bound);
        high = path_.evaluate_at(upper_bound);
      } else {
        const RidgePoint middle =
            path_.evaluate_at(std::sqrt(lower_bound) * std::sqrt(upper_bound));
        search_interval(low, middle, visit);
        low = middle;
      }
    }
  }

  RidgePoint refine_mode(double lower_bound, double upper_bound, double initial_ridge) {
    RidgePoint point;
    const auto compute_residual = [&](double ridge) {
      point = path_.evaluate_at(ridge);
      double elasticity = 2 * ridge * point.coefficient_quadratic_form *
                          (ridge / prior_.compute_residual_scale(point) +
                           prior_.inverse_df / prior_.compute_prior_scale(point));
      if (is_marginal_) {
        elasticity -= point.effective_size_decay *
                      (1 / compute_residual_degrees_of_freedom(point) +
                       prior_.inverse_df / (1 + prior_.inverse_df * point.effective_size));
      }
      const double mapped_ridge = compute_fixed_point_map(point, point);
      return ValueAndDerivative{mapped_ridge - ridge, elasticity * mapped_ridge / ridge - 1};
    };
    find_root_safeguarded_newton(compute_residual, lower_bound, upper_bound, initial_ridge,
                                 1e-9 * lower_bound);
    return point;
  }

  const StudentSettings& prior_;
  RidgePath& path_;
  bool is_marginal_;
};

}  // namespace bmakit
