// A non-owning view of a matrix, with one of four element types. It has arbitrary strides, or is in
// compressed sparse column format.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <variant>

namespace bmakit {

struct MatrixView {
  std::variant<const double*, const float*, const std::int8_t*, const std::uint8_t*> values;
  Eigen::Index row_count = 0, column_count = 0, row_stride = 0, column_stride = 0;
  // Null unless the matrix is sparse. Its row indices ascend in each column, and its strides are 0.
  const std::int64_t* column_starts = nullptr;
  const std::int32_t* row_indices = nullptr;
  // Null unless the view has only some columns of a strided matrix. They ascend.
  const std::int64_t* column_indices = nullptr;

  Eigen::Index get_stored_column(Eigen::Index column) const {
    return column_indices ? column_indices[column] : column;
  }

  bool is_row_major() const {
    return column_count > 1 && std::abs(column_stride) < std::abs(row_stride);
  }

  // Fills `block` with the values from (row, column) on, minus each column's `origin`.
  void read_block(Eigen::Index row, Eigen::Index column, const double* origin,
                  Eigen::Ref<Eigen::MatrixXd> block) const;
};

// One pass over the matrix multiplies this many vectors at nearly the cost of one.
inline constexpr int kVectorsPerPass = 16;
using VectorBatch = Eigen::Matrix<double, kVectorsPerPass, Eigen::Dynamic>;

// Computes vectors · (matrix - origin), for `products.cols()` columns from `first` on. Each sum is
// in row order, so that its rounding is independent of the other vectors in the batch.
void multiply(const VectorBatch& vectors, const MatrixView& matrix, const double* origin,
              Eigen::Index first, VectorBatch& products);

}  // namespace bmakit
