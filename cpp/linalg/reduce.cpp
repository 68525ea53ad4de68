#include "linalg/reduce.hpp"

#include <Eigen/Cholesky>

#include "linalg/factorize.hpp"

namespace bmakit {

Eigen::MatrixXd compute_column_sums(const MatrixView& matrix, const Vector& origin,
                                    const Vector& weights, const Vector& response) {
  Eigen::MatrixXd sums = Eigen::MatrixXd::Zero(matrix.column_count, 3);
  if (!matrix.is_row_major() || matrix.column_indices) {
    Eigen::VectorXd column(matrix.row_count);
    for (Eigen::Index j = 0; j < matrix.column_count; ++j) {
      matrix.read_block(0, j, origin.data(), column);
      sums.row(j) << column.dot(weights), column.cwiseAbs2().dot(weights), column.dot(response);
    }
    return sums;
  }
  std::visit(
      [&](const auto* row) {
        double* __restrict total = &sums(0, 0);
        double* __restrict squares = &sums(0, 1);
        double* __restrict products = &sums(0, 2);
        const double* __restrict shifts = origin.data();
        for (Eigen::Index i = 0; i < matrix.row_count; ++i, row += matrix.row_stride) {
          const double weight = weights[i], y = response[i];
          for (Eigen::Index j = 0; j < matrix.column_count; ++j) {
            const double shifted = row[j * matrix.column_stride] - shifts[j];
            total[j] += weight * shifted;
            squares[j] += weight * shifted * shifted;
            products[j] += shifted * y;
          }
        }
      },
      matrix.values);
  return sums;
}

void write_cross_products(const Block& block, Eigen::Ref<Eigen::MatrixXd> products) {
  products.setZero();
  products.selfadjointView<Eigen::Lower>().rankUpdate(block.transpose());
  products.triangularView<Eigen::StrictlyUpper>() = products.transpose();
}

Eigen::MatrixXd compute_r_factor(const Block& block, const CancellationToken* token) {
  constexpr Eigen::Index kMaxSingleStepColumnCount = 512, kStepColumnCount = 96;
  Eigen::MatrixXd work = Eigen::MatrixXd::Zero(std::max(block.rows(), block.cols()), block.cols());
  work.topRows(block.rows()) = block;
  Eigen::MatrixXd r_factor = Eigen::MatrixXd::Zero(block.cols(), block.cols());
  // A wide matrix is factorised in steps, so that `token` is checked between them.
  while (work.cols() > kMaxSingleStepColumnCount) {
    if (token) token->throw_if_cancelled();
    apply_householder_qr(work, kStepColumnCount);
    const Eigen::Index first = block.cols() - work.cols();
    r_factor.block(first, first, kStepColumnCount, work.cols()) = work.topRows(kStepColumnCount);
    work = work.bottomRightCorner(work.rows() - kStepColumnCount, work.cols() - kStepColumnCount)
               .eval();
  }
  apply_householder_qr(work, work.cols());
  r_factor.bottomRightCorner(work.cols(), work.cols()) = work.topRows(work.cols());
  return r_factor;
}

bool is_well_conditioned(const Block& r_factor) {
  constexpr double kMaxInflation = 1e4;
  const Eigen::MatrixXd inverse = invert_upper(r_factor);
  return (inverse.rowwise().squaredNorm().array() *
              r_factor.colwise().squaredNorm().transpose().array() <
          kMaxInflation)
      .all();
}

// Uses the Cholesky factor of the Gram matrix if it is well conditioned, and otherwise QR.
Reduction reduce_rows(const MatrixView& matrix, const Vector& response, const Vector& origin,
                      const Vector& weights, const CancellationToken* token) {
  const Eigen::Index last = matrix.column_count, column_count = last + 1;
  Eigen::VectorXd offset(column_count);
  offset << compute_column_sums(matrix, origin, weights, response).col(0),
      weights.dot((response.array() - origin[last]).matrix());
  // The copy is aligned. Eigen's order of summation would otherwise depend on the address.
  offset /= Eigen::VectorXd(weights).sum();

  const Eigen::Index block_row_count =
      std::max<Eigen::Index>(std::min<Eigen::Index>(4 * column_count, 1024), 32768 / column_count);
  const Eigen::ArrayXd row_scales = weights.array().sqrt();
  Eigen::MatrixXd block;
  const auto read_block = [&](Eigen::Index first_row, Eigen::Index row_count) {
    if (token) token->throw_if_cancelled();
    block.resize(std::min(row_count, matrix.row_count - first_row), column_count);
    matrix.read_block(first_row, 0, origin.data(), block.leftCols(last));
    block.col(last) = response.segment(first_row, block.rows()).array() - origin[last];
    for (Eigen::Index j = 0; j < column_count; ++j)
      block.col(j) =
          (block.col(j).array() - offset[j]) * row_scales.segment(first_row, block.rows());
  };

  Eigen::MatrixXd gram = Eigen::MatrixXd::Zero(column_count, column_count);
  for (Eigen::Index first_row = 0; first_row < matrix.row_count; first_row += block_row_count) {
    read_block(first_row, block_row_count);
    gram.selfadjointView<Eigen::Lower>().rankUpdate(block.transpose());
  }
  // A column that is constant in these rows, as dummies often are, does not require QR.
  const Eigen::VectorXd constant = (gram.diagonal().array() == 0).cast<double>();
  gram.diagonal() += constant;
  const Eigen::LLT<Eigen::MatrixXd> cholesky(gram);
  Eigen::MatrixXd r_factor = cholesky.matrixU();
  if (!gram.allFinite() || (cholesky.info() == Eigen::Success && is_well_conditioned(r_factor))) {
    r_factor.diagonal() -= constant;
    return {offset, r_factor};
  }

  r_factor.resize(0, column_count);
  for (Eigen::Index first_row = 0; first_row < matrix.row_count; first_row += block.rows()) {
    read_block(first_row, std::max(block_row_count, 4 * column_count));
    Eigen::MatrixXd stacked(r_factor.rows() + block.rows(), column_count);
    stacked << r_factor, block;
    r_factor = compute_r_factor(stacked, token);
  }
  return {offset, r_factor};
}

}  // namespace bmakit
