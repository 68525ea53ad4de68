#include "sampling/kernel_factory.hpp"

#include "sampling/delayed_acceptance_kernel.hpp"
#include "sampling/ridge_augmented_kernel.hpp"

namespace bmakit {

std::unique_ptr<MetropolisKernel> create_kernel(const Problem& problem, Columns initial_terms) {
  std::unique_ptr<MetropolisKernel> kernel;
  if (problem.has_evaluator()) {
    kernel = std::make_unique<DelayedAcceptanceKernel>(problem);
  } else if (problem.get_ridge_mixture()) {
    kernel = std::make_unique<RidgeAugmentedKernel>(problem);
  } else {
    kernel = std::make_unique<MetropolisKernel>(problem);
  }
  std::vector<int> first_columns;
  for (const int index : initial_terms)
    first_columns.push_back(problem.model_prior.first_columns[index]);
  move_kernel_to(problem, first_columns, *kernel);
  return kernel;
}

void move_kernel_to(const Problem& problem, Columns first_columns, MetropolisKernel& kernel) {
  const ModelPrior& model_prior = problem.model_prior;
  const Tableau& tableau = kernel.get_tableau();
  problem.design->fetch_gram_rows(first_columns);
  std::vector<bool> is_requested(problem.design->get_column_count());
  for (const int column : first_columns) is_requested[column] = true;
  std::vector<int> pending;
  std::ranges::copy_if(tableau.get_model(), std::back_inserter(pending), [&](int column) {
    return model_prior.is_first_column(column) && !is_requested[column];
  });
  std::ranges::copy_if(first_columns, std::back_inserter(pending), [&](int column) {
    return model_prior.is_first_column(column) && !tableau.contains(column);
  });
  // Under heredity, one flip can allow another that came before it.
  for (std::size_t flip_count = 1; flip_count > 0;) {
    flip_count = std::erase_if(pending, [&](int column) {
      problem.cancellation_token->throw_if_cancelled();
      const Columns term = model_prior.terms[model_prior.term_by_column[column]];
      const bool is_allowed = kernel.compute_log_ratio(term) > -kInfinity;
      if (is_allowed) kernel.apply_flips(term);
      return is_allowed;
    });
  }
  kernel.finish_relocation();
}

}  // namespace bmakit
