// A chain's indicator updates under the coefficient Gibbs samplers.
#include "sampling/chain.hpp"

namespace bmakit {

void Chain::run_gibbs(std::int64_t end_time) {
  for (; time_ < end_time; ++time_) record_transition(count_move(kSingle, try_gibbs_flip()));
}

bool Chain::try_gibbs_flip() {
  const Columns term = model_prior_.terms[flip_proposals_.next(random_).first];
  const bool is_included = get_tableau().contains(term.front());
  const double log_ratio =
      (is_included ? -1 : 1) * gibbs_->draw_coefficients(term, is_included, random_) +
      kernel_->compute_log_prior_ratio(term);
  if (!(random_.draw_uniform() * (1 + std::exp(-log_ratio)) < 1)) return false;
  gibbs_->flip(is_included);
  kernel_->apply_flips(term);
  return true;
}

}  // namespace bmakit
