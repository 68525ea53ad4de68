// Stepwise least squares on correlation matrices. It only proposes models, so it ignores the
// priors.
#pragma once

#include <Eigen/Core>
#include <functional>
#include <vector>

#include "core/cancellation_token.hpp"

namespace bmakit {

// Forward selection by an incremental Cholesky factorisation.
class ForwardSelection {
 public:
  ForwardSelection(int column_count, int capacity) : factor_(column_count, capacity) {}

  // `correlations` are those of the columns with the target.
  void reset(const Eigen::Ref<const Eigen::VectorXf>& correlations);
  void exclude(int column) { pivots_[column] = -1; }
  bool is_available(int column) const { return pivots_[column] > kMinPivot; }

  // Updates `get_gains`, and returns the column with the largest, or -1 if none is available.
  int find_best_column();
  // The reduction of the RSS by each column.
  const Eigen::ArrayXf& get_gains() const { return gains_; }

  // `correlations` are those of all columns with `column`.
  void add(int column, const Eigen::Ref<const Eigen::VectorXf>& correlations);

  const std::vector<int>& get_selected() const { return selected_; }
  bool is_full() const { return std::ssize(selected_) == factor_.cols(); }
  float get_rss() const { return rss_; }
  std::vector<double> compute_coefficients() const;

 private:
  static constexpr float kMinPivot = 2e-5F;

  Eigen::MatrixXf factor_;
  Eigen::ArrayXf products_, pivots_, gains_;
  std::vector<int> selected_;
  std::vector<float> projections_;
  float rss_ = 1;
};

// Nested models: the first k of `columns` leave `rss[k]`, relative to the target's sum of squares.
struct NestedModels {
  std::vector<int> columns;
  std::vector<double> rss;
};

// The regression of a unit-norm target on `columns`, with a ridge that makes it nonsingular.
class BackwardElimination {
 public:
  // Takes each remaining column's increase of the RSS, which is infinite once it is removed.
  // Returns the position of the one to remove, or -1 to stop.
  using Selector = std::function<int(const Eigen::ArrayXd& losses)>;

  BackwardElimination(std::vector<int> columns, Eigen::MatrixXd correlations,
                      const Eigen::VectorXd& target_correlations, double ridge);

  Eigen::ArrayXd get_variance_inflation() const { return inverse_.diagonal(); }

  // Removes the column with the smallest loss, until none remains.
  NestedModels run_greedy(const CancellationToken& cancellation_token) const;
  // Returns the remaining columns, and the RSS before each removal and at the end.
  NestedModels run(const Selector& select, std::vector<int>& removed,
                   const CancellationToken& cancellation_token) const;

 private:
  std::vector<int> columns_;
  Eigen::MatrixXd inverse_;
  Eigen::ArrayXd coefficients_;
  double rss_;
};

}  // namespace bmakit
