// Rao-Blackwellisation over groups of correlated columns that rarely enter a model together.
//
// Given all other indicators, such a column's own is nearly certain, so its full conditional varies
// as much as the indicator. Where a model has at most one column of a group, this estimator
// conditions only on that fact and on the columns outside the group.
#pragma once

#include "sampling/metropolis_kernel.hpp"

namespace bmakit {

class SubstituteGroups {
 public:
  // Groups the first columns of `design`, which are single-column terms with descending `pips`.
  SubstituteGroups(const Design& design, const std::vector<double>& pips);

  // The conditional moments of those columns. `kernel` ends in the model in which it starts.
  void compute_moments(MetropolisKernel& kernel, PosteriorMoments& moments);

 private:
  // For a model without the columns of `group`, whose full conditionals are `conditionals_`.
  void add_group_moments(Columns group, PosteriorMoments& moments);

  std::vector<std::vector<int>> groups_;  // of at least two columns
  FullConditionals conditionals_;
  std::vector<std::pair<int, Columns>> occupied_groups_;  // with the one included column
};

}  // namespace bmakit
