// An initial estimate of the nodes in log λ that hold the posterior mass under a ridge mixture.
#pragma once

#include <vector>

#include "model_space/problem.hpp"

namespace bmakit {

struct RidgeGrid {
  static RidgeGrid estimate_grid(const Problem& problem);

  double step;
  std::vector<long> indices;     // the log of the mass that may be pruned at each node
  double log_negligible_weight;  // a weight that would not matter
};

}  // namespace bmakit
