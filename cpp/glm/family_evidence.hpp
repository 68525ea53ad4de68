// The evidence and the within-model posterior of a non-Gaussian fit, under any prior.
#pragma once

#include <stdexcept>

#include "evidence/evidence_evaluator.hpp"
#include "glm/newton_solver.hpp"
#include "priors/g_mixtures.hpp"

namespace bmakit {

// The data leave a fit that must exist without a finite mode. The message is for the user.
struct DivergenceError : std::domain_error {
  using std::domain_error::domain_error;
};

class FamilyEvaluator;

// Immutable and shared between threads.
class FamilyEvidence {
 public:
  FamilyEvidence(std::shared_ptr<const RegressionData> data, PrecisionPrior precision_prior);
  virtual ~FamilyEvidence() = default;

  virtual std::unique_ptr<FamilyEvaluator> create_family_evaluator() const = 0;

  // What the prior adds to the surrogate's log likelihood, apart from a ridge's determinant.
  virtual double compute_log_penalty(int /*size*/, double /*wald_statistic*/) const { return 0; }

  double compute_objective_gain(const NewtonSolver& solver) const {
    return solver.get_objective() - (null_fit.objective + log_bayes_factor_offset);
  }

  const std::shared_ptr<const RegressionData> data;
  const PrecisionPrior precision_prior;
  NullFit null_fit;
  // Log Bayes factors omit this constant. It is zero unless they would be too large to resolve
  // differences of order one, as with very large counts.
  double log_bayes_factor_offset = 0;
  double null_log_determinant = 0;  // of the factor
  double null_total_weight = 0;     // the sum of the Fisher weights
};

class FamilyEvaluator : public EvidenceEvaluator {
 public:
  explicit FamilyEvaluator(const FamilyEvidence& evidence)
      : solver_(*evidence.data, evidence.precision_prior, evidence.null_fit),
        first_coefficient_(evidence.data->family->traits.has_intercept) {}

  bool needs_surrogate_fit() const final { return false; }
  void load_model(const ModelFit& surrogate_fit) final { load_columns(surrogate_fit.columns); }
  void load_columns(Columns model);
  void set_negligible_log_bayes_factor(double value) final { negligible_log_bayes_factor_ = value; }
  Evidence compute_evidence() final;
  void compute_moments(const Evidence& evidence, ParameterMoments& moments) final;
  void archive(Archive& archive) final { archive(solver_); }

  // The loaded model's posterior, with adjacent components merged to at most `max_count`. It is
  // empty if the evidence is zero.
  std::vector<NormalComponent> compute_components(int max_count);

  NewtonSolver& get_solver() { return solver_; }

 protected:
  // Fits `model_`. If `with_posterior`, `compute_mixture` follows.
  virtual Evidence fit_model(bool with_posterior) = 0;
  // If `is_summary`, one component with the mixture's moments suffices.
  virtual void compute_mixture(bool is_summary, ParameterMoments& moments) = 0;
  virtual bool keeps_posterior() const { return true; }  // after `fit_model(false)`

  int get_size() const { return static_cast<int>(model_.size()); }

  NewtonSolver solver_;
  const int first_coefficient_;
  std::vector<int> model_;
  double negligible_log_bayes_factor_ = -kInfinity;
  std::vector<NormalComponent> mixture_;

 private:
  bool update_mixture(int max_count, ParameterMoments& moments);

  std::optional<Evidence> evidence_;  // of the loaded model, once fitted
};

// The coefficients are multivariate t with squared scale `variance`, or normal if `inverse_df` is
// zero. Laplace's approximation at the mode, integrated over the t prior's mixing variance.
std::shared_ptr<FamilyEvidence> create_ridge_evidence(std::shared_ptr<const RegressionData> data,
                                                      PrecisionPrior precision_prior,
                                                      double variance, double inverse_df);

// The priors of Li and Clyde (2018), and the information criteria.
struct WaldSettings {
  enum class Kind { kCriterion, kFixedG, kLocalEmpiricalBayes, kMixture };
  Kind kind;
  double value;  // the penalty for a column, or g, or the n of a mixture
  std::optional<MixtureSettings> mixture;
};

std::shared_ptr<FamilyEvidence> create_wald_evidence(std::shared_ptr<const RegressionData> data,
                                                     PrecisionPrior precision_prior,
                                                     WaldSettings settings);

}  // namespace bmakit
