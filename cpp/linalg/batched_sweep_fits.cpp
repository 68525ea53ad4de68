#include "linalg/batched_sweep_fits.hpp"

#include "linalg/tableau.hpp"

namespace bmakit {

void BatchedSweepFits::gather_cross_products() {
  entries_.resize(static_cast<std::size_t>(size_ + 1) * (size_ + 2) / 2 * kLanes);
  norms_.resize(static_cast<std::size_t>(size_) * kLanes);
  for (int lane = 0; lane < kLanes; ++lane) {
    const Columns model = models_[lane];
    for (int i = 0; i < size_; ++i) {
      double* const row = get_entry(i, 0) + lane;
      design_.get_gram(model[i], model.first(i), row, kLanes);
      row[i * kLanes] = norms_[i * kLanes + lane] = design_.get_squared_norms()[model[i]] + ridge_;
      get_entry(size_, i)[lane] = design_.get_response_products()[model[i]];
    }
    get_entry(size_, size_)[lane] = 1;
  }
}

void BatchedSweepFits::sweep_column(int pivot) {
  const auto get_pivot_entry = [&](int i) {
    return i < pivot ? get_entry(pivot, i) : get_entry(i, pivot);
  };
  double* const column = column_.data();
  for (int i = 0; i <= size_; ++i) simd::store(column + i * kLanes, simd::load(get_pivot_entry(i)));
  const Vec value = simd::load(column + pivot * kLanes), inverse = 1 / value;
  is_accurate_ &= value * Tableau::kMaxSweepInflation >= simd::load(&norms_[pivot * kLanes]);
  if (ridge_ > 0) log_det_ += simd::log(value / ridge_);
  for (int i = 0; i <= size_; ++i) {
    const Vec multiplier = simd::load(column + i * kLanes) * inverse;
    double* const row = get_entry(i, 0);
    for (int j = 0; j <= i * kLanes; j += kLanes)
      simd::store(row + j, simd::load(row + j) - multiplier * simd::load(column + j));
  }
  for (int i = 0; i <= size_; ++i)
    simd::store(get_pivot_entry(i),
                i == pivot ? -inverse : simd::load(column + i * kLanes) * inverse);
}

void BatchedSweepFits::fit_models(const std::array<Columns, kLanes>& models) {
  models_ = models;
  size_ = static_cast<int>(models.front().size());
  column_.resize(static_cast<std::size_t>(size_ + 1) * kLanes);
  log_det_ = Vec{};
  is_accurate_ = ~Mask{};
  gather_cross_products();
  for (int pivot = 0; pivot < size_; ++pivot) sweep_column(pivot);
  is_accurate_ &= simd::load(get_entry(size_, size_)) * Tableau::kMaxSweepInflation > 1;
}

void BatchedSweepFits::read_fit(int lane, bool with_full_inverse, ModelFit& fit) const {
  if (!is_accurate_[lane]) {
    fit = fit_by_qr(design_, models_[lane], ridge_);
    return;
  }
  if (fit.size() != size_ || fit.inverse.rows() != size_) fit.inverse.reset(size_, size_);
  fit.columns.assign(models_[lane].begin(), models_[lane].end());
  fit.ridge = ridge_;
  fit.rss = get_entry(size_, size_, lane);
  fit.log_det = log_det_[lane];
  fit.coefficients.resize(size_);
  for (int i = 0; i < size_; ++i) {
    fit.coefficients[i] = get_entry(size_, i, lane);
    for (int j = with_full_inverse ? 0 : i; j <= i; ++j)
      fit.inverse[i][j] = fit.inverse[j][i] = -get_entry(i, j, lane);
  }
}

}  // namespace bmakit
