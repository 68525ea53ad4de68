#include "special/gauss_rule.hpp"

#include <Eigen/Eigenvalues>

namespace bmakit {

// Lanczos's recurrence gives the Jacobi matrix, whose eigenvalues are the nodes (Golub and Welsch).
WeightedNodes compute_gauss_rule(const WeightedNodes& nodes, double tolerance,
                                 const std::function<double(int)>& get_coefficient_ratio) {
  constexpr int kMaxNodeCount = 12;
  using Jacobi = Eigen::Matrix<double, -1, -1, 0, kMaxNodeCount, kMaxNodeCount>;
  const Eigen::Index count = std::ssize(nodes);
  Eigen::ArrayXd weights(count), values(count);
  for (Eigen::Index i = 0; i < count; ++i) std::tie(weights[i], values[i]) = nodes[i];
  const double mean = (weights * values).sum();
  values /= mean;
  Eigen::ArrayXd current = Eigen::ArrayXd::Ones(count), previous = Eigen::ArrayXd::Zero(count);
  Eigen::Vector<double, kMaxNodeCount> diagonal, off_diagonal;
  double error = 1, norm = 0;
  for (int size = 1; size <= std::min<Eigen::Index>(kMaxNodeCount, count / 2); ++size) {
    diagonal[size - 1] = (weights * values * current.square()).sum();
    previous = (values - diagonal[size - 1]) * current - norm * previous;
    previous.swap(current);
    off_diagonal[size - 1] = norm = std::sqrt((weights * current.square()).sum());
    error *= (norm * mean) * (norm * mean) * get_coefficient_ratio(size);
    if (error <= tolerance) {
      Eigen::SelfAdjointEigenSolver<Jacobi> solver;
      solver.computeFromTridiagonal(diagonal.head(size), off_diagonal.head(size - 1));
      WeightedNodes rule;
      for (int i = 0; i < size; ++i)
        rule.emplace_back(std::pow(solver.eigenvectors()(0, i), 2), solver.eigenvalues()[i] * mean);
      return rule;
    }
    current /= norm;
  }
  return nodes;
}

}  // namespace bmakit
