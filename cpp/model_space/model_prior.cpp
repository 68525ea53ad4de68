#include "model_space/model_prior.hpp"

#include <numbers>
#include <ranges>
#include <stdexcept>

#include "core/random.hpp"
#include "special/numerics.hpp"

namespace bmakit {

ModelPrior::ModelPrior(const ModelPriorSettings& settings)
    : terms(settings.terms),
      heredity_constraints(settings.heredity_constraints),
      forced(settings.forced),
      minimal_model(settings.minimal_model),
      term_by_column(terms.values.size() + forced.size(), -1),
      max_term_count(static_cast<int>(settings.log_prior_by_size.size()) - 1),
      max_column_count(settings.max_column_count),
      is_diluted(settings.is_diluted),
      log_prior_by_size(settings.log_prior_by_size.begin(), settings.log_prior_by_size.end()),
      log_odds(term_by_column.size() + 2 * kLanes),
      constraints_by_column_(heredity_constraints.size() > 0 ? term_by_column.size() : 0) {
  log_prior_by_size.resize(log_odds.size(), -kInfinity);
  for (int term = 0; term < terms.size(); ++term) {
    term_by_column.at(terms[term].front()) = term;
    log_odds[terms[term].front()] = settings.term_log_odds.at(term);
    if (terms[term].size() > 1) multi_column_terms.push_back(term);
    first_columns.push_back(terms[term].front());
    term_column_counts.push_back(static_cast<double>(terms[term].size()));
  }
  has_identity_terms = multi_column_terms.empty() &&
                       std::ranges::equal(first_columns, std::views::iota(0, terms.size()));
  hash_keys = make_hash_keys(static_cast<int>(term_by_column.size()));
  for (const int column : forced) hash_keys.at(column) = 0;
  for (int constraint = 0; constraint < heredity_constraints.size(); ++constraint) {
    for (const int column : heredity_constraints[constraint])
      constraints_by_column_.at(column).push_back(constraint);
  }
  log_odds_bounds = log_odds;
  if (!settings.order_factors.empty()) build_order_prior(settings);
}

void ModelPrior::build_order_prior(const ModelPriorSettings& settings) {
  const std::size_t column_count = term_by_column.size();
  const std::vector<int> zeros(settings.order_factors.size());
  order_prior = {settings.order_factors,
                 std::vector(column_count, -1),
                 std::vector(column_count, 0.0),
                 std::vector<std::vector<int>>(column_count),
                 {zeros, zeros}};
  std::vector<std::size_t> term_counts(zeros.size());
  for (int term = 0; term < terms.size(); ++term) {
    const int column = first_columns[term], order = settings.term_orders.at(term);
    const OrderFactors& factors = order_prior.factors.at(order);
    if (++term_counts[order] >=
        std::min({factors.included.size(), factors.excluded.size(), factors.normalizer.size()}))
      throw std::invalid_argument("order_factors must cover the term count of each order");
    order_prior.order_by_column[column] = order;
    // `normalizer` already has the value for zero log odds, which is log 2 per term.
    if (log_odds[column] != 0)
      order_prior.log_allowed_factors[column] =
          std::numbers::ln2 - log_add_exp(0.0, log_odds[column]);
    if (is_allowed(column, [](int) { return false; }))
      order_prior.count_allowed(order_prior.null_counts, column, 1);
  }
  for (int index = 0; index < heredity_constraints.size(); ++index) {
    const int child = heredity_constraints[index].front();
    if (!is_first_column(child)) continue;
    for (const int parent : heredity_constraints[index].subspan(1)) {
      order_prior.children[parent].push_back(child);
      log_odds_bounds[parent] = kInfinity;
    }
  }
  for (std::vector<int>& children : order_prior.children) std::ranges::sort(children);
}

double ModelPrior::compute_log_mass(Columns model) const {
  const auto contains = [&](int column) { return std::ranges::find(model, column) != model.end(); };
  if (std::ssize(model) > max_column_count || !satisfies_heredity(model, contains))
    return -kInfinity;
  double total = 0;
  int count = 0;
  for (const int column : model) {
    total += log_odds[column];
    count += is_first_column(column);
  }
  if (is_by_order()) {
    OrderCounts counts = order_prior.null_counts;
    update_order_counts(counts, model, [](int) { return false; });
    total += order_prior.compute_log_factor(counts);
  }
  return total + log_prior_by_size[count];
}

}  // namespace bmakit
