// The near-dependencies among a design's columns, across which single flips rarely move.
#pragma once

#include <vector>

#include "mode_search/correlated_pairs.hpp"
#include "mode_search/stepwise.hpp"

namespace bmakit {

struct CorrelationStructure {
  static constexpr double kCollinearVariance = 1e-2;

  struct Pair {
    int a, b;
    double gram;
  };

  // The combination of unit-norm `columns` with these `weights` has squared norm `variance`.
  struct Dependency {
    std::vector<int> columns;
    std::vector<double> weights;
    double variance;
  };

  // `row_count` is the sample size, which an R factor does not show.
  CorrelationStructure(const Design& design, int row_count,
                       const CancellationToken& cancellation_token);

  std::vector<bool> is_collinear;  // a few other columns leave less than kCollinearVariance of it
  Eigen::MatrixXf correlations;    // empty above kMaxCorrelationMatrixSize columns
  std::vector<Pair> pairs;         // each column's nearest strongly correlated neighbours
  std::vector<Dependency> dependencies;  // of three or more columns
  NestedModels backward_path;            // from the full model, if that can be fitted
  std::vector<int> inflated_columns;     // those with a very high variance inflation in it
};

// The regression of the response on `columns`, in double precision.
BackwardElimination create_backward_elimination(const Design& design, std::vector<int> columns);

}  // namespace bmakit
