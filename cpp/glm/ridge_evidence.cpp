// Evidence under the normal prior, and under t priors as its scale mixtures.

#include "families/row_math.hpp"
#include "glm/family_evidence.hpp"
#include "glm/small_cholesky.hpp"
#include "special/numerics.hpp"

namespace bmakit {
namespace {

class NormalEvaluator : public FamilyEvaluator {
 public:
  NormalEvaluator(const FamilyEvidence& evidence, double ridge)
      : FamilyEvaluator(evidence), evidence_(evidence), ridge_(ridge) {}

 protected:
  Evidence fit_model(bool) override {
    Evidence evidence{fit_at(ridge_, negligible_log_bayes_factor_)};
    if (negligible_log_bayes_factor_ > -kInfinity)
      evidence.max_column_penalty = 0.5 * std::log1p(solver_.compute_max_information() / ridge_);
    return evidence;
  }

  void compute_mixture(bool, ParameterMoments&) override {
    mixture_.resize(1);
    solver_.compute_posterior(!is_negligible_, mixture_.front());
  }

  double fit_at(double ridge, double negligible_log_bayes_factor) {
    const auto compute_log_bayes_factor = [&] {
      return evidence_.compute_objective_gain(solver_) + 0.5 * get_size() * std::log(ridge) +
             evidence_.null_log_determinant - compute_log_diagonal_product(solver_.get_factor());
    };
    const auto is_negligible = [&](double error) {
      return negligible_log_bayes_factor > -kInfinity &&
             compute_log_bayes_factor() + error < negligible_log_bayes_factor;
    };
    if (solver_.fit_model(model_, ridge, std::cref(is_negligible)) ==
        NewtonSolver::Status::kDiverged) {
      throw DivergenceError("The posterior mode of a model with " + std::to_string(get_size()) +
                            " columns was not found; a column may determine the response. Drop it, "
                            "or use NonConjugateNormal with a smaller omega.");
    }
    const double log_bayes_factor = compute_log_bayes_factor();
    is_negligible_ = log_bayes_factor < negligible_log_bayes_factor;
    return log_bayes_factor;
  }

  const FamilyEvidence& evidence_;
  const double ridge_;
  bool is_negligible_ = false;
};

// The trapezoid rule in x = log(λ / ridge), where exp(x) is Gamma(ν/2, ν/2).
class StudentEvaluator final : public NormalEvaluator {
 public:
  StudentEvaluator(const FamilyEvidence& evidence, double ridge, double degrees_of_freedom)
      : NormalEvaluator(evidence, ridge), shape_(0.5 * degrees_of_freedom) {
    const StirlingRemainder remainder(shape_);
    log_density_at_zero_ = 0.5 * std::log(shape_ / (2 * std::numbers::pi)) - remainder.value;
  }

 protected:
  Evidence fit_model(bool with_posterior) override {
    constexpr double kLogAccuracy = 14, kMinLogRatio = -60;
    mixture_.clear();
    if (model_.empty()) {
      fit_at(ridge_, -kInfinity);
      if (with_posterior) solver_.compute_posterior(true, mixture_.emplace_back());
      return {-evidence_.log_bayes_factor_offset};
    }
    // No mode lies above `center`, since the normal evidence grows at most like λ^(k/2).
    const double center = std::log1p(0.5 * get_size() / shape_);
    const double step = compute_trapezoid_step(0.5 * get_size() + shape_, kLogAccuracy);
    double total = -kInfinity;
    for (const int direction : {1, -1}) {
      for (double x = center + 0.5 * direction * step; x > kMinLogRatio; x += direction * step) {
        const double ridge = ridge_ * std::exp(x);
        const double log_factor =
            log_density_at_zero_ + shape_ * (x - std::expm1(x)) + std::log(step);
        const double negligible = std::max(total - kLogAccuracy, negligible_log_bayes_factor_);
        const double log_weight = log_factor + fit_at(ridge, negligible - log_factor);
        total = log_add_exp(total, log_weight);
        if (with_posterior) {
          solver_.compute_posterior(!is_negligible_, mixture_.emplace_back());
          mixture_.back().weight = log_weight;
        }
        // A second mode can follow until the data dominate the prior, or the prior excludes it.
        const bool is_past_modes = direction > 0 || ridge < 0.05 * evidence_.null_total_weight ||
                                   log_factor < -kMaxLogEvidenceGain;
        if (log_weight < total - kLogAccuracy && is_past_modes) break;
      }
      if (direction > 0) std::ranges::reverse(mixture_);
    }
    for (NormalComponent& component : mixture_)
      component.weight = std::exp(component.weight - total);
    return {total};
  }

  void compute_mixture(bool, ParameterMoments&) override {}
  bool keeps_posterior() const override { return false; }

 private:
  static constexpr double kMaxLogEvidenceGain = 1e4;

  double shape_, log_density_at_zero_;
};

class RidgeEvidence final : public FamilyEvidence {
 public:
  RidgeEvidence(std::shared_ptr<const RegressionData> data, PrecisionPrior precision_prior,
                double variance, double inverse_df)
      : FamilyEvidence(std::move(data), precision_prior),
        ridge_(1 / variance),
        inverse_df_(inverse_df) {}

  std::unique_ptr<FamilyEvaluator> create_family_evaluator() const override {
    // Below this value the mixing variance is constant to within the quadrature's accuracy.
    constexpr double kMinInverseDf = 1e-9;
    if (inverse_df_ < kMinInverseDf) return std::make_unique<NormalEvaluator>(*this, ridge_);
    return std::make_unique<StudentEvaluator>(*this, ridge_, 1 / inverse_df_);
  }

 private:
  double ridge_, inverse_df_;
};

}  // namespace

std::shared_ptr<FamilyEvidence> create_ridge_evidence(std::shared_ptr<const RegressionData> data,
                                                      PrecisionPrior precision_prior,
                                                      double variance, double inverse_df) {
  return std::make_shared<RidgeEvidence>(std::move(data), precision_prior, variance, inverse_df);
}

}  // namespace bmakit
