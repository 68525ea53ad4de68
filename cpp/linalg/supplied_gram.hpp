// A Gram matrix that the caller supplies instead of rows. It need not be positive semidefinite.
#pragma once

#include "core/ragged_array.hpp"
#include "linalg/matrix_view.hpp"

namespace bmakit {

// For each column, the most correlated other columns in descending order, padded with -1.
using NeighbourTable = Eigen::Matrix<int, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Off the diagonal, entry (a, b) is matrix(a, b) · scales[a] · scales[b].
struct SuppliedGram {
  MatrixView matrix;
  Eigen::VectorXd scales;
  NeighbourTable neighbours;

  double get_entry(int a, int b) const {
    const Eigen::Index offset = b * matrix.row_stride + a * matrix.column_stride;
    return std::visit([&](const auto* values) -> double { return values[offset]; }, matrix.values) *
           (scales[a] * scales[b]);
  }
  void read_row(int column, double* output) const;
};

struct GramScan {
  NeighbourTable neighbours;
  // Summed over all columns, (G - G') · probe. It is NaN where G is not finite.
  Eigen::VectorXd asymmetry;
};

// One pass over `count` columns from `first` on. `gram.scales` must give correlations.
GramScan scan_gram(const SuppliedGram& gram, const Eigen::VectorXd& probe, int first, int count);

}  // namespace bmakit
