// Rejects `kLanes` proposals at once when an upper bound on the log acceptance ratio is below
// `log_uniform`. It changes no decision.
#include "sampling/metropolis_kernel.hpp"

namespace bmakit {

// For adding any term that has no children. It is finite, so that adding ∞ to it is defined.
double MetropolisKernel::compute_order_log_ratio_bound() const {
  if (!model_prior_.is_by_order()) return 0;
  double bound = std::numeric_limits<double>::lowest();
  for (std::size_t order = 0; order < order_counts_.included.size(); ++order) {
    const OrderFactors& factors = model_prior_.order_prior.factors[order];
    const int included = order_counts_.included[order], allowed = order_counts_.allowed[order];
    bound = std::max(bound, factors.compute_log_factor(included + 1, allowed) -
                                factors.compute_log_factor(included, allowed));
  }
  return bound;
}

// The log weight is decreasing in the RSS, so its values on a grid bound it between grid points.
void MetropolisKernel::update_rejection_bounds() {
  constexpr double kTolerance = 1e-4;
  constexpr std::array<double, kBoundCount> kLogWeightIncrements{0.3, 1, 2, 3, 4.5, 6, 8, 11};
  rejection_bounds_key_ = {hash_, tableau_.get_ridge()};
  const int size = std::min(tableau_.size() + 1, model_prior_.max_column_count);
  // The derivative of the log weight with respect to the explained fraction of the current RSS.
  const double rss = tableau_.get_rss(), ridge = tableau_.get_ridge();
  const double rate = 1e3 * (prior_.compute_log_weight(size, 0.999 * rss, ridge) -
                             prior_.compute_log_weight(size, rss, ridge));
  for (int index = 0; index < kBoundCount; ++index) {
    rejection_bounds_.size[index] = size;
    rejection_bounds_.rss[index] = rss / (1 + kLogWeightIncrements[index] / std::max(rate, 10.0));
  }
  prior_.evaluate_batch(rejection_bounds_, ridge);
  const double base = model_prior_.log_prior_by_size[term_count_ + 1] -
                      model_prior_.log_prior_by_size[term_count_] - fit_log_weight_ + margin_ +
                      kTolerance + compute_order_log_ratio_bound();
  for (double& log_weight : rejection_bounds_.log_weight) log_weight += base;
}

int MetropolisKernel::count_early_rejections(int term, std::span<const double> log_uniforms) {
  if (rejection_bounds_key_ != std::pair(hash_, tableau_.get_ridge())) update_rejection_bounds();
  const double ridge = tableau_.get_ridge();
  const int count =
      std::min(static_cast<int>(log_uniforms.size()), model_prior_.terms.size() - term);
  int rejected_count = 0;
  for (; rejected_count + kLanes <= count; rejected_count += kLanes) {
    const auto load_by_term = [&, first = term + rejected_count](const Doubles& by_column) {
      if (model_prior_.has_identity_terms) return simd::load(&by_column[first]);
      Vec values{};
      for (int lane = 0; lane < kLanes; ++lane)
        values[lane] = by_column[model_prior_.first_columns[first + lane]];
      return values;
    };
    const Vec pivot = load_by_term(tableau_.get_pivots()),
              response = load_by_term(tableau_.get_responses());
    const Vec rss = tableau_.get_rss() - response * response / pivot;
    Vec bound = simd::broadcast(kInfinity);
    for (int index = kBoundCount - 1; index >= 0; --index)
      bound = rss > rejection_bounds_.rss[index]
                  ? simd::broadcast(rejection_bounds_.log_weight[index])
                  : bound;
    bound += load_by_term(model_prior_.log_odds_bounds);
    if (ridge > 0) bound -= 0.5 * simd::log(pivot * (1 / ridge));
    bound = simd::max(bound, simd::broadcast(log_min_addition_pass_rate_));
    // Included columns have negative pivots.
    Mask may_accept =
        ~(pivot * Tableau::kMaxSweepInflation > load_by_term(tableau_.get_regularized_norms())) |
        (bound >= simd::load(&log_uniforms[rejected_count]));
    if (!model_prior_.multi_column_terms.empty())
      may_accept |= simd::load(&model_prior_.term_column_counts[term + rejected_count]) > 1;
    if (!simd::any(may_accept)) continue;
    for (int lane = 0; !may_accept[lane]; ++lane) ++rejected_count;
    break;
  }
  return rejected_count;
}

}  // namespace bmakit
