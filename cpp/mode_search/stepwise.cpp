#include "mode_search/stepwise.hpp"

#include <Eigen/Cholesky>
#include <algorithm>

#include "core/simd.hpp"

namespace bmakit {

void ForwardSelection::reset(const Eigen::Ref<const Eigen::VectorXf>& correlations) {
  products_ = correlations;
  pivots_.setOnes(correlations.size());
  selected_.clear();
  projections_.clear();
  rss_ = 1;
}

int ForwardSelection::find_best_column() {
  // The last factor is 0 or 1. Unlike `select`, it is vectorised.
  gains_ = products_.square() / pivots_.max(kMinPivot) *
           ((pivots_ - kMinPivot) * 1e20F).max(0.0F).min(1.0F);
  const float max_gain = gains_.maxCoeff();
  const float* const gains = gains_.data();
  return max_gain > 0 ? static_cast<int>(std::find(gains, gains + gains_.size(), max_gain) - gains)
                      : -1;
}

void ForwardSelection::add(int column, const Eigen::Ref<const Eigen::VectorXf>& correlations) {
  const Eigen::Index size = std::ssize(selected_);
  const float scale = 1 / std::sqrt(pivots_[column]), projection = products_[column] * scale;
  auto next = factor_.col(size);
  next = correlations;
  next.noalias() -= factor_.leftCols(size) * factor_.row(column).head(size).transpose();
  next *= scale;
  products_ -= projection * next.array();
  pivots_ -= next.array().square();
  exclude(column);
  rss_ -= projection * projection;
  selected_.push_back(column);
  projections_.push_back(projection);
}

std::vector<double> ForwardSelection::compute_coefficients() const {
  std::vector<double> coefficients(projections_.begin(), projections_.end());
  for (int i = static_cast<int>(selected_.size()) - 1; i >= 0; --i) {
    coefficients[i] /= factor_(selected_[i], i);
    for (int j = 0; j < i; ++j) coefficients[j] -= factor_(selected_[i], j) * coefficients[i];
  }
  return coefficients;
}

BackwardElimination::BackwardElimination(std::vector<int> columns, Eigen::MatrixXd correlations,
                                         const Eigen::VectorXd& target_correlations, double ridge)
    : columns_(std::move(columns)) {
  correlations.diagonal().array() += ridge;
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> cholesky(correlations);
  inverse_ = cholesky.solve(Eigen::MatrixXd::Identity(correlations.rows(), correlations.cols()));
  coefficients_ = inverse_ * target_correlations;
  rss_ = std::max(1 - target_correlations.dot(coefficients_.matrix()), ridge * 1e-3);
}

// The rank-one downdates of the inverse are applied in blocks, as one matrix product.
NestedModels BackwardElimination::run(const Selector& select, std::vector<int>& removed,
                                      const CancellationToken& cancellation_token) const {
  constexpr int kBlockSize = 48;
  NestedModels remaining{columns_, {rss_}};
  Eigen::MatrixXd inverse = inverse_, downdates;
  Eigen::ArrayXd coefficients = coefficients_;
  for (bool is_finished = false; !is_finished;) {
    cancellation_token.throw_if_cancelled();
    const int count = static_cast<int>(remaining.columns.size());
    Eigen::ArrayXd diagonal = inverse.diagonal(), penalties = Eigen::ArrayXd::Zero(count), losses;
    downdates.resize(count, std::min(kBlockSize, count));
    is_finished = count <= kBlockSize;
    for (int step = 0; step < downdates.cols(); ++step) {
      diagonal = diagonal.max(1e-3);  // its true value is at least 1 / (1 + ridge)
      losses = coefficients.square() / diagonal + penalties;
      const int position = select(losses);
      if (position < 0) {
        is_finished = true;
        break;
      }
      const double scale = 1 / std::sqrt(diagonal[position]);
      auto downdate = downdates.col(step);
      downdate = inverse.col(position);
      downdate.noalias() -=
          downdates.leftCols(step) * downdates.row(position).head(step).transpose();
      downdate *= scale;
      const double projection = coefficients[position] * scale;
      coefficients -= projection * downdate.array();
      diagonal -= downdate.array().square();
      remaining.rss.push_back(remaining.rss.back() + losses[position]);
      removed.push_back(remaining.columns[position]);
      penalties[position] = kInfinity;
    }
    std::vector<int> positions;
    for (int i = 0; i < count; ++i) {
      if (penalties[i] > 0) continue;
      remaining.columns[positions.size()] = remaining.columns[i];
      positions.push_back(i);
    }
    remaining.columns.resize(positions.size());
    if (is_finished) break;
    coefficients = coefficients(positions).eval();
    downdates = downdates(positions, Eigen::all).eval();
    inverse = inverse(positions, positions).eval();
    inverse.noalias() -= downdates * downdates.transpose();
  }
  return remaining;
}

NestedModels BackwardElimination::run_greedy(const CancellationToken& cancellation_token) const {
  const auto find_smallest = [](const Eigen::ArrayXd& losses) {
    return static_cast<int>(std::ranges::min_element(losses) - losses.begin());
  };
  NestedModels path;
  path.rss = run(find_smallest, path.columns, cancellation_token).rss;
  std::ranges::reverse(path.columns);
  std::ranges::reverse(path.rss);
  return path;
}

}  // namespace bmakit
