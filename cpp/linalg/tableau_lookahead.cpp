// Evaluation of neighbouring models without modifying the tableau.
#include <Eigen/Cholesky>
#include <algorithm>
#include <utility>

#include "linalg/tableau.hpp"

namespace bmakit {
namespace {

ProposedFit to_proposed_fit(const ModelFit& fit, const Tableau& current) {
  return {fit.size(), fit.rss, 1, fit.compute_max_inflation(current.get_design()),
          fit.log_det - current.get_log_det()};
}

}  // namespace

std::vector<int> Tableau::get_model_after_flips(Columns flips) const {
  std::vector<int> columns(get_model().begin(), get_model().end());
  for (const int column : flips) {
    if (contains(column)) {
      std::erase(columns, column);
    } else {
      columns.push_back(column);
    }
  }
  return columns;
}

double Tableau::get_model_gram(int position, int column) const {
  if (!design_->is_wide()) return design_->get_gram(column, order_[position]);
  if (std::ssize(cached_rows_) < size_) cached_rows_.resize(size_, {-1, nullptr});
  auto& [cached, holder] = cached_rows_[position];
  if (cached != order_[position]) design_->get_gram_row(cached = order_[position], holder);
  return (*holder)[column];
}

double Tableau::compute_entry(int a, int b, double gram) const {
  if (contains(a)) return get_row(positions_[a])[b];
  if (contains(b)) return get_row(positions_[b])[a];
  for (int i = 0; i < size_; ++i) gram -= get_model_gram(i, a) * get_row(i)[b];
  return gram;
}

BMAKIT_INLINE double Tableau::compute_entry(int a, int b) const {
  constexpr std::size_t kMaxCachedProductCount = 1 << 19;
  if (contains(a) || contains(b)) return compute_entry(a, b, 0);
  if (!design_->is_wide()) return compute_entry(a, b, design_->get_gram(a, b));
  if (cached_products_.size() == kMaxCachedProductCount) cached_products_.clear();
  const auto [cached, is_new] = cached_products_.try_emplace(std::int64_t{a} << 32 | b);
  if (is_new) cached->second = design_->get_gram(a, b);
  return compute_entry(a, b, cached->second);
}

// Sweeps `flips` in a copy of the submatrix of the response and `selected_columns`, which must
// contain `flips`. Returns whether the result is accurate.
bool Tableau::sweep_submatrix(Columns selected_columns, Columns flips,
                              ProposedFit& proposed_fit) const {
  if (inflation_ > kMaxSweepInflation) return false;
  const int count = static_cast<int>(selected_columns.size());
  submatrix_.reset(count, count + 1);
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < i; ++j)
      submatrix_[i][j] = submatrix_[j][i] = compute_entry(selected_columns[j], selected_columns[i]);
    submatrix_[i][i] = pivots_[selected_columns[i]];
    submatrix_[i][count] = responses_[selected_columns[i]];
  }
  proposed_fit = {size_, rss_, 1, inflation_};
  double max_rss = rss_;
  // Drops come first, so that no intermediate model is more collinear than the first or last.
  for (const bool is_addition : {false, true}) {
    for (int i = 0; i < std::ssize(flips); ++i) {
      const int column = flips[i];
      if (contains(column) == is_addition) continue;
      const int index = selected_columns[i] == column
                            ? i
                            : static_cast<int>(std::ranges::find(selected_columns, column) -
                                               selected_columns.begin());
      const double pivot = submatrix_[index][index];
      if (is_addition && pivot * kMaxSweepInflation < norms_[column]) return false;
      const double sign = is_addition ? 1 : -1;
      const double inverse = submatrix_.eliminate_column(index, sign);
      proposed_fit.size += is_addition ? 1 : -1;
      proposed_fit.rss -= submatrix_[index][count] * submatrix_[index][count] * inverse;
      if (ridge_ > 0) proposed_fit.det_ratio *= pivot * det_scales_[is_addition];
      if (!(proposed_fit.det_ratio > 1e-100 && proposed_fit.det_ratio < 1e100))
        proposed_fit.log_det_base += std::log(std::exchange(proposed_fit.det_ratio, 1));
      if (is_addition) proposed_fit.inflation *= norms_[column] * inverse;
      max_rss = std::max(max_rss, proposed_fit.rss);
      submatrix_.scale_row(index, sign * inverse);
      submatrix_[index][index] = -inverse;
    }
  }
  const bool is_accurate =
      proposed_fit.rss * kMaxSweepInflation > max_rss && std::isfinite(proposed_fit.log_det_base);
  proposed_fit.rss = std::max(proposed_fit.rss, kMinRss);
  return is_accurate;
}

