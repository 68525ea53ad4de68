// Accumulates posterior moments one model at a time, in any order and under any prior.
#pragma once

#include "linalg/batched_sweep_fits.hpp"
#include "linalg/tableau.hpp"
#include "model_space/problem.hpp"
#include "posterior/posterior_moments.hpp"
#include "special/gauss_rule.hpp"

namespace bmakit {

class MomentAccumulator {
 public:
  explicit MomentAccumulator(const Problem& problem);

  // The log Bayes factor, or -∞ for a singular model.
  double evaluate_model(Columns model);
  double evaluate_model(const BatchedSweepFits& fits, int lane);

  // Models whose log posterior is below `value` may be evaluated approximately from now on.
  void set_negligible_log_weight(double value) { negligible_log_weight_ = value; }

  // Of the last evaluated model.
  double get_max_column_penalty() const { return evidence_.max_column_penalty; }

  bool needs_surrogate_fit() const { return !evaluator_ || evaluator_->needs_surrogate_fit(); }

  // Adds the model of the last `evaluate_model` call.
  void add_model(double log_weight);

  PosteriorMoments compute_moments() const;

 private:
  // Of one coefficient, conditional on its inclusion.
  struct WeightedMoments {
    double weight = 0, mean = 0, sum_of_squares = 0;

    void add(double added_weight, double value, double variance) {
      const double difference = value - mean, total = weight + added_weight;
      mean += difference * added_weight / total;
      sum_of_squares += added_weight * (variance + difference * difference * (weight / total));
      weight = total;
    }
  };

  double evaluate_fit();
  WeightedNodes compute_ridge_rule() const;
  void add_component(double weight, double rss, double ridge, auto get_coefficient,
                     auto get_inverse_diagonal);

  const Problem& problem_;
  const RidgeMixture* mixture_;
  std::unique_ptr<EvidenceEvaluator> evaluator_;
  Tableau null_model_;
  RidgePath path_;
  EvidenceBatch batch_;

  double log_bayes_factor_ = 0, step_ = 0;
  std::vector<RidgeMixture::Node> nodes_;
  Evidence evidence_{};
  double negligible_log_weight_ = -kInfinity, intercept_ = 0;
  DivergedModel diverged_model_;
  ParameterMoments parameter_moments_;

  // Weights are in units of exp(log_scale_).
  double log_scale_ = -kInfinity, shrinkage_ = 0, variance_factor_ = 0, gradient_statistic_ = 0;
  std::vector<WeightedMoments> column_moments_;
  std::vector<double> size_weights_;
};

// Each model's log weight is its log posterior plus its entry of `log_weight_factors`.
struct EvaluatedModels {
  EvaluatedModels(const Problem& problem, const RaggedArray& models,
                  const std::vector<double>& log_weight_factors);

  PosteriorMoments moments;
  std::vector<double> log_bayes_factors, log_priors;
};

}  // namespace bmakit
