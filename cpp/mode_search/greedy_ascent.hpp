// Moves a kernel to local modes of the posterior.
#pragma once

#include "mode_search/correlation_structure.hpp"
#include "sampling/metropolis_kernel.hpp"

namespace bmakit {

// A model that no single flip improves.
struct LocalMode {
  std::vector<int> columns;  // sorted
  double ridge, rss;
  double log_posterior;  // exact, with λ integrated out
  double log_mass;       // of its neighbourhood, if the flips were independent
  std::vector<double> inclusion_probabilities;  // by term, each given the rest of the model
};

std::vector<int> sort_columns(Columns columns);
std::vector<int> compute_symmetric_difference(Columns from, Columns to);

// Under evidence that needs an evaluator, all but `LocalMode::log_posterior` is of the surrogate.
class GreedyAscent {
 public:
  GreedyAscent(const Problem& problem, double ridge);

  // Moves to the terms that have any of `columns`, with the parents that they require.
  void move_to(Columns columns);
  void apply_flips(Columns flips) { kernel_.apply_flips(flips); }

  // At fixed λ. With `pairs` it also adds two columns at once. It never flips `forbidden_column`.
  void ascend(int forbidden_column = -1, std::span<const CorrelationStructure::Pair> pairs = {});

  // Alternates between the model and λ.
  LocalMode find_mode();

  // How far the greedy path of single flips to `target` falls below its lower endpoint, up to
  // `limit`. `log_ratio` is the target's log posterior less the current one.
  double compute_barrier(Columns target, double log_ratio, double limit);

  // Of adding both columns, in O(k). It omits dilution and heredity.
  double estimate_log_ratio(const CorrelationStructure::Pair& pair) const;

  // The excluded columns of the term of `column`, and of the ancestors that it requires.
  void append_with_ancestors(int column, std::vector<int>& columns) const;

  const MetropolisKernel& get_kernel() const { return kernel_; }
  const Tableau& get_tableau() const { return kernel_.get_tableau(); }
  // Of single flips, as of the last ascent.
  const Doubles& get_log_ratios() const { return conditionals_.log_ratio; }

 private:
  Evidence compute_evidence() const;
  Columns get_term(int first_column) const {
    return model_prior_.terms[model_prior_.term_by_column[first_column]];
  }

  const Problem& problem_;
  const ModelPrior& model_prior_;
  MetropolisKernel kernel_;
  FullConditionals conditionals_;
  std::vector<std::vector<Columns>> parent_choices_;  // by first column
};

}  // namespace bmakit
