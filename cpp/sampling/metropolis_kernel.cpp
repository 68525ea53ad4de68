#include "sampling/metropolis_kernel.hpp"

namespace bmakit {

MetropolisKernel::MetropolisKernel(const Problem& problem, double margin)
    : problem_(problem),
      prior_(*problem.prior),
      model_prior_(problem.model_prior),
      tableau_(*problem.design),
      margin_(margin),
      is_separable_(model_prior_.is_separable()),
      batch_(round_up(problem.design->get_column_count() + 1)) {
  MetropolisKernel::reset(model_prior_.minimal_model, prior_.get_ridge());
}

void MetropolisKernel::reset(Columns model, double ridge) {
  tableau_.reset({}, ridge);
  const ModelPriorDelta delta = compute_prior_delta(model);
  hash_ = model_prior_.compute_hash(model);
  term_count_ = delta.term_count;
  log_odds_ = delta.log_odds;
  order_counts_ = model_prior_.order_prior.null_counts;
  dilution_.reset();
  update_nonseparable_state(model);
  if (model_prior_.is_diluted) dilution_.emplace(problem_.get_unweighted_design(), model);
  rejection_bounds_key_ = kNoRejectionBounds;
  tableau_.reset(model, ridge);
  update_log_evidence();
}

MetropolisKernel::ModelPriorDelta MetropolisKernel::compute_prior_delta(Columns flips) const {
  ModelPriorDelta delta{};
  for (const int column : flips) {
    if (model_prior_.is_first_column(column))
      delta.term_count += tableau_.contains(column) ? -1 : 1;
    delta.log_odds += compute_log_odds_delta(column);
  }
  return delta;
}

double MetropolisKernel::compute_nonseparable_log_ratio(Columns flips) const {
  double log_ratio = 0;
  if (model_prior_.is_by_order()) {
    proposed_order_counts_ = order_counts_;
    model_prior_.update_order_counts(proposed_order_counts_, flips,
                                     [&](int column) { return tableau_.contains(column); });
    log_ratio =
        model_prior_.order_prior.compute_log_factor(proposed_order_counts_) - log_order_factor_;
  }
  return dilution_ ? log_ratio + dilution_->compute_log_ratio(flips) : log_ratio;
}

// Must precede the update of the tableau.
void MetropolisKernel::update_nonseparable_state(Columns flips) {
  if (dilution_) dilution_->flip(flips);
  if (!model_prior_.is_by_order()) return;
  model_prior_.update_order_counts(order_counts_, flips,
                                   [&](int column) { return tableau_.contains(column); });
  log_order_factor_ = model_prior_.order_prior.compute_log_factor(order_counts_);
}

bool MetropolisKernel::is_within_size_limit(Columns flips) const {
  int size = tableau_.size();
  for (const int column : flips) size += tableau_.contains(column) ? -1 : 1;
  return size <= model_prior_.max_column_count;
}

bool MetropolisKernel::satisfies_heredity(Columns flips) const {
  return model_prior_.satisfies_heredity(flips, [&](int column) {
    return tableau_.contains(column) != (std::ranges::find(flips, column) != flips.end());
  });
}

double MetropolisKernel::compute_log_prior_ratio(Columns flips) const {
  return is_within_size_limit(flips) && satisfies_heredity(flips)
             ? compute_log_prior_ratio(flips, compute_prior_delta(flips))
             : -kInfinity;
}

double MetropolisKernel::compute_log_ratio(Columns flips) const {
  const double log_prior_ratio = compute_log_prior_ratio(flips);
  if (log_prior_ratio == -kInfinity) return log_prior_ratio;
  const ProposedFit proposed_fit = tableau_.evaluate_flips(flips);
  if (is_singular(flips, proposed_fit)) return -kInfinity;
  return log_prior_ratio + compute_log_evidence_ratio(proposed_fit);
}

bool MetropolisKernel::try_flips(Columns flips, double log_uniform, double log_proposal_ratio) {
  return is_within_size_limit(flips) &&
         try_move(flips, tableau_.evaluate_flips(flips), compute_prior_delta(flips), log_uniform,
                  log_proposal_ratio);
}

void MetropolisKernel::apply_flips(Columns flips) {
  update_state(flips, compute_prior_delta(flips));
  update_log_evidence();
}

void MetropolisKernel::set_ridge(double ridge) {
  tableau_.reset(tableau_.get_model(), ridge);
  update_log_evidence();
}

void MetropolisKernel::notify_cache_miss(Columns flips) const {
  if (flips.size() > 2) return problem_.design->fetch_gram_rows(flips);
  for (const int column : flips) {
    if (!tableau_.contains(column) && !problem_.design->has_gram_row(column)) on_cache_miss(column);
  }
}

void MetropolisKernel::archive(Archive& archive) {
  archive(tableau_, hash_, term_count_, fit_log_weight_, log_odds_);
  rejection_bounds_key_ = kNoRejectionBounds;
  if (dilution_) archive(*dilution_);
  if (model_prior_.is_by_order())
    archive(order_counts_.included, order_counts_.allowed, order_counts_.log_allowed_factor,
            log_order_factor_);
}

}  // namespace bmakit
