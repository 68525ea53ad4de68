// Priors that are N(0, σ²/λ · I) given λ, with their exact evidence.
#pragma once

#include "priors/prior.hpp"
#include "priors/ridge_modes.hpp"

namespace bmakit {

// λ is fixed, and σ² ~ InvGamma(a0/2, b0/2). `degrees_of_freedom` is n - 1 + a0.
class ConjugateRidge : public Prior {
 public:
  ConjugateRidge(double degrees_of_freedom, double b0, double ridge)
      : degrees_of_freedom_(degrees_of_freedom), b0_(b0), ridge_(ridge) {}

  double get_ridge() const override { return ridge_; }
  double compute_log_weight(int size, double rss, double ridge) const override;
  void evaluate_batch(EvidenceBatch& batch, double ridge) const override;
  double compute_log_bayes_factor(const Design& design, Columns model) const override;

  void compute_components(const Design& design, Columns model, CholeskyFit& scratch,
                          std::vector<MixtureComponent>& result) const override;
  double get_degrees_of_freedom() const override { return degrees_of_freedom_; }
  std::optional<Slab> get_slab() const override {
    return Slab{degrees_of_freedom_, b0_, ridge_, 0, 0};
  }

 private:
  double degrees_of_freedom_, b0_, ridge_;
};

// The t prior is a scale mixture of normals, so σ² integrates out at fixed λ. With Q the RSS:
//   h = -N/2 · log λ - D/2 - (N + ν)/2 · log(1 + (Q + b0) / (νω²λ)),
// whose last term tends to the normal prior's (Q + b0) / (2ω²λ).
class StudentRidge : public RidgeMixture {
 public:
  StudentRidge(const Design& design, StudentSettings settings);

  double get_ridge() const override { return settings_.compute_null_ridge(); }
  double compute_log_weight(int size, double rss, double ridge) const override;
  void evaluate_batch(EvidenceBatch& batch, double ridge) const override;
  double compute_log_bayes_factor(const Design& design, Columns model) const override;
  void compute_components(const Design& design, Columns model, CholeskyFit& scratch,
                          std::vector<MixtureComponent>& result) const override;
  double get_degrees_of_freedom() const override {
    return settings_.degrees_of_freedom + 1 / settings_.inverse_df;
  }
  std::optional<Slab> get_slab() const override {
    return Slab{settings_.degrees_of_freedom, settings_.b0, 0, settings_.variance,
                settings_.inverse_df};
  }
  double compute_log_ridge_weight(double ridge) const override;
  double compute_curvature_bound(int size) const override;
  std::vector<Node> compute_nodes(RidgePath& path, double step) const override;

 private:
  StudentSettings settings_;
  double null_log_evidence_ = 0;
};

}  // namespace bmakit
