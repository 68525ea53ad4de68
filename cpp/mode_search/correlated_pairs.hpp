// Finds correlated columns: exactly up to a few thousand columns, and from sign sketches above
// that.
#pragma once

#include <functional>
#include <vector>

#include "core/cancellation_token.hpp"
#include "linalg/design.hpp"

namespace bmakit {

// Single precision is sufficient to select candidates.
inline constexpr int kMaxCorrelationMatrixSize = 4200;
Eigen::MatrixXf compute_correlation_matrix(const Design& design,
                                           const CancellationToken& cancellation_token);

// Fills `block` with the unit-norm columns from `first` on.
void read_normalized_columns(const Design& design, int first, Eigen::Ref<Eigen::MatrixXf> block);

// Takes two columns and an estimate of their |correlation|. A pair can occur more than once.
using PairVisitor = std::function<void(int a, int b, double abs_correlation)>;

// Compares all pairs of sketches up to this column count, and only hash collisions above it. A
// supplied Gram matrix lists its neighbours instead.
inline constexpr int kMaxAllPairsColumnCount = 25'000;
void visit_sketched_pairs(const Design& design, double threshold,
                          const CancellationToken& cancellation_token, const PairVisitor& visit);

// The connected components of |correlation| > threshold that have at least two columns, which the
// paper's group move toggles (Appendix F.1).
std::vector<std::vector<int>> find_correlated_groups(const Design& design, double threshold,
                                                     const CancellationToken& cancellation_token);

}  // namespace bmakit
