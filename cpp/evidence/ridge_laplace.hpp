// The paper's Laplace approximations: eq. 10 for the normal prior, eq. 13 for the Cauchy and other
// t priors, and the moments of Theorems 1 and 2. Each is evaluated at the global mode.
#pragma once

#include "evidence/evidence_evaluator.hpp"
#include "priors/ridge_priors.hpp"

namespace bmakit {

// As a `Prior`, it supplies the conjugate ridge surrogate and the exact within-model posterior.
class LaplaceRidge : public Prior, public EvidenceEvaluatorFactory {
 public:
  LaplaceRidge(const Design& design, StudentSettings settings);

  double get_ridge() const override { return surrogate_.get_ridge(); }
  double compute_log_weight(int size, double rss, double ridge) const override {
    return surrogate_.compute_log_weight(size, rss, ridge);
  }
  void evaluate_batch(EvidenceBatch& batch, double ridge) const override {
    surrogate_.evaluate_batch(batch, ridge);
  }
  double compute_log_bayes_factor(const Design& design, Columns model) const override;
  void compute_components(const Design& design, Columns model, CholeskyFit& scratch,
                          std::vector<MixtureComponent>& result) const override {
    exact_.compute_components(design, model, scratch, result);
  }
  double get_degrees_of_freedom() const override { return exact_.get_degrees_of_freedom(); }

  const EvidenceEvaluatorFactory* get_evaluator_factory() const override { return this; }
  std::unique_ptr<EvidenceEvaluator> create_evaluator(const Design& design) const override;

  Evidence compute_evidence(RidgePath& path) const;
  void compute_moments(RidgePath& path, const Evidence& evidence, ParameterMoments& moments) const;

  // The log Bayes factor plus the log predictive density of `observation`, which `path` includes.
  double compute_log_joint(RidgePath& path, const Observation& observation) const;

 private:
  Evidence compute_evidence(RidgePath& path, const StudentSettings& settings) const;

  StudentSettings settings_;
  ConjugateRidge surrogate_;
  StudentRidge exact_;
  std::vector<double> size_constants_;
  double null_log_evidence_ = 0;
};

}  // namespace bmakit
