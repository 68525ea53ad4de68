// Quantities of single models, for use after a search.
#pragma once

#include "core/cancellation_token.hpp"
#include "glm/family_evidence.hpp"

namespace bmakit {

// The normal components of each model's posterior, stored contiguously. A factor is the lower
// Cholesky factor of the covariance, packed by rows.
struct ModelPosteriors {
  ModelPosteriors(const FamilyEvidence& evidence, const RaggedArray& models,
                  int max_component_count, const CancellationToken& cancellation_token);

  std::vector<int> model_indices;  // by component
  std::vector<double> weights, means, factors;
};

// The weighted least-squares problem that approximates the likelihood at a model's fit. Rows are in
// the family's order, and the predictors exclude the offset.
struct Linearization {
  Linearization(const FamilyEvidence& evidence, FamilyEvaluator& evaluator, Columns model);

  std::vector<double> predictors, scores, weights;
  NormalComponent posterior;
};

// For each row of `parameters`, up to a constant that all models share.
std::vector<double> compute_log_likelihoods(const RegressionData& data, Columns model,
                                            const Eigen::MatrixXd& parameters);

}  // namespace bmakit
