#include "evidence/ridge_laplace.hpp"

namespace bmakit {
namespace {

// log Γ(x + 1/2) / (Γ(x) √x)
double compute_log_gamma_ratio(double x) {
  int sign;  // std::lgamma writes the sign to a global, which is a data race
  return x > 1e3 ? -0.125 / x : lgamma_r(x + 0.5, &sign) - lgamma_r(x, &sign) - 0.5 * std::log(x);
}

Evidence integrate_log_variance(RidgePath& path, const StudentSettings& settings) {
  const auto compute_log_density = [&](const RidgePoint& point) {
    const double error_variance = settings.variance * point.ridge;
    return -0.5 * (settings.degrees_of_freedom * std::log(error_variance) + point.get_log_det() +
                   (point.rss + settings.b0) / error_variance);
  };
  const RidgePoint mode =
      RidgeModes(settings, path, ModeKind::kLogRidge).find_global_mode(compute_log_density);
  const double curvature =
      mode.effective_size_decay + (settings.compute_residual_scale(mode) / mode.ridge -
                                   2 * mode.ridge * mode.coefficient_quadratic_form) /
                                      settings.variance;
  return {compute_log_density(mode) - 0.5 * std::log(curvature), mode.ridge};
}

// The coefficients' log posterior with σ² integrated out, up to a constant.
double compute_coefficient_log_density(int size, const RidgePoint& point,
                                       const StudentSettings& settings) {
  const double standardized = point.coefficient_squared_norm / settings.variance;
  const double penalty =
      settings.inverse_df == 0
          ? standardized
          : (size + 1 / settings.inverse_df) * std::log1p(standardized * settings.inverse_df);
  return -0.5 *
         (settings.degrees_of_freedom * std::log(settings.compute_residual_scale(point)) + penalty);
}

RidgePoint find_coefficient_mode(RidgePath& path, const StudentSettings& settings) {
  return RidgeModes(settings, path, ModeKind::kCoefficients)
      .find_global_mode([&](const RidgePoint& point) {
        return compute_coefficient_log_density(path.size(), point, settings);
      });
}

// The r of the negative Hessian at the mode, (N/S)(G + λI - rββ').
double compute_downdate(const RidgePoint& point, const StudentSettings& settings) {
  return 2 * point.ridge *
         (point.ridge / settings.compute_residual_scale(point) +
          settings.inverse_df / settings.compute_prior_scale(point));
}

Evidence integrate_coefficients(RidgePath& path, const StudentSettings& settings) {
  const int size = path.size();
  const RidgePoint mode = find_coefficient_mode(path, settings);
  const double relative_precision = settings.degrees_of_freedom * mode.ridge * settings.variance /
                                    settings.compute_residual_scale(mode);
  const double log_hessian = size * std::log(relative_precision) + mode.log_det_base +
                             std::log(mode.det_factor * (1 - compute_downdate(mode, settings) *
                                                                 mode.coefficient_quadratic_form));
  return {compute_coefficient_log_density(size, mode, settings) - 0.5 * log_hessian, mode.ridge};
}

class RidgeLaplaceEvaluator final : public EvidenceEvaluator {
 public:
  RidgeLaplaceEvaluator(const LaplaceRidge& prior, const Design& design)
      : prior_(prior), path_(design) {}

  void load_model(const ModelFit& surrogate_fit) override {
    path_.get_initial_fit() = surrogate_fit;
    path_.reset_path();
  }
  Evidence compute_evidence() override { return prior_.compute_evidence(path_); }
  void compute_moments(const Evidence& evidence, ParameterMoments& moments) override {
    prior_.compute_moments(path_, evidence, moments);
  }

