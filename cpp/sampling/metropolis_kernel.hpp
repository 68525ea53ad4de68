// The current model and its Metropolis test. This class serves priors whose evidence is a function
// of the tableau; subclasses extend it to the others.
#pragma once

#include <memory>
#include <optional>

#include "core/random.hpp"
#include "linalg/tableau.hpp"
#include "model_space/problem.hpp"
#include "posterior/posterior_moments.hpp"

namespace bmakit {

// For each column: the log posterior ratio of flipping its term, and its coefficient's moments in
// the model that includes it. The scalars describe the current model. Large terms are held fixed.
struct FullConditionals {
  explicit FullConditionals(int padded_length)
      : log_ratio(padded_length), mean(padded_length), variance(padded_length) {}

  Doubles log_ratio, mean, variance;
  double shrinkage = 1, variance_factor = 0, gradient_statistic = 0, intercept = 0;
};

struct ModelState {
  Columns columns;
  std::uint64_t hash;
  double log_posterior;  // up to a constant
  int term_count;
};

// Flips are of whole terms, none of them forced.
class MetropolisKernel {
 public:
  explicit MetropolisKernel(const Problem& problem, double margin = 0);
  virtual ~MetropolisKernel() = default;

  // Applies the move, which must be its own inverse, if it passes the Metropolis test.
  [[gnu::always_inline]] bool try_flip(int column, double log_uniform) {
    const ProposedFit proposed_fit = tableau_.evaluate_flips(column);
    return try_move(Columns(&column, 1), proposed_fit,
                    {proposed_fit.size - tableau_.size(), compute_log_odds_delta(column)},
                    log_uniform, 0);
  }
  // `log_proposal_ratio` is log q(reverse move) - log q(this move).
  bool try_flips(Columns flips, double log_uniform, double log_proposal_ratio = 0);

  // For a move to a model that the current λ, or the surrogate, may not suit at all.
  virtual bool try_distant_flips(Columns flips, double log_proposal_ratio, Random& random) {
    return try_flips(flips, random.draw_log_uniform(), log_proposal_ratio);
  }

  // The number of consecutive terms from `term` on whose flips are certain to be rejected.
  int count_early_rejections(int term, std::span<const double> log_uniforms);

  // Unconditional updates, with no acceptance test. With an evaluator, `apply_flips` updates only
  // the surrogate, and `accept_replacement` or `finish_relocation` must follow.
  void apply_flips(Columns flips);
  virtual void reset(Columns model, double ridge);  // not with an evaluator
  virtual void finish_relocation() {}
  virtual void set_ridge(double ridge);

  // Both are -∞ for a forbidden move. The first is the posterior ratio at the current λ.
  double compute_log_ratio(Columns flips) const;
  double compute_log_prior_ratio(Columns flips) const;
  double compute_log_evidence_ratio(const ProposedFit& fit) const {
    return prior_.compute_log_weight(fit.size, fit.rss, tableau_.get_ridge()) - fit_log_weight_ -
           0.5 * compute_log_det_ratio(fit);
  }

  // With an evaluator these are the surrogate's, and the correction makes their average exact.
  void compute_full_conditionals(FullConditionals& conditionals, bool with_moments);
  virtual void correct_full_conditionals(FullConditionals&, Random&) {}

  // After `removed` was dropped, and `added` was drawn from `compute_full_conditionals`.
  virtual bool accept_replacement(int /*removed*/, int /*added*/, Random&) { return true; }

  virtual DivergedModel get_diverged_model() const { return {}; }

  // Updates λ, in kernels where it varies.
  virtual void update_ridge(Random&) {}

  // The log posterior, up to a constant.
  virtual double get_log_posterior() const {
    return fit_log_weight_ + compute_log_prior() - 0.5 * tableau_.get_log_det();
  }

  virtual void archive(Archive& archive);

  const Tableau& get_tableau() const { return tableau_; }
  int get_term_count() const { return term_count_; }
  std::uint64_t get_hash() const { return hash_; }
  ModelState get_state() const {
    return {tableau_.get_model(), hash_, get_log_posterior(), term_count_};
  }

  // Called with each column whose Gram row a wide design is about to compute.
  std::function<void(int column)> on_cache_miss;

 protected:
  // Second stage of delayed acceptance. Called when `log_uniform` is below `log_ratio + margin_`,
  // or below `log_min_pass_rate_`.
  virtual bool accept_second_stage(Columns, double /*log_ratio*/, double /*log_prior_ratio*/,
                                   double /*log_uniform*/) {
    return true;
  }

  double get_margin() const { return margin_; }
  double compute_log_prior() const {
    return model_prior_.log_prior_by_size[term_count_] + log_odds_ +
           (dilution_ ? dilution_->get_log_det() : 0) + log_order_factor_;
  }
  std::uint64_t compute_hash_after_flips(Columns flips) const {
    std::uint64_t hash = hash_;
    for (const int column : flips) hash ^= model_prior_.hash_keys[column];
    return hash;
  }
  void update_log_evidence() {
    fit_log_weight_ =
        prior_.compute_log_weight(tableau_.size(), tableau_.get_rss(), tableau_.get_ridge());
  }

