// Mixtures of g priors. Searches read them from a table; single models are computed directly.
#pragma once

#include "priors/evidence_table.hpp"
#include "priors/g_priors.hpp"
#include "special/g_integral.hpp"

namespace bmakit {

enum class Hyperprior { kHyperG, kHyperGN, kZellnerSiow, kRobust };

struct MixtureSettings {
  Hyperprior hyperprior;
  double tail;  // the a of the two hyper-g priors
  bool use_laplace;
};

class GMixture : public GPrior {
 public:
  GMixture(double row_count, int max_size, MixtureSettings settings);

  double compute_log_bayes_factor_at(int size, double rss) const override;
  double compute_log_weight(int size, double rss, double ridge) const override;
  void evaluate_batch(EvidenceBatch& batch, double ridge) const override;
  void compute_reduced_components(const Design& design, Columns model, CholeskyFit& scratch,
                                  double tolerance,
                                  std::vector<MixtureComponent>& result) const override;

 protected:
  void for_each_g(int size, double rss, const VisitG& visit) const override;
  GIntegrand create_integrand(double degrees_of_freedom, int size, double odds) const;
  GPosterior compute_posterior(const GIntegrand& integrand) const;
  double compute_log_integral(const GIntegrand& integrand) const;

 private:
  EvidenceTable::Values compute_table_values(int size, double odds) const;
  bool is_expanded_in_log_g() const;

  MixtureSettings settings_;
  EvidenceTable table_;
};

// Weights each model by its Bayes factor against the full model, with the mixture prior on the
// excluded coefficients. Within a model, the coefficients keep their null-based posterior.
class FullBasedMixture : public GMixture {
 public:
  FullBasedMixture(double row_count, int full_size, double full_rss, MixtureSettings settings);

  double compute_log_bayes_factor_at(int size, double rss) const override;
  double compute_log_weight(int size, double rss, double ridge) const override;
  void evaluate_batch(EvidenceBatch& batch, double ridge) const override;

 private:
  double compute_partial_odds(double rss) const { return std::max(rss / full_rss_ - 1, 0.0); }
  double compute_full_log_bayes_factor(int size, double odds) const;

  int full_size_;
  double full_rss_;
  double full_log_bayes_factor_;
  EvidenceTable full_table_;
};

}  // namespace bmakit
