#include "linalg/model_fit.hpp"

#include <numeric>

#include "linalg/factorize.hpp"
#include "linalg/reduce.hpp"

namespace bmakit {
namespace {

// A relative ridge at the level of rounding, so that no pivot is ever zero.
constexpr double kPivotFloor = 1e-28;

// `factorize_model` by Cholesky's method, with y eliminated before the other columns. A column
// whose pivot is negative or rounding error is taken to be a combination of the earlier ones.
Eigen::MatrixXd factorize_gram(const Design& design, Columns model, Columns other_columns,
                               double ridge) {
  constexpr double kMinRelativePivot = 1e-13;
  std::vector<int> columns(model.begin(), model.end());
  columns.insert(columns.end(), other_columns.begin(), other_columns.end());
  const Eigen::Index size = std::ssize(model), count = std::ssize(columns);
  Eigen::MatrixXd factor = Eigen::MatrixXd::Zero(count + 1, count + 1);
  Eigen::VectorXd row(count + 1), is_pending = Eigen::VectorXd::Ones(count + 1);
  for (Eigen::Index step = 0; step <= count; ++step) {
    const Eigen::Index index = step < size ? step : step == size ? count : step - 1;
    if (index == count) {
      for (Eigen::Index j = 0; j < count; ++j) row[j] = design.get_response_products()[columns[j]];
      row[count] = 1;
    } else {
      design.get_gram(columns[index], columns, row.data(), 1);
      row[index] = design.get_squared_norms()[columns[index]];
      row[count] = design.get_response_products()[columns[index]];
    }
    const double norm = row[index], own_ridge = step < size ? ridge : 0;
    row.noalias() -= factor.topRows(step).transpose() * factor.col(index).head(step);
    const double pivot = row[index] + own_ridge;
    is_pending[index] = 0;
    const bool is_dependent = !(pivot > std::max(kMinRelativePivot * norm, own_ridge / 2));
    if (!is_dependent) factor.row(step) = row.cwiseProduct(is_pending) / std::sqrt(pivot);
    factor(step, index) = std::sqrt(is_dependent ? own_ridge + kPivotFloor * norm : pivot);
  }
  return factor;
}

}  // namespace

double ModelFit::compute_max_inflation(const Design& design) const {
  double max_inflation = 1;
  for (int i = 0; i < size(); ++i)
    max_inflation = std::max(max_inflation, compute_inflation(design, i));
  return max_inflation;
}

void ModelFit::add_observation(const Observation& observation) {
  std::vector<double> gain(size());
  double variance = observation.variance, error = observation.response;
  for (int i = 0; i < size(); ++i) {
    gain[i] =
        std::inner_product(observation.values.begin(), observation.values.end(), inverse[i], 0.0);
    variance += observation.values[i] * gain[i];
    error -= observation.values[i] * coefficients[i];
  }
  for (int i = 0; i < size(); ++i) {
    const double kalman_gain = gain[i] / variance;
    coefficients[i] += kalman_gain * error;
    for (int j = 0; j < size(); ++j) inverse[i][j] -= kalman_gain * gain[j];
  }
  rss += error * error / variance;
  log_det += std::log(variance / observation.variance);
}

Eigen::MatrixXd factorize_model(const Design& design, Columns model, Columns other_columns,
                                double ridge) {
  if (!design.has_rows()) return factorize_gram(design, model, other_columns, ridge);
  const Eigen::Index size = std::ssize(model);
  Eigen::MatrixXd work =
      Eigen::MatrixXd::Zero(size + design.get_row_count(), size + std::ssize(other_columns) + 1);
  auto observed = work.bottomRows(design.get_row_count());
  Eigen::Index next = 0;
  for (const int column : model) {
    work(next, next) = std::sqrt(ridge + kPivotFloor * design.get_squared_norms()[column]);
    design.read_columns(column, observed.col(next++));
  }
  for (const int column : other_columns) design.read_columns(column, observed.col(next++));
  observed.col(next) = design.get_response();
  apply_householder_qr(work, size);
  return work;
}

ModelFit extract_fit(const Eigen::MatrixXd& factorization, Columns model, double ridge) {
  const int size = static_cast<int>(model.size());
  const auto response = factorization.col(factorization.cols() - 1);
  const Eigen::MatrixXd inverse_factor = invert_upper(factorization.topLeftCorner(size, size));

  ModelFit fit;
  fit.columns.assign(model.begin(), model.end());
  fit.ridge = ridge;
  fit.rss = std::max(response.tail(factorization.rows() - size).squaredNorm(), kMinRss);
  fit.inverse.reset(size, size);
  Eigen::MatrixXd inverse(size, size);
  write_cross_products(inverse_factor.transpose(), inverse);
  for (int i = 0; i < size; ++i) {
    std::copy_n(inverse.col(i).data(), size, fit.inverse[i]);
    fit.coefficients.push_back(inverse_factor.row(i).dot(response.head(size)));
    if (ridge > 0) fit.log_det += std::log(factorization(i, i) * factorization(i, i) / ridge);
  }
  return fit;
}

}  // namespace bmakit
