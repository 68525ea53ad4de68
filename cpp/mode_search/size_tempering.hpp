// Finds modes whose columns fit well only together, as chance produces where K is far above n.
//
// A chain reaches such a mode through models that have some of its columns as mere noise, which the
// posterior penalises heavily. This search runs a working set under a model prior that is tilted
// toward larger sizes, and reduces its models by backward elimination.
#pragma once

#include "posterior/model_list.hpp"
#include "sampling/adaptive_moves.hpp"

namespace bmakit {

// The most probable reduced models. It runs `settings.sweep_count` sweeps from `start`, at sizes
// somewhat above `mean_term_count`.
ModelList search_larger_models(const Problem& problem, WorkingSetSettings settings, Columns start,
                               double ridge, double mean_term_count, std::uint64_t seed);

}  // namespace bmakit
