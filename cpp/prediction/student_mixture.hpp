// The posterior of the coefficients and σ², as a mixture over models and the prior's scalar
// hyperparameter.
//
// In a component σ² is InvGamma(ν/2, ν·variance_scale/2), and given σ² the coefficients are normal
// with mean s·β and covariance s·σ²·(G + λI)⁻¹. Any linear combination is then Student t with the
// model's ν degrees of freedom.
#pragma once

#include "core/random.hpp"
#include "linalg/cholesky_fit.hpp"
#include "model_space/problem.hpp"
#include "prediction/model_sample.hpp"
#include "special/student_distribution.hpp"

namespace bmakit {

class StudentMixture {
 public:
  static constexpr std::size_t kMaxComponentCount = 1 << 15;

  // Components are resampled, without bias, to about `capacity` at most.
  StudentMixture(const Problem& problem, const ModelSample& sample, std::uint64_t seed,
                 std::size_t capacity);

  // One for each distinct ν, in ascending order of ν.
  const std::vector<StudentDistribution>& get_distributions() const { return distributions_; }
  const std::vector<int>& get_distribution_indices() const { return distribution_indices_; }
  std::vector<double> get_degrees_of_freedom() const;  // by component
  const std::vector<SampleWeight>& get_weights() const { return sample_weights_; }
  std::vector<double> get_variance_scales() const;

  // Each component's location and 1 / scale for the kLanes linear combinations `rows`. The inverse
  // scale is zero where a combination is exactly zero in that component.
  void compute_locations_and_scales(const std::vector<Vec>& rows, Vec relative_error_variance,
                                    std::vector<Vec>& locations,
                                    std::vector<Vec>& inverse_scales) const;

 private:
  // Consecutive components with one model and one λ.
  struct ComponentGroup {
    int size, component_count;
  };

  void build_distributions(const Prior& prior);

  std::vector<ComponentGroup> groups_;
  std::vector<int> columns_;    // each group's columns
  std::vector<double> values_;  // each group's coefficients, then its inverse Cholesky factor
  std::vector<MixtureComponent> components_;
  std::vector<SampleWeight> sample_weights_;
  std::vector<double> distinct_degrees_of_freedom_;
  std::vector<StudentDistribution> distributions_;
  std::vector<int> distribution_indices_;  // by component
};

}  // namespace bmakit
