// The paper's eq. 17 and 19: the ratio of each model's Laplace evidence with and without a new
// observation.
#pragma once

#include "evidence/ridge_laplace.hpp"
#include "model_space/problem.hpp"
#include "prediction/model_sample.hpp"

namespace bmakit {

Estimates compute_laplace_log_density(const Problem& problem, const LaplaceRidge& prior,
                                      const ModelSample& sample,
                                      const LinearCombinations& combinations,
                                      const Eigen::MatrixXd& points);

}  // namespace bmakit
