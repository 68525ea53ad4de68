#include "linalg/ridge_path.hpp"

namespace bmakit {
namespace {

// Householder's reduction of the leading size × size block, bordered by row `size`, from the
// bottom up. Rows size + 1 and size + 2 are scratch. At these sizes it is several times as fast
// as a general routine.
void tridiagonalize(SmallMatrix& matrix, int size, double* diagonal, double* squared_off_diagonal) {
  double* const reflector = matrix[size + 1];
  double* const product_vector = matrix[size + 2];
  for (int active = size; active > 0; --active) {
    const double* border = matrix[active];
    const int last = active - 1;
    const Vec last_index = simd::broadcast(last);
    Vec squares{};
    for (int j = 0; j < active; j += kLanes) {
      const Vec entries =
          simd::iota() + static_cast<double>(j) <= last_index ? simd::load(border + j) : Vec{};
      simd::store(reflector + j, entries);
      squares += entries * entries;
    }
    const double squared_length = simd::sum(squares);
    squared_off_diagonal[last] = squared_length;
    if (active > 1 && squared_length > std::numeric_limits<double>::min()) {
      const double length = std::copysign(std::sqrt(squared_length), border[last]);
      const double scale = 1 / (squared_length + length * border[last]);
      Vec inner_product{};
      for (int j = 0; j < active; j += kLanes) {
        // Multiplying by `border` removes the dependency on the square root.
        Vec product = active % 2 ? border[last] * simd::load(matrix[last] + j) : Vec{},
            odd_product{};
        for (int i = 0; i < last; i += 2) {
          product += border[i] * simd::load(matrix[i] + j);
          odd_product += border[i + 1] * simd::load(matrix[i + 1] + j);
        }
        product = (product + odd_product + length * simd::load(matrix[last] + j)) * scale;
        const Vec direction =
            simd::load(reflector + j) +
            (simd::iota() + static_cast<double>(j) == last_index ? simd::broadcast(length) : Vec{});
        simd::store(reflector + j, direction);
        simd::store(product_vector + j, product);
        inner_product += product * direction;
      }
      const double correction = 0.5 * scale * simd::sum(inner_product);
      for (int j = 0; j < active; j += kLanes) {
        simd::store(product_vector + j,
                    simd::load(product_vector + j) - correction * simd::load(reflector + j));
      }
      for (int j = 0; j < active; j += kLanes) {
        const Vec direction = simd::load(reflector + j), product = simd::load(product_vector + j);
        for (int i = last; i >= 0; --i) {
          double* entries = matrix[i] + j;
          simd::store(entries,
                      simd::load(entries) - reflector[i] * product - product_vector[i] * direction);
        }
      }
    }
    diagonal[last] = matrix[last][last];
  }
}

}  // namespace

void RidgePath::ReferenceFit::compute_tridiagonal(SmallMatrix& work) {
  const int size = fit.size();
  work.reset(size + 3, size);
  std::copy_n(fit.inverse[0], size * work.get_stride(), work[0]);
  std::copy_n(fit.coefficients.data(), size, work[size]);
  diagonal.resize(size);
  squared_off_diagonal.resize(size);
  tridiagonalize(work, size, diagonal.data(), squared_off_diagonal.data());

  // Decreasing λ causes cancellation only where the ridge dominates an eigenvalue or the RSS.
  double max_ridge_fraction = size > 0 ? fit.ridge * squared_off_diagonal.back() / fit.rss : 0;
  double trace = 0;
  for (const double entry : diagonal) trace += entry;
  max_ridge_fraction = std::max(max_ridge_fraction, fit.ridge * trace);
  min_ridge = max_ridge_fraction < 0.999 ? 0 : 1e-4 * fit.ridge;
  max_ridge = size > 0 ? fit.ridge + 1e6 / trace : kInfinity;
}

// The leading minors of (I + δT) · λ0 / λ by their three-term recurrence, which has no division.
RidgePoint RidgePath::ReferenceFit::evaluate_at(double ridge) const {
  // With its first derivative in δ, and half of its second. The factor λ0 / λ counts as constant.
  struct Minor {
    double value, slope, curvature;
  };
  const int size = fit.size();
  const double shift = ridge - fit.ridge;
  const double unit = fit.ridge / ridge;
  double log_det_base = fit.log_det, off_diagonal = 0;
  Minor minor{1, 0, 0}, previous{};
  for (int i = 0; i < size; ++i) {
    const double entry = diagonal[i] * unit, coupling = off_diagonal * (unit * unit);
    const double shifted_entry = unit + shift * entry, shifted_coupling = shift * coupling;
    const Minor once{shifted_coupling * previous.value,
                     shifted_coupling * previous.slope + coupling * previous.value,
                     shifted_coupling * previous.curvature + coupling * previous.slope};
    previous = minor;
    minor = {
        shifted_entry * minor.value - shift * once.value,
        shifted_entry * minor.slope + (entry * minor.value - (shift * once.slope + once.value)),
        shifted_entry * minor.curvature +
            (entry * minor.slope - (shift * once.curvature + once.slope))};
    off_diagonal = squared_off_diagonal[i];
    if (!(minor.value > 1e-50 && minor.value < 1e50)) [[unlikely]] {
      const double scale = minor.value;
      log_det_base += std::log(scale);
      minor = {1, minor.slope / scale, minor.curvature / scale};
      previous = {previous.value / scale, previous.slope / scale, previous.curvature / scale};
    }
  }
  const double inverse = 1 / minor.value;
  const double trace = minor.slope * inverse, curvature = minor.curvature * inverse;
  // The ratio of the last two minors gives β0'(I + δM)⁻¹β0.
  const double factor = off_diagonal * unit * inverse;
  const double form = factor * previous.value, form_slope = factor * previous.slope - form * trace;
  const double form_curvature = factor * previous.curvature - form_slope * trace - form * curvature;
  return {ridge,
          fit.rss + shift * form,
          std::max(0.0, form + shift * form_slope),
          -(form_slope + shift * form_curvature),
          size - ridge * trace,
          ridge * (trace - ridge * (trace * trace - 2 * curvature)),
          log_det_base,
          minor.value};
}

RidgePath::RidgePath(const Design& design, Columns model, double ridge) : RidgePath(design) {
  get_initial_fit() = fit_by_qr(design, model, ridge);
  reset_path();
}

void RidgePath::reset_path(const Observation* observation) {
  references_.resize(1);
  observation_ = observation;
  if (observation) get_initial_fit().add_observation(*observation);
  references_.front().compute_tridiagonal(work_);
}

const RidgePath::ReferenceFit& RidgePath::get_reference_fit(double ridge) {
  for (const ReferenceFit& reference : references_) {
    if (ridge >= reference.min_ridge && ridge <= reference.max_ridge) return reference;
  }
  ReferenceFit reference;
  reference.fit = fit_by_qr(*design_, get_columns(), ridge);
  if (observation_) reference.fit.add_observation(*observation_);
  reference.compute_tridiagonal(work_);
  return references_.emplace_back(std::move(reference));
}

RidgePoint RidgePath::estimate_near_zero_ridge() const {
  const ReferenceFit& reference = references_.front();
  return reference.evaluate_at((reference.min_ridge > 0 ? 1e-7 : 1e-12) * reference.fit.ridge);
}

// By Gershgorin's bound on the largest eigenvalue of T.
double RidgePath::compute_min_eigenvalue_bound() const {
  const ReferenceFit& reference = references_.front();
  double max_row_sum = 0, previous = 0;
  for (int i = 0; i < size(); ++i) {
    const double next = i + 1 < size() ? std::sqrt(reference.squared_off_diagonal[i]) : 0;
    max_row_sum = std::max(max_row_sum, previous + reference.diagonal[i] + next);
    previous = next;
  }
  return std::max(0.0, (1 - 1e-9) / max_row_sum - reference.fit.ridge);
}

const SmallMatrix& RidgePath::solve(double ridge) {
  const ModelFit& fit = get_reference_fit(ridge).fit;
  const int count = size();
  work_.reset(count, 2 * count + 1);
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < count; ++j) {
      work_[i][j] = (i == j) + (ridge - fit.ridge) * fit.inverse[i][j];
      work_[i][count + j] = fit.inverse[i][j];
    }
    work_[i][2 * count] = fit.coefficients[i];
  }
  // Gauss-Jordan elimination, which skips the columns that are already eliminated.
  for (int pivot = 0; pivot < count; ++pivot) {
    const double* const source = work_[pivot];
    const double inverse = 1 / source[pivot];
    const int first = (pivot + 1) / kLanes * kLanes, end = work_.get_stride();
    for (int i = 0; i < count; ++i) {
      if (i == pivot) continue;
      double* const row = work_[i];
      const double multiplier = row[pivot] * inverse;
      for (int j = first; j < end; j += kLanes)
        simd::store(row + j, simd::load(row + j) - multiplier * simd::load(source + j));
    }
    work_.scale_row(pivot, inverse);
  }
  return work_;
}

}  // namespace bmakit
