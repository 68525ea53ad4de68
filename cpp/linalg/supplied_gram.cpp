#include "linalg/supplied_gram.hpp"

#include <algorithm>
#include <stdexcept>

namespace bmakit {
namespace {

constexpr int kNeighbourCount = 16, kChunkLength = 32;
constexpr double kMinNeighbourCorrelation = 0.1;

// Starts near `column`, where correlations are usually highest, so that later chunks are skipped.
void find_neighbours(const Eigen::VectorXd& correlations, int column, int* neighbours) {
  const int length = static_cast<int>(correlations.size());
  const int chunk_count = (length + kChunkLength - 1) / kChunkLength;
  double threshold = kMinNeighbourCorrelation;
  int count = 0;
  for (int step = 0; step < chunk_count; ++step) {
    const int start = (column / kChunkLength + step) % chunk_count * kChunkLength;
    const int end = std::min(start + kChunkLength, length);
    if (correlations.segment(start, end - start).cwiseAbs().maxCoeff() <= threshold) continue;
    for (int other = start; other < end; ++other) {
      const double value = std::abs(correlations[other]);
      if (!(value > threshold) || other == column) continue;
      count = std::min(count + 1, kNeighbourCount);
      int rank = count - 1;
      for (; rank > 0 && std::abs(correlations[neighbours[rank - 1]]) < value; --rank)
        neighbours[rank] = neighbours[rank - 1];
      neighbours[rank] = other;
      if (count == kNeighbourCount) threshold = std::abs(correlations[neighbours[count - 1]]);
    }
  }
}

}  // namespace

void SuppliedGram::read_row(int column, double* output) const {
  std::visit(
      [&](const auto* values) {
        const auto* const input = values + column * matrix.column_stride;
        const double* const row_scales = scales.data();
        const double scale = scales[column];
        const Eigen::Index stride = matrix.row_stride, length = scales.size();
        if (stride == 1) {
          for (Eigen::Index i = 0; i < length; ++i) output[i] = input[i] * (scale * row_scales[i]);
        } else {
          for (Eigen::Index i = 0; i < length; ++i)
            output[i] = input[i * stride] * (scale * row_scales[i]);
        }
      },
      matrix.values);
}

GramScan scan_gram(const SuppliedGram& gram, const Eigen::VectorXd& probe, int first, int count) {
  const Eigen::Index length = gram.scales.size();
  if (probe.size() != length || first < 0 || count < 0 || first + count > length)
    throw std::invalid_argument("probe, first and count must match the size of gram");
  GramScan scan{NeighbourTable::Constant(count, kNeighbourCount, -1),
                Eigen::VectorXd::Zero(length)};
  Eigen::VectorXd row(length);
  for (int column = first; column < first + count; ++column) {
    gram.read_row(column, row.data());
    scan.asymmetry += probe[column] * row;
    scan.asymmetry[column] -= probe.dot(row);
    find_neighbours(row, column, scan.neighbours.row(column - first).data());
  }
  return scan;
}

}  // namespace bmakit
