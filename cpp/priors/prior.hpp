// The interface between searches and a coefficient prior. Sums of squares are in units of y'y.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "linalg/cholesky_fit.hpp"
#include "linalg/design.hpp"
#include "linalg/ridge_path.hpp"

namespace bmakit {

class EvidenceEvaluatorFactory;
class RidgeMixture;

// A batch of `count` models, a multiple of kLanes. Given the model, the coefficients have mean s·β
// and covariance variance_factor·(G + λI)⁻¹ + var(s)·ββ', where β = (G + λI)⁻¹b.
struct EvidenceBatch {
  explicit EvidenceBatch(int count)
      : count(count),
        size(count),
        rss(count, 1.0),
        log_weight(count),
        shrinkage(count, 1.0),
        shrinkage_variance(count),
        variance_factor(count),
        gradient_statistic(count) {}

  int count;
  bool needs_moments = true;  // otherwise only `log_weight` must be written
  Doubles size, rss;          // inputs
  Doubles log_weight, shrinkage, shrinkage_variance, variance_factor;  // outputs; s is initially 1
  Doubles gradient_statistic;  // output, if `Prior::has_gradient_statistic`
};

// One value of the prior's scalar hyperparameter, with its probability given the model. Given it,
// σ² is InvGamma(ν/2, ν·variance_scale/2), and the coefficients are N(s·β, s·σ²·(G + λI)⁻¹).
struct MixtureComponent {
  double weight, ridge, shrinkage, variance_scale;
};

// Coefficients that are independent N(0, τ) given τ, with σ² ~ InvGamma(a0/2, b0/2).
struct Slab {
  double degrees_of_freedom, b0;  // the first is n - 1 + a0
  double ridge;                   // if positive, τ = σ² / ridge
  double variance, inverse_df;    // and otherwise τ = variance · ν / χ²_ν
};

// Given the ridge λ, a model's evidence is exp(log_weight) / √det(I + G/λ), up to a factor common
// to all models. The g priors have no ridge, no determinant and no singular models.
class Prior {
 public:
  virtual ~Prior() = default;

  // λ, or its initial value if it varies.
  virtual double get_ridge() const { return 0; }

  virtual double compute_log_weight(int size, double rss, double ridge) const = 0;
  virtual void evaluate_batch(EvidenceBatch& batch, double ridge) const = 0;

  // Against the null model, by the most accurate method.
  virtual double compute_log_bayes_factor(const Design& design, Columns model) const = 0;

  // A model's exact posterior. Overwrites `scratch`.
  virtual void compute_components(const Design& design, Columns model, CholeskyFit& scratch,
                                  std::vector<MixtureComponent>& result) const = 0;

  // As few components as keep the error of any distribution function within about `tolerance`.
  virtual void compute_reduced_components(const Design& design, Columns model, CholeskyFit& scratch,
                                          double /*tolerance*/,
                                          std::vector<MixtureComponent>& result) const {
    compute_components(design, model, scratch, result);
  }

  // The ν of the null model, and of a model with `size` columns.
  virtual double get_degrees_of_freedom() const = 0;
  virtual double get_degrees_of_freedom_at(int /*size*/) const { return get_degrees_of_freedom(); }

  virtual std::optional<Slab> get_slab() const { return std::nullopt; }

  // Non-null if the evidence is an integral over λ.
  virtual const RidgeMixture* get_ridge_mixture() const { return nullptr; }

  // Non-null if the evidence has no closed form. `compute_log_weight` is then only a surrogate.
  virtual const EvidenceEvaluatorFactory* get_evaluator_factory() const { return nullptr; }

  // Whether `evaluate_batch` writes `gradient_statistic`.
  virtual bool has_gradient_statistic() const { return false; }
};

// A prior whose evidence is an integral over t = log λ. Searches add λ to their state.
class RidgeMixture : public Prior {
 public:
  // The log integrand at t = index × step.
  struct Node {
    long index;
    double log_weight, rss;
  };

  const RidgeMixture* get_ridge_mixture() const final { return this; }

  // The model-independent term of the log integrand, normalised so that the integral is a Bayes
  // factor.
  virtual double compute_log_ridge_weight(double ridge) const = 0;

  // A bound on the log integrand's curvature at its modes.
  virtual double compute_curvature_bound(int size) const = 0;

  // Every node that is not negligible, in order.
  virtual std::vector<Node> compute_nodes(RidgePath& path, double step) const = 0;

  static double compute_log_integral(const std::vector<Node>& nodes, double step) {
    const double max_log_weight = std::ranges::max(nodes, {}, &Node::log_weight).log_weight;
    double sum = 0;
    for (const Node& node : nodes) sum += std::exp(node.log_weight - max_log_weight);
    return max_log_weight + std::log(sum * step);
  }

  double compute_log_integrand(int size, double rss, double log_det, double ridge) const {
    return compute_log_ridge_weight(ridge) + compute_log_weight(size, rss, ridge) - 0.5 * log_det;
  }
  double compute_log_integrand(RidgePath& path, double ridge) const {
    const RidgePoint point = path.evaluate_at(ridge);
    return compute_log_integrand(path.size(), point.rss, point.get_log_det(), ridge);
  }
};

}  // namespace bmakit
