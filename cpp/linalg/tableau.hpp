// The factorisation of the current model, updated on add and drop, from which any flip costs O(1).
//
// It is the matrix [Z y]'[Z y] + λI swept on the model's columns, of which only the diagonal, the
// response's row and the model's rows are kept. With M = (G + λI)⁻¹ for the model:
//
//                  included column    excluded column
//   pivot          -M_jj              its residual sum of squares, plus λ
//   response       its coefficient    its residual cross-product with y
//   model's rows   -M_ij              its coefficients on the model
//
// In both cases a flip subtracts response² / pivot from the RSS. Where the RSS or a pivot has lost
// precision to cancellation, the value comes from a QR decomposition of the data.
#pragma once

#include <cmath>
#include <vector>

#include "core/archive.hpp"
#include "linalg/design.hpp"
#include "linalg/model_fit.hpp"

namespace bmakit {

// The fit of the model that results from a set of flips.
struct ProposedFit {
  int size;
  double rss;
  double det_ratio;         // of det(I + G / λ), where there is a ridge
  double inflation;         // a bound on its variance inflation, if that can have increased
  double log_det_base = 0;  // the part of the ratio that would overflow

  double compute_log_det_ratio() const { return log_det_base + std::log(det_ratio); }
};

class Tableau {
 public:
  // Above this variance inflation, or ratio of RSS reduction, sweeps are inaccurate.
  static constexpr double kMaxSweepInflation = 1e6;

  explicit Tableau(const Design& design);

  void reset(Columns model, double ridge);
  void flip(int column);
  void flip(Columns flips);

  // Branch-free in the inclusion of `column`, which the branch predictor cannot learn.
  [[gnu::always_inline]] ProposedFit evaluate_flips(int column) const {
    const double pivot = pivots_[column];
    const double inverse = 1 / pivot;
    const double rss = rss_ - responses_[column] * responses_[column] * inverse;
    const double inflation = norms_[column] * inverse;  // negative for included columns
    if (!(inflation < kMaxSweepInflation && pivot * (exclusion_mask_[column] - 0.5) > 0 &&
          rss * kMaxSweepInflation > rss_)) [[unlikely]] {
      return evaluate_flips_by_qr(Columns(&column, 1));
    }
    const int is_addition = !contains(column);
    return {size_ + 2 * is_addition - 1, rss, pivot * det_scales_[is_addition],
            inflation_ * inflation};
  }
  ProposedFit evaluate_flips(Columns flips) const;

  // `flips` are excluded columns. Also writes their coefficients and diagonal entries of (G +
  // λI)⁻¹, indexed by column.
  ProposedFit evaluate_additions(Columns flips, double* coefficients, double* variances) const;

  // The padded row of `column` in the swept matrix. Its diagonal entry is unspecified.
  const double* compute_swept_row(int column, Doubles& scratch) const;
  // The off-diagonal entry (a, b), given the entry `gram` of Z'Z.
  double compute_entry(int a, int b, double gram) const;

  // Whether the model after `flips`, whose fit is `proposed_fit`, has a singular column.
  bool is_singular(Columns flips, const ProposedFit& proposed_fit) const {
    return proposed_fit.inflation > kSingularInflation &&
           compute_inflation_after_flips(flips) > kSingularInflation;
  }

  // A quick sufficient condition for that: an added column is proportional to another of the model.
  bool adds_duplicate(Columns flips) const;

  void compute_fit_after_flips(Columns flips, ModelFit& fit) const;
  std::vector<int> get_model_after_flips(Columns flips) const;

  const Design& get_design() const { return *design_; }
  int size() const { return size_; }
  bool contains(int column) const { return positions_[column] < size_; }
  Columns get_model() const { return Columns(order_).first(size_); }
  Columns get_excluded_columns() const { return Columns(order_).subspan(size_); }
  double get_ridge() const { return ridge_; }
  double get_rss() const { return rss_; }
  double get_log_det() const { return log_det_; }
  double get_inflation() const { return inflation_; }
  const Doubles& get_pivots() const { return pivots_; }
  const Doubles& get_responses() const { return responses_; }
  const Doubles& get_regularized_norms() const { return norms_; }
  const Doubles& get_exclusion_mask() const {
    return exclusion_mask_;
  }  // 1 if excluded, 0 if included

  void archive(Archive& archive);

 private:
  double* get_row(int position) {
    return &rows_[static_cast<std::size_t>(position) * design_->get_padded_length()];
  }
  const double* get_row(int position) const {
    return &rows_[static_cast<std::size_t>(position) * design_->get_padded_length()];
  }

  void clear();
  void reserve_rows(int count);
  void move_column(int column, int position);
  void sweep_column(int column);
  template <int kVectorCount>
  void sweep_in_blocks(int column);
  template <int kVectorCount>
  void build_row(int column, double* target) const;
  void rebuild_by_qr(Columns model);
  double compute_rss_from_residuals() const;

  double compute_entry(int a, int b) const;
  double get_model_gram(int position, int column) const;
  bool sweep_submatrix(Columns selected_columns, Columns flips, ProposedFit& proposed_fit) const;
  bool factorize_submatrix(Columns flips, ProposedFit& proposed_fit) const;
  ProposedFit evaluate_flips_by_qr(Columns flips) const;
  double compute_inflation_after_flips(Columns flips) const;

  const Design* design_;
  double ridge_ = 0;
  double det_scales_[2] = {};  // pivot × entry is the determinant ratio of a drop, or an add
  int size_ = 0;
  std::vector<int> order_;      // the model's columns, then the others
  std::vector<int> positions_;  // the inverse of order_
  Doubles rows_, pivots_, responses_, norms_, exclusion_mask_;

  double rss_ = 1;
  double log_det_ = 0;
  double inflation_ = 1;
  double accumulated_rounding_error_ = 0;  // since the last reset, in units of epsilon
  double max_rss_ = 1;  // the RSS is only as precise as its largest value since the last reset

  std::vector<int> added_columns_;
  mutable SmallMatrix submatrix_;
  mutable std::vector<int> submatrix_columns_;

  // Gram entries that are expensive to recompute for a wide design.
  mutable std::vector<std::pair<int, std::shared_ptr<const Doubles>>> cached_rows_;
  mutable std::unordered_map<std::int64_t, double> cached_products_;
};

}  // namespace bmakit
