#include "prediction/functionals.hpp"

#include <optional>

namespace bmakit {
namespace {

// Evaluates the mixture distributions of kLanes linear combinations.
class MixtureEvaluator {
 public:
  explicit MixtureEvaluator(const StudentMixture& mixture)
      : mixture_(mixture),
        distributions_(mixture.get_distributions().data()),
        distribution_indices_(mixture.get_distribution_indices().data()),
        sample_weights_(mixture.get_weights()) {}

  void load_combinations(const LinearCombinations& combinations, Eigen::Index first) {
    rows_.resize(combinations.rows.cols());
    for (Eigen::Index j = 0; j < combinations.rows.cols(); ++j)
      rows_[j] = load_lanes(combinations.rows.col(j), first);
    mixture_.compute_locations_and_scales(rows_,
                                          load_lanes(combinations.relative_error_variance, first),
                                          locations_, inverse_scales_);
    summary_.reset();
  }

  Estimate evaluate_functional(Functional functional, Vec point) {
    const auto standardize = [&](std::size_t c) {
      return (point - locations_[c]) * inverse_scales_[c];
    };
    switch (functional) {
      case Functional::kCdf:
        return average_components(
            [&](std::size_t c) { return get_distribution(c).evaluate_at(standardize(c)).cdf; });
      case Functional::kLogDensity:
        log_values_.resize(sample_weights_.size());
        for (std::size_t c = 0; c < log_values_.size(); ++c) {
          log_values_[c] = inverse_scales_[c] > 0
                               ? get_distribution(c).compute_log_density(standardize(c)) +
                                     simd::log(inverse_scales_[c])
                               : simd::broadcast(-kInfinity);
        }
        return compute_log_mean_exp(sample_weights_, log_values_,
                                    [&](std::size_t c) { return get_nonzero_mask(c); });
      case Functional::kQuantile:
        return compute_quantile(point);
      case Functional::kMeanSquaredDeviation:
        return average_components([&](std::size_t c) {
          const double factor = 1 / (1 - 2 * get_distribution(c).get_inverse_df());
          return (point - locations_[c]) * (point - locations_[c]) +
                 factor * get_scale(c) * get_scale(c);
        });
      case Functional::kMeanAbsoluteDeviation:
        return average_components([&](std::size_t c) {
          const double factor = 2 / (1 - get_distribution(c).get_inverse_df());
          const StudentDistribution::Point evaluation =
              get_distribution(c).evaluate_at(standardize(c));
          return get_scale(c) * (standardize(c) * (2 * evaluation.cdf - 1) +
                                 factor * evaluation.density * evaluation.kernel_base);
        });
      default:
        return compute_weighted_mean(
            sample_weights_, [&](std::size_t c) { return get_nonzero_mask(c); },
            [](std::size_t) { return simd::broadcast(1); });
    }
  }

 private:
  struct Summary {
    Vec mass, mean, dispersion, min_location, max_location, min_scale, max_scale;
  };

  const StudentDistribution& get_distribution(std::size_t c) const {
    return distributions_[distribution_indices_[c]];
  }
  Vec get_nonzero_mask(std::size_t c) const {
    return inverse_scales_[c] > 0 ? simd::broadcast(1) : Vec{};
  }
  Vec get_scale(std::size_t c) const {
    return inverse_scales_[c] > 0 ? 1 / inverse_scales_[c] : Vec{};
  }

  template <class Value>
  Estimate average_components(Value value) const {
    return compute_weighted_mean(sample_weights_, value,
                                 [&](std::size_t c) { return get_nonzero_mask(c); });
  }

  const Summary& get_summary() {
    if (summary_) return *summary_;
    const Vec sentinel = simd::broadcast(1e300);
    Summary s{{}, {}, {}, sentinel, -sentinel, sentinel, {}};
    for (std::size_t c = 0; c < sample_weights_.size(); ++c) {
      const Vec weight = sample_weights_[c].weight * get_nonzero_mask(c), location = locations_[c],
                scale = get_scale(c);
      s.mass += weight;
      s.mean += weight * location;
      s.dispersion += weight * (location * location + scale * scale);
      s.min_location = simd::min(s.min_location, location);
      s.max_location = simd::max(s.max_location, location);
      s.min_scale = simd::min(s.min_scale, scale > 0 ? scale : sentinel);
      s.max_scale = simd::max(s.max_scale, scale);
    }
    s.mean /= s.mass;
    s.dispersion =
        simd::sqrt(simd::max(s.dispersion / s.mass - s.mean * s.mean, s.min_scale * s.min_scale));
    return summary_.emplace(s);
  }

