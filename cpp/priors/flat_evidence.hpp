// Every Bayes factor is 1, so that a search samples the model prior.
#pragma once

#include <stdexcept>

#include "priors/prior.hpp"

namespace bmakit {

class FlatEvidence : public Prior {
 public:
  explicit FlatEvidence(bool allows_singular_models)
      : ridge_(allows_singular_models ? kDominantRidge : 0) {}

  double get_ridge() const override { return ridge_; }
  double compute_log_weight(int, double, double) const override { return 0; }
  double compute_log_bayes_factor(const Design&, Columns) const override { return 0; }

  void evaluate_batch(EvidenceBatch& batch, double) const override {
    std::fill_n(batch.log_weight.begin(), batch.count, 0.0);
    std::fill_n(batch.shrinkage.begin(), batch.count, 0.0);
  }

  void compute_components(const Design&, Columns, CholeskyFit&,
                          std::vector<MixtureComponent>&) const override {
    throw std::logic_error(kNoPosteriorMessage);
  }
  double get_degrees_of_freedom() const override { throw std::logic_error(kNoPosteriorMessage); }

 private:
  // Searches exclude singular models if and only if λ = 0. At this λ, G + λI rounds to λI, and an
  // even power of two makes det(I + G/λ) exactly 1 by both sweeps and QR.
  static constexpr double kDominantRidge = 0x1p200;
  static constexpr const char* kNoPosteriorMessage =
      "FlatEvidence defines no posterior of the coefficients";

  double ridge_;
};

}  // namespace bmakit
