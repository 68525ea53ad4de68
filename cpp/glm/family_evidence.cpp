#include "glm/family_evidence.hpp"

#include <numeric>

#include "glm/small_cholesky.hpp"

namespace bmakit {
namespace {

// Merges runs of about equal weight, preserving the mixture's mean and covariance.
void merge_components(std::vector<NormalComponent>& mixture, int max_count) {
  if (std::ssize(mixture) <= max_count) return;
  std::vector<NormalComponent> merged;
  double cumulative_weight = 0;
  int last_bin = -1;
  for (NormalComponent& component : mixture) {
    if (component.weight == 0) continue;
    const int bin = std::min(
        static_cast<int>((cumulative_weight + 0.5 * component.weight) * max_count), max_count - 1);
    cumulative_weight += component.weight;
    if (std::exchange(last_bin, bin) != bin) {
      merged.push_back(std::move(component));
      continue;
    }
    NormalComponent& total = merged.back();
    total.weight += component.weight;
    const double fraction = component.weight / total.weight;
    const Eigen::VectorXd difference = component.mean - total.mean;
    total.mean += fraction * difference;
    total.covariance =
        (1 - fraction) *
            (total.covariance + fraction * difference.lazyProduct(difference.transpose())) +
        fraction * component.covariance;
  }
  mixture = std::move(merged);
}

}  // namespace

FamilyEvidence::FamilyEvidence(std::shared_ptr<const RegressionData> data,
                               PrecisionPrior precision_prior)
    : data(data), precision_prior(precision_prior), null_fit{data->initial_parameters} {
  NewtonSolver solver(*data, precision_prior, null_fit);
  if (solver.fit_model({}, 0) != NewtonSolver::Status::kConverged)
    throw DivergenceError(
        "The fit of the model with no columns does not converge. Check the offset.");
  null_fit.objective = solver.get_objective();
  if (null_fit.objective < -1e9) log_bayes_factor_offset = -null_fit.objective;
  for (int i = 0; i < solver.get_parameter_count(); ++i)
    null_fit.parameters[i] = solver.get_parameter(i);
  null_log_determinant = compute_log_diagonal_product(solver.get_factor());
  solver.use_expected_information();
  const Doubles& weights = solver.get_rows().weights;
  null_total_weight = std::accumulate(weights.begin(), weights.end(), 0.0);
}

void FamilyEvaluator::load_columns(Columns model) {
  model_.assign(model.begin(), model.end());
  evidence_.reset();
}

Evidence FamilyEvaluator::compute_evidence() { return *(evidence_ = fit_model(false)); }

bool FamilyEvaluator::update_mixture(int max_count, ParameterMoments& moments) {
  if (!evidence_ || !keeps_posterior()) evidence_ = fit_model(true);
  if (evidence_->log_bayes_factor == -kInfinity) return false;
  compute_mixture(max_count == 1, moments);
  merge_components(mixture_, max_count);
  return true;
}

void FamilyEvaluator::compute_moments(const Evidence&, ParameterMoments& moments) {
  moments.means.assign(model_.size(), 0);
  moments.variances.assign(model_.size(), 0);
  if (!update_mixture(1, moments)) return;
  const NormalComponent& posterior = mixture_.front();
  moments.intercept = first_coefficient_ ? posterior.mean[0] : 0;
  for (int i = 0, j = first_coefficient_; i < get_size(); ++i, ++j) {
    moments.means[i] = posterior.mean[j];
    moments.variances[i] = posterior.covariance(j, j);
  }
}

std::vector<NormalComponent> FamilyEvaluator::compute_components(int max_count) {
  ParameterMoments moments;
  return update_mixture(max_count, moments) ? mixture_ : std::vector<NormalComponent>();
}

}  // namespace bmakit
