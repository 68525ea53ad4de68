// The Bayes factor of a g prior, integrated over g.
#pragma once

#include <utility>
#include <vector>

namespace bmakit {

// g = offset + scale·x, where x is InvGamma(1/2, 1/2) if `tail` is zero, and otherwise has density
// (tail - 2)/2 · (1 + x)^(-tail/2).
struct GDensity {
  double offset, scale, tail;
};

// The integral, and the posterior moments of 1 / (1 + g), which are accurate for very large g.
struct GPosterior {
  double log_integral, mean, variance;
};

// BF(g) = (1 + g)^((m - k)/2) · (1 + g(1 - R²))^(-m/2), with `odds` = R² / (1 - R²).
struct GIntegrand {
  double degrees_of_freedom, size, odds;
  GDensity density;

  // By the trapezoid rule in log x.
  GPosterior integrate() const;

  // The trapezoid rule's probabilities, and its values of 1 / (1 + g).
  std::vector<std::pair<double, double>> compute_nodes() const;

  // Laplace's approximation to the log integral of (g / (1 + g))^power · BF(g), taken in log g, or
  // in g itself. The density must have no offset.
  double compute_laplace_approximation(bool is_in_log_g, int power) const;
};

// Gauss's ₂F₁(a, 1; c; z) for c > 1 and z = odds / (1 + odds), in logs. The moments are those
// under Euler's integral for it, (c - 1) ∫ (1 + g)^(a - c) (1 + g(1 - z))^(-a) dg.
GPosterior compute_log_hypergeometric(double a, double c, double odds);

}  // namespace bmakit
