// A matrix the size of one model. Rows are padded to whole vectors, and storage is reused.
#pragma once

#include <algorithm>

#include "core/simd.hpp"

namespace bmakit {

class SmallMatrix {
 public:
  // Sets every entry to zero.
  void reset(int row_count, int column_count) {
    row_count_ = row_count;
    stride_ = round_up(column_count);
    values_.assign(static_cast<std::size_t>(row_count) * stride_, 0.0);
  }

  int rows() const { return row_count_; }
  int get_stride() const { return stride_; }
  double* operator[](int row) { return values_.data() + static_cast<std::size_t>(row) * stride_; }
  const double* operator[](int row) const {
    return values_.data() + static_cast<std::size_t>(row) * stride_;
  }

  // Subtracts from every other row the multiple of row `pivot` that zeroes column `pivot`, then
  // stores `residual_factor` times the multiplier in that column. Returns 1 / the pivot.
  double eliminate_column(int pivot, double residual_factor) {
    const double* source = (*this)[pivot];
    const double inverse = 1 / source[pivot];
    for (int i = 0; i < row_count_; ++i) {
      if (i == pivot) continue;
      double* row = (*this)[i];
      const double multiplier = row[pivot] * inverse;
      for (int j = 0; j < stride_; j += kLanes) {
        simd::store(row + j, simd::load(row + j) - multiplier * simd::load(source + j));
      }
      row[pivot] = residual_factor * multiplier;
    }
    return inverse;
  }

  void scale_row(int index, double factor) {
    double* row = (*this)[index];
    for (int j = 0; j < stride_; j += kLanes) simd::store(row + j, factor * simd::load(row + j));
  }

 private:
  Doubles values_;
  int row_count_ = 0;
  int stride_ = 0;
};

}  // namespace bmakit
