// Samples the model and λ jointly, so that the models follow their exact marginal posterior without
// quadrature in the inner loop.
#pragma once

#include "sampling/metropolis_kernel.hpp"

namespace bmakit {

class RidgeAugmentedKernel : public MetropolisKernel {
 public:
  explicit RidgeAugmentedKernel(const Problem& problem);

  bool try_distant_flips(Columns flips, double log_proposal_ratio, Random& random) override;
  void update_ridge(Random& random) override;
  void set_ridge(double ridge) override;
  void reset(Columns model, double ridge) override {
    MetropolisKernel::reset(model, ridge);
    log_ridge_weight_ = mixture_.compute_log_ridge_weight(ridge);
  }
  double get_log_posterior() const override {
    return MetropolisKernel::get_log_posterior() + log_ridge_weight_;
  }
  void archive(Archive& archive) override;

 private:
  // A histogram of the full conditional of t = log λ, for the model of `path_`.
  struct Histogram {
    double width;
    std::vector<RidgeMixture::Node> bins;

    double draw_log_ridge(Random& random) const;
  };

  Histogram build_histogram(Columns flips);
  double compute_log_importance_weight(const Histogram& histogram, double t);
  void run_random_walk_step(Random& random);
  void run_independence_step(Random& random);
  void accept_proposed_tableau();

  const RidgeMixture& mixture_;
  Tableau proposed_tableau_;
  RidgePath path_;
  double log_ridge_weight_;
  std::int64_t update_count_ = 0;
  bool is_multimodal_ = false;
};

}  // namespace bmakit
