#include "priors/g_mixtures.hpp"

#include "special/gauss_rule.hpp"

namespace bmakit {
namespace {

double compute_odds(double rss) { return std::max((1 - rss) / rss, 0.0); }

}  // namespace

GMixture::GMixture(double row_count, int max_size, MixtureSettings settings)
    : GPrior(row_count),
      settings_(settings),
      table_(degrees_of_freedom_, max_size,
             [this](int size, double odds) { return compute_table_values(size, odds); }) {}

GIntegrand GMixture::create_integrand(double degrees_of_freedom, int size, double odds) const {
  const double row_count = degrees_of_freedom_ + 1;
  const double robust_floor = (row_count + 1) / (size + 1);
  GDensity density{0, 1, settings_.tail};
  if (settings_.hyperprior == Hyperprior::kHyperGN) density = {0, row_count, settings_.tail};
  if (settings_.hyperprior == Hyperprior::kZellnerSiow) density = {0, row_count, 0};
  if (settings_.hyperprior == Hyperprior::kRobust) density = {robust_floor - 1, robust_floor, 3};
  return {degrees_of_freedom, static_cast<double>(size), odds, density};
}

GPosterior GMixture::compute_posterior(const GIntegrand& f) const {
  if (settings_.hyperprior != Hyperprior::kHyperG) return f.integrate();
  GPosterior result =
      compute_log_hypergeometric(f.degrees_of_freedom / 2, (f.size + settings_.tail) / 2, f.odds);
  result.log_integral -= std::log1p(f.size / (settings_.tail - 2));
  return result;
}

// As in Liang et al. (2008): Zellner-Siow is expanded in g, and the hyper-g priors in log g.
bool GMixture::is_expanded_in_log_g() const {
  return settings_.hyperprior != Hyperprior::kZellnerSiow;
}

double GMixture::compute_log_integral(const GIntegrand& f) const {
  if (f.size == 0) return 0;
  return settings_.use_laplace ? f.compute_laplace_approximation(is_expanded_in_log_g(), 0)
                               : compute_posterior(f).log_integral;
}

EvidenceTable::Values GMixture::compute_table_values(int size, double odds) const {
  if (size == 0) odds = 0;
  const GIntegrand f = create_integrand(degrees_of_freedom_, size, odds);
  const GPosterior exact = compute_posterior(f);
  double log_bayes_factor = size == 0 ? 0 : exact.log_integral;
  double shrinkage = 1 - exact.mean;
  if (settings_.use_laplace && size > 0) {
    log_bayes_factor = compute_log_integral(f);
    // Tierney and Kadane's ratio, unless 1 - s is below the rounding error of the ratio.
    if (exact.mean > 1e-12 * std::abs(log_bayes_factor)) {
      shrinkage = std::min(
          1.0,
          std::exp(f.compute_laplace_approximation(is_expanded_in_log_g(), 1) - log_bayes_factor));
    }
  }
  return {log_bayes_factor, shrinkage, exact.variance,
          compute_variance_factor(1 / (1 + odds), exact.mean, exact.variance)};
}

double GMixture::compute_log_bayes_factor_at(int size, double rss) const {
  return compute_log_integral(create_integrand(degrees_of_freedom_, size, compute_odds(rss)));
}

void GMixture::for_each_g(int size, double rss, const VisitG& visit) const {
  if (size == 0) return visit(1, 1);
  for (const auto& [weight, complement] :
       create_integrand(degrees_of_freedom_, size, compute_odds(rss)).compute_nodes())
    visit(weight, complement);
}

// In u = 1 / (1 + g), a distribution function depends on a location that moves by at most
// `location_rate` scales per unit, and on a scale that is singular at u = 1 and just below u = 0.
// The error estimate fails if there is weight near u = 1, so all nodes are then kept.
void GMixture::compute_reduced_components(const Design& design, Columns model, CholeskyFit& scratch,
                                          double tolerance,
                                          std::vector<MixtureComponent>& result) const {
  if (model.empty()) return compute_components(design, model, scratch, result);
  scratch.fit_model(design, model, 0);
  const int size = static_cast<int>(model.size());
  const double rss = scratch.rss, odds = compute_odds(rss);
  const WeightedNodes nodes = create_integrand(degrees_of_freedom_, size, odds).compute_nodes();
  double mean = 0, weight_near_singularity = 0;
  for (const auto& [weight, complement] : nodes) {
    mean += weight * complement;
    weight_near_singularity += complement > 0.75 ? weight : 0;
  }
  const double location_rate =
      std::sqrt(degrees_of_freedom_ * odds / ((1 - mean) * (1 + mean * odds)));
  const double singularity_distance = std::min(1 - mean, mean + 1 / odds);
  const auto get_coefficient_ratio = [&](int node_count) {
    constexpr double kLeadingCoefficient = 0.2;
    return (node_count == 1 ? kLeadingCoefficient : 1) *
           (std::pow(location_rate, 2) / (2 * node_count) + std::pow(singularity_distance, -2));
  };
  result.clear();
  for (const auto& [weight, complement] :
       weight_near_singularity > tolerance
           ? nodes
           : compute_gauss_rule(nodes, tolerance, get_coefficient_ratio))
    result.push_back(create_component(size, rss, weight, complement));
}

double GMixture::compute_log_weight(int size, double rss, double) const {
  return table_.evaluate_first(size, compute_odds(rss));
}

void GMixture::evaluate_batch(EvidenceBatch& batch, double) const {
  // The odds are stored in `log_weight` first, so that no lookup stalls on a division.
  double* const log_weight = batch.log_weight.data();
  for (int i = 0; i < batch.count; i += kLanes) {
    const Vec rss = simd::load(&batch.rss[i]);
    simd::store(log_weight + i, simd::max((1 - rss) / rss, Vec{}));
  }
  const double* const sizes = batch.size.data();
  if (!batch.needs_moments) return table_.evaluate_first(batch.count, sizes, log_weight);
  double* const shrinkage = batch.shrinkage.data();
  double* const shrinkage_variance = batch.shrinkage_variance.data();
  double* const variance_factor = batch.variance_factor.data();
  table_.for_each(batch.count, sizes, log_weight, [=](int i, const EvidenceTable::Values& values) {
    log_weight[i] = values[0];
    shrinkage[i] = values[1];
    shrinkage_variance[i] = values[2];
    variance_factor[i] = values[3];
  });
}

FullBasedMixture::FullBasedMixture(double row_count, int full_size, double full_rss,
                                   MixtureSettings settings)
    : GMixture(row_count, full_size, settings),
      full_size_(full_size),
      full_rss_(full_rss),
      full_log_bayes_factor_(compute_full_log_bayes_factor(0, compute_partial_odds(1))),
      full_table_(degrees_of_freedom_, full_size,
                  [this](int size, double odds) -> EvidenceTable::Values {
                    return {compute_full_log_bayes_factor(size, odds), 0, 0, 0};
                  }) {}

double FullBasedMixture::compute_full_log_bayes_factor(int size, double odds) const {
  return compute_log_integral(
      create_integrand(degrees_of_freedom_ - size, std::max(full_size_ - size, 0), odds));
}

double FullBasedMixture::compute_log_bayes_factor_at(int size, double rss) const {
  return full_log_bayes_factor_ - compute_full_log_bayes_factor(size, compute_partial_odds(rss));
}

double FullBasedMixture::compute_log_weight(int size, double rss, double) const {
  return full_log_bayes_factor_ - full_table_.evaluate_first(size, compute_partial_odds(rss));
}

void FullBasedMixture::evaluate_batch(EvidenceBatch& batch, double ridge) const {
  GMixture::evaluate_batch(batch, ridge);
  for (int i = 0; i < batch.count; i += kLanes) {
    simd::store(&batch.log_weight[i], simd::max(simd::load(&batch.rss[i]) / full_rss_ - 1, Vec{}));
  }
  full_table_.evaluate_first(batch.count, batch.size.data(), batch.log_weight.data());
  for (int i = 0; i < batch.count; ++i)
    batch.log_weight[i] = full_log_bayes_factor_ - batch.log_weight[i];
}

}  // namespace bmakit
