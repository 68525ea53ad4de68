#include "prediction/laplace_density.hpp"

namespace bmakit {

Estimates compute_laplace_log_density(const Problem& problem, const LaplaceRidge& prior,
                                      const ModelSample& sample,
                                      const LinearCombinations& combinations,
                                      const Eigen::MatrixXd& points) {
  const Eigen::Index count = points.rows(), tile_count = round_up(static_cast<int>(count)) / kLanes;
  Estimates estimates(count, points.cols());
  std::vector log_values(tile_count, std::vector<Vec>(sample.sample_weights.size()));
  RidgePath augmented_path(*problem.design);
  Observation observation;
  for (Eigen::Index p = 0; p < points.cols(); ++p) {
    for (std::size_t m = 0; m < sample.sample_weights.size(); ++m) {
      problem.cancellation_token->throw_if_cancelled();
      const Columns model = sample.models[m];
      RidgePath path(*problem.design, model, prior.get_ridge());
      const double log_evidence = prior.compute_evidence(path).log_bayes_factor;
      for (Eigen::Index t = 0; t < count; ++t) {
        observation.values.clear();
        for (const int column : model) observation.values.push_back(combinations.rows(t, column));
        observation.response = points(t, p);
        observation.variance = combinations.relative_error_variance[t];
        augmented_path.get_initial_fit() = path.get_initial_fit();
        augmented_path.reset_path(&observation);
        log_values[t / kLanes][m][t % kLanes] =
            prior.compute_log_joint(augmented_path, observation) - log_evidence;
      }
    }
    for (Eigen::Index tile = 0; tile < tile_count; ++tile) {
      estimates.set_lanes(tile * kLanes, p,
                          compute_log_mean_exp(sample.sample_weights, log_values[tile],
                                               [](std::size_t) { return simd::broadcast(1); }));
    }
  }
  return estimates;
}

}  // namespace bmakit
