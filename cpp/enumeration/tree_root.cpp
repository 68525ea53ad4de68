#include "enumeration/tree_root.hpp"

#include <bit>

#include "linalg/factorize.hpp"
#include "special/numerics.hpp"

namespace bmakit {
namespace {

// Scales the free columns of `upper`, and packs their factor conditional on the forced columns.
std::vector<double> pack_factor(Eigen::MatrixXd& upper, const Design& design, Columns columns,
                                int forced_count, double ridge, double rss) {
  const int count = static_cast<int>(columns.size());
  for (int i = forced_count; i < count; ++i)
    upper.col(i) /= std::sqrt(design.get_squared_norms()[columns[i]] + ridge);
  std::vector<double> factor;
  for (int i = forced_count; i < count; ++i) {
    factor.push_back(upper(i, i) * upper(i, i));
    for (int j = i + 1; j <= count; ++j) factor.push_back(upper(i, j) / upper(i, i));
  }
  factor.push_back(rss);
  return factor;
}

}  // namespace

TreeRoot::TreeRoot(const Problem& problem, Columns order, int tree_term_count,
                   std::uint64_t large_term_mask, double ridge, double log_weight,
                   double log_pruning_tolerance, std::optional<double> min_listed_log_posterior)
    : ridge(ridge),
      log_weight(log_weight),
      log_pruning_tolerance(log_pruning_tolerance),
      max_pruned_log_posterior(min_listed_log_posterior.value_or(kInfinity)),
      tree_term_count(tree_term_count),
      large_term_mask(large_term_mask),
      forced(problem.model_prior.forced),
      log_subset_odds{{0}} {
  const Design& design = *problem.design;
  const ModelPrior& model_prior = problem.model_prior;
  const auto get_norm = [&](int column) { return design.get_squared_norms()[column] + ridge; };
  for (const int index : order) {
    const Columns term = model_prior.terms[index];
    const double log_prior_odds = model_prior.log_odds[term.front()];
    terms.add(term);
    log_odds.push_back(log_prior_odds);
    for (const int column : term)
      log_odds.back() -= ridge > 0 ? 0.5 * std::log(get_norm(column) / ridge) : 0;
    if (log_pruning_tolerance == -kInfinity) continue;
    std::vector<double> subset_odds = log_subset_odds.back();
    subset_odds.push_back(-kInfinity);
    for (std::size_t j = subset_odds.size() - 1; j > 0; --j)
      subset_odds[j] = log_add_exp(subset_odds[j], subset_odds[j - 1] + log_prior_odds);
    log_subset_odds.push_back(subset_odds);
  }
  add_heredity_constraints(model_prior, order);

  for (int bit = tree_term_count; bit < terms.size(); ++bit) {
    for (const auto [child, parents] : heredity_constraints[bit]) {
      if ((large_term_mask & (child | parents)) == child) this->log_weight = -kInfinity;
    }
    if ((large_term_mask >> bit & 1) == 0) continue;
    forced.insert(forced.end(), terms[bit].begin(), terms[bit].end());
    this->log_weight += model_prior.log_odds[terms[bit].front()];
  }
  if (std::ssize(forced) > model_prior.max_column_count ||
      std::popcount(large_term_mask) > model_prior.max_term_count)
    this->log_weight = -kInfinity;
  if (is_empty()) return;

  const int forced_count = static_cast<int>(forced.size()),
            free_count = tree_term_count > 0 ? terms.end_offsets[tree_term_count - 1] : 0;
  std::vector<int> columns = forced;
  columns.insert(columns.end(), terms.values.rend() - free_count, terms.values.rend());
  for (int i = 0; i < free_count; ++i)
    scales.push_back(1 / std::sqrt(get_norm(columns[forced_count + i])));
  if (model_prior.is_diluted) {
    Eigen::MatrixXd unregularized = factorize_model(design, columns, {}, 0);
    unregularized_factor = pack_factor(unregularized, design, columns, forced_count, 0, 1);
    this->log_weight += Dilution::compute_log_det(design, forced);
  }
  Eigen::MatrixXd upper = factorize_model(design, columns, {}, ridge);
  const ModelFit full_fit = extract_fit(upper, columns, ridge);
  factor = pack_factor(upper, design, columns, forced_count, ridge, full_fit.rss);

  const auto forced_block = upper.topLeftCorner(forced_count, forced_count);
  forced_rows = solve_upper(forced_block, upper.topRightCorner(forced_count, free_count + 1));
  forced_variances = invert_upper(forced_block).rowwise().squaredNorm();
  if (ridge > 0) {
    this->log_weight -= 0.5 * (forced_block.diagonal().array().square() / ridge).log().sum();
    // Collinear models contribute to the variances in excess of their weight.
    this->log_pruning_tolerance -= std::log(full_fit.compute_max_inflation(design));
    return;
  }
  if (min_listed_log_posterior) {
    // No coefficient's square exceeds `max_ratio` times its squared standard error in any model.
    constexpr double kMaxVarianceErrorRatio = 1e6;  // to the tolerance
    const double max_ratio = std::min(full_fit.compute_max_inflation(design), kSingularInflation) *
                             problem.prior->get_degrees_of_freedom() / full_fit.rss;
    this->log_pruning_tolerance -= std::log(std::max(max_ratio / kMaxVarianceErrorRatio, 1.0));
  }
  for (int i = 0; i < forced_count + free_count; ++i) {
    if (full_fit.compute_inflation(design, i) <= kSingularInflation) continue;
    inflation_states.push_back(i < forced_count ? forced_variances[i] * get_norm(columns[i]) : 0);
    for (int j = 0; j < free_count; ++j)
      inflation_states.push_back(i < forced_count
                                     ? forced_rows(i, j) * std::sqrt(get_norm(columns[i]))
                                     : i == forced_count + j);
  }
}

void TreeRoot::add_heredity_constraints(const ModelPrior& model_prior, Columns order) {
  const auto encode_mask = [&](Columns first_columns) {
    std::uint64_t mask = 0;
    for (const int column : first_columns) {
      if (model_prior.is_first_column(column))
        mask |= std::uint64_t{1} << (std::ranges::find(order, model_prior.term_by_column[column]) -
                                     order.begin());
    }
    return mask;
  };
  heredity_constraints.resize(order.size());
  for (int index = 0; index < model_prior.heredity_constraints.size(); ++index) {
    const HeredityConstraint constraint{
        encode_mask(model_prior.heredity_constraints[index].first(1)),
        encode_mask(model_prior.heredity_constraints[index].subspan(1))};
    heredity_constraints.at(std::countr_zero(constraint.child | constraint.parents))
        .push_back(constraint);
  }
}

}  // namespace bmakit
