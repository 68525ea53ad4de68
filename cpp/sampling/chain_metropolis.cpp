// A chain's Metropolis proposals: single flips, group flips and swaps.
#include "sampling/chain.hpp"

namespace bmakit {

void Chain::run_metropolis(std::int64_t end_time) {
  if (uses_early_rejection_) {
    for (; skip_early_rejections(end_time), time_ < end_time; ++time_)
      record_transition(propose_move());
  } else {
    for (; time_ < end_time; ++time_) record_transition(propose_move());
  }
}

void Chain::skip_early_rejections(std::int64_t end_time) {
  while (time_ < end_time) {
    const auto [term, log_uniforms] = flip_proposals_.peek(random_);
    const int max_count = static_cast<int>(std::min(std::ssize(log_uniforms), end_time - time_));
    const int rejected_count = kernel_->count_early_rejections(term, log_uniforms.first(max_count));
    flip_proposals_.skip(rejected_count);
    time_ += rejected_count;
    proposed_counts_[kSingle] += rejected_count;
    if (rejected_count < max_count) return;
  }
}

inline bool Chain::propose_move() {
  if (const double block_probability = settings_.group_probability + settings_.swap_probability;
      block_probability > 0) {
    const double uniform = random_.draw_uniform();
    if (uniform < settings_.group_probability) return count_move(kGroup, propose_group());
    if (uniform < block_probability) return count_move(kSwap, propose_swap());
  }
  return count_move(kSingle, propose_single());
}

inline bool Chain::propose_single() {
  auto [index, log_uniform] = flip_proposals_.next(random_);
  if (!model_prior_.has_identity_terms) {
    const Columns term = model_prior_.terms[index];
    if (term.size() >= kLargeTermColumnCount && settings_.is_systematic_scan &&
        time_ / model_prior_.terms.size() % (term.size() / 16) != 0)
      return false;
    if (term.size() > 1) return kernel_->try_flips(term, log_uniform);
    index = term.front();
  }
  return kernel_->try_flip(index, log_uniform);
}

bool Chain::propose_group() {
  const int group = random_.draw_index(settings_.groups.size());
  return kernel_->try_flips(settings_.groups[group], random_.draw_log_uniform());
}

// Terms are selected by their first columns, so unequal column counts change the proposal ratio.
bool Chain::propose_swap() {
  const int size = get_tableau().size(),
            excluded_count = problem_.design->get_column_count() - size;
  if (size == 0 || excluded_count == 0) return false;
  const std::array pair{get_tableau().get_model()[random_.draw_index(size)],
                        get_tableau().get_excluded_columns()[random_.draw_index(excluded_count)]};
  if (model_prior_.is_single_column_term(pair[0]) && model_prior_.is_single_column_term(pair[1]))
    return kernel_->try_flips(pair, random_.draw_log_uniform());
  if (!model_prior_.is_first_column(pair[0]) || !model_prior_.is_first_column(pair[1]))
    return false;
  const Columns removed = model_prior_.terms[model_prior_.term_by_column[pair[0]]],
                added = model_prior_.terms[model_prior_.term_by_column[pair[1]]];
  std::vector<int> flips(removed.begin(), removed.end());
  flips.insert(flips.end(), added.begin(), added.end());
  const auto size_change = static_cast<double>(std::ssize(added) - std::ssize(removed));
  return kernel_->try_flips(
      flips, random_.draw_log_uniform(),
      std::log(size / (size + size_change) * excluded_count / (excluded_count - size_change)));
}

}  // namespace bmakit
