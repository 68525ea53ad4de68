// The thesis's Gibbs samplers, which keep the coefficients and σ² in the state (its sections 1.3.3
// to 1.3.5).
#pragma once

#include "core/random.hpp"
#include "model_space/problem.hpp"

namespace bmakit {

struct GibbsSettings {
  // SSVS: an excluded coefficient stays in the likelihood, with this fraction of the slab variance.
  double spike = 0;
  // GVS: the pseudo-prior of each excluded coefficient. Kuo and Mallick's is the prior itself.
  std::vector<double> pseudo_means, pseudo_sds;
};

class CoefficientGibbsSampler {
 public:
  CoefficientGibbsSampler(const Problem& problem, GibbsSettings settings, const Tableau& start);

  // Resamples the coefficients of `term`, and returns their contribution to its inclusion log odds.
  double draw_coefficients(Columns term, bool is_included, Random& random);
  // Must follow `draw_coefficients`.
  void flip(bool is_included);

  // Resamples the forced coefficients, σ² and the slab variance.
  void draw_global_parameters(const Tableau& model, Random& random);

  double get_ridge() const { return error_variance_ / slab_variance_; }
  bool has_spike() const { return settings_.spike > 0; }
  void archive(Archive& archive) {
    archive(coefficients_, residuals_, error_variance_, slab_variance_);
  }

 private:
  Eigen::Map<Eigen::VectorXd> get_residuals() {
    return {residuals_.data(), design_.get_row_count()};
  }
  void draw_from_conditional(int column, double prior_variance, Random& random);

  const Design& design_;
  const ModelPrior& model_prior_;
  Slab slab_;
  GibbsSettings settings_;
  std::vector<double> coefficients_, residuals_;
  double error_variance_, slab_variance_;
  Eigen::VectorXd column_, effect_;
};

}  // namespace bmakit
