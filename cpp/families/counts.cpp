// Count responses with the log link. Terms are written in r = η - log y, so that those of very
// large counts do not cancel.
#include "families/family.hpp"
#include "families/row_math.hpp"

namespace bmakit {
namespace {

class Counts : public Family {
 public:
  Counts(Values counts, Values weights, FamilyTraits traits)
      : Family(static_cast<int>(counts.size()), traits),
        counts_(pad(counts)),
        log_counts_(counts_),
        weights_(pad(weights)) {
    for (double& value : log_counts_) value = value > 0 ? std::log(value) : 0;
  }

 protected:
  Doubles counts_, log_counts_, weights_;  // the log of a zero count is stored as zero
};

class Poisson final : public Counts {
 public:
  Poisson(Values counts, Values weights) : Counts(counts, weights, {.is_canonical = true}) {}

  void evaluate_rows(const Doubles& predictors, double, Information,
                     RowDerivatives& rows) const override {
    const double *const etas = predictors.data(), *const counts = counts_.data(),
                        *const log_counts = log_counts_.data(),
                        *const case_weights = weights_.data();
    double *const scores = rows.scores.data(), *const weights = rows.weights.data();
    const int end = padded_count;
    for (int i = 0; i < end; i += kLanes) {
      simd::store(weights + i,
                  compute_clamped_exp(simd::load(etas + i) - simd::load(log_counts + i)));
    }
    Vec loss{};
    for (int i = 0; i < end; i += kLanes) {
      const Vec count = simd::load(counts + i), weight = simd::load(case_weights + i);
      const Vec r = simd::load(etas + i) - simd::load(log_counts + i),
                ratio = simd::load(weights + i);
      const Vec mean = count > 0 ? count * ratio : ratio;
      loss += weight * (count > 0 ? count * compute_exp_remainder(r, ratio) : ratio);
      simd::store(scores + i, weight * (count - mean));
      simd::store(weights + i, weight * mean);
    }
    rows.log_likelihood = -simd::sum(loss);
  }
};

// With θ = exp(t) and S the remainder of Stirling's series,
//   ℓ = y r - (y + θ) log((θ + μ) / (θ + y)) - ½ log(1 + y/θ) + S(y + θ) - S(θ).
class NegativeBinomial final : public Counts {
 public:
  NegativeBinomial(Values counts, Values weights)
      : Counts(counts, weights, {.has_precision = true}),
        count_table_(tabulate_values(counts, weights)) {}

  void evaluate_rows(const Doubles& predictors, double log_precision, Information kind,
                     RowDerivatives& rows) const override {
    const double theta = std::exp(log_precision);
    Vec total{}, total_score{}, total_curvature{};
    for (int i = 0; i < padded_count; i += kLanes) {
      simd::store(&rows.weights[i],
                  compute_clamped_exp(simd::load(&predictors[i]) - simd::load(&log_counts_[i])));
    }
    for (int i = 0; i < padded_count; i += kLanes) {
      const Vec count = simd::load(&counts_[i]), weight = simd::load(&weights_[i]);
      const Vec r = simd::load(&predictors[i]) - simd::load(&log_counts_[i]),
                ratio = simd::load(&rows.weights[i]);
      const Vec mean = count > 0 ? count * ratio : ratio, sum = count + theta;
      const Vec inverse = 1 / (theta + mean), residual = (count - mean) * inverse;
      // log((θ + μ) / (θ + y)), corrected for the rounding of its argument near one.
      const Vec quotient = sum * inverse;
      const Vec correction = residual * residual < 0.01 ? residual - (quotient - 1) : Vec{};
      const Vec log_ratio = -(simd::log(quotient) + correction * (2 - quotient));
      // log(μ (θ + y) / (y (θ + μ))), by its series where r and `log_ratio` would cancel.
      const Vec x = -theta * residual / simd::max(count, simd::broadcast(1));
      const Vec log_share = x * x < 1e-8 ? x * (1 - x * (0.5 - x * (1. / 3))) : r - log_ratio;
      total += weight * (count * log_share - theta * log_ratio);
      total_score -= weight * (log_ratio + residual);
      total_curvature += weight * residual * residual / sum;
      const Vec share = weight * theta * mean * inverse;
      simd::store(&rows.scores[i], weight * theta * residual);
      simd::store(&rows.weights[i], kind == Information::kExpected ? share : share * quotient);
      simd::store(&rows.cross_weights[i], -share * residual);
    }
    // The derivatives are in θ until the last two lines.
    double value = simd::sum(total), slope = simd::sum(total_score),
           curvature = simd::sum(total_curvature);
    const StirlingRemainder base(theta);
    for (const auto& [count, weight] : count_table_) {
      const StirlingRemainder shifted(count + theta);
      const double inverse = 1 / (count + theta), difference = count * inverse / theta;
      value += weight * (shifted.value - base.value - 0.5 * std::log1p(count / theta));
      slope += weight * (shifted.slope - base.slope + 0.5 * difference);
      curvature +=
          weight * (shifted.curvature - base.curvature - 0.5 * difference * (inverse + 1 / theta));
    }
    rows.log_likelihood = value;
    rows.precision_score = theta * slope;
    rows.precision_information = -theta * (slope + theta * curvature);
  }

 private:
  std::vector<std::pair<double, double>> count_table_;
};

}  // namespace

std::shared_ptr<Family> create_poisson(Values counts, Values weights) {
  return std::make_shared<Poisson>(counts, weights);
}

std::shared_ptr<Family> create_negative_binomial(Values counts, Values weights) {
  return std::make_shared<NegativeBinomial>(counts, weights);
}

}  // namespace bmakit
