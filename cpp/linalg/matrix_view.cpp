#include "linalg/matrix_view.hpp"

#include <algorithm>

#include "core/simd.hpp"

namespace bmakit {
namespace {

constexpr int kVectorCount = kVectorsPerPass / kLanes;
constexpr int kBlockColumnCount = kLanes == 8 ? 8 : kLanes / 2;

template <int kColumnCount, class T>
BMAKIT_INLINE void multiply_tile(const double* vectors, const T* values, const MatrixView& matrix,
                                 Eigen::Index row_count, const double* origin, double* products) {
  Vec sums[kColumnCount][kVectorCount];
  BMAKIT_UNROLL for (int j = 0; j < kColumnCount; ++j) {
    BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) sums[j][v] =
        simd::load(products + j * kVectorsPerPass + v * kLanes);
  }
  const Eigen::Index row_stride = matrix.row_stride, column_stride = matrix.column_stride;
  for (Eigen::Index i = 0; i < row_count; ++i, values += row_stride, vectors += kVectorsPerPass) {
    __builtin_prefetch(values + 4 * kBlockColumnCount * column_stride);
    BMAKIT_UNROLL for (int j = 0; j < kColumnCount; ++j) {
      const Vec value = simd::broadcast(values[j * column_stride]) - origin[j];
      BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) sums[j][v] +=
          value * simd::load(vectors + v * kLanes);
    }
  }
  BMAKIT_UNROLL for (int j = 0; j < kColumnCount; ++j) {
    BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v)
        simd::store(products + j * kVectorsPerPass + v * kLanes, sums[j][v]);
  }
}

// Calls `visit(row, value)` for the stored entries of `column` in [first_row, end_row).
template <class Visit>
void visit_entries(const MatrixView& matrix, Eigen::Index column, Eigen::Index first_row,
                   Eigen::Index end_row, Visit visit) {
  const std::int32_t* const end = matrix.row_indices + matrix.column_starts[column + 1];
  std::visit(
      [&](const auto* values) {
        for (const std::int32_t* row = std::lower_bound(
                 matrix.row_indices + matrix.column_starts[column], end, first_row);
             row < end && *row < end_row; ++row)
          visit(*row, static_cast<double>(values[row - matrix.row_indices]));
      },
      matrix.values);
}

void multiply_sparse(const VectorBatch& vectors, const MatrixView& matrix, const double* origin,
                     Eigen::Index first, VectorBatch& products) {
  using Sums = Eigen::Matrix<double, kVectorsPerPass, 1>;
  Sums totals = Sums::Zero();
  for (Eigen::Index i = 0; i < matrix.row_count; ++i) totals += vectors.col(i);
  for (Eigen::Index j = 0; j < products.cols(); ++j) {
    const Eigen::Index column = first + j;
    // Only a column without zeros can have a mean that is large enough to cause cancellation.
    const bool is_full =
        matrix.column_starts[column + 1] - matrix.column_starts[column] == matrix.row_count;
    const double shift = is_full ? origin[column] : 0;
    Sums sums = (shift - origin[column]) * totals;
    visit_entries(matrix, column, 0, matrix.row_count, [&](Eigen::Index row, double value) {
      sums += (value - shift) * vectors.col(row);
    });
    products.col(j) = sums;
  }
}

}  // namespace

void MatrixView::read_block(Eigen::Index row, Eigen::Index column, const double* origin,
                            Eigen::Ref<Eigen::MatrixXd> block) const {
  if (column_starts) {
    for (Eigen::Index j = 0; j < block.cols(); ++j) {
      block.col(j).setConstant(-origin[column + j]);
      visit_entries(*this, column + j, row, row + block.rows(),
                    [&](Eigen::Index index, double value) { block(index - row, j) += value; });
    }
    return;
  }
  const Eigen::Index block_row_count = is_row_major() && block.cols() > 1 ? 32 : block.rows();
  std::visit(
      [&](const auto* source) {
        for (Eigen::Index first_row = 0; first_row < block.rows(); first_row += block_row_count) {
          const Eigen::Index count = std::min(block_row_count, block.rows() - first_row);
          for (Eigen::Index j = 0; j < block.cols(); ++j) {
            const auto* input = source + (row + first_row) * row_stride +
                                get_stored_column(column + j) * column_stride;
            double* __restrict output = &block(first_row, j);
            const double shift = origin[column + j];
            for (Eigen::Index i = 0; i < count; ++i) output[i] = input[i * row_stride] - shift;
          }
        }
      },
      values);
}

void multiply(const VectorBatch& vectors, const MatrixView& matrix, const double* origin,
              Eigen::Index first, VectorBatch& products) {
  if (matrix.column_starts) return multiply_sparse(vectors, matrix, origin, first, products);
  // Few rows per block keep the number of memory streams within the hardware prefetcher's limit.
  const Eigen::Index block_row_count = matrix.is_row_major() ? 16 : matrix.row_count;
  products.setZero();
  std::visit(
      [&](const auto* values) {
        for (Eigen::Index first_row = 0; first_row < matrix.row_count;
             first_row += block_row_count) {
          const auto process_tile = [&]<int kColumnCount>(Eigen::Index j) {
            multiply_tile<kColumnCount>(
                vectors.col(first_row).data(),
                values + first_row * matrix.row_stride +
                    matrix.get_stored_column(first + j) * matrix.column_stride,
                matrix, std::min(block_row_count, matrix.row_count - first_row), origin + first + j,
                products.col(j).data());
          };
          for (Eigen::Index j = 0; j < products.cols();) {
            const bool is_contiguous = j + kBlockColumnCount <= products.cols() &&
                                       matrix.get_stored_column(first + j + kBlockColumnCount - 1) <
                                           matrix.get_stored_column(first + j) + kBlockColumnCount;
            if (is_contiguous)
              process_tile.template operator()<kBlockColumnCount>(j);
            else
              process_tile.template operator()<1>(j);
            j += is_contiguous ? kBlockColumnCount : 1;
          }
        }
      },
      matrix.values);
}

}  // namespace bmakit
