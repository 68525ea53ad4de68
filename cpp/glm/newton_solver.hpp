// Finds a model's posterior mode under a normal prior, or its maximum-likelihood fit. Each fit
// starts at the optimum of the previous fit's quadratic approximation.
#pragma once

#include <functional>

#include "core/archive.hpp"
#include "glm/regression_data.hpp"

namespace bmakit {

// The log density of the log precision t is slope · t - scale · exp(power · t).
struct PrecisionPrior {
  double slope = 0, scale = 0, power = 1;
};

// The null model's fit, which is the initial value of a cold start.
struct NullFit {
  std::vector<double> parameters;
  double objective = -kInfinity;
};

struct NormalComponent {
  double weight = 1;
  Eigen::VectorXd mean;
  Eigen::MatrixXd covariance;
};

class NewtonSolver {
 public:
  enum class Status { kConverged, kStoppedEarly, kDiverged };
  // Given a bound on the error of the objective, whether the current estimate is accurate enough.
  using StopEarly = std::function<bool(double error)>;

  // `data` and `null_fit` must outlive the solver.
  NewtonSolver(const RegressionData& data, PrecisionPrior precision_prior, const NullFit& null_fit);

  // The coefficients are N(0, 1 / ridge), or flat if `ridge` is zero.
  Status fit_model(Columns model, double ridge, const StopEarly& stop_early = {});

  // Replaces the information at the mode by its expectation. Fails if that is singular.
  bool use_expected_information();

  // Whether a column of the last model has a variance inflation above `kSingularInflation`.
  bool has_singular_column();

  // The rest describe the last fit. The objective omits the priors' normalising constants.
  double get_objective() const { return objective_ + 0.5 * decrement_; }
  double get_parameter(int index) const { return point_[index] + step_[index]; }
  int get_parameter_count() const { return static_cast<int>(point_.size()); }
  const SmallMatrix& get_factor() const { return factor_; }  // of the negative Hessian
  double compute_max_information() const;                    // over the coefficients
  const RowDerivatives& get_rows() const { return rows_; }
  const Doubles& get_predictors() const { return predictors_; }

  // The normal approximation. The skewness correction is Theorem 2 of the paper.
  void compute_posterior(bool corrects_skewness, NormalComponent& result);

  void archive(Archive& archive);

 private:
  bool try_warm_start(Columns model);
  void start_cold(Columns model);
  Status iterate(const StopEarly& stop_early);
  bool search_line();
  double compute_max_predictor_step();

  void evaluate_point(Information kind);
  void compute_information();
  void add_linear_information(int first);
  bool compute_step(bool forces_concavity);
  Eigen::VectorXd compute_trace_gradient(const Eigen::MatrixXd& covariance);

  int get_linear_count() const { return static_cast<int>(columns_.size()); }
  double get_log_precision() const { return family_.traits.has_precision ? point_.back() : 0; }

  const RegressionData& data_;
  const Family& family_;
  const PrecisionPrior precision_prior_;
  const NullFit& null_fit_;
  const int first_coefficient_;
  ColumnCache column_cache_;

  // The warm start. The other members can be recomputed from it.
  std::vector<int> model_;
  std::vector<double> point_;
  Information kind_ = Information::kObserved;
  bool has_warm_start_ = false, is_information_stale_ = false;

  double ridge_ = 0, objective_ = 0, decrement_ = 0;
  std::vector<const double*> columns_;
  Doubles predictors_, row_scratch_;
  RowDerivatives rows_;
  SmallMatrix information_, factor_;  // the first excludes the priors, as does `gradient_`
  std::vector<double> gradient_, step_;

  SmallMatrix matrix_scratch_;
  std::vector<double> previous_point_;
  std::vector<int> positions_;
  std::vector<Doubles> whitened_columns_;
  TraceGradient trace_gradient_;
};

}  // namespace bmakit
