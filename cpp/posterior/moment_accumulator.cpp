#include "posterior/moment_accumulator.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "special/numerics.hpp"

namespace bmakit {
namespace {

// A model this large, as with a factor of many levels, is fitted by updating the last such model.
constexpr int kMinUpdatedModelSize = 128, kMaxUpdateFlipCount = 64;

// Returns the flips from `base` to `model`. If they are many, it first moves `base` to `model`.
std::vector<int> prepare_update(Tableau& base, Columns model, const CancellationToken& token) {
  std::vector<int> from(base.get_model().begin(), base.get_model().end()),
      to(model.begin(), model.end()), flips;
  std::ranges::sort(from);
  std::ranges::sort(to);
  std::ranges::set_symmetric_difference(from, to, std::back_inserter(flips));
  if (std::ssize(flips) <= kMaxUpdateFlipCount &&
      base.get_inflation() <= Tableau::kMaxSweepInflation)
    return flips;
  base.reset({}, base.get_ridge());
  for (std::size_t i = 0; i < model.size(); ++i) {
    token.throw_if_cancelled();
    if (i % kVectorsPerPass == 0)
      base.get_design().fetch_gram_rows(
          model.subspan(i, std::min<std::size_t>(kVectorsPerPass, model.size() - i)));
    // Each further flip would repeat a QR factorisation, so leave the rest to one.
    if (base.get_inflation() > Tableau::kMaxSweepInflation ||
        base.get_pivots()[model[i]] * Tableau::kMaxSweepInflation <
            base.get_regularized_norms()[model[i]])
      return {model.begin() + i, model.end()};
    base.flip(model[i]);
  }
  return {};
}

}  // namespace

MomentAccumulator::MomentAccumulator(const Problem& problem)
    : problem_(problem),
      mixture_(problem.get_ridge_mixture()),
      evaluator_(problem.create_evaluator()),
      null_model_(*problem.design),
      path_(*problem.design),
      batch_(kLanes),
      column_moments_(problem.design->get_column_count()),
      size_weights_(problem.model_prior.max_term_count + 1) {
  null_model_.reset({}, problem.prior->get_ridge());
}

double MomentAccumulator::evaluate_model(Columns model) {
  ModelFit& fit = path_.get_initial_fit();
  if (!needs_surrogate_fit()) {
    fit.columns.assign(model.begin(), model.end());
  } else if (std::ssize(model) >= kMinUpdatedModelSize && !evaluator_) {
    null_model_.compute_fit_after_flips(
        prepare_update(null_model_, model, *problem_.cancellation_token), fit);
  } else if (null_model_.size() == 0) {
    null_model_.compute_fit_after_flips(model, fit);
  } else {
    Tableau empty(*problem_.design);
    empty.reset({}, null_model_.get_ridge());
    empty.compute_fit_after_flips(model, fit);
  }
  return evaluate_fit();
}

double MomentAccumulator::evaluate_model(const BatchedSweepFits& fits, int lane) {
  fits.read_fit(lane, mixture_ || evaluator_, path_.get_initial_fit());
  return evaluate_fit();
}

double MomentAccumulator::evaluate_fit() {
  problem_.cancellation_token->throw_if_cancelled();
  const ModelFit& fit = path_.get_initial_fit();
  if (evaluator_) {
    evaluator_->load_model(fit);
    if (negligible_log_weight_ > -kInfinity) {
      evaluator_->set_negligible_log_bayes_factor(negligible_log_weight_ -
                                                  problem_.compute_log_prior(fit.columns));
    }
    evidence_ = evaluator_->compute_evidence();
    if (evidence_.diverged_log_bound > -kInfinity) {
      diverged_model_.update(evidence_.diverged_log_bound + problem_.compute_log_prior(fit.columns),
                             fit.columns);
    }
    return evidence_.log_bayes_factor;
  }
  if (!mixture_) {
    if (fit.ridge == 0 && fit.compute_max_inflation(*problem_.design) > kSingularInflation)
      return -kInfinity;
    return problem_.prior->compute_log_weight(fit.size(), fit.rss, fit.ridge) - 0.5 * fit.log_det;
  }
  path_.reset_path();
  step_ = compute_trapezoid_step(mixture_->compute_curvature_bound(fit.size()), 20);
  nodes_ = mixture_->compute_nodes(path_, step_);
  return log_bayes_factor_ = RidgeMixture::compute_log_integral(nodes_, step_);
}

void MomentAccumulator::add_component(double weight, double rss, double ridge, auto get_coefficient,
                                      auto get_inverse_diagonal) {
  simd::store(batch_.size.data(), simd::broadcast(path_.size()));
  simd::store(batch_.rss.data(), simd::broadcast(rss));
  problem_.prior->evaluate_batch(batch_, ridge);
  shrinkage_ += weight * batch_.shrinkage[0];
  variance_factor_ += weight * batch_.variance_factor[0];
  gradient_statistic_ += weight * batch_.gradient_statistic[0];
  for (int i = 0; const int column : path_.get_columns()) {
    column_moments_[column].add(
        weight, batch_.shrinkage[0] * get_coefficient(i),
        batch_.variance_factor[0] * get_inverse_diagonal(i) +
            batch_.shrinkage_variance[0] * get_coefficient(i) * get_coefficient(i));
    ++i;
  }
}

// Each λ costs a cubic solve, so the trapezoid nodes are compressed to a Gauss rule. The moments
// are rational in λ, with poles at the negated eigenvalues of G.
WeightedNodes MomentAccumulator::compute_ridge_rule() const {
  constexpr double kTolerance = 1e-10;
  WeightedNodes rule;
  rule.reserve(nodes_.size());
  for (const RidgeMixture::Node& node : nodes_) {
    rule.emplace_back(step_ * std::exp(node.log_weight - log_bayes_factor_),
                      std::exp(node.index * step_));
  }
  // The cap keeps a second node, for the variance of the coefficients between values of λ.
  const double pole_distance = rule.front().second + std::min(path_.compute_min_eigenvalue_bound(),
                                                              1e3 * rule.back().second);
  return compute_gauss_rule(rule, kTolerance, [&](int node_count) {
    return (2.0 * node_count + 1) / (2 * node_count - 1) / (pole_distance * pole_distance);
  });
}

void MomentAccumulator::add_model(double log_weight) {
  constexpr double kRescaleThreshold = 50, kNegligibleWeight = 1e-130;
  if (log_weight == -kInfinity) return;
  if (log_weight > log_scale_ + kRescaleThreshold) {
    const double factor = std::exp(std::exchange(log_scale_, log_weight) - log_weight);
    for (WeightedMoments& column : column_moments_)
      column = {column.weight * factor, column.mean, column.sum_of_squares * factor};
    for (double& size : size_weights_) size *= factor;
    intercept_ *= factor;
    shrinkage_ *= factor;
    variance_factor_ *= factor;
    gradient_statistic_ *= factor;
  }
  const double weight = std::exp(log_weight - log_scale_);
  if (weight < kNegligibleWeight) return;
  size_weights_[std::ranges::count_if(path_.get_columns(), [&](int column) {
    return problem_.model_prior.is_first_column(column);
  })] += weight;

  const int size = path_.size();
  if (evaluator_) {
    evaluator_->compute_moments(evidence_, parameter_moments_);
    intercept_ += weight * parameter_moments_.intercept;
    shrinkage_ += weight * parameter_moments_.shrinkage;
    gradient_statistic_ += weight * parameter_moments_.gradient_statistic;
    for (int i = 0; i < size; ++i) {
      column_moments_[path_.get_columns()[i]].add(weight, parameter_moments_.means[i],
                                                  parameter_moments_.variances[i]);
    }
  } else if (mixture_) {
    for (const auto& [probability, ridge] : compute_ridge_rule()) {
      const double rss = path_.evaluate_at(ridge).rss;
      const SmallMatrix& solved = path_.solve(ridge);
      add_component(
          weight * probability, rss, ridge, [&](int i) { return solved[i][2 * size]; },
          [&](int i) { return solved[i][size + i]; });
    }
  } else {
    const ModelFit& fit = path_.get_initial_fit();
    add_component(
        weight, fit.rss, fit.ridge, [&](int i) { return fit.coefficients[i]; },
        [&](int i) { return fit.inverse[i][i]; });
  }
}

PosteriorMoments MomentAccumulator::compute_moments() const {
  PosteriorMoments moments(round_up(problem_.design->get_column_count()));
  const double total = std::accumulate(size_weights_.begin(), size_weights_.end(), 0.0);
  moments.diverged_model = diverged_model_;
  if (total == 0) return moments;
  moments.intercept = intercept_ / total;
  moments.log_weight = log_scale_ + std::log(total);
  for (std::size_t j = 0; j < column_moments_.size(); ++j) {
    const WeightedMoments& column = column_moments_[j];
    const double inclusion = moments.inclusion[j] = std::min(column.weight / total, 1.0);
    moments.mean[j] = inclusion * column.mean;
    // Rounding error in an inclusion probability of one must not add the squared mean.
    const double exclusion = 1 - inclusion > 1e-13 ? 1 - inclusion : 0;
    moments.variance[j] =
        column.sum_of_squares / total + inclusion * exclusion * column.mean * column.mean;
  }
  for (const double size : size_weights_) moments.size_probabilities.push_back(size / total);
  moments.shrinkage = shrinkage_ / total;
  moments.variance_factor = variance_factor_ / total;
  moments.gradient_statistic = gradient_statistic_ / total;
  return moments;
}

EvaluatedModels::EvaluatedModels(const Problem& problem, const RaggedArray& models,
                                 const std::vector<double>& log_weight_factors)
    : log_bayes_factors(models.size()), log_priors(models.size()) {
  std::vector<std::vector<int>> indices_by_size;
  for (int index = 0; index < models.size(); ++index) {
    log_priors[index] = problem.compute_log_prior(models[index]);
    indices_by_size.resize(std::max(indices_by_size.size(), models[index].size() + 1));
    indices_by_size[models[index].size()].push_back(index);
  }
  MomentAccumulator accumulator(problem);
  BatchedSweepFits fits(*problem.design, problem.prior->get_ridge());
  for (const std::vector<int>& indices : indices_by_size) {
    for (std::size_t first = 0; first < indices.size(); first += kLanes) {
      const int count = static_cast<int>(std::min<std::size_t>(kLanes, indices.size() - first));
      std::array<Columns, kLanes> lane_models;
      for (int lane = 0; lane < kLanes; ++lane)
        lane_models[lane] = models[indices[first + std::min(lane, count - 1)]];
      const bool is_batched = accumulator.needs_surrogate_fit() &&
                              std::ssize(lane_models.front()) < kMinUpdatedModelSize;
      if (is_batched) fits.fit_models(lane_models);
      for (int lane = 0; lane < count; ++lane) {
        const int index = indices[first + lane];
        log_bayes_factors[index] = is_batched ? accumulator.evaluate_model(fits, lane)
                                              : accumulator.evaluate_model(models[index]);
        accumulator.add_model(log_bayes_factors[index] + log_priors[index] +
                              log_weight_factors.at(index));
      }
    }
  }
  moments = accumulator.compute_moments();
}

}  // namespace bmakit
