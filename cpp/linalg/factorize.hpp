// The dense decompositions, compiled once.
#pragma once

#include <Eigen/Core>

namespace bmakit {

// Replaces `matrix` by Q'·matrix, where Q triangularises its first `column_count` columns.
void apply_householder_qr(Eigen::MatrixXd& matrix, Eigen::Index column_count);

// upper⁻¹ · right_hand_side
Eigen::MatrixXd solve_upper(const Eigen::Ref<const Eigen::MatrixXd>& upper,
                            Eigen::MatrixXd right_hand_side);

Eigen::MatrixXd invert_upper(const Eigen::Ref<const Eigen::MatrixXd>& upper);

}  // namespace bmakit
