// Updates of the current model.
#include "linalg/tableau.hpp"

#include <numeric>

#include "linalg/factorize.hpp"

namespace bmakit {
namespace {

constexpr double kMaxRoundingError = 1e7;
constexpr double kRoundingErrorPerFlip = kMaxRoundingError / 4096;
constexpr double kMaxRssReduction = 1e3;

}  // namespace

Tableau::Tableau(const Design& design)
    : design_(&design),
      order_(design.get_column_count()),
      exclusion_mask_(design.get_padded_length(), 1.0) {
  std::iota(order_.begin(), order_.end(), 0);
  positions_ = order_;
  norms_ = design.get_squared_norms();
  clear();
}

void Tableau::clear() {
  for (const int column : get_model()) exclusion_mask_[column] = 1;
  size_ = 0;
  pivots_ = norms_;
  responses_ = design_->get_response_products();
  rss_ = 1;
  log_det_ = 0;
  inflation_ = 1;
}

void Tableau::reset(Columns model, double ridge) {
  submatrix_columns_.assign(model.begin(), model.end());  // `model` may be a view of order_
  ridge_ = ridge;
  det_scales_[0] = -ridge;
  det_scales_[1] = ridge > 0 ? 1 / ridge : 0;
  for (int j = 0; j < design_->get_padded_length(); ++j)
    norms_[j] = design_->get_squared_norms()[j] + ridge;
  clear();
  design_->fetch_gram_rows(submatrix_columns_);
  for (const int column : submatrix_columns_) {
    if (pivots_[column] * kMaxSweepInflation < norms_[column]) break;
    sweep_column(column);
  }
  if (size_ < std::ssize(submatrix_columns_) || inflation_ > kMaxSweepInflation) {
    rebuild_by_qr(submatrix_columns_);
  } else if (rss_ * kMaxRssReduction < inflation_ && design_->has_rows()) {
    rss_ = compute_rss_from_residuals();
  }
  accumulated_rounding_error_ = 0;
  max_rss_ = rss_;
}

void Tableau::flip(int column) {
  const bool has_small_pivot = pivots_[column] * kMaxSweepInflation * exclusion_mask_[column] <
                               norms_[column] * exclusion_mask_[column];
  if (has_small_pivot || inflation_ > kMaxSweepInflation) [[unlikely]] {
    reset(get_model_after_flips(Columns(&column, 1)), ridge_);
    return;
  }
  sweep_column(column);
  accumulated_rounding_error_ += inflation_ + kRoundingErrorPerFlip;
  max_rss_ = std::max(max_rss_, rss_);
  if (accumulated_rounding_error_ > kMaxRoundingError || inflation_ > kMaxSweepInflation ||
      rss_ * kMaxRssReduction < max_rss_) {
    reset(get_model(), ridge_);
  }
}

void Tableau::flip(Columns flips) {
  added_columns_.clear();
  for (const int column : flips) {
    if (contains(column)) {
      flip(column);
    } else {
      added_columns_.push_back(column);
    }
  }
  for (const int column : added_columns_) flip(column);
}

void Tableau::reserve_rows(int count) {
  const std::size_t length = static_cast<std::size_t>(count) * design_->get_padded_length();
  if (rows_.size() < length) rows_.resize(length);
}

void Tableau::move_column(int column, int position) {
  const int displaced = order_[position];
  std::swap(order_[position], order_[positions_[column]]);
  std::swap(positions_[displaced], positions_[column]);
}

// The swept row of an excluded column: its Gram row, minus a combination of the model's rows.
template <int kVectorCount>
void Tableau::build_row(int column, double* target) const {
  std::shared_ptr<const Doubles> holder;
  const double* const gram = design_->get_gram_row(column, holder);
  const std::size_t stride = design_->get_padded_length();
  for (std::size_t start = 0; start < stride; start += kVectorCount * kLanes) {
    Vec sums[kVectorCount];
    BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) {
      sums[v] =
          simd::load(gram + start + v * kLanes) * simd::load(&exclusion_mask_[start + v * kLanes]);
    }
    const double* entries = rows_.data() + start;
    for (const int included : get_model()) {
      BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) sums[v] -=
          gram[included] * simd::load(entries + v * kLanes);
      entries += stride;
    }
    BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v)
        simd::store(target + start + v * kLanes, sums[v]);
  }
}

