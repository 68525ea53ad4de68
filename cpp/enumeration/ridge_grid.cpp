#include "enumeration/ridge_grid.hpp"

#include <numeric>
#include <set>

#include "linalg/tableau.hpp"
#include "special/numerics.hpp"

namespace bmakit {
namespace {

constexpr double kLogAccuracy = 20;

// Adds the models of forward selection from the minimal model, or of backward elimination from the
// full model. Forward steps satisfy the heredity constraints.
void add_stepwise_models(const Problem& problem, double ridge, bool is_forward,
                         std::set<std::vector<int>>& models) {
  const ModelPrior& model_prior = problem.model_prior;
  std::vector<int> all_columns(problem.design->get_column_count());
  std::iota(all_columns.begin(), all_columns.end(), 0);
  Tableau tableau(*problem.design);
  tableau.reset(is_forward ? model_prior.minimal_model : all_columns, ridge);
  while (true) {
    std::vector<int> model(tableau.get_model().begin(), tableau.get_model().end());
    std::ranges::sort(model);
    if (model_prior.compute_log_mass(model) > -kInfinity) models.insert(std::move(model));
    std::pair best_step(kInfinity, -1);
    for (int index = 0; index < model_prior.terms.size(); ++index) {
      const Columns term = model_prior.terms[index];
      if (tableau.contains(term.front()) == is_forward ||
          (is_forward &&
           model_prior.compute_log_mass(tableau.get_model_after_flips(term)) == -kInfinity))
        continue;
      best_step = std::min(best_step, {tableau.evaluate_flips(term).rss, index});
    }
    if (best_step.second < 0) return;
    tableau.flip(model_prior.terms[best_step.second]);
  }
}

}  // namespace

RidgeGrid RidgeGrid::estimate_grid(const Problem& problem) {
  const Design& design = *problem.design;
  const RidgeMixture& prior = *problem.get_ridge_mixture();
  const double step = compute_trapezoid_step(
      prior.compute_curvature_bound(design.get_column_count()), kLogAccuracy);

  // Prior and likelihood can conflict, so pilot models are selected with and without the ridge.
  std::set<std::vector<int>> models;
  for (const double ridge : {prior.get_ridge(), 0.0}) {
    for (const bool is_forward : {true, false})
      add_stepwise_models(problem, ridge, is_forward, models);
  }
  std::vector<RidgeMixture::Node> nodes;
  for (const std::vector<int>& model : models) {
    const double log_prior = problem.compute_log_prior(model);
    RidgePath path(design, model, prior.get_ridge());
    for (RidgeMixture::Node node : prior.compute_nodes(path, step)) {
      node.log_weight += log_prior;
      nodes.push_back(node);
    }
  }
  const double max_log_weight =
      std::ranges::max(nodes, {}, &RidgeMixture::Node::log_weight).log_weight;
  std::set<long> selected_indices;
  for (const RidgeMixture::Node& node : nodes) {
    if (node.log_weight > max_log_weight - kLogAccuracy)
      selected_indices.insert({node.index - 1, node.index, node.index + 1});
  }

  // Small model spaces are not pruned, so that the top models can include every model.
  constexpr int kMinPrunedTermCount = 16;
  const bool is_small = problem.model_prior.terms.size() < kMinPrunedTermCount;
  return {step,
          {selected_indices.begin(), selected_indices.end()},
          is_small ? -kInfinity : max_log_weight + std::log(step) - kLogAccuracy};
}

}  // namespace bmakit
