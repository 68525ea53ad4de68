#include "sampling/ridge_augmented_kernel.hpp"

#include "special/numerics.hpp"

namespace bmakit {
namespace {

constexpr int kIndependenceInterval = 64;

bool is_multimodal(const std::vector<RidgeMixture::Node>& bins) {
  constexpr double kMaxLogModeRatio = 12;
  const double min_log_weight =
      std::ranges::max(bins, {}, &RidgeMixture::Node::log_weight).log_weight - kMaxLogModeRatio;
  int mode_count = 0;
  for (std::size_t i = 1; i + 1 < bins.size(); ++i) {
    mode_count += bins[i].log_weight >
                  std::max({min_log_weight, bins[i - 1].log_weight, bins[i + 1].log_weight});
  }
  return mode_count > 1;
}

}  // namespace

RidgeAugmentedKernel::RidgeAugmentedKernel(const Problem& problem)
    : MetropolisKernel(problem),
      mixture_(*problem.get_ridge_mixture()),
      proposed_tableau_(*problem.design),
      path_(*problem.design),
      log_ridge_weight_(mixture_.compute_log_ridge_weight(tableau_.get_ridge())) {}

void RidgeAugmentedKernel::update_ridge(Random& random) {
  const bool is_frequent = update_count_ < kIndependenceInterval || is_multimodal_;
  if (update_count_ % (is_frequent ? 2 : kIndependenceInterval) == 0) {
    run_independence_step(random);
  } else {
    run_random_walk_step(random);
  }
  ++update_count_;
}

void RidgeAugmentedKernel::set_ridge(double ridge) {
  proposed_tableau_.reset(tableau_.get_model(), ridge);
  accept_proposed_tableau();
}

void RidgeAugmentedKernel::accept_proposed_tableau() {
  std::swap(tableau_, proposed_tableau_);
  log_ridge_weight_ = mixture_.compute_log_ridge_weight(tableau_.get_ridge());
  update_log_evidence();
}

// Random-walk Metropolis in log λ.
void RidgeAugmentedKernel::run_random_walk_step(Random& random) {
  const double step_size = 3 / std::sqrt(mixture_.compute_curvature_bound(tableau_.size()));
  proposed_tableau_.reset(
      tableau_.get_model(),
      tableau_.get_ridge() * std::exp(step_size * (2 * random.draw_uniform() - 1)));
  const auto compute_log_density = [&](const Tableau& tableau) {
    return mixture_.compute_log_integrand(tableau.size(), tableau.get_rss(), tableau.get_log_det(),
                                          tableau.get_ridge());
  };
  if (random.draw_log_uniform() <
      compute_log_density(proposed_tableau_) - compute_log_density(tableau_))
    accept_proposed_tableau();
}

// Also loads the model after `flips` into `path_`.
RidgeAugmentedKernel::Histogram RidgeAugmentedKernel::build_histogram(Columns flips) {
  tableau_.compute_fit_after_flips(flips, path_.get_initial_fit());
  path_.reset_path();
  const double width = 1 / std::sqrt(mixture_.compute_curvature_bound(path_.size()));
  return {width, mixture_.compute_nodes(path_, width)};
}

double RidgeAugmentedKernel::Histogram::draw_log_ridge(Random& random) const {
  Doubles log_weights(round_up(static_cast<int>(bins.size())), -kInfinity);
  std::ranges::transform(bins, log_weights.begin(), &RidgeMixture::Node::log_weight);
  const long index = bins[random.draw_categorical(log_weights)].index;
  return (index + random.draw_uniform() - 0.5) * width;
}

// The joint posterior density over the histogram's density. Outside the histogram's support the
// posterior mass is negligible, and the result is -∞ so that any proposal is accepted.
double RidgeAugmentedKernel::compute_log_importance_weight(const Histogram& histogram, double t) {
  const long index = std::lround(t / histogram.width);
  const auto bin = std::ranges::lower_bound(histogram.bins, index, {}, &RidgeMixture::Node::index);
  if (bin == histogram.bins.end() || bin->index != index) return -kInfinity;
  return RidgeMixture::compute_log_integral(histogram.bins, histogram.width) +
         mixture_.compute_log_integrand(path_, std::exp(t)) - bin->log_weight;
}

// Proposes from a histogram of the full conditional of λ, which can move between its modes.
void RidgeAugmentedKernel::run_independence_step(Random& random) {
  const Histogram histogram = build_histogram({});
  is_multimodal_ |= update_count_ >= kIndependenceInterval && is_multimodal(histogram.bins);
  const double proposed = histogram.draw_log_ridge(random);
  const double current_log_weight =
      compute_log_importance_weight(histogram, std::log(tableau_.get_ridge()));
  if (current_log_weight == -kInfinity ||
      random.draw_log_uniform() <
          compute_log_importance_weight(histogram, proposed) - current_log_weight)
    set_ridge(std::exp(proposed));
}

// Proposes the model together with a λ from its histogram, so the test is nearly that of the
// models' marginal posteriors.
bool RidgeAugmentedKernel::try_distant_flips(Columns flips, double log_proposal_ratio,
                                             Random& random) {
  const double log_prior_ratio = compute_log_prior_ratio(flips);
  if (log_prior_ratio == -kInfinity) return false;
  const double current_log_weight =
      compute_log_importance_weight(build_histogram({}), std::log(tableau_.get_ridge()));
  if (current_log_weight == -kInfinity) return false;
  const Histogram histogram = build_histogram(flips);
  const double proposed = histogram.draw_log_ridge(random);
  const double log_ratio = compute_log_importance_weight(histogram, proposed) - current_log_weight;
  if (!(random.draw_log_uniform() < log_ratio + log_prior_ratio + log_proposal_ratio)) return false;
  apply_flips(flips);
  set_ridge(std::exp(proposed));
  return true;
}

void RidgeAugmentedKernel::archive(Archive& archive) {
  MetropolisKernel::archive(archive);
  archive(proposed_tableau_, log_ridge_weight_, update_count_, is_multimodal_);
}

}  // namespace bmakit
