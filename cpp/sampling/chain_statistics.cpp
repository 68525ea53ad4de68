#include "sampling/chain_statistics.hpp"

namespace bmakit {
namespace {

// The expected maximum deficit of a model's log posterior at a sampled λ, relative to the best λ.
constexpr double kLogPosteriorTolerance = 6;

}  // namespace

ChainStatistics::ChainStatistics(const Problem& problem, StatisticsCapacity capacity)
    : moments(round_up(problem.design->get_column_count())),
      batches(round_up(problem.design->get_column_count()), capacity.batch_count),
      models((problem.get_ridge_mixture() ? 4 : 1) * capacity.model_count,
             problem.get_ridge_mixture() ? kLogPosteriorTolerance : 1e-6),
      distinct(capacity.distinct_hash_count),
      trace(capacity.trace_length),
      size_visits(problem.model_prior.max_term_count + 1) {}

void compute_conditional_moments(const FullConditionals& conditionals, const Tableau& tableau,
                                 PosteriorMoments& moments) {
  for (std::size_t j = 0; j < moments.mean.size(); j += kLanes) {
    const Vec log_ratio = simd::load(&conditionals.log_ratio[j]);
    const Vec log_odds = simd::load(&tableau.get_exclusion_mask()[j]) > 0 ? log_ratio : -log_ratio;
    const Vec min_odds = simd::exp_or_zero(simd::min(log_odds, -log_odds));
    const Vec max_probability = 1 / (1 + min_odds), min_probability = min_odds * max_probability;
    const Vec inclusion = log_odds > 0 ? max_probability : min_probability;
    const Vec mean = simd::load(&conditionals.mean[j]);
    simd::store(&moments.inclusion[j], inclusion);
    simd::store(&moments.mean[j], inclusion * mean);
    simd::store(&moments.variance[j], inclusion * simd::load(&conditionals.variance[j]) +
                                          max_probability * min_probability * mean * mean);
  }
  moments.intercept = conditionals.intercept;
  moments.shrinkage = conditionals.shrinkage;
  moments.variance_factor = conditionals.variance_factor;
  moments.gradient_statistic = conditionals.gradient_statistic;
}

void ChainStatistics::record_moments(const PosteriorMoments& conditional_moments) {
  const double fraction = 1.0 / ++conditional_count;
  moments.mix_with(conditional_moments, 1 - fraction, fraction);
  batches.add(conditional_moments.inclusion);
}

void ChainStatistics::archive(Archive& archive) {
  archive(moments, batches, models, distinct, trace, size_visits, visit_totals, conditional_count,
          last_update_time_, size_, entry_index_, parity_);
}

}  // namespace bmakit
