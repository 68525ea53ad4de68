#include "glm/model_posteriors.hpp"

#include <stdexcept>

#include "families/row_products.hpp"
#include "glm/small_cholesky.hpp"

namespace bmakit {

ModelPosteriors::ModelPosteriors(const FamilyEvidence& evidence, const RaggedArray& models,
                                 int max_component_count,
                                 const CancellationToken& cancellation_token) {
  const std::unique_ptr<FamilyEvaluator> evaluator = evidence.create_family_evaluator();
  SmallMatrix factor;
  for (int index = 0; index < models.size(); ++index) {
    cancellation_token.throw_if_cancelled();
    evaluator->load_columns(models[index]);
    for (const NormalComponent& component : evaluator->compute_components(max_component_count)) {
      const int count = static_cast<int>(component.mean.size());
      model_indices.push_back(index);
      weights.push_back(component.weight);
      means.insert(means.end(), component.mean.begin(), component.mean.end());
      factor.reset(count, count);
      for (int i = 0; i < count; ++i) std::copy_n(&component.covariance(0, i), i + 1, factor[i]);
      // The covariance is singular where g is zero.
      factorize_lower(factor, [&](int i, double pivot) {
        return std::max(pivot, 1e-15 * component.covariance(i, i) + 1e-300);
      });
      for (int i = 0; i < count; ++i) factors.insert(factors.end(), factor[i], factor[i] + i + 1);
    }
  }
}

Linearization::Linearization(const FamilyEvidence& evidence, FamilyEvaluator& evaluator,
                             Columns model) {
  evaluator.load_columns(model);
  if (evaluator.compute_evidence().log_bayes_factor == -kInfinity)
    throw std::invalid_argument("model must have a positive evidence");
  NewtonSolver& solver = evaluator.get_solver();
  solver.use_expected_information();
  solver.compute_posterior(false, posterior);
  for (int i = 0; i < evidence.data->family->row_count; ++i) {
    predictors.push_back(solver.get_predictors()[i] - evidence.data->offsets[i]);
    scores.push_back(solver.get_rows().scores[i]);
    weights.push_back(solver.get_rows().weights[i]);
  }
}

std::vector<double> compute_log_likelihoods(const RegressionData& data, Columns model,
                                            const Eigen::MatrixXd& parameters) {
  const Family& family = *data.family;
  ColumnCache column_cache(data);
  std::vector<const double*> columns;
  column_cache.load_columns(model, columns);
  if (const auto count = std::ssize(columns) + family.traits.has_precision;
      parameters.cols() != count) {
    throw std::invalid_argument("parameters has " + std::to_string(parameters.cols()) +
                                " columns; expected " + std::to_string(count));
  }
  Doubles predictors(family.padded_count);
  RowDerivatives rows(family.padded_count);
  std::vector<double> result;
  for (Eigen::Index i = 0; i < parameters.rows(); ++i) {
    const Eigen::VectorXd point = parameters.row(i);
    combine_columns(columns, point.data(), data.offsets.data(), family.padded_count,
                    predictors.data());
    family.evaluate_rows(predictors, family.traits.has_precision ? point[point.size() - 1] : 0,
                         Information::kObserved, rows);
    result.push_back(rows.log_likelihood);
  }
  return result;
}

}  // namespace bmakit
