#include "prediction/parameter_draws.hpp"

namespace bmakit {

void ParameterDraws::transform(const Problem& problem, const ModelSample& sample) {
  CholeskyFit fit;
  std::vector<MixtureComponent> components;
  std::vector<double> normals;
  double fitted_ridge = -1;
  double* values = coefficients.data();
  for (std::size_t d = 0; d < models.size(); ++d) {
    problem.cancellation_token->throw_if_cancelled();
    const Columns model = sample.models[models[d]];
    if (d == 0 || models[d] != models[d - 1]) {
      problem.prior->compute_components(*problem.design, model, fit, components);
      fitted_ridge = -1;
    }
    auto component = components.begin();
    for (double remaining_probability = uniforms[d];
         (remaining_probability -= component->weight) > 0 && component + 1 != components.end();)
      ++component;
    if (component->ridge != fitted_ridge)
      fit.fit_model(*problem.design, model, fitted_ridge = component->ridge);

    sigmas[d] *= std::sqrt(component->variance_scale);
    normals.assign(values, values + model.size());
    const double* inverse_factor = fit.inverse_factor.data();
    for (std::size_t i = 0; i < model.size(); inverse_factor += ++i) {
      values[i] = component->shrinkage * fit.coefficients[i];
      const double innovation = sigmas[d] * std::sqrt(component->shrinkage) * normals[i];
      for (std::size_t j = 0; j <= i; ++j) values[j] += innovation * inverse_factor[j];
    }
    values += model.size();
  }
}

}  // namespace bmakit
