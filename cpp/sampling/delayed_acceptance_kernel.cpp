#include "sampling/delayed_acceptance_kernel.hpp"

#include <bit>

#include "linalg/single_flip_fit.hpp"

namespace bmakit {
namespace {

constexpr double kMargin = 0.25;
constexpr int kCacheBits = 17, kMomentCacheBits = 13;
// The least probability of passing the first stage: for a removal, and summed over the additions.
// Without it, a surrogate that overrates a removal's loss would also block the reverse addition.
constexpr double kMinRemovalPassRate = 0.02, kMinAdditionPassCount = 0.1;
constexpr double kMinSamplingRate = 2, kMaxSamplingRate = 1e6;
constexpr int kInterceptIndex = -1, kShrinkageIndex = -2;

}  // namespace

DelayedAcceptanceKernel::DelayedAcceptanceKernel(const Problem& problem)
    : MetropolisKernel(problem, kMargin),
      evaluator_(problem.create_evaluator()),
      cache_(1 << std::min(kCacheBits, problem.design->get_column_count() + 3)),
      moment_cache_(1 << std::min(kMomentCacheBits, problem.design->get_column_count() + 5)),
      sampling_rate_(kMinSamplingRate + 2000.0 / (model_prior_.terms.size() + 1)) {
  log_min_pass_rate_ = std::log(kMinRemovalPassRate);
  log_min_addition_pass_rate_ =
      std::log(std::min(kMinRemovalPassRate, kMinAdditionPassCount / model_prior_.terms.size()));
  current_ = evaluate_flips({});
}

void DelayedAcceptanceKernel::load_model(Columns flips) {
  const std::uint64_t hash = compute_hash_after_flips(flips);
  if (std::exchange(loaded_hash_, hash) == hash) return;
  problem_.cancellation_token->throw_if_cancelled();
  ++load_count_;
  if (evaluator_->needs_surrogate_fit()) {
    if (flips.size() != 1 || !try_fit_after_flip(tableau_, flips.front(), surrogate_fit_))
      tableau_.compute_fit_after_flips(flips, surrogate_fit_);
  } else {
    surrogate_fit_.columns = tableau_.get_model_after_flips(flips);
  }
  evaluator_->load_model(surrogate_fit_);
}

DelayedAcceptanceKernel::CacheEntry DelayedAcceptanceKernel::evaluate_flips(Columns flips) {
  const std::uint64_t hash = compute_hash_after_flips(flips);
  // Two-way set associative, with the more recently used entry first.
  CacheEntry* const set = &cache_[hash & (cache_.size() - 2)];
  CacheEntry& cached = set[0];
  if (cached.hash == hash) return cached;
  std::swap(set[0], set[1]);
  if (cached.hash == hash) return cached;
  loaded_hash_ = 0;
  load_model(flips);
  const Evidence evidence = evaluator_->compute_evidence();
  if (evidence.diverged_log_bound > -kInfinity) {
    diverged_model_.update(
        evidence.diverged_log_bound + problem_.compute_log_prior(surrogate_fit_.columns),
        surrogate_fit_.columns);
  }
  return cached = {hash, evidence.log_bayes_factor, evidence.surrogate_ridge};
}

bool DelayedAcceptanceKernel::accept_second_stage(Columns flips, double log_ratio,
                                                  double log_prior_ratio, double log_uniform) {
  if (log_prior_ratio == -kInfinity) return false;
  const auto removal_count =
      std::ranges::count_if(flips, [&](int column) { return tableau_.contains(column); });
  const auto compute_log_pass_rate = [&](double value, bool is_removal) {
    return std::clamp(value + get_margin(),
                      is_removal ? log_min_pass_rate_ : log_min_addition_pass_rate_, 0.0);
  };
  if (!(log_uniform < compute_log_pass_rate(log_ratio, removal_count == std::ssize(flips))))
    return false;
  const CacheEntry proposed = evaluate_flips(flips);
  const double exact_log_ratio =
      proposed.log_bayes_factor - current_.log_bayes_factor + log_prior_ratio;
  if (!(log_uniform < exact_log_ratio + compute_log_pass_rate(-log_ratio, removal_count == 0)))
    return false;
  current_ = proposed;
  return true;
}

// Skips the first stage, since the surrogate is tuned to the current mode.
bool DelayedAcceptanceKernel::try_distant_flips(Columns flips, double log_proposal_ratio,
                                                Random& random) {
  if (compute_log_ratio(flips) == -kInfinity) return false;
  const CacheEntry proposed = evaluate_flips(flips);
  const double log_ratio = proposed.log_bayes_factor - current_.log_bayes_factor +
                           compute_log_prior_ratio(flips) + log_proposal_ratio;
  if (!(random.draw_log_uniform() < log_ratio)) return false;
  current_ = proposed;
  apply_flips(flips);
  return true;
}

// The surrogate's Gibbs step is an independence proposal for the exact one.
bool DelayedAcceptanceKernel::accept_replacement(int removed, int added, Random& random) {
  const auto compute_surrogate_log_ratio = [&](int column) {
    return compute_log_ratio(Columns(&column, 1)) - compute_log_prior_ratio(Columns(&column, 1));
  };
  const CacheEntry proposed = evaluate_flips(Columns(&added, 1));
  const double log_ratio = proposed.log_bayes_factor - compute_surrogate_log_ratio(added) -
                           (current_.log_bayes_factor - compute_surrogate_log_ratio(removed));
  if (!(random.draw_log_uniform() < log_ratio)) return false;
  current_ = proposed;
  return true;
}

bool DelayedAcceptanceKernel::drop_weakest_term(double min_log_evidence_ratio) {
  Columns weakest;
  for (const int column : tableau_.get_model()) {
    if (!model_prior_.is_first_column(column)) continue;
    const Columns term = model_prior_.terms[model_prior_.term_by_column[column]];
    const double log_ratio = compute_log_ratio(term) - compute_log_prior_ratio(term);
    if (log_ratio > min_log_evidence_ratio)
      std::tie(weakest, min_log_evidence_ratio) = std::pair(term, log_ratio);
  }
  if (!weakest.empty()) apply_flips(weakest);
  return !weakest.empty();
}

// Iterative fits of a dense initial model are slow, and can diverge.
void DelayedAcceptanceKernel::finish_relocation() {
  while (!evaluator_->needs_surrogate_fit() && drop_weakest_term(0)) continue;
  do {
    current_ = evaluate_flips({});
  } while (current_.log_bayes_factor == -kInfinity && drop_weakest_term(-kInfinity));
}

DelayedAcceptanceKernel::MomentEntry DelayedAcceptanceKernel::get_moments(Columns flips,
                                                                          int column) {
  const std::uint64_t hash = compute_hash_after_flips(flips),
                      key = hash + 0x9e3779b97f4a7c15 * static_cast<std::uint64_t>(column);
  MomentEntry& cached = moment_cache_[key & (moment_cache_.size() - 1)];
  if (cached.key == key) return cached;
  if (moments_hash_ != hash || loaded_hash_ != hash) {
    const CacheEntry entry = flips.empty() ? current_ : evaluate_flips(flips);
    load_model(flips);
    evaluator_->compute_moments({entry.log_bayes_factor, entry.surrogate_ridge}, moments_);
    moments_hash_ = hash;
  }
  if (column == kInterceptIndex) return cached = {key, moments_.intercept, 0};
  if (column == kShrinkageIndex)
    return cached = {key, moments_.shrinkage, moments_.gradient_statistic};
  const auto index =
      std::ranges::find(surrogate_fit_.columns, column) - surrogate_fit_.columns.begin();
  return cached = {key, moments_.means[index], moments_.variances[index]};
}

void DelayedAcceptanceKernel::copy_moments(Columns flips, Columns columns,
                                           FullConditionals& conditionals) {
  for (const int column : columns) {
    const MomentEntry entry = get_moments(flips, column);
    conditionals.mean[column] = entry.mean;
    conditionals.variance[column] = entry.variance;
  }
}

// Of a term's two states, call the one that the surrogate finds less probable the minor state, with
// exact probability p. From the major state the flip is evaluated with probability q. Moving mass
// h·P(flip), with h = min(1, q/p) in both directions, leaves every expectation unchanged, and h·p/q
// is at most one. So the estimate is the visit count where the surrogate is wrong, and the exact
// conditional where q is one.
void DelayedAcceptanceKernel::correct_full_conditionals(FullConditionals& conditionals,
                                                        Random& random) {
  const std::int64_t initial_load_count = load_count_;
  loaded_hash_ = moments_hash_ = 0;
  std::ranges::fill(conditionals.mean, 0);
  std::ranges::fill(conditionals.variance, 0);
  copy_moments({}, tableau_.get_model(), conditionals);
  conditionals.intercept = get_moments({}, kInterceptIndex).mean;
  const MomentEntry scalars = get_moments({}, kShrinkageIndex);
  conditionals.shrinkage = scalars.mean;
  conditionals.gradient_statistic = scalars.variance;

  const double min_odds = 0.1 / model_prior_.terms.size();
  double remaining = random.draw_uniform();  // systematic sampling
  for (int index = 0; index < model_prior_.terms.size(); ++index) {
    const Columns term = model_prior_.terms[index];
    const double surrogate_log_ratio = conditionals.log_ratio[term.front()];
    if (surrogate_log_ratio == -kInfinity) continue;
    const bool is_minor = surrogate_log_ratio > 0;
    const double rate =
        std::min(1.0, sampling_rate_ * (std::exp(-std::abs(surrogate_log_ratio)) + min_odds));
    double log_ratio = -kInfinity;
    if (is_minor || (remaining -= rate) < 0) {
      remaining += !is_minor;
      log_ratio = evaluate_flips(term).log_bayes_factor - current_.log_bayes_factor +
                  compute_log_prior_ratio(term);
      if (rate < 1) {
        const double flip = 1 / (1 + std::exp(-log_ratio)), stay = 1 / (1 + std::exp(log_ratio));
        const double mass =
            is_minor ? flip * (stay > rate ? rate / stay : 1) : std::min(flip / rate, 1.0);
        log_ratio = std::log(mass) - std::log1p(-mass);
      }
      if (log_ratio > -kInfinity && !tableau_.contains(term.front()))
        copy_moments(term, term, conditionals);
    }
    for (const int column : term) conditionals.log_ratio[column] = log_ratio;
  }
  record_load_count_ += load_count_ - initial_load_count;
  adapt_sampling_rate();
}

// Keeps the evaluations for the full conditionals in proportion to those of the moves. The
// intervals double, so the adaptation diminishes.
void DelayedAcceptanceKernel::adapt_sampling_rate() {
  if (!std::has_single_bit(static_cast<std::uint64_t>(++record_count_))) return;
  const double budget = 0.3 * (load_count_ - record_load_count_) + record_count_;
  const double factor = std::clamp(budget / (record_load_count_ + 1), 0.25, 4.0);
  sampling_rate_ = std::clamp(sampling_rate_ * factor, kMinSamplingRate, kMaxSamplingRate);
  load_count_ = record_load_count_ = 0;
}

// Sets the surrogate's λ to the geometric mean of the recent modes. The intervals double, so the
// adaptation diminishes.
void DelayedAcceptanceKernel::update_ridge(Random&) {
  if (current_.surrogate_ridge == 0) return;
  log_ridge_sum_ += std::log(current_.surrogate_ridge);
  if (!std::has_single_bit(static_cast<std::uint64_t>(++update_count_))) return;
  set_ridge(std::exp(log_ridge_sum_ / ((update_count_ + 1) / 2)));
  log_ridge_sum_ = 0;
}

void DelayedAcceptanceKernel::archive(Archive& archive) {
  MetropolisKernel::archive(archive);
  archive(*evaluator_, cache_, moment_cache_, current_, diverged_model_, update_count_,
          log_ridge_sum_, sampling_rate_, record_count_, load_count_, record_load_count_);
}

}  // namespace bmakit
