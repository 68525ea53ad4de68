// Delayed acceptance for expensive evidence. The first stage tests the surrogate, with a margin in
// favour of the move, and passes a small fraction of the moves regardless. The second stage makes
// the chain exact for any surrogate; where the surrogate's error is within the margin, it accepts
// the same moves as plain Metropolis.
#pragma once

#include "sampling/metropolis_kernel.hpp"

namespace bmakit {

class DelayedAcceptanceKernel : public MetropolisKernel {
 public:
  explicit DelayedAcceptanceKernel(const Problem& problem);

  bool try_distant_flips(Columns flips, double log_proposal_ratio, Random& random) override;
  bool accept_replacement(int removed, int added, Random& random) override;
  void finish_relocation() override;
  void correct_full_conditionals(FullConditionals& conditionals, Random& random) override;
  void update_ridge(Random& random) override;
  double get_log_posterior() const override {
    return current_.log_bayes_factor + compute_log_prior();
  }
  DivergedModel get_diverged_model() const override { return diverged_model_; }
  void archive(Archive& archive) override;

 private:
  struct CacheEntry {
    std::uint64_t hash = 0;
    double log_bayes_factor = 0, surrogate_ridge = 0;
  };
  // One coefficient's moments in one model, or two of that model's scalars.
  struct MomentEntry {
    std::uint64_t key = 0;
    double mean = 0, variance = 0;
  };

  bool accept_second_stage(Columns flips, double log_ratio, double log_prior_ratio,
                           double log_uniform) override;
  CacheEntry evaluate_flips(Columns flips);
  void load_model(Columns flips);
  MomentEntry get_moments(Columns flips, int column);
  void copy_moments(Columns flips, Columns columns, FullConditionals& conditionals);
  bool drop_weakest_term(double min_log_evidence_ratio);
  void adapt_sampling_rate();

  std::unique_ptr<EvidenceEvaluator> evaluator_;
  ModelFit surrogate_fit_;
  std::uint64_t loaded_hash_ = 0, moments_hash_ = 0;  // of the evaluator's model, and of `moments_`
  ParameterMoments moments_;
  std::vector<CacheEntry> cache_;
  std::vector<MomentEntry> moment_cache_;
  CacheEntry current_;
  DivergedModel diverged_model_;
  std::int64_t update_count_ = 0;
  double log_ridge_sum_ = 0;

  // A flip with odds p is evaluated for the full conditionals with probability `sampling_rate_` ·
  // p.
  double sampling_rate_;
  std::int64_t record_count_ = 0, load_count_ = 0, record_load_count_ = 0;
};

}  // namespace bmakit