 private:
  const LaplaceRidge& prior_;
  RidgePath path_;
};

}  // namespace

LaplaceRidge::LaplaceRidge(const Design& design, StudentSettings settings)
    : settings_(settings),
      surrogate_(settings.degrees_of_freedom, settings.b0, settings.compute_null_ridge()),
      exact_(design, settings) {
  // log Γ((k + ν)/2) / Γ(ν/2) - k/2 · log(ν/2), by a recurrence that is accurate at large ν.
  if (settings.inverse_df > 0) {
    size_constants_ = {0, compute_log_gamma_ratio(0.5 / settings.inverse_df)};
    for (int size = 0; size < design.get_column_count(); ++size) {
      size_constants_.push_back(size_constants_[size] + std::log1p(size * settings.inverse_df));
    }
  }
  null_log_evidence_ = compute_log_bayes_factor(design, {});
}

std::unique_ptr<EvidenceEvaluator> LaplaceRidge::create_evaluator(const Design& design) const {
  return std::make_unique<RidgeLaplaceEvaluator>(*this, design);
}

double LaplaceRidge::compute_log_bayes_factor(const Design& design, Columns model) const {
  RidgePath path(design, model, get_ridge());
  return compute_evidence(path).log_bayes_factor;
}

Evidence LaplaceRidge::compute_evidence(RidgePath& path) const {
  return compute_evidence(path, settings_);
}

Evidence LaplaceRidge::compute_evidence(RidgePath& path, const StudentSettings& settings) const {
  const bool is_normal = settings.inverse_df == 0;
  Evidence result =
      is_normal ? integrate_log_variance(path, settings) : integrate_coefficients(path, settings);
  result.log_bayes_factor += (is_normal ? 0 : size_constants_[path.size()]) - null_log_evidence_;
  return result;
}

double LaplaceRidge::compute_log_joint(RidgePath& path, const Observation& observation) const {
  StudentSettings settings = settings_;
  settings.degrees_of_freedom += 1;
  settings.total_sum_of_squares +=
      observation.response * observation.response / observation.variance;
  // Where σ is integrated out, the argument of its gamma function also increases by 1/2.
  const double log_scale = settings.inverse_df == 0
                               ? 0
                               : compute_log_gamma_ratio(settings_.degrees_of_freedom / 2) +
                                     0.5 * std::log(settings_.degrees_of_freedom);
  return compute_evidence(path, settings).log_bayes_factor + log_scale -
         0.5 * std::log(2 * std::numbers::pi * observation.variance);
}

// With V the inverse Hessian, Theorem 2 gives E[β] = β - Vc/2 and E[β²] = β² - β·Vc + diag V, where
// c contracts the third derivatives with V. With A = (G + λI)⁻¹ and p = Aβ, c lies in the span of β
// and p, so Vc lies in that of p and Ap.
void LaplaceRidge::compute_moments(RidgePath& path, const Evidence& evidence,
                                   ParameterMoments& moments) const {
  std::vector<double>& means = moments.means;
  std::vector<double>& variances = moments.variances;
  const int size = path.size();
  const RidgePoint mode = settings_.inverse_df == 0 ? find_coefficient_mode(path, settings_)
                                                    : path.evaluate_at(evidence.surrogate_ridge);
  const double ridge = mode.ridge;
  const SmallMatrix& solved = path.solve(ridge);
  const auto get_inverse_row = [&](int i) { return solved[i] + size; };
  const auto get_coefficient = [&](int i) { return solved[i][2 * size]; };

  means.resize(size);
  variances.resize(2 * size);
  double* const p = variances.data() + size;
  double p_norm = 0, trace = 0;
  for (int i = 0; i < size; ++i) {
    double sum = 0;
    for (int j = 0; j < size; ++j) sum += get_inverse_row(i)[j] * get_coefficient(j);
    p[i] = sum;
    p_norm += sum * sum;
    trace += get_inverse_row(i)[i];
  }

  const double residual_scale = settings_.compute_residual_scale(mode);
  const double error_variance = residual_scale / settings_.degrees_of_freedom;
  const double likelihood_term = ridge / residual_scale,
               prior_term = settings_.inverse_df / settings_.compute_prior_scale(mode);
  const double gain = 1 / (1 - compute_downdate(mode, settings_) * mode.coefficient_quadratic_form);
  const double update = compute_downdate(mode, settings_) * gain;  // V = σ² · (A + update·pp')
  const double beta_component =
      2 * likelihood_term *
          (mode.effective_size + update * (mode.coefficient_quadratic_form - ridge * p_norm) +
           2 * gain) -
      2 * ridge * prior_term * (trace + update * p_norm) +
      8 * ridge * gain * mode.coefficient_quadratic_form *
          (prior_term * prior_term - likelihood_term * likelihood_term);
  const double p_component = -4 * ridge * gain * (likelihood_term + prior_term);

  for (int i = 0; i < size; ++i) {
    double inverse_times_p = 0;
    for (int j = 0; j < size; ++j) inverse_times_p += get_inverse_row(i)[j] * p[j];
    const double shift = 0.5 * error_variance *
                         ((beta_component * gain + p_component * update * p_norm) * p[i] +
                          p_component * inverse_times_p);
    const double first_order = error_variance * (get_inverse_row(i)[i] + update * p[i] * p[i]);
    means[i] = get_coefficient(i) - shift;
    // Where two modes nearly coincide the correction can exceed the variance, and is omitted.
    variances[i] = shift * shift < first_order ? first_order - shift * shift : first_order;
  }
  variances.resize(size);
}

}  // namespace bmakit
