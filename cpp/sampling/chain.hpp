// One Markov chain over models. Its path depends on its seed and settings alone, and not on how the
// run is split into calls.
#pragma once

#include <array>
#include <optional>

#include "sampling/adaptive_moves.hpp"
#include "sampling/chain_statistics.hpp"
#include "sampling/coefficient_gibbs_sampler.hpp"
#include "sampling/flip_proposal_buffer.hpp"
#include "sampling/proposal_learner.hpp"

namespace bmakit {

// Intervals are in proposals.
struct ChainSettings {
  double group_probability = 0,
         swap_probability = 0;  // per proposal; the remainder are single flips
  RaggedArray groups;
  bool is_systematic_scan = false;     // flip the terms cyclically, not at random
  std::optional<GibbsSettings> gibbs;  // replaces Metropolis flips
  std::int64_t ridge_interval = 1, conditional_interval = 1, round_length = 1;
  StatisticsCapacity capacity{};
  // With fewer terms, early rejection saves no time. It affects nothing else.
  int min_early_rejection_term_count = 100;
};

class WorkingSet;

class Chain {
 public:
  // kNonredundantReplace counts the replacements that single flips would rarely produce.
  enum Move {
    kSingle,
    kGroup,
    kSwap,
    kReplace,
    kModeJump,
    kIndependence,
    kModeTransition,
    kNonredundantReplace,
    kMoveCount
  };
  using Counts = std::array<std::int64_t, kMoveCount>;
  // The labels of `Move` in results.
  static constexpr std::array<const char*, kMoveCount> kMoveNames{
      "single", "group", "swap", "replace", "jump", "leap", "transition", "escape"};

  Chain(const Problem& problem, ChainSettings settings, std::uint64_t seed, Columns start);
  ~Chain();

  // Adding or removing the working set makes all earlier draws burn-in. A resumed search may
  // repeat the call, with no further effect.
  void set_adaptive_moves(AdaptiveMoves moves);

  // Restarts from another model and λ, which makes all earlier draws burn-in.
  void move_to(Columns model, double ridge);

  // Ends the burn-in. Calling it again discards the recorded statistics.
  void start_recording();
  void advance(std::int64_t proposal_count);

  const ChainStatistics& get_statistics() const { return statistics_.value(); }
  const Counts& get_proposed_counts() const { return proposed_counts_; }
  const Counts& get_accepted_counts() const { return accepted_counts_; }
  // By column, the summed probabilities with which replace moves could have selected it.
  const Doubles& get_replacement_weights() const { return replacement_weights_; }
  DivergedModel get_diverged_model() const { return kernel_->get_diverged_model(); }
  const Tableau& get_tableau() const { return kernel_->get_tableau(); }

  // For the working set that owns this chain.
  MetropolisKernel& get_kernel() { return *kernel_; }

  void archive(Archive& archive);

 private:
  bool count_move(Move move, bool is_accepted) {
    ++proposed_counts_[move];
    accepted_counts_[move] += is_accepted;
    return is_accepted;
  }
  void record_transition(bool has_moved) {
    if (has_moved && records_holding_times())
      statistics_->record_visit(kernel_->get_state(), time_);
  }
  bool records_holding_times() const { return statistics_ && !working_set_; }
  void run_scheduled_moves();
  void record_full_conditionals();

  // chain_metropolis.cpp
  void run_metropolis(std::int64_t end_time);
  void skip_early_rejections(std::int64_t end_time);
  bool propose_move();
  bool propose_single();
  bool propose_group();
  bool propose_swap();

  // chain_adaptive.cpp
  bool try_replace();
  bool skips_large_terms(Columns flips);
  void try_mode_jumps();
  bool try_mode_transition();

  // chain_working_set.cpp
  void create_working_set();
  void run_working_set();

  // chain_gibbs.cpp
  void run_gibbs(std::int64_t end_time);
  bool try_gibbs_flip();

  // chain_prefetch.cpp
  void update_predicted_log_ratios();
  void prefetch_gram_rows(int column) const;

  const Problem& problem_;
  const ModelPrior& model_prior_;
  ChainSettings settings_;
  bool uses_early_rejection_;
  Random random_;
  FlipProposalBuffer flip_proposals_;
  std::unique_ptr<MetropolisKernel> kernel_;
  std::optional<CoefficientGibbsSampler> gibbs_;
  AdaptiveMoves adaptive_moves_;
  std::unique_ptr<WorkingSet> working_set_;
  ProposalLearner proposal_learner_;
  FullConditionals conditionals_;
  PosteriorMoments conditional_moments_;
  Doubles predicted_log_ratios_, replacement_weights_;
  std::optional<ChainStatistics> statistics_;
  std::int64_t time_ = 0;
  Counts proposed_counts_{}, accepted_counts_{};
};

}  // namespace bmakit
