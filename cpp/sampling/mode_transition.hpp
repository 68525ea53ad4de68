// A move between two separated modes, each approximated by independent inclusion probabilities.
//
// It selects the source mode by its responsibility for the current model. Each term then follows
// the maximal coupling of its two Bernoulli distributions, so terms on which the modes agree keep
// their state. With q the sum of the two product densities, the proposal ratio is q(old) / q(new).
#pragma once

#include <optional>

#include "core/random.hpp"
#include "linalg/tableau.hpp"
#include "special/numerics.hpp"

namespace bmakit {

// Columns to flip, and log q(reverse move) - log q(this move).
struct ProposedMove {
  std::vector<int> flips;
  double log_proposal_ratio;
};

class ModeTransition {
 public:
  ModeTransition() = default;

  // Each of `terms` lists its columns, and has a probability in (0, 1) under each mode.
  ModeTransition(RaggedArray terms, std::vector<double> first, std::vector<double> second)
      : terms_(std::move(terms)), probabilities_{std::move(first), std::move(second)} {
    for (int i = 0; i < terms_.size(); ++i) {
      const double p = probabilities_[0].at(i), q = probabilities_[1].at(i);
      log_odds_ratios_.push_back(std::log(q / (1 - q)) - std::log(p / (1 - p)));
      empty_log_ratio_ += std::log1p(-q) - std::log1p(-p);
    }
  }

  std::optional<ProposedMove> propose_move(const Tableau& current, Random& random) const {
    double log_ratio = empty_log_ratio_;  // of the second mode's density to the first's
    for (int i = 0; i < terms_.size(); ++i)
      log_ratio += current.contains(terms_[i].front()) ? log_odds_ratios_[i] : 0;
    const double initial_log_sum = log_add_exp(0, log_ratio);
    const int source = random.draw_log_uniform() < log_ratio - initial_log_sum;
    ProposedMove move{{}, initial_log_sum};
    for (int i = 0; i < terms_.size(); ++i) {
      const bool is_included = current.contains(terms_[i].front());
      const double from = probabilities_[source][i], to = probabilities_[1 - source][i];
      const double stay_probability = is_included ? to / from : (1 - to) / (1 - from);
      if (stay_probability >= 1 || random.draw_uniform() < stay_probability) continue;
      std::ranges::copy(terms_[i], std::back_inserter(move.flips));
      const double sign = is_included ? -1 : 1, first = probabilities_[0][i];
      log_ratio += sign * log_odds_ratios_[i];
      move.log_proposal_ratio -= sign * std::log(first / (1 - first));
    }
    move.log_proposal_ratio -= log_add_exp(0, log_ratio);
    return move.flips.empty() ? std::nullopt : std::optional(move);
  }

  void archive(Archive& archive) {
    archive(terms_, probabilities_[0], probabilities_[1], log_odds_ratios_, empty_log_ratio_);
  }

 private:
  RaggedArray terms_;
  std::array<std::vector<double>, 2> probabilities_;
  std::vector<double> log_odds_ratios_;
  double empty_log_ratio_ = 0;
};

}  // namespace bmakit
