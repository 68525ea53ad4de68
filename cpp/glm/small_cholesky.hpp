// Cholesky factors of model-sized matrices, in place in the lower triangle. Eigen's dynamic LLT
// costs as much as a pass over a few hundred rows.
#pragma once

#include "linalg/small_matrix.hpp"

namespace bmakit {

// `adjust_pivot(index, pivot)` returns the pivot to use. Fails if that is not positive.
template <class AdjustPivot>
bool factorize_lower(SmallMatrix& matrix, AdjustPivot adjust_pivot) {
  const int size = matrix.rows();
  for (int j = 0; j < size; ++j) {
    double* const pivot_row = matrix[j];
    double pivot = pivot_row[j];
    for (int m = 0; m < j; ++m) pivot -= pivot_row[m] * pivot_row[m];
    pivot = adjust_pivot(j, pivot);
    if (!(pivot > 0 && pivot < kInfinity)) return false;
    const double inverse = 1 / (pivot_row[j] = std::sqrt(pivot));
    for (int i = j + 1; i < size; ++i) {
      double* const row = matrix[i];
      double value = row[j];
      for (int m = 0; m < j; ++m) value -= row[m] * pivot_row[m];
      row[j] = value * inverse;
    }
  }
  return true;
}

// Replaces `values` b by (LL')⁻¹b, and returns b'(LL')⁻¹b.
inline double solve_factorized(const SmallMatrix& factor, double* values) {
  const int size = factor.rows();
  double quadratic_form = 0;
  for (int i = 0; i < size; ++i) {
    double value = values[i];
    for (int m = 0; m < i; ++m) value -= factor[i][m] * values[m];
    values[i] = value * (1 / factor[i][i]);
    quadratic_form += values[i] * values[i];
  }
  for (int i = size - 1; i >= 0; --i) {
    const double value = values[i] *= 1 / factor[i][i];
    for (int m = 0; m < i; ++m) values[m] -= factor[i][m] * value;
  }
  return quadratic_form;
}

// L⁻¹, which is lower triangular.
inline void invert_factor(const SmallMatrix& factor, SmallMatrix& inverse) {
  const int size = factor.rows();
  inverse.reset(size, size);
  for (int i = 0; i < size; ++i) {
    inverse[i][i] = 1;
    for (int m = 0; m < i; ++m) {
      for (int j = 0; j <= m; j += kLanes) {
        simd::store(inverse[i] + j,
                    simd::load(inverse[i] + j) - factor[i][m] * simd::load(inverse[m] + j));
      }
    }
    inverse.scale_row(i, 1 / factor[i][i]);
  }
}

// log det L
inline double compute_log_diagonal_product(const SmallMatrix& factor) {
  double total = 0, product = 1;
  for (int i = 0; i < factor.rows(); ++i) {
    product *= factor[i][i];
    if (product > 1e100 || product < 1e-100) total += std::log(std::exchange(product, 1));
  }
  return total + std::log(product);
}

}  // namespace bmakit