  // Bracketed Halley iteration, initialised from the moment-matched t distribution. Upper quantiles
  // are computed as lower quantiles of the negated variable, which preserves their precision.
  Estimate compute_quantile(Vec probability) {
    const Summary& s = get_summary();
    const Vec sign = probability > 0.5 ? simd::broadcast(-1) : simd::broadcast(1);
    const Vec tail = simd::min(probability, 1 - probability);
    Vec standard_quantile{};
    for (int lane = 0; lane < kLanes; ++lane) {
      standard_quantile[lane] = lane > 0 && tail[lane] == tail[lane - 1]
                                    ? standard_quantile[lane - 1]
                                    : distributions_[0].compute_quantile(tail[lane]);
    }
    Vec low = (sign > 0 ? s.min_location : -s.max_location) + (standard_quantile - 1) * s.max_scale;
    Vec high = (sign > 0 ? s.max_location : -s.min_location) + s.min_scale;
    Vec x = sign * s.mean + standard_quantile * s.dispersion, standard_error{},
        last_step = high - low;
    Mask is_done = ~(s.mass > 0);
    for (int iteration = 0; iteration < 200 && simd::any(~is_done); ++iteration) {
      Vec density{}, density_derivative{};
      const Estimate cdf = average_components([&](std::size_t c) {
        const Vec inverse_scale = inverse_scales_[c];
        const StudentDistribution::Point evaluation =
            get_distribution(c).evaluate_at((x - sign * locations_[c]) * inverse_scale);
        const Vec weighted_density = sample_weights_[c].weight * inverse_scale * evaluation.density;
        density += weighted_density;
        density_derivative += weighted_density * inverse_scale * evaluation.log_density_derivative;
        return evaluation.cdf;
      });
      density /= s.mass;
      const Vec newton_step = (tail - cdf.value) / density;
      const Vec step =
          newton_step / simd::max(1 + 0.5 * newton_step * density_derivative / (density * s.mass),
                                  simd::broadcast(0.5));
      low = cdf.value < tail ? x : low;
      high = cdf.value < tail ? high : x;
      const Vec length = simd::max(step, -step);
      // The error after a step is of the order of its cube.
      const Mask has_converged = length < 1e-3 * s.min_scale + 1e-15 * simd::max(x, -x);
      const Mask is_safe_step =
          has_converged | ((x + step > low) & (x + step < high) & (length < 0.7 * last_step));
      last_step = is_safe_step ? length : 0.5 * (high - low);
      standard_error = is_done ? standard_error : cdf.standard_error / density;
      x = is_done ? x : is_safe_step ? x + step : 0.5 * (low + high);
      is_done |= has_converged | (high - low < 1e-9 * s.min_scale);
    }
    return {sign * x, standard_error};
  }

  const StudentMixture& mixture_;
  const StudentDistribution* const distributions_;  // the first has the heaviest tails
  const int* const distribution_indices_;
  const std::vector<SampleWeight>& sample_weights_;
  std::vector<Vec> rows_, locations_, inverse_scales_, log_values_;
  std::optional<Summary> summary_;
};

}  // namespace

Estimates evaluate_functional(const StudentMixture& mixture, Functional functional,
                              const LinearCombinations& combinations, const Eigen::MatrixXd& points,
                              const CancellationToken& cancellation_token) {
  Estimates estimates(points.rows(), points.cols());
  MixtureEvaluator evaluator(mixture);
  for (Eigen::Index first = 0; first < points.rows(); first += kLanes) {
    evaluator.load_combinations(combinations, first);
    for (Eigen::Index p = 0; p < points.cols(); ++p) {
      cancellation_token.throw_if_cancelled();
      estimates.set_lanes(
          first, p, evaluator.evaluate_functional(functional, load_lanes(points.col(p), first)));
    }
  }
  return estimates;
}

}  // namespace bmakit
