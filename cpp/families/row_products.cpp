#include "families/row_products.hpp"

#include <algorithm>

namespace bmakit {
namespace {

constexpr int kTileSize = 3;
// A block of every column fits in the first-level cache, unless that would make it too short.
constexpr int kBlockValueCount = 3300, kMinBlockRowCount = 256;

struct ProductBlock {
  ColumnPointers columns;
  const double *weights, *scores;
  int begin, end;
  SmallMatrix& products;
  double* gradient;

  // A diagonal tile also computes the gradient.
  template <int kHeight, int kWidth, bool kIsDiagonal>
  void add_tile(int top, int left) const {
    Vec sums[kHeight][kWidth] = {}, score_sums[kHeight] = {};
    const double *top_columns[kHeight], *left_columns[kWidth];
    std::copy_n(&columns[top], kHeight, top_columns);
    std::copy_n(&columns[left], kWidth, left_columns);
    for (std::ptrdiff_t i = begin; i < end; i += kLanes) {
      const Vec weight = simd::load(weights + i);
      Vec weighted[kHeight];
      BMAKIT_UNROLL for (int a = 0; a < kHeight; ++a) {
        const Vec value = simd::load(top_columns[a] + i);
        weighted[a] = weight * value;
        if (kIsDiagonal) score_sums[a] += value * simd::load(scores + i);
      }
      BMAKIT_UNROLL for (int b = 0; b < kWidth; ++b) {
        const Vec value = simd::load((kIsDiagonal ? top_columns[b] : left_columns[b]) + i);
        BMAKIT_UNROLL for (int a = kIsDiagonal ? b : 0; a < kHeight; ++a) sums[a][b] +=
            weighted[a] * value;
      }
    }
    BMAKIT_UNROLL for (int a = 0; a < kHeight; ++a) {
      if (kIsDiagonal) gradient[top + a] += simd::sum(score_sums[a]);
      BMAKIT_UNROLL for (int b = 0; b < (kIsDiagonal ? a + 1 : kWidth); ++b)
          products[top + a][left + b] += simd::sum(sums[a][b]);
    }
  }

  template <int kHeight>
  void add_tile_row(int top) const {
    int left = 0;
    for (; left + kTileSize <= top; left += kTileSize)
      add_tile<kHeight, kTileSize, false>(top, left);
    if (top - left == 2) add_tile<kHeight, 2, false>(top, left);
    if (top - left == 1) add_tile<kHeight, 1, false>(top, left);
    add_tile<kHeight, kHeight, true>(top, top);
  }
};

template <int kVectorCount>
BMAKIT_INLINE void combine_rows(ColumnPointers columns, const double* coefficients,
                                const double* base, int first_row, double* result) {
  Vec sums[kVectorCount];
  BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) sums[v] =
      base ? simd::load(base + first_row + v * kLanes) : Vec{};
  for (std::size_t j = 0; j < columns.size(); ++j) {
    const double* const column = columns[j] + first_row;
    BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) sums[v] +=
        coefficients[j] * simd::load(column + v * kLanes);
  }
  BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v)
      simd::store(result + first_row + v * kLanes, sums[v]);
}

}  // namespace

void combine_columns(ColumnPointers columns, const double* coefficients, const double* base,
                     int padded_count, double* result) {
  int i = 0;
  for (; i + 8 * kLanes <= padded_count; i += 8 * kLanes)
    combine_rows<8>(columns, coefficients, base, i, result);
  for (; i < padded_count; i += kLanes) combine_rows<1>(columns, coefficients, base, i, result);
}

void add_weighted_products(ColumnPointers columns, int first, const Doubles& weights,
                           const Doubles& scores, SmallMatrix& products, double* gradient) {
  const int count = static_cast<int>(columns.size()), row_count = static_cast<int>(weights.size());
  const int block_count =
      1 + row_count / std::max(kBlockValueCount / (count + 2), kMinBlockRowCount);
  const int block_length = round_up(round_up(row_count, block_count) / block_count);
  for (int begin = 0; begin < row_count; begin += block_length) {
    const int end = std::min(begin + block_length, row_count);
    const ProductBlock block{columns, weights.data(), scores.data(), begin,
                             end,     products,       gradient};
    int top = first;
    for (; top + kTileSize <= count; top += kTileSize) block.add_tile_row<kTileSize>(top);
    if (count - top == 2) block.add_tile_row<2>(top);
    if (count - top == 1) block.add_tile_row<1>(top);
  }
}

double compute_dot_product(const double* column, const Doubles& values) {
  using Vector = Eigen::Map<const Eigen::VectorXd>;
  return Vector(column, std::ssize(values)).dot(Vector(values.data(), std::ssize(values)));
}

}  // namespace bmakit