  const Problem& problem_;
  const Prior& prior_;
  const ModelPrior& model_prior_;
  Tableau tableau_;
  double log_min_pass_rate_ = -kInfinity, log_min_addition_pass_rate_ = -kInfinity;

 private:
  struct ModelPriorDelta {
    int term_count;
    double log_odds;
  };

  ModelPriorDelta compute_prior_delta(Columns flips) const;
  bool is_within_size_limit(Columns flips) const;
  bool satisfies_heredity(Columns flips) const;
  double compute_log_odds_delta(int column) const {
    return (2 * tableau_.get_exclusion_mask()[column] - 1) * model_prior_.log_odds[column];
  }
  [[gnu::always_inline]] double compute_log_prior_ratio(Columns flips,
                                                        ModelPriorDelta delta) const {
    const double log_ratio = model_prior_.log_prior_by_size[term_count_ + delta.term_count] -
                             model_prior_.log_prior_by_size[term_count_] + delta.log_odds;
    if (!is_separable_) [[unlikely]]
      return log_ratio + compute_nonseparable_log_ratio(flips);
    return log_ratio;
  }
  double compute_nonseparable_log_ratio(Columns flips) const;
  double compute_order_log_ratio_bound() const;
  void update_nonseparable_state(Columns flips);
  [[gnu::always_inline]] double compute_log_det_ratio(const ProposedFit& proposed_fit) const {
    return tableau_.get_ridge() > 0 ? proposed_fit.compute_log_det_ratio() : 0;
  }
  [[gnu::always_inline]] bool is_singular(Columns flips, const ProposedFit& proposed_fit) const {
    return tableau_.get_ridge() == 0 && tableau_.is_singular(flips, proposed_fit);
  }

  [[gnu::always_inline]] bool try_move(Columns flips, const ProposedFit& proposed_fit,
                                       ModelPriorDelta delta, double log_uniform,
                                       double log_proposal_ratio) {
    if (proposed_fit.size > model_prior_.max_column_count) return false;
    const double log_prior_ratio = compute_log_prior_ratio(flips, delta) + log_proposal_ratio;
    const double log_weight =
        prior_.compute_log_weight(proposed_fit.size, proposed_fit.rss, tableau_.get_ridge());
    const double log_ratio =
        (log_prior_ratio - fit_log_weight_ - 0.5 * compute_log_det_ratio(proposed_fit)) +
        log_weight;
    if (!(log_ratio > log_uniform - margin_ || log_uniform < log_min_pass_rate_)) return false;
    if (model_prior_.heredity_constraints.size() > 0 && !satisfies_heredity(flips)) return false;
    if (is_singular(flips, proposed_fit)) return false;
    if (margin_ > 0 && !accept_second_stage(flips, log_ratio, log_prior_ratio, log_uniform))
      return false;
    update_state(flips, delta);
    fit_log_weight_ = log_weight;
    if (std::abs(tableau_.get_rss() - proposed_fit.rss) > 1e-13 * proposed_fit.rss)
      update_log_evidence();
    return true;
  }

  void update_state(Columns flips, ModelPriorDelta delta) {
    problem_.cancellation_token->throw_if_cancelled();
    if (on_cache_miss) notify_cache_miss(flips);
    hash_ = compute_hash_after_flips(flips);
    term_count_ += delta.term_count;
    log_odds_ += delta.log_odds;
    if (!is_separable_) update_nonseparable_state(flips);
    flips.size() == 1 ? tableau_.flip(flips.front()) : tableau_.flip(flips);
  }
  void notify_cache_miss(Columns flips) const;

  void update_rejection_bounds();
  void evaluate_single_flips(FullConditionals& conditionals);
  void evaluate_term_flip(Columns term, FullConditionals& conditionals);
  void apply_evidence(FullConditionals& conditionals);

  double margin_;
  bool is_separable_;  // the model prior has neither a dilution nor factors by order
  std::optional<Dilution> dilution_;
  OrderCounts order_counts_;
  mutable OrderCounts proposed_order_counts_;
  double log_order_factor_ = 0;
  std::uint64_t hash_ = 0;
  int term_count_ = 0;
  double fit_log_weight_ = 0;
  double log_odds_ = 0;
  EvidenceBatch batch_;

  static constexpr int kBoundCount = 8;
  EvidenceBatch rejection_bounds_{kBoundCount};
  static constexpr std::pair<std::uint64_t, double> kNoRejectionBounds{0, -1};
  std::pair<std::uint64_t, double> rejection_bounds_key_;  // the model hash and λ of the bounds
};

}  // namespace bmakit
