// Functionals of the posterior of linear combinations, conditional on being nonzero. The result is
// NaN for a combination that is zero in every component. `points` has a row per combination.
#pragma once

#include "prediction/student_mixture.hpp"

namespace bmakit {

enum class Functional {
  kCdf,
  kLogDensity,
  kQuantile,              // the points are probabilities
  kMeanSquaredDeviation,  // about each point
  kMeanAbsoluteDeviation,
  kNonzeroProbability,  // the points are ignored
};

Estimates evaluate_functional(const StudentMixture& mixture, Functional functional,
                              const LinearCombinations& combinations, const Eigen::MatrixXd& points,
                              const CancellationToken& cancellation_token);

}  // namespace bmakit
