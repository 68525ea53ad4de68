// The rows of a non-Gaussian fit, and a cache of their standardised columns.
#pragma once

#include <unordered_map>

#include "core/ragged_array.hpp"
#include "families/family.hpp"
#include "linalg/matrix_view.hpp"

namespace bmakit {

// Immutable and shared between threads. The values of `matrix` must outlive it. A model's
// parameters are the intercept, the coefficients and the log precision, where the family has them.
struct RegressionData {
  // Row i of `family` and `offsets` is row `row_order[i]` of `matrix`. An empty order is the
  // identity.
  RegressionData(std::shared_ptr<const Family> family, MatrixView matrix, std::vector<double> means,
                 std::vector<double> scales, std::vector<int> row_order, Values offsets,
                 std::vector<double> initial_parameters);

  // (column - mean) / scale, in the family's row order and padded with zeros.
  Doubles read_column(int column) const;

  std::shared_ptr<const Family> family;
  MatrixView matrix;
  std::vector<double> means, scales;
  std::vector<int> row_order;
  Doubles offsets, ones;
  std::vector<double> initial_parameters;  // for the null model
};

class ColumnCache {
 public:
  explicit ColumnCache(const RegressionData& data) : data_(data) {}

  // The intercept's column, if any, and those of `model`. Invalidates earlier pointers.
  void load_columns(Columns model, std::vector<const double*>& pointers);

 private:
  const RegressionData& data_;
  std::unordered_map<int, Doubles> columns_;
};

}  // namespace bmakit
