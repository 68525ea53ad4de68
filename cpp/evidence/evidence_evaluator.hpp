// The interface to evidence that has no closed form. Searches use the Gaussian fit of a model as a
// surrogate, and an evaluator for its exact value.
#pragma once

#include <memory>
#include <vector>

#include "core/archive.hpp"
#include "linalg/tableau.hpp"

namespace bmakit {

struct Evidence {
  double log_bayes_factor;
  double surrogate_ridge = 0;  // if positive, the λ at which the surrogate best fits this model
  // Where the maximum-likelihood fit diverges, the evidence is zero, and this is an upper estimate
  // of the log Bayes factor that the model would otherwise have.
  double diverged_log_bound = -kInfinity;
  // An upper estimate of how much dropping one column can raise the log Bayes factor.
  double max_column_penalty = kInfinity;
};

// Of the coefficients given the model, in the order of its columns.
struct ParameterMoments {
  std::vector<double> means, variances;
  double intercept = 0, shrinkage = 0, gradient_statistic = 0;  // as in `PosteriorMoments`
};

// Not thread-safe: each chain, enumeration chunk and moment accumulator owns an instance.
class EvidenceEvaluator {
 public:
  virtual ~EvidenceEvaluator() = default;

  // Selects the model `surrogate_fit.columns`. The rest of the fit may serve as an initial value.
  virtual void load_model(const ModelFit& surrogate_fit) = 0;

  // If false, `load_model` reads only the columns.
  virtual bool needs_surrogate_fit() const { return true; }

  // Below `value`, the evidence and the moments of later models may be approximate.
  virtual void set_negligible_log_bayes_factor(double /*value*/) {}

  // Of the loaded model. Callers cache the result by model.
  virtual Evidence compute_evidence() = 0;

  // Of the loaded model. `evidence` is its own, possibly from an earlier load.
  virtual void compute_moments(const Evidence& evidence, ParameterMoments& moments) = 0;

  // Serializes any state that affects later results, such as a warm start.
  virtual void archive(Archive& /*archive*/) {}
};

// Immutable and shared between threads.
class EvidenceEvaluatorFactory {
 public:
  virtual ~EvidenceEvaluatorFactory() = default;

  // This factory and `design` must outlive the evaluator.
  virtual std::unique_ptr<EvidenceEvaluator> create_evaluator(const Design& design) const = 0;

  // The design that defines the dilution prior, which must not depend on the surrogate's weights.
  virtual const Design& get_unweighted_design(const Design& design) const { return design; }
};

}  // namespace bmakit
