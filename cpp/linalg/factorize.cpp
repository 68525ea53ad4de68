#include "linalg/factorize.hpp"

#include <Eigen/QR>

namespace bmakit {

void apply_householder_qr(Eigen::MatrixXd& matrix, Eigen::Index column_count) {
  if (column_count == 0) return;
  Eigen::Ref<Eigen::MatrixXd> left = matrix.leftCols(column_count);
  const Eigen::HouseholderQR<Eigen::Ref<Eigen::MatrixXd>> qr(left);
  if (column_count < matrix.cols()) {
    matrix.rightCols(matrix.cols() - column_count).applyOnTheLeft(qr.householderQ().adjoint());
  }
  left.triangularView<Eigen::StrictlyLower>().setZero();
}

Eigen::MatrixXd solve_upper(const Eigen::Ref<const Eigen::MatrixXd>& upper,
                            Eigen::MatrixXd right_hand_side) {
  if (right_hand_side.size() > 0)
    upper.triangularView<Eigen::Upper>().solveInPlace(right_hand_side);
  return right_hand_side;
}

// By blocks, which takes a third of the operations of a solve with the identity.
Eigen::MatrixXd invert_upper(const Eigen::Ref<const Eigen::MatrixXd>& upper) {
  constexpr Eigen::Index kBlockSize = 96;
  const Eigen::Index size = upper.rows();
  Eigen::MatrixXd inverse = Eigen::MatrixXd::Identity(size, size);
  for (Eigen::Index first = 0; first < size; first += kBlockSize) {
    const Eigen::Index end = std::min(first + kBlockSize, size);
    inverse.block(0, first, end, end - first) =
        solve_upper(upper.topLeftCorner(end, end), inverse.block(0, first, end, end - first));
  }
  return inverse;
}

}  // namespace bmakit
