// Weighted moments over models. Variances are stored as central moments, since a coefficient's SD
// can be 1e-10 of its magnitude.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/archive.hpp"
#include "core/ragged_array.hpp"
#include "core/simd.hpp"

namespace bmakit {

// Among the models whose maximum-likelihood fit diverged, the one that could have had most weight.
struct DivergedModel {
  double log_weight_bound = -kInfinity;
  std::vector<int> columns;

  void update(double bound, Columns model) {
    if (!(bound > log_weight_bound)) return;
    log_weight_bound = bound;
    columns.assign(model.begin(), model.end());
  }
  void merge(const DivergedModel& other) { update(other.log_weight_bound, other.columns); }
  void archive(Archive& archive) { archive(log_weight_bound, columns); }
};

struct PosteriorMoments {
  explicit PosteriorMoments(int padded_length = 0)
      : inclusion(padded_length), mean(padded_length), variance(padded_length) {}

  double log_weight = -kInfinity;
  Doubles inclusion, mean, variance;       // by column
  std::vector<double> size_probabilities;  // indexed by term count
  double shrinkage = 0, variance_factor = 0;
  double gradient_statistic = 0;  // zero unless `Prior::has_gradient_statistic`
  double intercept = 0;           // at the column means; zero in a Gaussian fit
  DivergedModel diverged_model;

  void merge(const PosteriorMoments& other) {
    diverged_model.merge(other.diverged_model);
    if (other.log_weight == -kInfinity) return;
    const double max_log_weight = std::max(log_weight, other.log_weight);
    const double own_weight = std::exp(log_weight - max_log_weight),
                 other_weight = std::exp(other.log_weight - max_log_weight);
    log_weight = max_log_weight + std::log(own_weight + other_weight);
    mix_with(other, own_weight / (own_weight + other_weight),
             other_weight / (own_weight + other_weight));
  }

  // The moments of the mixture. `own_fraction` and `other_fraction` sum to one.
  void mix_with(const PosteriorMoments& other, double own_fraction, double other_fraction) {
    for (std::size_t j = 0; j < mean.size(); j += kLanes) {
      const Vec own_mean = simd::load(&mean[j]), other_mean = simd::load(&other.mean[j]);
      const Vec difference = other_mean - own_mean;
      simd::store(&inclusion[j], own_fraction * simd::load(&inclusion[j]) +
                                     other_fraction * simd::load(&other.inclusion[j]));
      simd::store(&mean[j], other_fraction < own_fraction ? own_mean + other_fraction * difference
                                                          : other_mean - own_fraction * difference);
      simd::store(&variance[j], own_fraction * (simd::load(&variance[j]) +
                                                other_fraction * difference * difference) +
                                    other_fraction * simd::load(&other.variance[j]));
    }
    size_probabilities.resize(std::max(size_probabilities.size(), other.size_probabilities.size()));
    for (std::size_t k = 0; k < size_probabilities.size(); ++k) {
      size_probabilities[k] =
          own_fraction * size_probabilities[k] +
          (k < other.size_probabilities.size() ? other_fraction * other.size_probabilities[k] : 0);
    }
    intercept = own_fraction * intercept + other_fraction * other.intercept;
    shrinkage = own_fraction * shrinkage + other_fraction * other.shrinkage;
    variance_factor = own_fraction * variance_factor + other_fraction * other.variance_factor;
    gradient_statistic =
        own_fraction * gradient_statistic + other_fraction * other.gradient_statistic;
  }

  void archive(Archive& archive) {
    archive(log_weight, inclusion, mean, variance, size_probabilities, shrinkage, variance_factor,
            gradient_statistic, intercept, diverged_model);
  }
};

}  // namespace bmakit
