#include "glm/newton_solver.hpp"

#include <algorithm>

#include "families/row_products.hpp"
#include "glm/small_cholesky.hpp"
#include "linalg/design.hpp"

namespace bmakit {
namespace {

constexpr int kMaxIterationCount = 500;
// On the Newton decrement divided by the total weight, which is the mean squared step in η.
constexpr double kSquaredStepTolerance = 1e-14, kQuadraticSquaredStep = 0.05;
// Under separation the decrement vanishes while some row's η keeps moving.
constexpr double kDivergedDecrement = 1e-10, kDivergedPredictorStep = 0.01;
constexpr double kMaxLogPrecision = 46, kMaxLogPrecisionStep = 2;
constexpr double kMinRelativePivot = 1e-14;

// Of the objective. Rounding η moves each row's term by its score, which is about √weight.
double estimate_rounding_error(double objective, const SmallMatrix& information) {
  return 1e-11 * std::abs(objective) + 1e-13 * std::sqrt(std::abs(information[0][0]));
}

}  // namespace

NewtonSolver::NewtonSolver(const RegressionData& data, PrecisionPrior precision_prior,
                           const NullFit& null_fit)
    : data_(data),
      family_(*data.family),
      precision_prior_(precision_prior),
      null_fit_(null_fit),
      first_coefficient_(family_.traits.has_intercept),
      column_cache_(data),
      predictors_(family_.padded_count),
      row_scratch_(family_.padded_count),
      rows_(family_.padded_count) {}

NewtonSolver::Status NewtonSolver::fit_model(Columns model, double ridge,
                                             const StopEarly& stop_early) {
  ridge_ = ridge;
  Status status = Status::kDiverged;
  if (has_warm_start_ && try_warm_start(model)) status = iterate(stop_early);
  if (status == Status::kDiverged) {
    start_cold(model);
    status = iterate(stop_early);
  }
  has_warm_start_ = status != Status::kDiverged && family_.traits.is_unimodal;
  is_information_stale_ = false;
  return status;
}

void NewtonSolver::start_cold(Columns model) {
  model_.assign(model.begin(), model.end());
  point_ = null_fit_.parameters;
  point_.insert(point_.begin() + first_coefficient_, model.size(), 0.0);
  column_cache_.load_columns(model_, columns_);
  evaluate_point(Information::kObserved);
}

// With the precision fixed, solves (H + ridge) θ = g + H θ₀ in the columns of `model`.
bool NewtonSolver::try_warm_start(Columns model) {
  if (is_information_stale_) {
    column_cache_.load_columns(model_, columns_);
    evaluate_point(kind_);
    compute_information();
  }
  const int old_count = get_linear_count();
  positions_.assign(first_coefficient_, 0);
  for (const int column : model) {
    const auto position = std::ranges::find(model_, column) - model_.begin();
    if (position == std::ssize(model_)) model_.push_back(column);
    positions_.push_back(first_coefficient_ + static_cast<int>(position));
  }
  if (const int union_count = first_coefficient_ + static_cast<int>(model_.size());
      union_count > old_count) {
    column_cache_.load_columns(model_, columns_);
    std::swap(information_, matrix_scratch_);
    information_.reset(union_count, union_count);
    for (int i = 0; i < old_count; ++i) std::copy_n(matrix_scratch_[i], i + 1, information_[i]);
    gradient_.resize(old_count);
    gradient_.resize(union_count);
    add_linear_information(old_count);
  }

  const auto get_entry = [&](int a, int b) { return information_[std::max(a, b)][std::min(a, b)]; };
  const int count = static_cast<int>(positions_.size());
  factor_.reset(count, count);
  step_.resize(count);
  for (int i = 0; i < count; ++i) {
    double value = gradient_[positions_[i]];
    for (int j = 0; j < old_count; ++j) value += get_entry(positions_[i], j) * point_[j];
    step_[i] = value;
    for (int j = 0; j <= i; ++j) factor_[i][j] = get_entry(positions_[i], positions_[j]);
    if (i >= first_coefficient_) factor_[i][i] += ridge_;
  }
  if (!factorize_lower(factor_, [](int, double pivot) { return pivot; })) return false;
  solve_factorized(factor_, step_.data());
  if (family_.traits.has_precision) step_.push_back(point_.back());
  point_ = step_;
  model_.assign(model.begin(), model.end());
  column_cache_.load_columns(model_, columns_);
  evaluate_point(Information::kObserved);
  return objective_ >= null_fit_.objective - 1;
}

NewtonSolver::Status NewtonSolver::iterate(const StopEarly& stop_early) {
  double previous_decrement = 0;
  for (int iteration = 0; iteration < kMaxIterationCount; ++iteration) {
    compute_information();
    const bool is_concave = compute_step(false);
    if (!is_concave) {
      evaluate_point(Information::kExpected);
      compute_information();
      if (!compute_step(true)) break;
    }
    if (point_.empty()) return Status::kConverged;
    if (get_log_precision() > kMaxLogPrecision) break;
    const double total_weight = std::clamp<double>(information_[0][0], 1, family_.row_count);
    const bool is_slow = decrement_ > 0.01 * previous_decrement;
    if (ridge_ == 0 && is_slow && decrement_ < kDivergedDecrement * total_weight &&
        compute_max_predictor_step() > kDivergedPredictorStep) {
      if (decrement_ < kDivergedDecrement) break;
    } else if (decrement_ < kSquaredStepTolerance * total_weight) {
      return Status::kConverged;
    }
    // Rounding error in the gradient, at extreme weights.
    if (iteration > 20 && decrement_ >= previous_decrement &&
        decrement_ < estimate_rounding_error(objective_, information_))
      return Status::kConverged;
    if (stop_early && is_concave && decrement_ < kQuadraticSquaredStep * total_weight &&
        stop_early(decrement_))
      return Status::kStoppedEarly;
    previous_decrement = decrement_;
    if (!search_line()) break;
  }
  decrement_ = 0;
  return Status::kDiverged;
}

bool NewtonSolver::search_line() {
  const double previous_objective = objective_;
  const double min_objective =
      objective_ - 1e-11 * family_.row_count - estimate_rounding_error(objective_, information_);
  previous_point_ = point_;
  double length =
      family_.traits.has_precision
          ? kMaxLogPrecisionStep / std::max(std::abs(step_.back()), kMaxLogPrecisionStep)
          : 1;
  for (int attempt = 0; attempt < 100; length *= ++attempt < 3 ? 0.5 : 0.125) {
    for (std::size_t i = 0; i < point_.size(); ++i)
      point_[i] = previous_point_[i] + length * step_[i];
    evaluate_point(Information::kObserved);
    if (objective_ >= min_objective + 1e-4 * length * decrement_) return true;
  }
  objective_ = previous_objective;
  return false;
}

double NewtonSolver::compute_max_information() const {
  double result = 0;
  for (int i = first_coefficient_; i < get_linear_count(); ++i)
    result = std::max(result, information_[i][i]);
  return result;
}

double NewtonSolver::compute_max_predictor_step() {
  combine_columns(columns_, step_.data(), nullptr, family_.padded_count, row_scratch_.data());
  return Eigen::Map<Eigen::VectorXd>(row_scratch_.data(), family_.row_count).cwiseAbs().maxCoeff();
}

void NewtonSolver::evaluate_point(Information kind) {
  kind_ = kind;
  combine_columns(columns_, point_.data(), data_.offsets.data(), family_.padded_count,
                  predictors_.data());
  const double t = get_log_precision();
  family_.evaluate_rows(predictors_, t, kind, rows_);
  objective_ = rows_.log_likelihood;
  for (int i = first_coefficient_; i < get_linear_count(); ++i)
    objective_ -= 0.5 * ridge_ * point_[i] * point_[i];
  if (family_.traits.has_precision) {
    objective_ +=
        precision_prior_.slope * t - precision_prior_.scale * std::exp(precision_prior_.power * t);
  }
}

void NewtonSolver::add_linear_information(int first) {
  add_weighted_products(columns_, first, rows_.weights, rows_.scores, information_,
                        gradient_.data());
  family_.correct_information(columns_, first, rows_, information_);
}

void NewtonSolver::compute_information() {
  const int count = get_parameter_count(), last = count - 1;
  information_.reset(count, count);
  gradient_.assign(count, 0);
  add_linear_information(0);
  if (!family_.traits.has_precision) return;
  gradient_[last] = rows_.precision_score;
  information_[last][last] = rows_.precision_information;
  for (int j = 0; j < last && kind_ == Information::kObserved; ++j)
    information_[last][j] = compute_dot_product(columns_[j], rows_.cross_weights);
}

bool NewtonSolver::compute_step(bool forces_concavity) {
  const int linear_count = get_linear_count();
  factor_ = information_;
  step_ = gradient_;
  for (int i = first_coefficient_; i < linear_count; ++i) {
    factor_[i][i] += ridge_;
    step_[i] -= ridge_ * point_[i];
  }
  if (family_.traits.has_precision) {
    const auto [slope, scale, power] = precision_prior_;
    const double term = scale * power * std::exp(power * point_.back());
    double& curvature = factor_[linear_count][linear_count];
    step_.back() += slope - term;
    curvature += power * term;
    if (forces_concavity) curvature = std::max(std::abs(curvature), std::abs(step_.back()));
  }
  // Where the information is semidefinite, only rounding error takes a pivot below the ridge.
  const bool is_semidefinite = family_.traits.is_canonical || kind_ == Information::kExpected;
  const auto adjust_pivot = [&](int i, double pivot) {
    if (ridge_ > 0 && is_semidefinite && i >= first_coefficient_ && i < linear_count)
      return std::max(pivot, ridge_);
    return pivot > kMinRelativePivot * information_[i][i] ? pivot : 0;
  };
  if (!factorize_lower(factor_, adjust_pivot)) return false;
  decrement_ = solve_factorized(factor_, step_.data());
  return decrement_ < kInfinity;
}

bool NewtonSolver::use_expected_information() {
  if (family_.traits.is_canonical) return true;
  // The observed information gave the more accurate step.
  previous_point_ = step_;
  const double decrement = decrement_;
  evaluate_point(Information::kExpected);
  compute_information();
  const bool is_nonsingular = compute_step(true);
  step_ = previous_point_;
  decrement_ = decrement;
  return is_nonsingular;
}

// From the unweighted columns, so that the result does not depend on the fit.
bool NewtonSolver::has_singular_column() {
  std::vector<const double*> columns{data_.ones.data()};
  columns.insert(columns.end(), columns_.begin() + first_coefficient_, columns_.end());
  const int count = static_cast<int>(columns.size());
  SmallMatrix gram, inverse;
  gram.reset(count, count);
  std::vector<double> sums(count);
  add_weighted_products(columns, 0, data_.ones, data_.ones, gram, sums.data());
  SmallMatrix factor = gram;
  if (!factorize_lower(factor, [](int, double pivot) { return pivot; })) return true;
  invert_factor(factor, inverse);
  for (int j = 1; j < count; ++j) {
    double variance = 0;
    for (int i = j; i < count; ++i) variance += inverse[i][j] * inverse[i][j];
    if (!(variance * gram[j][j] <= kSingularInflation)) return true;
  }
  return false;
}

void NewtonSolver::compute_posterior(bool corrects_skewness, NormalComponent& result) {
  const int count = get_parameter_count();
  invert_factor(factor_, matrix_scratch_);
  result.mean.resize(count);
  result.covariance.resize(count, count);
  for (int a = 0; a < count; ++a) {
    result.mean[a] = get_parameter(a);
    for (int b = 0; b <= a; ++b) {
      double sum = 0;
      for (int i = a; i < count; ++i) sum += matrix_scratch_[i][a] * matrix_scratch_[i][b];
      result.covariance(a, b) = result.covariance(b, a) = sum;
    }
  }
  if (!corrects_skewness || count == 0 || kind_ != Information::kObserved) return;
  const Eigen::VectorXd gradient = compute_trace_gradient(result.covariance);
  Eigen::VectorXd shift = -0.5 * result.covariance.lazyProduct(gradient);
  // The mean of a unimodal distribution is within √3 SDs of its mode (Johnson and Rogers 1951).
  const double max_squared_shift =
      (shift.array().square() / result.covariance.diagonal().array()).maxCoeff();
  result.mean += shift * std::sqrt(3 / std::max(max_squared_shift, 3.0));
}

// The gradient of tr(VH) with V fixed. `matrix_scratch_` holds the inverse of the factor.
Eigen::VectorXd NewtonSolver::compute_trace_gradient(const Eigen::MatrixXd& covariance) {
  const int count = get_parameter_count(), linear_count = get_linear_count();
  const int length = family_.padded_count;
  TraceGradient& trace = trace_gradient_;
  trace.variances.assign(length, 0);
  trace.by_row.resize(length);
  if (std::ssize(whitened_columns_) < count) whitened_columns_.resize(count, Doubles(length));
  std::vector<const double*> whitened;
  for (int a = 0; a < count; ++a) {
    double* const column = whitened_columns_[a].data();
    combine_columns(ColumnPointers(columns_).first(std::min(a + 1, linear_count)),
                    matrix_scratch_[a], nullptr, length, column);
    Eigen::Map<Eigen::ArrayXd>(trace.variances.data(), length) +=
        Eigen::Map<Eigen::ArrayXd>(column, length).square();
    whitened.push_back(column);
  }
  trace.whitened_columns = whitened;
  if (family_.traits.has_precision) {
    trace.precision_covariances.resize(length);
    combine_columns(columns_, &covariance(0, linear_count), nullptr, length,
                    trace.precision_covariances.data());
    trace.precision_variance = covariance(linear_count, linear_count);
  }
  family_.compute_trace_gradient(predictors_, get_log_precision(), rows_, trace);

  Eigen::VectorXd gradient(count);
  for (int j = 0; j < linear_count; ++j)
    gradient[j] = compute_dot_product(columns_[j], trace.by_row);
  if (family_.traits.has_precision) {
    const auto [slope, scale, power] = precision_prior_;
    gradient[linear_count] = trace.by_precision + trace.precision_variance * scale *
                                                      std::pow(power, 3) *
                                                      std::exp(power * point_.back());
  }
  return gradient;
}

void NewtonSolver::archive(Archive& archive) {
  archive(model_, point_, kind_, has_warm_start_);
  is_information_stale_ = true;
}

}  // namespace bmakit
