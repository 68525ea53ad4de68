// Selects the Markov kernel for a problem's evidence.
#pragma once

#include "sampling/metropolis_kernel.hpp"

namespace bmakit {

// Starts from the minimal model, and adds each of `initial_terms` that is allowed.
std::unique_ptr<MetropolisKernel> create_kernel(const Problem& problem, Columns initial_terms);

// Flips terms until the free ones are those of `first_columns`, as far as the constraints allow.
void move_kernel_to(const Problem& problem, Columns first_columns, MetropolisKernel& kernel);

}  // namespace bmakit
