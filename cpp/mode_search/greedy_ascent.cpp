#include "mode_search/greedy_ascent.hpp"

#include "sampling/kernel_factory.hpp"
#include "special/numerics.hpp"

namespace bmakit {

std::vector<int> sort_columns(Columns columns) {
  std::vector<int> result(columns.begin(), columns.end());
  std::ranges::sort(result);
  return result;
}

std::vector<int> compute_symmetric_difference(Columns from, Columns to) {
  std::vector<int> flips;
  std::ranges::set_symmetric_difference(sort_columns(from), sort_columns(to),
                                        std::back_inserter(flips));
  return flips;
}

GreedyAscent::GreedyAscent(const Problem& problem, double ridge)
    : problem_(problem),
      model_prior_(problem.model_prior),
      kernel_(problem),
      conditionals_(round_up(problem.design->get_column_count() + 1)) {
  kernel_.set_ridge(ridge);
  const RaggedArray& constraints = model_prior_.heredity_constraints;
  if (constraints.size() > 0) parent_choices_.resize(problem.design->get_column_count());
  for (int index = 0; index < constraints.size(); ++index)
    parent_choices_[constraints[index].front()].push_back(constraints[index].subspan(1));
}

void GreedyAscent::append_with_ancestors(int column, std::vector<int>& columns) const {
  const auto is_present = [&](int other) {
    return get_tableau().contains(other) || std::ranges::count(columns, other) > 0;
  };
  if (is_present(column)) return;
  std::ranges::copy(get_term(column), std::back_inserter(columns));
  if (parent_choices_.empty()) return;
  for (const Columns parents : parent_choices_[column]) {
    if (std::ranges::any_of(parents, is_present)) continue;
    append_with_ancestors(
        std::ranges::max(parents, {}, [&](int parent) { return get_log_ratios()[parent]; }),
        columns);
  }
}

void GreedyAscent::move_to(Columns columns) {
  std::vector<bool> is_requested(problem_.design->get_column_count());
  for (const int column : columns) is_requested[column] = true;
  std::vector<int> first_columns;
  for (int term = 0; term < model_prior_.terms.size(); ++term) {
    if (std::ranges::any_of(model_prior_.terms[term], [&](int j) { return is_requested[j]; }))
      first_columns.push_back(model_prior_.first_columns[term]);
  }
  move_kernel_to(problem_, first_columns, kernel_);
  if (parent_choices_.empty()) return;
  for (const int column : first_columns) {
    std::vector<int> flips;
    append_with_ancestors(column, flips);
    if (!flips.empty() && kernel_.compute_log_ratio(flips) > -kInfinity) kernel_.apply_flips(flips);
  }
}

void GreedyAscent::ascend(int forbidden_column, std::span<const CorrelationStructure::Pair> pairs) {
  constexpr double kMinGain = 1e-6;
  const int max_step_count = 200 + 2 * get_tableau().size();
  for (int step = 0;; ++step) {
    kernel_.compute_full_conditionals(conditionals_, false);
    if (step == max_step_count) return;
    int best_column = -1;
    double max_log_ratio = kMinGain;
    for (const int column : model_prior_.first_columns) {
      if (get_log_ratios()[column] > max_log_ratio && column != forbidden_column)
        max_log_ratio = get_log_ratios()[best_column = column];
    }
    if (best_column >= 0) {
      kernel_.apply_flips(get_term(best_column));
      continue;
    }
    std::array<int, 2> flips{};
    for (const CorrelationStructure::Pair& pair : pairs) {
      if (pair.a == forbidden_column || pair.b == forbidden_column ||
          !(estimate_log_ratio(pair) > max_log_ratio))
        continue;
      if (const double log_ratio = kernel_.compute_log_ratio(std::array{pair.a, pair.b});
          log_ratio > max_log_ratio) {
        max_log_ratio = log_ratio;
        flips = {pair.a, pair.b};
      }
    }
    if (flips[0] == flips[1]) return;
    kernel_.apply_flips(flips);
  }
}

// The log Bayes factor of the current model, and the λ that suits it best.
Evidence GreedyAscent::compute_evidence() const {
  const Tableau& tableau = get_tableau();
  const RidgeMixture* const mixture = problem_.get_ridge_mixture();
  if (!mixture && !problem_.has_evaluator()) {
    const double log_weight =
        problem_.prior->compute_log_weight(tableau.size(), tableau.get_rss(), tableau.get_ridge());
    return {log_weight - 0.5 * tableau.get_log_det(), tableau.get_ridge()};
  }
  RidgePath path(*problem_.design);
  tableau.compute_fit_after_flips({}, path.get_initial_fit());
  if (const auto evaluator = problem_.create_evaluator()) {
    evaluator->load_model(path.get_initial_fit());
    Evidence evidence = evaluator->compute_evidence();
    if (evidence.surrogate_ridge == 0) evidence.surrogate_ridge = tableau.get_ridge();
    return evidence;
  }
  path.reset_path();
  const double step = compute_trapezoid_step(mixture->compute_curvature_bound(tableau.size()), 20);
  const std::vector<RidgeMixture::Node> nodes = mixture->compute_nodes(path, step);
  const long peak = std::ranges::max(nodes, {}, &RidgeMixture::Node::log_weight).index;
  return {RidgeMixture::compute_log_integral(nodes, step), std::exp(peak * step)};
}

LocalMode GreedyAscent::find_mode() {
  constexpr int kMaxRoundCount = 12;
  Evidence evidence = compute_evidence();
  for (int round = 0; round < kMaxRoundCount; ++round) {
    const bool has_ridge_changed = evidence.surrogate_ridge != get_tableau().get_ridge();
    if (round > 0 && !has_ridge_changed) break;
    if (has_ridge_changed) kernel_.set_ridge(evidence.surrogate_ridge);
    const std::uint64_t initial_hash = kernel_.get_hash();
    ascend();
    if (kernel_.get_hash() == initial_hash) break;
    evidence = compute_evidence();
  }
  const Tableau& tableau = get_tableau();
  const double log_posterior =
      evidence.log_bayes_factor + problem_.compute_log_prior(tableau.get_model());
  LocalMode mode{sort_columns(tableau.get_model()),
                 tableau.get_ridge(),
                 tableau.get_rss(),
                 log_posterior,
                 log_posterior,
                 {}};
  for (const int column : model_prior_.first_columns) {
    const double odds = std::exp(std::min(get_log_ratios()[column], 0.0));
    mode.log_mass += std::log1p(odds);
    mode.inclusion_probabilities.push_back((tableau.contains(column) ? 1 : odds) / (1 + odds));
  }
  return mode;
}

double GreedyAscent::compute_barrier(Columns target, double log_ratio, double limit) {
  const std::vector<int> start = sort_columns(get_tableau().get_model());
  std::vector<int> remaining = compute_symmetric_difference(start, target);
  std::erase_if(remaining, [&](int column) { return !model_prior_.is_first_column(column); });
  double barrier = 0, height = -std::min(log_ratio, 0.0);
  while (!remaining.empty() && barrier < limit) {
    kernel_.compute_full_conditionals(conditionals_, false);
    const auto best = std::ranges::max_element(
        remaining, {}, [&](int column) { return get_log_ratios()[column]; });
    height += get_log_ratios()[*best];
    barrier = std::max(barrier, -height);
    if (barrier < limit) kernel_.apply_flips(get_term(*best));
    remaining.erase(best);
  }
  move_to(start);
  kernel_.compute_full_conditionals(conditionals_, false);
  return std::min(barrier, limit);
}

double GreedyAscent::estimate_log_ratio(const CorrelationStructure::Pair& pair) const {
  const Tableau& current = get_tableau();
  const auto [a, b, gram] = pair;
  if (current.contains(a) || current.contains(b) || !model_prior_.is_single_column_term(a) ||
      !model_prior_.is_single_column_term(b) || current.size() + 2 > model_prior_.max_column_count)
    return -kInfinity;
  const Doubles &pivots = current.get_pivots(), &responses = current.get_responses();
  const Doubles& norms = current.get_regularized_norms();
  const double entry = current.compute_entry(a, b, gram), coefficient = entry / pivots[a];
  const double pivot = pivots[b] - coefficient * entry;
  const double response = responses[b] - coefficient * responses[a];
  if (!(std::min(pivots[a] / norms[a], pivot / norms[b]) * kSingularInflation > 1))
    return -kInfinity;
  const double rss =
      current.get_rss() - responses[a] * responses[a] / pivots[a] - response * response / pivot;
  const Prior& prior = *problem_.prior;
  const double ridge = current.get_ridge();
  const double log_det_ratio = ridge > 0 ? std::log(pivots[a] / ridge * pivot / ridge) : 0;
  const double* const by_size = &model_prior_.log_prior_by_size[kernel_.get_term_count()];
  return prior.compute_log_weight(current.size() + 2, std::max(rss, kMinRss), ridge) -
         prior.compute_log_weight(current.size(), current.get_rss(), ridge) - 0.5 * log_det_ratio +
         by_size[2] - by_size[0] + model_prior_.log_odds[a] + model_prior_.log_odds[b];
}

}  // namespace bmakit