// The model's rows change only by row operations whose pivots and multipliers come from those rows,
// never from the transposed entries or from `pivots_` and `responses_`. Each row is then backward
// stable for its own equation. Mixing the sources makes errors grow exponentially.
//
// Columns are processed in blocks, so that the pivot row stays in registers.
template <int kVectorCount>
void Tableau::sweep_in_blocks(int column) {
  constexpr std::size_t kWidth = kVectorCount * kLanes;
  const std::size_t stride = design_->get_padded_length();
  const int response_column = design_->get_column_count();
  const bool is_addition = !contains(column);
  const int other_row_count = size_ - !is_addition;
  if (is_addition) {
    reserve_rows(size_ + 1);
    build_row<kVectorCount>(column, get_row(other_row_count));
  }
  double* const pivot_row = get_row(is_addition ? other_row_count : positions_[column]);
  const double* const last_row = get_row(other_row_count);
  move_column(column, other_row_count);
  size_ = other_row_count + is_addition;

  const double sign = 2 * is_addition - 1;
  const double pivot = pivot_row[column] + is_addition * ridge_;
  const double inverse = 1 / pivot;
  const double coefficient = pivot_row[response_column] * inverse;
  rss_ = std::max(rss_ - coefficient * pivot_row[response_column], kMinRss);

  // The last row overwrites a dropped row. The multipliers are read from the pivot column, so its
  // block is processed last.
  const std::size_t last_block_start = column / kWidth * kWidth;

  Vec most_negative{};
  for (std::size_t processed_count = kWidth; processed_count <= stride; processed_count += kWidth) {
    const std::size_t start = last_block_start + processed_count -
                              (last_block_start + processed_count >= stride ? stride : 0);
    Vec scaled[kVectorCount];
    BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) {
      const std::size_t index = start + v * kLanes;
      const Vec source = simd::load(pivot_row + index);
      scaled[v] = source * inverse;
      const Vec pivots = simd::load(&pivots_[index]) - scaled[v] * source;
      simd::store(&pivots_[index], pivots);
      simd::store(&responses_[index], simd::load(&responses_[index]) - coefficient * source);
      most_negative = simd::min(most_negative, pivots * simd::load(&norms_[index]));
      simd::store(pivot_row + index, is_addition ? scaled[v] : simd::load(last_row + index));
    }
    double* entries = rows_.data();
    for (int i = 0; i < other_row_count; ++i, entries += stride) {
      const double multiplier = (entries == pivot_row ? last_row : entries)[column];
      BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) {
        double* const target = entries + start + v * kLanes;
        simd::store(target, simd::load(target) - multiplier * scaled[v]);
      }
      if (processed_count == stride) entries[column] = multiplier * (sign * inverse);
    }
  }

  get_row(other_row_count)[column] = pivots_[column] = -inverse;
  responses_[column] = sign * coefficient;
  exclusion_mask_[column] = !is_addition;
  pivots_[response_column] = 1;
  responses_[response_column] = 0;
  inflation_ = std::max({1.0, inverse * norms_[column], simd::reduce_max(-most_negative)});
  if (ridge_ > 0) log_det_ += std::log(pivot * det_scales_[is_addition]);
}

template <class Function>
BMAKIT_INLINE static void dispatch_block_size(int vector_count, Function function) {
  switch (vector_count) {
    case 2:
      return function.template operator()<2>();
    case 4:
      return function.template operator()<4>();
    case 6:
      return function.template operator()<6>();
    case 8:
      return function.template operator()<8>();
    case 10:
      return function.template operator()<10>();
    default:
      return function.template operator()<Design::kMaxBlockVectorCount>();
  }
}

void Tableau::sweep_column(int column) {
  dispatch_block_size(design_->get_block_vector_count(),
                      [&]<int kVectorCount> { sweep_in_blocks<kVectorCount>(column); });
}

const double* Tableau::compute_swept_row(int column, Doubles& scratch) const {
  if (contains(column)) return get_row(positions_[column]);
  scratch.resize(design_->get_padded_length());
  dispatch_block_size(design_->get_block_vector_count(),
                      [&]<int kVectorCount> { build_row<kVectorCount>(column, scratch.data()); });
  return scratch.data();
}

void Tableau::rebuild_by_qr(Columns model) {
  // Without rows, the cost of a block is cubic in its column count.
  const std::size_t block_column_count = design_->has_rows() ? 2048 : 8 + model.size() / 2;
  clear();
  for (const int column : model) {
    move_column(column, size_++);
    exclusion_mask_[column] = 0;
  }
  reserve_rows(size_);
  Columns remaining_columns = get_excluded_columns();
  Eigen::MatrixXd factorization;
  do {
    const Columns batch =
        remaining_columns.first(std::min(remaining_columns.size(), block_column_count));
    remaining_columns = remaining_columns.subspan(batch.size());
    factorization = factorize_model(*design_, model, batch, ridge_);
    const auto residuals = factorization.bottomRows(factorization.rows() - size_);
    const Eigen::MatrixXd coefficients =
        solve_upper(factorization.topLeftCorner(size_, size_),
                    factorization.block(0, size_, size_, batch.size()));
    for (int j = 0; j < std::ssize(batch); ++j) {
      pivots_[batch[j]] = residuals.col(size_ + j).squaredNorm() + ridge_;
      responses_[batch[j]] = residuals.col(size_ + j).dot(residuals.col(residuals.cols() - 1));
      for (int i = 0; i < size_; ++i) get_row(i)[batch[j]] = coefficients(i, j);
    }
  } while (!remaining_columns.empty());

  const ModelFit fit = extract_fit(factorization, model, ridge_);
  for (int i = 0; i < size_; ++i) {
    for (int j = 0; j < size_; ++j) get_row(i)[model[j]] = -fit.inverse[i][j];
    pivots_[model[i]] = -fit.inverse[i][i];
    responses_[model[i]] = get_row(i)[design_->get_column_count()] = fit.coefficients[i];
  }
  rss_ = fit.rss;
  log_det_ = fit.log_det;
  inflation_ = fit.compute_max_inflation(*design_);
}

// Errors in the coefficients enter this only at second order.
double Tableau::compute_rss_from_residuals() const {
  Eigen::VectorXd residuals = design_->get_response();
  double penalty = 0;
  for (const int column : get_model()) {
    residuals -= responses_[column] * design_->get_column(column);
    penalty += ridge_ * responses_[column] * responses_[column];
  }
  return std::max(residuals.squaredNorm() + penalty, kMinRss);
}

void Tableau::archive(Archive& archive) {
  archive(ridge_, det_scales_, size_, order_, positions_, rows_, pivots_, responses_, norms_,
          exclusion_mask_, rss_, log_det_, inflation_, accumulated_rounding_error_, max_rss_);
}

}  // namespace bmakit
