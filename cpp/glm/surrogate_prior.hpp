// The quadratic approximation to a family's evidence, on the weighted working response of one
// reference fit. Searches propose and screen with it; `FamilyEvidence` decides.
#pragma once

#include <stdexcept>

#include "glm/family_evidence.hpp"

namespace bmakit {

struct SurrogateSettings {
  double total_sum_of_squares;  // of the working response
  double ridge;
  double residual_degrees_of_freedom;  // if positive, the scale is estimated as in a Gaussian fit
};

class SurrogatePrior final : public Prior, public EvidenceEvaluatorFactory {
 public:
  // `unweighted_design` may be null unless the model prior is diluted.
  SurrogatePrior(std::shared_ptr<const FamilyEvidence> evidence, SurrogateSettings settings,
                 std::shared_ptr<const Design> unweighted_design)
      : evidence_(std::move(evidence)),
        settings_(settings),
        unweighted_design_(std::move(unweighted_design)) {}

  double get_ridge() const override { return settings_.ridge; }

  double compute_log_weight(int size, double rss, double) const override {
    const double explained = settings_.total_sum_of_squares * std::max(1 - rss, 0.0);
    const double log_likelihood =
        settings_.residual_degrees_of_freedom > 0
            ? -0.5 * settings_.residual_degrees_of_freedom * std::log(std::max(rss, kMinRss))
            : -0.5 * settings_.total_sum_of_squares * rss;
    return log_likelihood + evidence_->compute_log_penalty(size, explained);
  }

  void evaluate_batch(EvidenceBatch& batch, double ridge) const override {
    for (int i = 0; i < batch.count; ++i) {
      batch.log_weight[i] =
          compute_log_weight(std::max(static_cast<int>(batch.size[i]), 0), batch.rss[i], ridge);
    }
  }

  double compute_log_bayes_factor(const Design&, Columns model) const override {
    const std::unique_ptr<FamilyEvaluator> evaluator = evidence_->create_family_evaluator();
    evaluator->load_columns(model);
    return evaluator->compute_evidence().log_bayes_factor;
  }

  void compute_components(const Design&, Columns, CholeskyFit&,
                          std::vector<MixtureComponent>&) const override {
    throw std::logic_error("SurrogatePrior defines no posterior; use FamilyEvidence");
  }
  double get_degrees_of_freedom() const override { return kInfinity; }

  const EvidenceEvaluatorFactory* get_evaluator_factory() const override { return this; }
  std::unique_ptr<EvidenceEvaluator> create_evaluator(const Design&) const override {
    return evidence_->create_family_evaluator();
  }
  const Design& get_unweighted_design(const Design& design) const override {
    return unweighted_design_ ? *unweighted_design_ : design;
  }

 private:
  std::shared_ptr<const FamilyEvidence> evidence_;
  SurrogateSettings settings_;
  std::shared_ptr<const Design> unweighted_design_;
};

}  // namespace bmakit
