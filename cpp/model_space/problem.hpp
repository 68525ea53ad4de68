// The immutable inputs of a search, shared between threads.
#pragma once

#include <memory>

#include "core/cancellation_token.hpp"
#include "evidence/evidence_evaluator.hpp"
#include "model_space/dilution.hpp"
#include "model_space/model_prior.hpp"
#include "priors/prior.hpp"

namespace bmakit {

// The model prior plus dilution. `design` may hold a subset of the columns, in which
// `design_columns` are the indices of `model`.
inline double compute_log_prior(const ModelPrior& model_prior, Columns model, const Design& design,
                                Columns design_columns) {
  const double log_mass = model_prior.compute_log_mass(model);
  return model_prior.is_diluted ? log_mass + Dilution::compute_log_det(design, design_columns)
                                : log_mass;
}

struct Problem {
  Problem(std::shared_ptr<const Design> design, const std::shared_ptr<const Prior>& prior,
          ModelPrior model_prior, std::shared_ptr<const CancellationToken> cancellation_token)
      : design(std::move(design)),
        prior(prior),
        model_prior(std::move(model_prior)),
        cancellation_token(std::move(cancellation_token)),
        evaluator_factory(prior, prior->get_evaluator_factory()) {}

  std::shared_ptr<const Design> design;
  std::shared_ptr<const Prior> prior;
  ModelPrior model_prior;
  std::shared_ptr<const CancellationToken> cancellation_token;
  std::shared_ptr<const EvidenceEvaluatorFactory> evaluator_factory;  // null for closed forms

  double compute_log_prior(Columns model) const {
    return bmakit::compute_log_prior(model_prior, model, get_unweighted_design(), model);
  }

  const Design& get_unweighted_design() const {
    return has_evaluator() ? evaluator_factory->get_unweighted_design(*design) : *design;
  }

  const RidgeMixture* get_ridge_mixture() const { return prior->get_ridge_mixture(); }

  bool has_evaluator() const { return evaluator_factory != nullptr; }

  bool supports_working_set() const {
    return !has_evaluator() && model_prior.is_separable() &&
           model_prior.heredity_constraints.size() == 0;
  }

  // Null unless `has_evaluator`.
  std::unique_ptr<EvidenceEvaluator> create_evaluator() const {
    return has_evaluator() ? evaluator_factory->create_evaluator(*design) : nullptr;
  }
};

}  // namespace bmakit
