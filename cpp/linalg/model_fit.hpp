// One model's ridge regression, and its computation by QR without a Gram matrix.
#pragma once

#include <vector>

#include "linalg/design.hpp"
#include "linalg/small_matrix.hpp"

namespace bmakit {

// One row of a model's columns and y. `variance` is its error variance in units of σ².
struct Observation {
  std::vector<double> values;
  double response, variance;
};

struct ModelFit {
  std::vector<int> columns;
  double ridge = 0;                  // λ
  SmallMatrix inverse;               // (G + λI)⁻¹
  std::vector<double> coefficients;  // (G + λI)⁻¹ b
  double rss = 1;                    // y'y - b'(G + λI)⁻¹ b
  double log_det = 0;                // log det(I + G / λ), or 0 with no ridge

  int size() const { return static_cast<int>(columns.size()); }

  // The variance inflation factor of the column at `position`.
  double compute_inflation(const Design& design, int position) const {
    return inverse[position][position] * (design.get_squared_norms()[columns[position]] + ridge);
  }
  double compute_max_inflation(const Design& design) const;

  void add_observation(const Observation& observation);
};

// Q'[Z_model, Z_others, y], with the ridge as extra rows, and upper triangular in the model.
Eigen::MatrixXd factorize_model(const Design& design, Columns model, Columns other_columns,
                                double ridge);

// `factorization` is the result of `factorize_model`.
ModelFit extract_fit(const Eigen::MatrixXd& factorization, Columns model, double ridge);

inline ModelFit fit_by_qr(const Design& design, Columns model, double ridge) {
  return extract_fit(factorize_model(design, model, {}, ridge), model, ridge);
}

}  // namespace bmakit
