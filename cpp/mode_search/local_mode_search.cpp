#include "mode_search/local_mode_search.hpp"

#include <set>

namespace bmakit {
namespace {

constexpr double kMinJumpLogRatio = -7, kMinRareLogRatio = -25;
constexpr double kMinBarrier = 1;

// Returns the values of the `count` largest keys.
template <class Value>
std::vector<Value> select_largest(std::vector<std::pair<double, Value>> entries,
                                  std::size_t count) {
  const auto end = entries.begin() + std::min(count, entries.size());
  std::ranges::partial_sort(entries, end, std::greater{});
  std::vector<Value> values;
  std::transform(entries.begin(), end, std::back_inserter(values),
                 [](const auto& entry) { return entry.second; });
  return values;
}

}  // namespace

LocalModeSearch::LocalModeSearch(const Problem& problem, const CorrelationStructure& structure,
                                 GreedyAscent& ascent, int row_count)
    : problem_(problem),
      model_prior_(problem.model_prior),
      structure_(structure),
      ascent_(ascent),
      mode_(sort_columns(get_tableau().get_model())),
      log_posterior_(ascent.get_kernel().get_log_posterior()),
      error_variance_(get_tableau().get_rss() / std::max(row_count - 1 - get_tableau().size(), 1)),
      log_ratios_(ascent.get_log_ratios()) {
  for (const CorrelationStructure::Pair& pair : structure.pairs) {
    if (ascent.estimate_log_ratio(pair) > kMinJumpLogRatio) add_jump({pair.a, pair.b});
  }
  search_column_pairs();
  search_dependencies();
  search_shrunk_combinations();
  search_blocked_terms();
  search_without_terms();
  search_equivalent_models();
  for (const auto& [flips, log_ratio] : log_ratio_by_flips_) {
    if (log_ratio <= kMinJumpLogRatio) continue;
    const double barrier = compute_barrier(flips, log_ratio);
    if (barrier > kMinBarrier || log_ratio > 1) jumps.push_back({flips, log_ratio, barrier});
  }
  collect_rare_jumps();
  ascent.ascend();
}

// The first flip bounds the barrier from below. A longer path can be lowest in its middle.
double LocalModeSearch::compute_barrier(const std::vector<int>& flips, double log_ratio) {
  constexpr double kPathBarrierLimit = 12;
  double max_single_log_ratio = -700;
  for (const int column : flips)
    max_single_log_ratio = std::max(max_single_log_ratio, log_ratios_[column]);
  const double barrier = std::min(log_ratio, 0.0) - max_single_log_ratio;
  if (flips.size() <= 2 || barrier >= kPathBarrierLimit) return barrier;
  const std::vector<int> target = compute_symmetric_difference(mode_, flips);
  return std::max(barrier, ascent_.compute_barrier(target, log_ratio, kPathBarrierLimit));
}

void LocalModeSearch::add_jump(std::vector<int> flips) {
  problem_.cancellation_token->throw_if_cancelled();
  if (flips.empty()) return;
  const double log_ratio = ascent_.get_kernel().compute_log_ratio(flips);
  add_jump(std::move(flips), log_ratio);
}

void LocalModeSearch::add_jump(std::vector<int> flips, double log_ratio) {
  if (log_ratio > kMinRareLogRatio) log_ratio_by_flips_[sort_columns(flips)] = log_ratio;
}

// Also returns to the mode.
void LocalModeSearch::add_jump_to_current_model() {
  const double log_ratio = ascent_.get_kernel().get_log_posterior() - log_posterior_;
  std::vector<int> flips = compute_symmetric_difference(mode_, get_tableau().get_model());
  if (flips.empty()) return;
  ascent_.apply_flips(flips);
  add_jump(std::move(flips), log_ratio);
}

// Pairs each included column, and each of the most probable excluded columns, with the column that
// then reduces the RSS most.
void LocalModeSearch::search_column_pairs() {
  const int column_count = problem_.design->get_column_count();
  std::vector<int> first_candidates;
  Eigen::ArrayXd eligible = Eigen::ArrayXd::Zero(column_count);
  for (const int column : get_tableau().get_excluded_columns()) {
    eligible[column] = model_prior_.is_single_column_term(column);
    if (eligible[column] > 0 && log_ratios_[column] > -kInfinity)
      first_candidates.push_back(column);
  }
  const auto last = first_candidates.begin() +
                    std::min<std::ptrdiff_t>(std::ssize(first_candidates), 3 * kVectorsPerPass);
  std::ranges::partial_sort(first_candidates, last, {},
                            [&](int column) { return std::pair(-log_ratios_[column], column); });
  first_candidates.erase(last, first_candidates.end());
  problem_.design->fetch_gram_rows(first_candidates);
  std::ranges::copy_if(get_tableau().get_model(), std::back_inserter(first_candidates),
                       [&](int column) { return model_prior_.is_single_column_term(column); });

  const auto map_array = [column_count](const double* values) {
    return Eigen::Map<const Eigen::ArrayXd>(values, column_count);
  };
  const auto pivots = map_array(get_tableau().get_pivots().data()),
             responses = map_array(get_tableau().get_responses().data());
  Doubles scratch;
  Eigen::ArrayXd rss_reductions;
  std::vector<int> substitutes;
  for (const int first_column : first_candidates) {
    problem_.cancellation_token->throw_if_cancelled();
    const auto entries = map_array(get_tableau().compute_swept_row(first_column, scratch));
    rss_reductions =
        eligible *
        (responses - entries * (responses[first_column] / pivots[first_column])).square() /
        (pivots - entries.square() * (1 / pivots[first_column]))
            .max(map_array(get_tableau().get_regularized_norms().data()) *
                 (1 / kSingularInflation));
    rss_reductions[first_column] = 0;
    const double max_reduction = rss_reductions.maxCoeff();
    const int second_column =
        static_cast<int>(std::ranges::find(rss_reductions, max_reduction) - rss_reductions.begin());
    if (max_reduction > 0) add_jump({first_column, second_column});
    if (!get_tableau().contains(first_column)) continue;
    if (max_reduction > 0) substitutes.push_back(second_column);
    for (const int other : get_tableau().get_model()) {
      if (other < first_column && model_prior_.is_single_column_term(other))
        add_jump({first_column, other});
    }
  }
  problem_.design->fetch_gram_rows(substitutes);  // used by search_without_terms
}

// The squared t statistic of the dependency's combination of columns, without shrinkage.
double LocalModeSearch::compute_squared_t(
    const CorrelationStructure::Dependency& dependency) const {
  double product = 0;
  for (std::size_t i = 0; i < dependency.columns.size(); ++i) {
    const int column = dependency.columns[i];
    // An included column's product with the residual is λ times its coefficient.
    const double factor = get_tableau().contains(column) ? get_tableau().get_ridge() : 1;
    product += dependency.weights[i] * factor * get_tableau().get_responses()[column] /
               std::sqrt(problem_.design->get_squared_norms()[column]);
  }
  return product * product / dependency.variance / error_variance_;
}

std::vector<int> LocalModeSearch::list_additions(Columns columns) const {
  std::vector<int> flips;
  for (const int column : columns) {
    if (model_prior_.is_first_column(column)) ascent_.append_with_ancestors(column, flips);
  }
  return flips;
}

// Adds all columns of a dependency, where its combination is correlated with the residual, or where
// that would make an included coefficient nearly unidentified.
void LocalModeSearch::search_dependencies() {
  constexpr std::size_t kMaxCount = 12;
  std::vector<std::pair<double, int>> by_gain, by_inflation;
  for (int index = 0; const auto& dependency : structure_.dependencies) {
    double log_contribution = -std::log(dependency.variance);
    bool overlaps_mode = false;
    for (const int column : dependency.columns) {
      overlaps_mode |= get_tableau().contains(column);
      if (!get_tableau().contains(column)) log_contribution += log_ratios_[column];
    }
    if (const double squared_t = compute_squared_t(dependency); squared_t > 4)
      by_gain.emplace_back(squared_t, index);
    if (overlaps_mode && log_contribution > -6) by_inflation.emplace_back(log_contribution, index);
    ++index;
  }
  for (const auto& entries : {by_gain, by_inflation}) {
    for (const int index : select_largest(entries, kMaxCount))
      add_jump(list_additions(structure_.dependencies[index].columns));
  }
}

// The mode's λ shrinks a combination of small variance to zero, and so hides its effect from jumps.
// A prior that mixes over λ can still prefer the model that includes it.
void LocalModeSearch::search_shrunk_combinations() {
  constexpr std::size_t kMaxCount = 3;
  constexpr double kMinSquaredT = 25;
  if (get_tableau().get_ridge() == 0) return;
  std::vector<std::pair<double, std::vector<int>>> by_gain;
  const auto add_if_significant = [&](const CorrelationStructure::Dependency& dependency) {
    if (const double squared_t = compute_squared_t(dependency); squared_t > kMinSquaredT)
      by_gain.emplace_back(squared_t, dependency.columns);
  };
  std::ranges::for_each(structure_.dependencies, add_if_significant);
  const auto& squared_norms = problem_.design->get_squared_norms();
  for (const auto& [a, b, gram] : structure_.pairs) {
    const double correlation = gram / std::sqrt(squared_norms[a] * squared_norms[b]);
    const double variance = 1 - correlation * correlation;
    if (variance < 0.1 && variance * kSingularInflation > 1)
      add_if_significant({{a, b}, {1, -correlation}, variance});
  }
  for (const std::vector<int>& columns : select_largest(by_gain, kMaxCount)) {
    const std::vector<int> additions = list_additions(columns);
    if (!additions.empty()) starts.push_back(compute_symmetric_difference(mode_, additions));
  }
}

// Adds terms that heredity or their size keeps from single flips, with their missing ancestors.
void LocalModeSearch::search_blocked_terms() {
  constexpr std::size_t kMaxCount = 48;
  std::vector<std::pair<double, int>> by_gain;
  for (int index = 0; index < model_prior_.terms.size(); ++index) {
    const Columns term = model_prior_.terms[index];
    if (get_tableau().contains(term.front()) || log_ratios_[term.front()] > -kInfinity ||
        model_prior_.heredity_constraints.size() == 0)
      continue;
    double gain = 0;
    for (const int column : term) {
      const double response = get_tableau().get_responses()[column];
      const double floor = get_tableau().get_regularized_norms()[column] / kSingularInflation;
      gain += response * response / std::max(get_tableau().get_pivots()[column], floor);
    }
    by_gain.emplace_back(gain / error_variance_ - 2.0 * std::ssize(term), term.front());
  }
  for (const int column : select_largest(by_gain, kMaxCount)) {
    std::vector<int> flips;
    ascent_.append_with_ancestors(column, flips);
    add_jump(std::move(flips));
  }
}

// Finds the nearest local mode that excludes a term. The terms that are hardest to remove are the
// most likely to separate two modes.
void LocalModeSearch::search_without_terms() {
  constexpr std::size_t kMaxCount = 48;
  std::vector<std::pair<double, int>> by_loss;
  for (const int column : mode_) {
    if (model_prior_.is_first_column(column) && log_ratios_[column] < -kMinBarrier &&
        log_ratios_[column] > -kInfinity)
      by_loss.emplace_back(-log_ratios_[column], column);
  }
  for (const int column : select_largest(by_loss, kMaxCount)) {
    ascent_.apply_flips(model_prior_.terms[model_prior_.term_by_column[column]]);
    ascent_.ascend(column, structure_.pairs);
    add_jump_to_current_model();
  }
}

// Where columns are nearly dependent, several sets of them give the same fit. Each trial adds all
// such columns, and then removes redundant ones in random order.
void LocalModeSearch::search_equivalent_models() {
  constexpr std::size_t kMaxAddedCount = 64, kMaxAscentCount = 24;
  constexpr double kMaxRedundantSquaredT = 10;
  std::set<int> related(mode_.begin(), mode_.end());
  const auto add_if_related = [&](const std::vector<int>& columns) {
    if (related.size() < mode_.size() + kMaxAddedCount &&
        std::ranges::any_of(columns, [&](int column) { return related.contains(column); }))
      related.insert(columns.begin(), columns.end());
  };
  if (structure_.inflated_columns.size() <= 4 * kMaxAddedCount)
    add_if_related(structure_.inflated_columns);
  for (int pass = 0; pass < 3; ++pass) {
    for (const CorrelationStructure::Dependency& dependency : structure_.dependencies) {
      if (dependency.variance < CorrelationStructure::kCollinearVariance)
        add_if_related(dependency.columns);
    }
  }
  if (related.size() == mode_.size()) return;

  const BackwardElimination elimination =
      create_backward_elimination(*problem_.design, {related.begin(), related.end()});
  Random random(0);
  const auto select_redundant = [&](const Eigen::ArrayXd& losses) {
    int selected = -1;
    for (int i = 0, count = 0; i < losses.size(); ++i) {
      if (losses[i] < kMaxRedundantSquaredT * error_variance_ && random.draw_index(++count) == 0)
        selected = i;
    }
    return selected;
  };
  const double trial_count = std::clamp(4e6 / std::pow(related.size(), 3), 6.0, 128.0);
  std::set<std::pair<double, std::vector<int>>> models;
  for (int trial = 0; trial < trial_count; ++trial) {
    std::vector<int> removed;
    NestedModels model = elimination.run(select_redundant, removed, *problem_.cancellation_token);
    const double cost = std::round(model.rss.back() / error_variance_ / kMaxRedundantSquaredT);
    models.emplace(-cost - std::ssize(model.columns), std::move(model.columns));
  }
  for (const auto& model :
       select_largest<std::vector<int>>({models.begin(), models.end()}, kMaxAscentCount)) {
    ascent_.move_to(model);
    ascent_.ascend();
    add_jump_to_current_model();
  }
}

// Keeps the flips that add at least 2% to the variance that a coefficient has within the mode.
void LocalModeSearch::collect_rare_jumps() {
  constexpr double kMinContribution = 0.02, kMaxLogRatio = -2;
  const Tableau& tableau = get_tableau();
  const auto get_variance = [&](int column) {
    return -tableau.get_pivots()[column] * error_variance_;
  };
  const auto compute_column_squared_t = [&](int column) {
    return tableau.get_responses()[column] * tableau.get_responses()[column] / get_variance(column);
  };
  for (const int column : model_prior_.first_columns) {
    const bool is_relevant = tableau.contains(column) || structure_.is_collinear[column];
    const Columns term = model_prior_.terms[model_prior_.term_by_column[column]];
    if (is_relevant) add_jump({term.begin(), term.end()}, log_ratios_[column]);
  }
  ModelFit fit;
  for (const auto& [flips, log_ratio] : log_ratio_by_flips_) {
    if (log_ratio > kMaxLogRatio) continue;
    const double probability = std::exp(log_ratio);
    double leverage = 0;
    for (const int column : flips) {
      if (tableau.contains(column)) leverage = std::max(leverage, compute_column_squared_t(column));
    }
    if (leverage == 0) leverage = tableau.evaluate_flips(flips).inflation / tableau.get_inflation();
    if (probability * leverage < kMinContribution) continue;

    tableau.compute_fit_after_flips(flips, fit);
    RareJump jump{flips, probability, {}, {}};
    for (const int column : mode_) {
      const auto i = std::ranges::find(fit.columns, column) - fit.columns.begin();
      const bool remains = i < fit.size();
      const double shift = (remains ? fit.coefficients[i] : 0) - tableau.get_responses()[column];
      const double squared_shift =
          shift * shift +
          (remains ? fit.inverse[i][i] * error_variance_ - get_variance(column) : 0);
      if (probability * squared_shift < kMinContribution * get_variance(column)) continue;
      jump.columns.push_back(column);
      jump.squared_shifts.push_back(squared_shift);
    }
    if (!jump.columns.empty()) rare_jumps.push_back(std::move(jump));
  }
}

}  // namespace bmakit
