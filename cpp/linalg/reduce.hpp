// Reduces blocks of rows to sufficient statistics.
#pragma once

#include <Eigen/Core>

#include "core/cancellation_token.hpp"
#include "linalg/matrix_view.hpp"

namespace bmakit {

using Block = Eigen::Ref<const Eigen::MatrixXd>;
using Vector = Eigen::Ref<const Eigen::VectorXd>;

// For each column x, with d = x - origin: the sums of weights·d, weights·d² and response·d.
Eigen::MatrixXd compute_column_sums(const MatrixView& matrix, const Vector& origin,
                                    const Vector& weights, const Vector& response);

void write_cross_products(const Block& block, Eigen::Ref<Eigen::MatrixXd> products);

// The square R of a QR decomposition.
Eigen::MatrixXd compute_r_factor(const Block& block, const CancellationToken* token = nullptr);

// Of [X y] - origin: the weighted means, and R with R'R the weighted cross-products about them.
struct Reduction {
  Eigen::VectorXd offset;
  Eigen::MatrixXd r_factor;
};
Reduction reduce_rows(const MatrixView& matrix, const Vector& response, const Vector& origin,
                      const Vector& weights, const CancellationToken* token = nullptr);

// Whether every column of `r_factor` has a small variance inflation factor.
bool is_well_conditioned(const Block& r_factor);

}  // namespace bmakit
