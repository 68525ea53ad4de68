// A list of models with their log Bayes factors and log priors.
#pragma once

#include <algorithm>
#include <vector>

#include "posterior/moment_accumulator.hpp"

namespace bmakit {

struct ModelList {
  RaggedArray models;
  std::vector<double> log_bayes_factors, log_priors;

  // `log_posterior` is the log Bayes factor plus the log prior.
  void add(const Problem& problem, Columns model, double log_posterior) {
    problem.cancellation_token->throw_if_cancelled();
    models.add(model);
    std::sort(models.values.end() - std::ssize(model), models.values.end());
    log_priors.push_back(problem.compute_log_prior(model));
    log_bayes_factors.push_back(log_posterior - log_priors.back());
  }

  // Under a ridge mixture the log posterior from a search is approximate, and serves only to rank.
  void recompute_evidence(const Problem& problem) {
    if (!problem.get_ridge_mixture()) return;
    MomentAccumulator accumulator(problem);
    for (int index = 0; index < models.size(); ++index)
      log_bayes_factors[index] = accumulator.evaluate_model(models[index]);
  }
};

}  // namespace bmakit
