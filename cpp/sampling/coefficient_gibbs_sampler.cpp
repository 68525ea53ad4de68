#include "sampling/coefficient_gibbs_sampler.hpp"

namespace bmakit {
namespace {

double compute_normal_log_density(double deviation, double variance) {
  return -0.5 * (deviation * deviation / variance + std::log(variance));
}

}  // namespace

CoefficientGibbsSampler::CoefficientGibbsSampler(const Problem& problem, GibbsSettings settings,
                                                 const Tableau& start)
    : design_(*problem.design),
      model_prior_(problem.model_prior),
      slab_(problem.prior->get_slab().value()),
      settings_(std::move(settings)),
      coefficients_(design_.get_column_count()),
      residuals_(design_.get_response().begin(), design_.get_response().end()),
      error_variance_((start.get_rss() + slab_.b0) / slab_.degrees_of_freedom),
      slab_variance_(error_variance_ / start.get_ridge()),
      column_(design_.get_row_count()),
      effect_(design_.get_row_count()) {
  for (const int column : start.get_model()) {
    coefficients_[column] = start.get_responses()[column];
    get_residuals() -= coefficients_[column] * design_.get_column(column);
  }
}

// Stores the column's values in `column_`.
void CoefficientGibbsSampler::draw_from_conditional(int column, double prior_variance,
                                                    Random& random) {
  design_.read_columns(column, column_);
  const double norm = design_.get_squared_norms()[column], previous = coefficients_[column];
  const double relative_variance = 1 / (norm + error_variance_ / prior_variance);
  coefficients_[column] = relative_variance * (column_.dot(get_residuals()) + norm * previous) +
                          std::sqrt(relative_variance * error_variance_) * random.draw_normal();
  get_residuals() -= (coefficients_[column] - previous) * column_;
}

double CoefficientGibbsSampler::draw_coefficients(Columns term, bool is_included, Random& random) {
  double log_odds = 0;
  if (has_spike()) {
    const double spike_variance = settings_.spike * slab_variance_;
    for (const int column : term) {
      draw_from_conditional(column, is_included ? slab_variance_ : spike_variance, random);
      log_odds += compute_normal_log_density(coefficients_[column], slab_variance_) -
                  compute_normal_log_density(coefficients_[column], spike_variance);
    }
    return log_odds;
  }

  effect_.setZero();
  const bool has_pseudo_prior = !settings_.pseudo_sds.empty();
  for (const int column : term) {
    const double mean = has_pseudo_prior ? settings_.pseudo_means[column] : 0;
    const double sd = has_pseudo_prior ? settings_.pseudo_sds[column] : std::sqrt(slab_variance_);
    if (is_included) {
      draw_from_conditional(column, slab_variance_, random);
    } else {
      design_.read_columns(column, column_);
      coefficients_[column] = mean + sd * random.draw_normal();
    }
    effect_ += coefficients_[column] * column_;
    if (has_pseudo_prior)
      log_odds += compute_normal_log_density(coefficients_[column], slab_variance_) -
                  compute_normal_log_density(coefficients_[column] - mean, sd * sd);
  }
  return log_odds +
         (effect_.dot(get_residuals()) + (is_included ? 0.5 : -0.5) * effect_.squaredNorm()) /
             error_variance_;
}

void CoefficientGibbsSampler::flip(bool is_included) {
  if (!has_spike()) get_residuals() += (is_included ? 1 : -1) * effect_;
}

// Without a spike the excluded coefficients are integrated out, since each is resampled before use.
void CoefficientGibbsSampler::draw_global_parameters(const Tableau& model, Random& random) {
  for (const int column : model_prior_.forced)
    draw_from_conditional(column, slab_variance_, random);
  double sum_of_squares = 0;
  for (const int column : model.get_model())
    sum_of_squares += coefficients_[column] * coefficients_[column];
  if (has_spike()) {
    for (const int column : model.get_excluded_columns())
      sum_of_squares += coefficients_[column] * coefficients_[column] / settings_.spike;
  }
  const double count = has_spike() ? design_.get_column_count() : model.size();
  const double residual_scale = get_residuals().squaredNorm() + slab_.b0;
  if (slab_.ridge > 0) {
    error_variance_ = (residual_scale + slab_.ridge * sum_of_squares) /
                      random.draw_chi_squared(slab_.degrees_of_freedom + count);
    slab_variance_ = error_variance_ / slab_.ridge;
    return;
  }
  error_variance_ = residual_scale / random.draw_chi_squared(slab_.degrees_of_freedom);
  slab_variance_ = slab_.inverse_df == 0
                       ? slab_.variance
                       : (slab_.variance / slab_.inverse_df + sum_of_squares) /
                             random.draw_chi_squared(1 / slab_.inverse_df + count);
}

}  // namespace bmakit
