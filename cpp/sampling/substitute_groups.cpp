#include "sampling/substitute_groups.hpp"

#include "sampling/chain_statistics.hpp"

namespace bmakit {

// Each column joins the group whose first column it correlates with most, unless the probabilities
// show that the group would often have two columns in the model.
SubstituteGroups::SubstituteGroups(const Design& design, const std::vector<double>& pips)
    : conditionals_(round_up(design.get_column_count() + 1)) {
  constexpr double kMinCorrelation = 0.5, kMaxTotalPip = 1.15;
  const Doubles& norms = design.get_squared_norms();
  std::vector<double> total_pips;
  for (int column = 0; column < std::ssize(pips); ++column) {
    std::size_t best_index = groups_.size();
    double best_correlation = kMinCorrelation;
    for (std::size_t index = 0; index < groups_.size(); ++index) {
      const int first = groups_[index].front();
      const double correlation =
          std::abs(design.get_gram(first, column)) / std::sqrt(norms[first] * norms[column]);
      if (correlation > best_correlation && total_pips[index] + pips[column] < kMaxTotalPip)
        best_index = index, best_correlation = correlation;
    }
    groups_.resize(std::max(groups_.size(), best_index + 1));
    total_pips.resize(groups_.size());
    groups_[best_index].push_back(column);
    total_pips[best_index] += pips[column];
  }
  std::erase_if(groups_, [](const auto& group) { return group.size() < 2; });
}

void SubstituteGroups::add_group_moments(Columns group, PosteriorMoments& moments) {
  Doubles& weights = conditionals_.log_ratio;
  double max_log_odds = 0;
  for (const int column : group) max_log_odds = std::max(max_log_odds, weights[column]);
  double total = std::exp(-max_log_odds);
  for (const int column : group)
    total += weights[column] = std::exp(weights[column] - max_log_odds);
  for (const int column : group) {
    const double inclusion = weights[column] / total, mean = conditionals_.mean[column];
    moments.inclusion[column] += inclusion;
    moments.variance[column] += inclusion * (conditionals_.variance[column] +
                                             (total - weights[column]) / total * mean * mean -
                                             2 * mean * moments.mean[column]);
    moments.mean[column] += inclusion * mean;
  }
}

// A column is in the model either alone in its group, which `add_group_moments` estimates, or with
// another member, which its full conditional estimates. The sum of the two can exceed one, so the
// most probable member counts the second case by its indicator, if one other member is in.
void SubstituteGroups::compute_moments(MetropolisKernel& kernel, PosteriorMoments& moments) {
  const Tableau& tableau = kernel.get_tableau();
  const auto is_included = [&](int column) { return tableau.contains(column); };
  const auto set_moments = [&](int column, double inclusion) {
    moments.inclusion[column] = inclusion;
    moments.mean[column] = inclusion * conditionals_.mean[column];
    moments.variance[column] = inclusion * conditionals_.variance[column];
  };
  kernel.compute_full_conditionals(conditionals_, true);
  compute_conditional_moments(conditionals_, tableau, moments);
  occupied_groups_.clear();
  for (const Columns group : groups_) {
    const auto count = std::ranges::count_if(group, is_included);
    if (count - is_included(group.front()) == 1)
      set_moments(group.front(), is_included(group.front()));
    if (count == 0) {
      for (const int column : group) set_moments(column, 0);
      add_group_moments(group, moments);
    } else if (count == 1) {
      const int column = *std::ranges::find_if(group, is_included);
      set_moments(column, 0);
      occupied_groups_.emplace_back(column, group);
    }
  }
  for (const auto& [column, group] : occupied_groups_) {
    kernel.apply_flips(Columns(&column, 1));
    kernel.compute_full_conditionals(conditionals_, true);
    add_group_moments(group, moments);
    kernel.apply_flips(Columns(&column, 1));
  }
}

}  // namespace bmakit
