// Compresses a discrete distribution to the Gauss rule that has its first moments.
#pragma once

#include <functional>
#include <utility>
#include <vector>

namespace bmakit {

// Pairs of a probability and a value.
using WeightedNodes = std::vector<std::pair<double, double>>;

// The error of a rule with N nodes is the 2N-th Taylor coefficient of the integrand times the
// squared norm of the N-th monic orthogonal polynomial. `get_coefficient_ratio(N)` bounds the ratio
// of that coefficient to the one for N - 1. Returns the smallest rule whose error is within
// `tolerance`, or `nodes` if that is not much smaller.
WeightedNodes compute_gauss_rule(const WeightedNodes& nodes, double tolerance,
                                 const std::function<double(int)>& get_coefficient_ratio);

}  // namespace bmakit
