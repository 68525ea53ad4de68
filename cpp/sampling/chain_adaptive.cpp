// The moves that `AdaptiveMoves` schedules.
#include "sampling/chain.hpp"

namespace bmakit {

// A Gibbs step that resamples one included column. It finds a correlated substitute for any K.
bool Chain::try_replace() {
  constexpr double kHighInclusionLogOdds = 1.5;
  if (get_tableau().size() == 0) return false;
  const int removed = get_tableau().get_model()[random_.draw_index(get_tableau().size())];
  if (!model_prior_.is_single_column_term(removed) ||
      kernel_->compute_log_prior_ratio(Columns(&removed, 1)) == -kInfinity)
    return false;
  kernel_->apply_flips(Columns(&removed, 1));
  kernel_->compute_full_conditionals(conditionals_, false);
  const bool has_high_inclusion = conditionals_.log_ratio[removed] > kHighInclusionLogOdds;
  for (const int column : get_tableau().get_model()) conditionals_.log_ratio[column] = -kInfinity;
  for (const int term : model_prior_.multi_column_terms) {
    for (const int column : model_prior_.terms[term]) conditionals_.log_ratio[column] = -kInfinity;
  }
  int added = random_.draw_categorical(conditionals_.log_ratio);
  for (std::size_t j = 0; j < replacement_weights_.size(); j += kLanes) {
    simd::store(&replacement_weights_[j],
                simd::load(&replacement_weights_[j]) + simd::load(&conditionals_.log_ratio[j]));
  }
  if (added != removed && !kernel_->accept_replacement(removed, added, random_)) added = removed;
  kernel_->apply_flips(Columns(&added, 1));
  count_move(kNonredundantReplace, has_high_inclusion && added != removed);
  return added != removed;
}

// A move and its reverse flip the same terms, so skipping both at random keeps the posterior.
bool Chain::skips_large_terms(Columns flips) {
  if (flips.size() < kLargeTermColumnCount) return false;
  const auto is_large = [&](int column) {
    const int term = model_prior_.term_by_column[column];
    return term >= 0 && model_prior_.terms[term].size() >= kLargeTermColumnCount;
  };
  return std::ranges::any_of(flips, is_large) &&
         random_.draw_index(static_cast<int>(flips.size()) / 16) != 0;
}

void Chain::try_mode_jumps() {
  // Two flips that are always accepted would cancel, so each is skipped with probability 0.2.
  for (int index = 0; index < adaptive_moves_.mode_jumps.size(); ++index) {
    const double uniform = 1.25 * random_.draw_uniform();
    if (uniform < 1 && !skips_large_terms(adaptive_moves_.mode_jumps[index]))
      record_transition(count_move(
          kModeJump, kernel_->try_flips(adaptive_moves_.mode_jumps[index], std::log(uniform))));
  }
  if (const auto move =
          adaptive_moves_.independence_proposal.propose_move(kernel_->get_hash(), random_);
      move && !skips_large_terms(move->flips))
    record_transition(count_move(
        kIndependence,
        kernel_->try_flips(move->flips, random_.draw_log_uniform(), move->log_proposal_ratio)));
}

bool Chain::try_mode_transition() {
  const std::vector<ModeTransition>& transitions = adaptive_moves_.transitions;
  const auto move =
      transitions[random_.draw_index(static_cast<int>(transitions.size()))].propose_move(
          get_tableau(), random_);
  return move && !skips_large_terms(move->flips) &&
         kernel_->try_distant_flips(move->flips, move->log_proposal_ratio, random_);
}

}  // namespace bmakit
