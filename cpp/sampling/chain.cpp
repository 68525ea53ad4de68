// A chain's state, and the schedule of its moves.
#include "sampling/chain.hpp"

#include "sampling/kernel_factory.hpp"
#include "sampling/working_set.hpp"

namespace bmakit {

Chain::Chain(const Problem& problem, ChainSettings settings, std::uint64_t seed, Columns start)
    : problem_(problem),
      model_prior_(problem.model_prior),
      settings_(std::move(settings)),
      uses_early_rejection_(settings_.is_systematic_scan &&
                            settings_.group_probability + settings_.swap_probability == 0 &&
                            model_prior_.terms.size() >= settings_.min_early_rejection_term_count),
      random_(seed),
      flip_proposals_(model_prior_.terms.size(), settings_.is_systematic_scan, seed),
      kernel_(create_kernel(problem, start)),
      conditionals_(round_up(problem.design->get_column_count() + 1)),
      conditional_moments_(round_up(problem.design->get_column_count())),
      replacement_weights_(conditionals_.log_ratio.size()) {
  kernel_->update_ridge(random_);
  if (settings_.gibbs) {
    gibbs_.emplace(problem, *settings_.gibbs, get_tableau())
        .draw_global_parameters(get_tableau(), random_);
  } else if (problem.design->is_wide() && settings_.is_systematic_scan) {
    kernel_->on_cache_miss = [this](int column) { prefetch_gram_rows(column); };
    record_full_conditionals();
  }
}

Chain::~Chain() = default;

void Chain::set_adaptive_moves(AdaptiveMoves moves) {
  const bool has_working_set = !moves.working_set.columns.empty();
  if (has_working_set != (working_set_ != nullptr)) statistics_.reset();
  if (has_working_set)
    moves.independence_proposal.add_models(model_prior_, adaptive_moves_.independence_proposal);
  adaptive_moves_ = std::move(moves);
  create_working_set();
}

void Chain::move_to(Columns model, double ridge) {
  statistics_.reset();
  move_kernel_to(problem_, model, *kernel_);
  kernel_->set_ridge(ridge);
}

void Chain::start_recording() {
  time_ = 0;
  proposed_counts_ = accepted_counts_ = {};
  statistics_.emplace(problem_, settings_.capacity);
  record_transition(true);
}

void Chain::advance(std::int64_t proposal_count) {
  const std::int64_t end = time_ + proposal_count;
  while (time_ < end) {
    problem_.cancellation_token->throw_if_cancelled();
    std::int64_t next_event_time = end;
    for (const auto interval :
         {settings_.ridge_interval, settings_.conditional_interval, settings_.round_length,
          adaptive_moves_.replace_interval, adaptive_moves_.mode_jump_interval,
          adaptive_moves_.transition_interval}) {
      if (interval > 0)
        next_event_time = std::min(next_event_time, time_ - time_ % interval + interval);
    }
    gibbs_ ? run_gibbs(next_event_time) : run_metropolis(next_event_time);
    run_scheduled_moves();
  }
  if (records_holding_times()) statistics_->accumulate_holding_time(time_);
}

void Chain::run_scheduled_moves() {
  const auto is_due = [&](std::int64_t interval) { return interval > 0 && time_ % interval == 0; };
  if (is_due(settings_.ridge_interval))
    gibbs_ ? gibbs_->draw_global_parameters(get_tableau(), random_)
           : kernel_->update_ridge(random_);
  if (is_due(adaptive_moves_.replace_interval))
    record_transition(count_move(kReplace, try_replace()));
  if (is_due(adaptive_moves_.mode_jump_interval)) try_mode_jumps();
  if (is_due(adaptive_moves_.transition_interval))
    record_transition(count_move(kModeTransition, try_mode_transition()));
  if (working_set_ && is_due(settings_.conditional_interval)) run_working_set();
  if (is_due(settings_.conditional_interval)) record_full_conditionals();
  if (statistics_ && is_due(settings_.round_length)) {
    if (records_holding_times()) statistics_->accumulate_holding_time(time_);
    statistics_->end_round();
  }
}

void Chain::record_full_conditionals() {
  if (statistics_) {
    if (gibbs_) kernel_->set_ridge(gibbs_->get_ridge());
    kernel_->compute_full_conditionals(conditionals_, true);
    // With a spike the target distribution differs, and these ratios do not apply.
    if (gibbs_ && gibbs_->has_spike()) std::ranges::fill(conditionals_.log_ratio, -kInfinity);
  } else if (kernel_->on_cache_miss) {
    kernel_->compute_full_conditionals(conditionals_, false);
  }
  if (kernel_->on_cache_miss) update_predicted_log_ratios();
  if (!statistics_) return;
  kernel_->correct_full_conditionals(conditionals_, random_);
  compute_conditional_moments(conditionals_, get_tableau(), conditional_moments_);
  if (working_set_) working_set_->flush_moments(conditional_moments_);
  statistics_->record_moments(conditional_moments_);
  if (!working_set_) statistics_->record_trace(kernel_->get_state());
}

void Chain::archive(Archive& archive) {
  bool is_recording = statistics_.has_value();
  archive(random_, flip_proposals_, *kernel_, adaptive_moves_, time_, proposed_counts_,
          accepted_counts_, replacement_weights_, proposal_learner_, is_recording);
  if (archive.is_loading()) create_working_set();
  if (working_set_) archive(*working_set_);
  if (gibbs_) archive(*gibbs_);
  if (!is_recording) {
    statistics_.reset();
    return;
  }
  if (!statistics_) statistics_.emplace(problem_, settings_.capacity);
  archive(*statistics_);
}

}  // namespace bmakit
