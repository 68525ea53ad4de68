// Continuous responses, whose weights multiply each row's precision.
#include "families/family.hpp"
#include "families/row_math.hpp"

namespace bmakit {
namespace {

// With shape a, r = log y - η and S the remainder of Stirling's series,
//   ℓ = ½ log a - S(a) - a (exp(r) - 1 - r).
class Gamma final : public Family {
 public:
  Gamma(Values response, Values weights)
      : Family(static_cast<int>(response.size()), {.has_precision = true}),
        log_response_(pad(response, 1)),
        weights_(pad(weights)),
        weight_table_(tabulate_values(weights, std::vector(weights.size(), 1.0))) {
    for (double& value : log_response_) value = std::log(value);
  }

  void evaluate_rows(const Doubles& predictors, double log_precision, Information kind,
                     RowDerivatives& rows) const override {
    const double precision = std::exp(log_precision);
    Vec losses{};
    for (int i = 0; i < padded_count; i += kLanes) {
      const Vec r = simd::load(&log_response_[i]) - simd::load(&predictors[i]);
      const Vec ratio = compute_clamped_exp(r), remainder = compute_exp_remainder(r, ratio);
      const Vec shape = precision * simd::load(&weights_[i]), score = shape * (remainder + r);
      losses += shape * remainder;
      simd::store(&rows.scores[i], score);
      simd::store(&rows.weights[i], kind == Information::kExpected ? shape : shape * ratio);
      simd::store(&rows.cross_weights[i], -score);
    }
    const double loss = simd::sum(losses);
    rows.log_likelihood = 0.5 * row_count * log_precision - loss;
    rows.precision_score = 0.5 * row_count - loss;
    rows.precision_information = loss;
    for (const auto& [weight, count] : weight_table_) {
      const double shape = weight * precision;
      const StirlingRemainder remainder(shape);
      rows.log_likelihood -= count * remainder.value;
      rows.precision_score -= count * shape * remainder.slope;
      rows.precision_information += count * shape * (remainder.slope + shape * remainder.curvature);
    }
  }

 private:
  Doubles log_response_, weights_;
  std::vector<std::pair<double, double>> weight_table_;
};

// With q = weight · exp(t) (y - η)² / ν, ℓ = t/2 - (ν + 1)/2 · log(1 + q).
class Student final : public Family {
 public:
  Student(double degrees_of_freedom, Values response, Values weights)
      : Family(static_cast<int>(response.size()), {.has_precision = true, .is_unimodal = false}),
        degrees_of_freedom_(degrees_of_freedom),
        response_(pad(response)),
        weights_(pad(weights)) {}

  void evaluate_rows(const Doubles& predictors, double log_precision, Information kind,
                     RowDerivatives& rows) const override {
    const double nu = degrees_of_freedom_, scale = std::exp(log_precision) / nu;
    const double expected_factor = nu * (nu + 1) / (nu + 3);
    Vec losses{}, shares{}, share_slopes{};
    for (int i = 0; i < padded_count; i += kLanes) {
      const Vec residual = simd::load(&response_[i]) - simd::load(&predictors[i]);
      const Vec precision = scale * simd::load(&weights_[i]), q = precision * residual * residual;
      const Vec sum = 1 + q, inverse = 1 / sum, weight = (nu + 1) * precision * inverse;
      losses += simd::log(sum) + (q - (sum - 1)) * inverse;
      shares += q * inverse;
      share_slopes += q * inverse * inverse;
      simd::store(&rows.scores[i], weight * residual);
      simd::store(&rows.weights[i], kind == Information::kExpected ? expected_factor * precision
                                                                   : weight * (1 - q) * inverse);
      simd::store(&rows.cross_weights[i], -weight * residual * inverse);
    }
    rows.log_likelihood = 0.5 * (row_count * log_precision - (nu + 1) * simd::sum(losses));
    rows.precision_score = 0.5 * (row_count - (nu + 1) * simd::sum(shares));
    rows.precision_information = 0.5 * (nu + 1) * simd::sum(share_slopes);
  }

 private:
  double compute_predictor_scale(double log_precision) const override {
    return std::exp(-0.5 * log_precision);
  }

  double degrees_of_freedom_;
  Doubles response_, weights_;
};

}  // namespace

std::shared_ptr<Family> create_gamma(Values response, Values weights) {
  return std::make_shared<Gamma>(response, weights);
}

std::shared_ptr<Family> create_student(double degrees_of_freedom, Values response, Values weights) {
  return std::make_shared<Student>(degrees_of_freedom, response, weights);
}

}  // namespace bmakit
