// Adds the probable models that a chain visits to its independence proposal.
//
// An isolated mode can hold a chain for thousands of sweeps, unless the proposal lists it. Listing
// a model at once would cut short every first visit, and so bias the chain: each waits for one to
// two periods. The list is bounded and only grows, so adaptation ends.
#pragma once

#include <utility>

#include "sampling/independence_proposal.hpp"
#include "sampling/metropolis_kernel.hpp"

namespace bmakit {

class ProposalLearner {
 public:
  void observe(const ModelPrior& model_prior, const ModelState& state,
               IndependenceProposal& proposal) {
    // Less probable models are too numerous to list, except as the exit from a long excursion.
    constexpr double kMaxLogPosteriorDeficit = 10;
    constexpr int kPeriod = 32;
    if (proposal.contains(state.hash)) {
      best_log_posterior_ = kInfinity;
    } else if (state.log_posterior > proposal.get_max_log_posterior() - kMaxLogPosteriorDeficit) {
      recent_.add_model(model_prior, state.columns, state.log_posterior);
    } else if (state.log_posterior > best_log_posterior_) {
      best_log_posterior_ = state.log_posterior;
      best_model_.assign(state.columns.begin(), state.columns.end());
    }
    if (++observed_count_ % kPeriod != 0) return;
    recent_.add_model(model_prior, best_model_, std::exchange(best_log_posterior_, -kInfinity));
    proposal.add_models(model_prior, waiting_);
    waiting_ = std::exchange(recent_, {});
  }

  void archive(Archive& archive) {
    archive(recent_, waiting_, best_model_, best_log_posterior_, observed_count_);
  }

 private:
  IndependenceProposal recent_, waiting_;
  std::vector<int> best_model_;             // of this period
  double best_log_posterior_ = -kInfinity;  // ∞ once a listed model was visited
  std::int64_t observed_count_ = 0;
};

}  // namespace bmakit