// As `sweep_submatrix`, by a blocked Cholesky decomposition. `flips` are all drops or all
// additions.
bool Tableau::factorize_submatrix(Columns flips, ProposedFit& proposed_fit) const {
  if (inflation_ > kMaxSweepInflation) return false;
  const int count = static_cast<int>(flips.size());
  const bool is_addition = !contains(flips.front());
  const double sign = is_addition ? 1 : -1;
  Eigen::MatrixXd matrix(count, count), responses(count, 1);
  for (int j = 0; j < count; ++j) {
    matrix(j, j) = sign * pivots_[flips[j]];
    for (int i = j + 1; i < count; ++i) matrix(i, j) = sign * compute_entry(flips[j], flips[i]);
    responses(j, 0) = responses_[flips[j]];
  }
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> cholesky(matrix);
  if (cholesky.info() != Eigen::Success) return false;
  cholesky.matrixL().solveInPlace(responses);
  proposed_fit = {size_ + (is_addition ? count : -count), rss_ - sign * responses.squaredNorm(), 1,
                  inflation_};
  for (int j = 0; j < count; ++j) {
    const double pivot = matrix(j, j) * matrix(j, j);
    if (is_addition && pivot * kMaxSweepInflation < norms_[flips[j]]) return false;
    if (is_addition) proposed_fit.inflation *= norms_[flips[j]] / pivot;
    if (ridge_ > 0) proposed_fit.log_det_base += std::log(sign * pivot * det_scales_[is_addition]);
  }
  return proposed_fit.rss * kMaxSweepInflation > rss_;
}

ProposedFit Tableau::evaluate_flips(Columns flips) const {
  constexpr std::size_t kMinFactorizedCount = 48;
  const auto is_like_first = [&](int column) {
    return contains(column) == contains(flips.front());
  };
  ProposedFit proposed_fit;
  const bool is_accurate =
      flips.size() >= kMinFactorizedCount && std::ranges::all_of(flips, is_like_first)
          ? factorize_submatrix(flips, proposed_fit)
          : sweep_submatrix(flips, flips, proposed_fit);
  return is_accurate ? proposed_fit : evaluate_flips_by_qr(flips);
}

bool Tableau::adds_duplicate(Columns flips) const {
  constexpr double kMinSquaredCorrelation = 1 - 0.01 / kSingularInflation;
  if (ridge_ > 0) return false;
  for (const int added : flips) {
    if (contains(added) || pivots_[added] * kMaxSweepInflation > norms_[added]) continue;
    for (int position = 0; position < size_; ++position) {
      const int column = order_[position];
      const double gram = get_model_gram(position, added);
      if (gram * gram > kMinSquaredCorrelation * norms_[added] * norms_[column] &&
          std::ranges::find(flips, column) == flips.end())
        return true;
    }
  }
  return false;
}

ProposedFit Tableau::evaluate_flips_by_qr(Columns flips) const {
  if (adds_duplicate(flips)) {
    int size = size_;
    for (const int column : flips) size += contains(column) ? -1 : 1;
    return {size, rss_, 1, kInfinity};
  }
  return to_proposed_fit(fit_by_qr(*design_, get_model_after_flips(flips), ridge_), *this);
}

ProposedFit Tableau::evaluate_additions(Columns flips, double* coefficients,
                                        double* variances) const {
  const int count = static_cast<int>(flips.size());
  if (ProposedFit proposed_fit; sweep_submatrix(flips, flips, proposed_fit)) {
    for (int i = 0; i < count; ++i) {
      coefficients[flips[i]] = submatrix_[i][count];
      variances[flips[i]] = -submatrix_[i][i];
    }
    return proposed_fit;
  }
  const ModelFit fit = fit_by_qr(*design_, get_model_after_flips(flips), ridge_);
  for (int i = size_; i < fit.size(); ++i) {
    coefficients[fit.columns[i]] = fit.coefficients[i];
    variances[fit.columns[i]] = fit.inverse[i][i];
  }
  return to_proposed_fit(fit, *this);
}

double Tableau::compute_inflation_after_flips(Columns flips) const {
  if (adds_duplicate(flips)) return kInfinity;
  const int column = flips.front();
  if (flips.size() > 1 || contains(column) ||
      pivots_[column] * kMaxSweepInflation < norms_[column]) {
    ModelFit fit;
    compute_fit_after_flips(flips, fit);
    return fit.compute_max_inflation(*design_);
  }
  double max_inflation = norms_[column] / pivots_[column];
  for (int i = 0; i < size_; ++i) {
    const double increment = get_row(i)[column] * get_row(i)[column] / pivots_[column];
    max_inflation = std::max(max_inflation, (increment - pivots_[order_[i]]) * norms_[order_[i]]);
  }
  return max_inflation;
}

void Tableau::compute_fit_after_flips(Columns flips, ModelFit& fit) const {
  // The new model's columns come first, then the dropped columns.
  submatrix_columns_.clear();
  for (const int column : get_model()) {
    if (std::ranges::find(flips, column) == flips.end()) submatrix_columns_.push_back(column);
  }
  for (const bool dropped : {false, true}) {
    for (const int column : flips) {
      if (contains(column) == dropped) submatrix_columns_.push_back(column);
    }
  }
  ProposedFit proposed_fit;
  if (!sweep_submatrix(submatrix_columns_, flips, proposed_fit)) {
    fit = fit_by_qr(*design_, get_model_after_flips(flips), ridge_);
    return;
  }
  const int size = proposed_fit.size;
  fit.columns.assign(submatrix_columns_.begin(), submatrix_columns_.begin() + size);
  fit.ridge = ridge_;
  fit.rss = proposed_fit.rss;
  fit.log_det = ridge_ > 0 ? log_det_ + proposed_fit.compute_log_det_ratio() : 0;
  fit.coefficients.resize(size);
  fit.inverse.reset(size, size);
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size; ++j) fit.inverse[i][j] = -submatrix_[i][j];
    fit.coefficients[i] = submatrix_[i][submatrix_.rows()];
  }
}

}  // namespace bmakit
