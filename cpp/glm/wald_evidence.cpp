// Evidence from the maximum-likelihood fit. With L the log likelihood, J the total Fisher weight, Q
// the Wald statistic and u = 1 / (1 + g), it is L - ½ log J + log E[u^(k/2) exp(-Qu/2)].
#include "glm/family_evidence.hpp"

namespace bmakit {
namespace {

// The log of the expectation, and the posterior moments of u.
struct WaldFactor {
  double log_value, mean, variance;
};

// The Gaussian integrand over g tends to ours times exp(Q/2), as m grows with m · odds = Q.
class KnownVarianceMixture : GMixture {
 public:
  KnownVarianceMixture(double row_count, MixtureSettings settings)
      : GMixture(row_count, 0, settings) {}

  GIntegrand create_wald_integrand(int size, double statistic) const {
    constexpr double kDegreesOfFreedom = 1e40;
    return create_integrand(kDegreesOfFreedom, size, statistic / kDegreesOfFreedom);
  }

  EvidenceTable::Values compute_wald_values(int size, double statistic) const {
    if (size == 0) statistic = 0;
    const GIntegrand integrand = create_wald_integrand(size, statistic);
    const GPosterior posterior = integrand.integrate();
    return {compute_log_integral(integrand) - 0.5 * statistic, posterior.mean, posterior.variance,
            0};
  }
};

class WaldEvidence final : public FamilyEvidence {
 public:
  using Kind = WaldSettings::Kind;

  WaldEvidence(std::shared_ptr<const RegressionData> data, PrecisionPrior precision_prior,
               WaldSettings settings)
      : FamilyEvidence(data, precision_prior),
        settings_(settings),
        column_penalty_(settings.kind == Kind::kCriterion ? settings.value
                                                          : 0.5 * std::log1p(settings.value)) {
    if (settings.kind != Kind::kMixture) return;
    mixture_.emplace(settings.value, settings.mixture.value());
    const auto max_size = std::min(data->matrix.column_count, data->matrix.row_count);
    table_.emplace(1, static_cast<int>(max_size), [this](int size, double statistic) {
      return mixture_->compute_wald_values(size, statistic);
    });
  }

  std::unique_ptr<FamilyEvaluator> create_family_evaluator() const override;

  double compute_log_penalty(int size, double wald_statistic) const override {
    return compute_factor(size, wald_statistic).log_value;
  }

  // Where g adapts to the model, the penalty is largest for the first column.
  double compute_max_column_penalty(double statistic) const {
    if (is_criterion() || settings_.kind == Kind::kFixedG) return column_penalty_;
    return 0.5 * std::log1p(std::max(statistic, settings_.value)) + 1;
  }

  WaldFactor compute_factor(int size, double statistic) const {
    if (settings_.kind == Kind::kCriterion) return {-column_penalty_ * size, 0, 0};
    if (settings_.kind == Kind::kFixedG) {
      const double u = 1 / (1 + settings_.value);
      return {-column_penalty_ * size - 0.5 * statistic * u, u, 0};
    }
    if (settings_.kind == Kind::kLocalEmpiricalBayes) {
      const double u = size > 0 && statistic > size ? size / statistic : 1;
      return {0.5 * (size * std::log(u) - statistic * u), u, 0};
    }
    WaldFactor factor;
    const double size_value = size;
    table_->for_each(1, &size_value, &statistic, [&](int, const EvidenceTable::Values& values) {
      factor = {values[0], values[1], values[2]};
    });
    return factor;
  }

  std::vector<std::pair<double, double>> compute_nodes(int size, double statistic) const {
    return mixture_->create_wald_integrand(size, statistic).compute_nodes();
  }

  bool is_criterion() const { return settings_.kind == Kind::kCriterion; }
  bool is_mixture() const { return settings_.kind == Kind::kMixture; }

 private:
  WaldSettings settings_;
  double column_penalty_;
  std::optional<KnownVarianceMixture> mixture_;
  std::optional<EvidenceTable> table_;
};

class WaldEvaluator final : public FamilyEvaluator {
 public:
  explicit WaldEvaluator(const WaldEvidence& evidence)
      : FamilyEvaluator(evidence), evidence_(evidence) {}

