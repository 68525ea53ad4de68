// A weighted sample of models from the posterior, and the linear combinations to predict.
#pragma once

#include <Eigen/Core>

#include "linalg/design.hpp"
#include "prediction/sample_weights.hpp"

namespace bmakit {

struct ModelSample {
  RaggedArray models;
  std::vector<SampleWeight> sample_weights;
};

// Each is x'β plus a normal error of variance relative_error_variance·σ². x is a row of `rows`.
struct LinearCombinations {
  Eigen::MatrixXd rows;
  Eigen::VectorXd relative_error_variance;
};

// A value for each linear combination and point, and its standard error.
struct Estimates {
  Estimates(Eigen::Index combination_count, Eigen::Index point_count)
      : values(combination_count, point_count), standard_errors(combination_count, point_count) {}

  void set_lanes(Eigen::Index first, Eigen::Index point, const Estimate& estimate) {
    for (int lane = 0; lane < std::min<Eigen::Index>(kLanes, values.rows() - first); ++lane) {
      values(first + lane, point) = estimate.value[lane];
      standard_errors(first + lane, point) = estimate.standard_error[lane];
    }
  }

  Eigen::MatrixXd values, standard_errors;
};

// Loads kLanes entries from `first` on, repeating the last entry beyond the end of `values`.
inline Vec load_lanes(const Eigen::Ref<const Eigen::VectorXd>& values, Eigen::Index first) {
  Vec result{};
  for (int lane = 0; lane < kLanes; ++lane)
    result[lane] = values[std::min(first + lane, values.size() - 1)];
  return result;
}

}  // namespace bmakit
