// One model's ridge regression at every λ, in O(k) each.
//
// From a fit at λ0 with M = (G + λ0·I)⁻¹ and coefficients β0, and with δ = λ - λ0:
//
//   log det(G + λI) = log det(G + λ0·I) + log det(I + δM)
//   RSS(λ)          = RSS(λ0) + δ β0'(I + δM)⁻¹β0
//
// M is tridiagonalised starting from β0. Unlike an eigendecomposition of G, this is accurate for
// any column scales, within several decades of λ0. Outside that range the path refits from the
// data.
#pragma once

#include <cmath>
#include <vector>

#include "linalg/model_fit.hpp"

namespace bmakit {

// With A = (G + λI)⁻¹ and β = Ab.
struct RidgePoint {
  double ridge;
  double rss;                         // penalised: |y - Zβ|² + λβ'β
  double coefficient_squared_norm;    // β'β
  double coefficient_quadratic_form;  // β'Aβ
  double effective_size;              // the effective number of coefficients, k - λ tr A
  double effective_size_decay;        // -d effective_size / d log λ
  double log_det_base, det_factor;

  double get_log_det() const { return log_det_base + std::log(det_factor); }  // of I + G / λ
};

class RidgePath {
 public:
  explicit RidgePath(const Design& design) : design_(&design), references_(1) {}
  RidgePath(const Design& design, Columns model, double ridge);

  // To reuse the storage for another model, assign `get_initial_fit` and call `reset_path`.
  ModelFit& get_initial_fit() { return references_.front().fit; }
  // A non-null `observation` is added to the data, and must be valid until the next reset.
  void reset_path(const Observation* observation = nullptr);

  int size() const { return references_.front().fit.size(); }
  Columns get_columns() const { return references_.front().fit.columns; }

  RidgePoint evaluate_at(double ridge) { return get_reference_fit(ridge).evaluate_at(ridge); }

  // A low-precision point near the least-squares fit, computed without a refit.
  RidgePoint estimate_near_zero_ridge() const;

  // A lower bound on the eigenvalues of G. The path is analytic for λ above its negative.
  double compute_min_eigenvalue_bound() const;

  // [A, β] at one λ. Row i of the result starts at column `size()`.
  const SmallMatrix& solve(double ridge);

 private:
  struct ReferenceFit {
    ModelFit fit;
    std::vector<double> diagonal,
        squared_off_diagonal;  // off-diagonal i couples i and i + 1; the last, β0
    double min_ridge = 0, max_ridge = 0;

    void compute_tridiagonal(SmallMatrix& work);
    RidgePoint evaluate_at(double ridge) const;
  };

  const ReferenceFit& get_reference_fit(double ridge);

  const Design* design_;
  const Observation* observation_ = nullptr;
  std::vector<ReferenceFit> references_;
  SmallMatrix work_;
};

}  // namespace bmakit
