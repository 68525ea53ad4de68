// The full conditionals of all inclusion indicators.
#include "sampling/metropolis_kernel.hpp"

namespace bmakit {

// Before `apply_evidence`, `mean` and `variance` hold the unshrunk coefficient and its diagonal
// entry of (G + λI)⁻¹.
void MetropolisKernel::compute_full_conditionals(FullConditionals& conditionals,
                                                 bool with_moments) {
  batch_.needs_moments = with_moments;
  evaluate_single_flips(conditionals);
  for (const int column : model_prior_.forced) conditionals.log_ratio[column] = -kInfinity;
  for (const int term : model_prior_.multi_column_terms)
    evaluate_term_flip(model_prior_.terms[term], conditionals);
  if (!is_separable_ || model_prior_.heredity_constraints.size() > 0) {
    for (int column = 0; column < problem_.design->get_column_count(); ++column) {
      const Columns flip(&column, 1);
      if (!model_prior_.is_single_column_term(column) ||
          conditionals.log_ratio[column] == -kInfinity)
        continue;
      conditionals.log_ratio[column] +=
          satisfies_heredity(flip) ? compute_nonseparable_log_ratio(flip) : -kInfinity;
    }
  }
  apply_evidence(conditionals);
}

// Treats every column as a free term without heredity constraints.
void MetropolisKernel::evaluate_single_flips(FullConditionals& conditionals) {
  const int column_count = problem_.design->get_column_count();
  const int size = tableau_.size();
  const double ridge = tableau_.get_ridge(), rss = tableau_.get_rss();
  const double* const pivots = tableau_.get_pivots().data();
  const double* const responses = tableau_.get_responses().data();
  const double* const exclusion_mask = tableau_.get_exclusion_mask().data();
  const double* const log_prior_by_size = &model_prior_.log_prior_by_size[term_count_];
  const double add_log_prior_ratio = size < model_prior_.max_column_count
                                         ? log_prior_by_size[1] - log_prior_by_size[0]
                                         : -kInfinity;
  const double drop_log_prior_ratio =
      term_count_ > 0 ? log_prior_by_size[-1] - log_prior_by_size[0] : 0;
  const double safe_inflation =
      std::min(Tableau::kMaxSweepInflation,
               ridge > 0 ? kInfinity : kSingularInflation / tableau_.get_inflation());
  const double max_size = model_prior_.max_column_count;

  for (int j = 0; j < batch_.count; j += kLanes) {
    const Mask is_addition = simd::load(exclusion_mask + j) > 0;
    const Vec pivot = simd::load(pivots + j), response = simd::load(responses + j);
    const Vec inverse = 1 / pivot;
    const Vec new_rss = rss - response * response * inverse;
    const Vec log_odds = simd::load(&model_prior_.log_odds[j]);
    Vec log_ratio = is_addition ? add_log_prior_ratio + log_odds : drop_log_prior_ratio - log_odds;
    if (ridge > 0) log_ratio -= 0.5 * simd::log(is_addition ? pivot * (1 / ridge) : pivot * -ridge);
    simd::store(&batch_.size[j], simd::min(size - 1 + 2 * simd::load(exclusion_mask + j),
                                           simd::broadcast(max_size)));
    simd::store(&batch_.rss[j], simd::max(new_rss, simd::broadcast(kMinRss)));
    simd::store(&conditionals.log_ratio[j], log_ratio);
    simd::store(&conditionals.mean[j], is_addition ? response * inverse : response);
    simd::store(&conditionals.variance[j], is_addition ? inverse : -pivot);

    const Mask is_ill_conditioned =
        is_addition & ((pivot * safe_inflation < simd::load(&tableau_.get_regularized_norms()[j])) |
                       (new_rss * Tableau::kMaxSweepInflation < rss));
    if (!simd::any(is_ill_conditioned)) continue;
    for (int column = j; column < std::min(j + kLanes, column_count); ++column) {
      if (!is_ill_conditioned[column - j]) continue;
      conditionals.mean[column] = conditionals.variance[column] = 0;
      conditionals.log_ratio[column] = -kInfinity;
      batch_.rss[column] = rss;
      if (add_log_prior_ratio == -kInfinity || !model_prior_.is_single_column_term(column) ||
          tableau_.adds_duplicate(Columns(&column, 1)))
        continue;
      problem_.cancellation_token->throw_if_cancelled();
      const ModelFit fit =
          fit_by_qr(*problem_.design, tableau_.get_model_after_flips(Columns(&column, 1)), ridge);
      if (ridge == 0 && fit.compute_max_inflation(*problem_.design) > kSingularInflation) continue;
      batch_.rss[column] = fit.rss;
      conditionals.log_ratio[column] =
          add_log_prior_ratio + log_odds[column - j] - 0.5 * (fit.log_det - tableau_.get_log_det());
      conditionals.mean[column] = fit.coefficients[size];
      conditionals.variance[column] = fit.inverse[size][size];
    }
  }
}

void MetropolisKernel::evaluate_term_flip(Columns term, FullConditionals& conditionals) {
  problem_.cancellation_token->throw_if_cancelled();
  const bool is_addition = !tableau_.contains(term.front());
  double log_ratio =
      term.size() < kLargeTermColumnCount ? compute_log_prior_ratio(term) : -kInfinity;
  ProposedFit proposed_fit{tableau_.size(), tableau_.get_rss(), 1, 1};
  if (log_ratio > -kInfinity) {
    proposed_fit = is_addition ? tableau_.evaluate_additions(term, conditionals.mean.data(),
                                                             conditionals.variance.data())
                               : tableau_.evaluate_flips(term);
    log_ratio = is_singular(term, proposed_fit)
                    ? -kInfinity
                    : log_ratio - 0.5 * compute_log_det_ratio(proposed_fit);
  }
  for (const int column : term) {
    conditionals.log_ratio[column] = log_ratio;
    batch_.size[column] = proposed_fit.size;
    batch_.rss[column] = proposed_fit.rss;
    if (is_addition && log_ratio == -kInfinity)
      conditionals.mean[column] = conditionals.variance[column] = 0;
  }
}

void MetropolisKernel::apply_evidence(FullConditionals& conditionals) {
  const int column_count = problem_.design->get_column_count();
  batch_.size[column_count] = tableau_.size();  // the extra entry evaluates the current model
  prior_.evaluate_batch(batch_, tableau_.get_ridge());
  conditionals.shrinkage = batch_.shrinkage[column_count];
  conditionals.variance_factor = batch_.variance_factor[column_count];
  conditionals.gradient_statistic = batch_.gradient_statistic[column_count];
  const double shrinkage_variance = batch_.shrinkage_variance[column_count];
  for (int j = 0; j < batch_.count; j += kLanes) {
    simd::store(&conditionals.log_ratio[j],
                simd::load(&conditionals.log_ratio[j]) +
                    (simd::load(&batch_.log_weight[j]) - fit_log_weight_));
    if (!batch_.needs_moments) continue;
    const Mask is_addition = simd::load(&tableau_.get_exclusion_mask()[j]) > 0;
    const auto select_value = [&](const Doubles& flipped_values, double current) {
      return is_addition ? simd::load(&flipped_values[j]) : simd::broadcast(current);
    };
    const Vec coefficient = simd::load(&conditionals.mean[j]);
    simd::store(&conditionals.mean[j],
                coefficient * select_value(batch_.shrinkage, conditionals.shrinkage));
    simd::store(&conditionals.variance[j],
                simd::load(&conditionals.variance[j]) *
                        select_value(batch_.variance_factor, conditionals.variance_factor) +
                    coefficient * coefficient *
                        select_value(batch_.shrinkage_variance, shrinkage_variance));
  }
  std::fill(conditionals.log_ratio.begin() + column_count, conditionals.log_ratio.end(),
            -kInfinity);
}

}  // namespace bmakit