 protected:
  Evidence fit_model(bool) override {
    using Status = NewtonSolver::Status;
    const auto is_negligible = [this](double error) {
      return negligible_log_bayes_factor_ > -kInfinity &&
             compute_log_bayes_factor() + error < negligible_log_bayes_factor_;
    };
    const Status status = solver_.fit_model(model_, 0, std::cref(is_negligible));
    const bool has_diverged = status == Status::kDiverged ||
                              (status == Status::kConverged && !solver_.use_expected_information());
    if ((has_diverged || is_ill_conditioned()) && solver_.has_singular_column())
      return {-kInfinity};
    if (!has_diverged) {
      Evidence evidence{compute_log_bayes_factor()};
      if (negligible_log_bayes_factor_ > -kInfinity)
        evidence.max_column_penalty = evidence_.compute_max_column_penalty(statistic_);
      return evidence;
    }
    // The supremum of the likelihood, with the smallest penalty that is plausible at this fit.
    const double gain = evidence_.compute_objective_gain(solver_);
    const double deviance = 2 * std::max(gain + evidence_.log_bayes_factor_offset, 0.0);
    return {.log_bayes_factor = -kInfinity,
            .diverged_log_bound = gain + evidence_.compute_log_penalty(get_size(), deviance)};
  }

  // Given u, the coefficients shrink by 1 - u, and η at the weighted column means is unchanged.
  void compute_mixture(bool is_summary, ParameterMoments& moments) override {
    solver_.compute_posterior(false, maximum_);
    const int size = get_size(), linear_count = first_coefficient_ + size;
    direction_ = maximum_.mean;
    direction_.tail(direction_.size() - linear_count).setZero();
    double intercept_variance = 0;
    if (first_coefficient_) {
      const SmallMatrix& factor = solver_.get_factor();
      direction_[0] = 0;
      for (int i = 1; i < linear_count; ++i)
        direction_[0] -= factor[i][0] / factor[0][0] * direction_[i];
      intercept_variance = 1 / (factor[0][0] * factor[0][0]);
    }
    const auto set_component = [&](NormalComponent& component, double weight, double u,
                                   double u_variance) {
      component.weight = weight;
      component.mean = maximum_.mean - u * direction_;
      component.covariance = maximum_.covariance;
      component.covariance.topLeftCorner(linear_count, linear_count) *= 1 - u;
      if (first_coefficient_) component.covariance(0, 0) += u * intercept_variance;
      if (u_variance > 0)
        component.covariance += u_variance * direction_.lazyProduct(direction_.transpose());
    };
    moments.shrinkage = 1 - factor_.mean;
    moments.gradient_statistic = statistic_;
    if (is_summary || !evidence_.is_mixture() || size == 0) {
      mixture_.resize(1);
      return set_component(mixture_.front(), 1, factor_.mean, factor_.variance);
    }
    auto nodes = evidence_.compute_nodes(size, statistic_);
    std::ranges::sort(nodes, {}, &std::pair<double, double>::second);
    mixture_.resize(nodes.size());
    for (std::size_t i = 0; i < nodes.size(); ++i)
      set_component(mixture_[i], nodes[i].first, nodes[i].second, 0);
  }

 private:
  // After the intercept's row and column, the factor is that of the centred information.
  double compute_log_bayes_factor() {
    const SmallMatrix& factor = solver_.get_factor();
    const int linear_count = first_coefficient_ + get_size();
    statistic_ = 0;
    for (int j = first_coefficient_; j < linear_count; ++j) {
      double sum = 0;
      for (int i = j; i < linear_count; ++i) sum += factor[i][j] * solver_.get_parameter(i);
      statistic_ += sum * sum;
    }
    factor_ = evidence_.compute_factor(get_size(), statistic_);
    double value = evidence_.compute_objective_gain(solver_) + factor_.log_value;
    if (first_coefficient_ && !evidence_.is_criterion())
      value -= 0.5 * std::log(factor[0][0] * factor[0][0] / evidence_.null_total_weight);
    return value;
  }

  bool is_ill_conditioned() const {
    constexpr double kMinRelativePivot = 1e-6;
    const SmallMatrix& factor = solver_.get_factor();
    for (int i = 1; i < first_coefficient_ + get_size(); ++i) {
      double squared_norm = 0;
      for (int j = 0; j < i; ++j) squared_norm += factor[i][j] * factor[i][j];
      if (factor[i][i] * factor[i][i] < kMinRelativePivot * squared_norm) return true;
    }
    return false;
  }

  const WaldEvidence& evidence_;
  double statistic_ = 0;
  WaldFactor factor_{};
  NormalComponent maximum_;
  Eigen::VectorXd direction_;  // minus the derivative of the mean with respect to u
};

std::unique_ptr<FamilyEvaluator> WaldEvidence::create_family_evaluator() const {
  return std::make_unique<WaldEvaluator>(*this);
}

}  // namespace

std::shared_ptr<FamilyEvidence> create_wald_evidence(std::shared_ptr<const RegressionData> data,
                                                     PrecisionPrior precision_prior,
                                                     WaldSettings settings) {
  return std::make_shared<WaldEvidence>(std::move(data), precision_prior, settings);
}

}  // namespace bmakit
