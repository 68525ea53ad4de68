// Proposes models far from a known mode, by stepwise selection with no size penalty.
#pragma once

#include "mode_search/correlation_structure.hpp"
#include "model_space/problem.hpp"

namespace bmakit {

// Returns sets of columns, which need not respect the terms or the constraints. `mode` is the best
// model so far, `rss` its fit, and `row_count` the sample size.
std::vector<std::vector<int>> find_stepwise_candidates(const Problem& problem,
                                                       const CorrelationStructure& structure,
                                                       Columns mode, double rss, int row_count);

}  // namespace bmakit
