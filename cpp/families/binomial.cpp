// Binomial responses, as weighted counts of successes and failures.
#include <algorithm>

#include "families/family.hpp"
#include "families/row_math.hpp"
#include "special/chebyshev.hpp"

namespace bmakit {
namespace {

class Binomial : public Family {
 public:
  Binomial(Values successes, Values trials, Values weights, bool is_canonical)
      : Family(static_cast<int>(successes.size()), {.is_canonical = is_canonical}),
        successes_(pad(successes)),
        failures_(pad(trials)) {
    for (int i = 0; i < row_count; ++i) {
      failures_[i] = (failures_[i] - successes_[i]) * weights.at(i);
      successes_[i] *= weights[i];
    }
  }

 protected:
  Doubles successes_, failures_;
};

class Logit final : public Binomial {
 public:
  Logit(Values successes, Values trials, Values weights)
      : Binomial(successes, trials, weights, true) {
    for (int i = 0; i < row_count; ++i) has_unit_totals_ &= successes_[i] + failures_[i] == 1;
  }

  void evaluate_rows(const Doubles& predictors, double, Information,
                     RowDerivatives& rows) const override {
    has_unit_totals_ ? evaluate<true>(predictors.data(), rows)
                     : evaluate<false>(predictors.data(), rows);
  }

 private:
  // With unit totals, one logarithm of a product serves a block of rows. Two short loops pipeline
  // better than one long one.
  template <bool kHasUnitTotals>
  void evaluate(const double* predictors, RowDerivatives& rows) const {
    constexpr int kBlockLength = 256 * kLanes;
    const double *const successes = successes_.data(), *const failures = failures_.data();
    double *const scores = rows.scores.data(), *const weights = rows.weights.data();
    Vec loss{};
    for (int begin = 0; begin < padded_count; begin += kBlockLength) {
      const int end = std::min(begin + kBlockLength, padded_count);
      for (int i = begin; i < end; i += kLanes) {
        const Vec eta = simd::load(predictors + i);
        simd::store(weights + i, simd::exp(simd::max(simd::min(eta, -eta), simd::broadcast(-340))));
      }
      Vec product = simd::broadcast(1);
      for (int i = begin; i < end; i += kLanes) {
        const Vec eta = simd::load(predictors + i), odds = simd::load(weights + i);
        const Vec success = simd::load(successes + i), failure = simd::load(failures + i);
        const Vec total = success + failure, larger = 1 / (1 + odds), smaller = odds * larger;
        const Mask is_positive = eta > 0;
        loss += (is_positive ? failure : -success) * eta;
        if constexpr (kHasUnitTotals) {
          product *= 1 + total * odds;
        } else {
          loss += total * simd::log1p(odds);
        }
        simd::store(scores + i,
                    is_positive ? total * smaller - failure : success - total * smaller);
        simd::store(weights + i, total * smaller * larger);
      }
      loss += simd::log(product);
    }
    rows.log_likelihood = -simd::sum(loss);
  }

  bool has_unit_totals_ = true;
};

// The log probability of one outcome, the absolute value of its derivative, and minus its second
// derivative.
struct Outcome {
  Vec log_probability, slope, curvature;
};

struct Probit {
  static constexpr int kTermCount = 24;
  static constexpr double kCenter = 5;

  // (1 + a) Φ(-a) / φ(a) is a smooth function of (a - kCenter) / (a + kCenter).
  Probit() {
    using Scalar = Eigen::Array<double, 1, 1>;
    const auto interpolant = interpolate<kTermCount>([](double x) {
      const double a = kCenter * (1 + x) / (1 - x);
      double ratio = 0;
      for (int depth = 400; depth > 0; --depth) ratio = depth / (a + ratio);  // Laplace's fraction
      return Scalar((1 + a) * (a > 3 ? 1 / (a + ratio)
                                     : std::sqrt(std::numbers::pi / 2) * std::exp(a * a / 2) *
                                           std::erfc(a / std::numbers::sqrt2)));
    });
    for (int i = 0; i < kTermCount; ++i) powers[i] = interpolant.powers[i][0];
  }

  BMAKIT_INLINE std::pair<Outcome, Outcome> evaluate(Vec eta) const {
    constexpr double kLogDensityAtZero = -0.91893853320467274178;
    const Vec a = simd::max(eta, -eta), x = (a - kCenter) / (a + kCenter), x2 = x * x, x4 = x2 * x2;
    Vec series{};
    BMAKIT_UNROLL for (int i = kTermCount - 4; i >= 0; i -= 4) series =
        series * x4 + ((powers[i] + x * powers[i + 1]) + x2 * (powers[i + 2] + x * powers[i + 3]));
    const Vec log_density = kLogDensityAtZero - 0.5 * a * a,
              density = compute_clamped_exp(log_density);
    const Vec hazard = (1 + a) / series, complement = 1 - density / hazard,
              slope = density / complement;
    const Outcome likely{simd::log(complement), slope, slope * (slope + a)},
        unlikely{log_density - simd::log(hazard), hazard, hazard * (hazard - a)};
    const auto select = [](Mask mask, const Outcome& first, const Outcome& second) {
      return Outcome{mask ? first.log_probability : second.log_probability,
                     mask ? first.slope : second.slope, mask ? first.curvature : second.curvature};
    };
    return {select(eta > 0, likely, unlikely), select(eta > 0, unlikely, likely)};
  }

  std::array<double, kTermCount> powers;
};

struct Cloglog {
  BMAKIT_INLINE std::pair<Outcome, Outcome> evaluate(Vec eta) const {
    const Vec rate = compute_clamped_exp(eta), survival = compute_clamped_exp(-rate);
    const Vec remainder = compute_exp_remainder(-rate, survival);
    const Vec probability = rate < 1 ? rate - remainder : 1 - survival, inverse = 1 / probability;
    const Vec slope = rate < 340 ? rate * survival * inverse : Vec{};
    return {
        {simd::log(probability) + simd::min(eta + 340, Vec{}), slope, slope * remainder * inverse},
        {-rate, rate, rate}};
  }
};

template <class InverseLink>
class NoncanonicalBinomial final : public Binomial {
 public:
  NoncanonicalBinomial(Values successes, Values trials, Values weights)
      : Binomial(successes, trials, weights, false) {}

  void evaluate_rows(const Doubles& predictors, double, Information kind,
                     RowDerivatives& rows) const override {
    Vec total{};
    for (int i = 0; i < padded_count; i += kLanes) {
      const auto [success, failure] = link_.evaluate(simd::load(&predictors[i]));
      const Vec a = simd::load(&successes_[i]), b = simd::load(&failures_[i]);
      total += a * success.log_probability + b * failure.log_probability;
      simd::store(&rows.scores[i], a * success.slope - b * failure.slope);
      simd::store(&rows.weights[i], kind == Information::kExpected
                                        ? (a + b) * success.slope * failure.slope
                                        : a * success.curvature + b * failure.curvature);
    }
    rows.log_likelihood = simd::sum(total);
  }

 private:
  InverseLink link_;
};

}  // namespace

std::shared_ptr<Family> create_binomial(Link link, Values successes, Values trials,
                                        Values weights) {
  if (link == Link::kProbit)
    return std::make_shared<NoncanonicalBinomial<Probit>>(successes, trials, weights);
  if (link == Link::kCloglog)
    return std::make_shared<NoncanonicalBinomial<Cloglog>>(successes, trials, weights);
  return std::make_shared<Logit>(successes, trials, weights);
}

}  // namespace bmakit
