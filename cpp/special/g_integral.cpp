#include "special/g_integral.hpp"

#include "core/simd.hpp"
#include "special/numerics.hpp"

namespace bmakit {
namespace {

// The log integrand in t = log x, minus (m/2) log(1 + odds), so that it is small near the mode for
// any m. Also sets `complement` to 1 / (1 + g).
Vec compute_log_integrand(const GIntegrand& f, Vec t, Vec& complement) {
  const Vec x = simd::exp(t);
  const Vec g = f.density.offset + f.density.scale * x;
  complement = 1 / (1 + g);
  const Vec log_density = f.density.tail > 0 ? std::log(f.density.tail / 2 - 1) + t -
                                                   f.density.tail / 2 * simd::log1p(x)
                                             : -0.5 * (std::log(2 * std::numbers::pi) + t + 1 / x);
  return log_density + 0.5 * (f.size * simd::log(complement) -
                              f.degrees_of_freedom * simd::log1p(f.odds * complement));
}

struct Mode {
  double t, curvature;
};

// Of the integrand times (g / (1 + g))^power · e^(tilt·t).
Mode find_mode(const GIntegrand& f, int power, double tilt) {
  double curvature = 0;
  const auto compute_derivative = [&](double t) {
    const double x = std::exp(t);
    const double scaled_x = f.density.scale * x;
    ValueAndDerivative result{tilt + power, 0};
    // Adds the derivatives of weight · log(constant + e^t).
    const auto add_log_term = [&](double weight, double fraction) {
      result.value += weight * fraction;
      result.derivative += weight * fraction * (1 - fraction);
    };
    const double prior_fraction = scaled_x / (1 + f.density.offset + scaled_x);
    const double likelihood_fraction = scaled_x / (1 + f.density.offset + f.odds + scaled_x);
    add_log_term(-0.5 * f.size - power, prior_fraction);
    // m/2 · (prior_fraction - likelihood_fraction), without cancellation.
    const double difference =
        0.5 * f.degrees_of_freedom * prior_fraction * likelihood_fraction * f.odds / scaled_x;
    result.value += difference;
    result.derivative += difference * (1 - prior_fraction - likelihood_fraction);
    if (f.density.tail > 0) {
      result.value += 1;
      add_log_term(-f.density.tail / 2, x / (1 + x));
    } else {
      result.value += 0.5 / x - 0.5;
      result.derivative -= 0.5 / x;
    }
    curvature = -result.derivative;
    return result;
  };
  const double initial_value =
      std::log((1 + f.degrees_of_freedom * f.odds / (f.size + 1)) / f.density.scale);
  const double t = find_root_safeguarded_newton(compute_derivative, -80, 120, initial_value, 1e-12);
  return {t, curvature};
}

// True if the terms reach their maximum early and then decrease geometrically.
bool is_series_convergence_fast(double a, double c, double z) { return z < 0.5 && a * z < c + 10; }

// ₂F₁(a, 1; c; z) - 1
double sum_series_tail(double a, double c, double z) {
  double sum = 0, term = 1;
  for (int i = 0; term > 1e-17 * sum; ++i) sum += term *= z * (a + i) / (c + i);
  return sum;
}

// The trapezoid rule about the mode. Weights are relative to the integrand at the mode.
struct Trapezoid {
  Trapezoid(const GIntegrand& f, double log_accuracy)
      : f(f),
        mode(find_mode(f, 0, 0).t),
        step(compute_trapezoid_step(0.5 * (f.size + std::max(f.density.tail, 1.0)), log_accuracy)),
        log_density_at_mode(compute_log_integrand(f, simd::broadcast(mode), complement_at_mode)),
        cutoff(-log_accuracy - 4) {}

  template <class Visit>
  void for_each(Visit visit) const {
    for (const double direction : {1.0, -1.0}) {
      // Beyond this limit x would overflow, and the integrand is a pure exponential.
      constexpr double kMaxAbsLogX = 300;
      for (Vec index = simd::iota() + 0.5;; index += kLanes) {
        const Vec t = mode + direction * step * index;
        Vec complement;
        const Vec log_weight = compute_log_integrand(f, t, complement) - log_density_at_mode;
        visit(simd::exp_or_zero(log_weight), complement);
        if (!(log_weight[kLanes - 1] > cutoff && std::abs(t[0]) < kMaxAbsLogX)) break;
      }
    }
  }

  const GIntegrand& f;
  double mode, step;
  Vec complement_at_mode, log_density_at_mode;
  double cutoff;
};

}  // namespace

GPosterior GIntegrand::integrate() const {
  const Trapezoid quadrature(*this, 30);
  Vec mass{}, first_moment{}, second_moment{};
  quadrature.for_each([&](Vec weight, Vec complement) {
    const Vec deviation = complement - quadrature.complement_at_mode;
    mass += weight;
    first_moment += weight * deviation;
    second_moment += weight * deviation * deviation;
  });
  const double total = simd::sum(mass);
  const double shift = simd::sum(first_moment) / total;
  return {0.5 * degrees_of_freedom * std::log1p(odds) + quadrature.log_density_at_mode[0] +
              std::log(total * quadrature.step),
          quadrature.complement_at_mode[0] + shift,
          std::max(0.0, simd::sum(second_moment) / total - shift * shift)};
}

std::vector<std::pair<double, double>> GIntegrand::compute_nodes() const {
  std::vector<std::pair<double, double>> nodes;
  nodes.reserve(128);
  Vec mass{};
  Trapezoid(*this, 22).for_each([&](Vec weight, Vec complement) {
    mass += weight;
    for (int lane = 0; lane < kLanes; ++lane) nodes.emplace_back(weight[lane], complement[lane]);
  });
  for (const double unit = 1 / simd::sum(mass); auto& node : nodes) node.first *= unit;
  return nodes;
}

double GIntegrand::compute_laplace_approximation(bool is_in_log_g, int power) const {
  // In g, the Jacobian e^t cancels between the density and the curvature, so only the mode changes.
  const Mode mode = find_mode(*this, power, is_in_log_g ? 0 : -1);
  Vec complement;
  const double log_density = compute_log_integrand(*this, simd::broadcast(mode.t), complement)[0];
  return 0.5 * degrees_of_freedom * std::log1p(odds) + log_density +
         power * std::log1p(-complement[0]) + 0.5 * std::log(2 * std::numbers::pi / mode.curvature);
}

GPosterior compute_log_hypergeometric(double a, double c, double odds) {
  const double z = odds / (1 + odds);
  if (is_series_convergence_fast(a, c, z)) {
    const double excess = sum_series_tail(a, c, z);
    const auto compute_moment = [&](int order) {
      return (c - 1) / (c + order - 1) * (1 + sum_series_tail(a, c + order, z)) / (1 + excess);
    };
    const double mean = compute_moment(1);
    return {std::log1p(excess), mean, compute_moment(2) - mean * mean};
  }
  // Euler's integral is the one over g with k = 2c - 3 and a tail of 3, whose density has a 1/2.
  GPosterior posterior = GIntegrand{2 * a, 2 * c - 3, odds, {0, 1, 3}}.integrate();
  posterior.log_integral += std::log(2 * (c - 1));
  return posterior;
}

}  // namespace bmakit
