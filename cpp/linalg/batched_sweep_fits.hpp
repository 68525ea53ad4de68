// Fits kLanes models of equal size in parallel, one per SIMD lane.
#pragma once

#include <array>

#include "linalg/model_fit.hpp"

namespace bmakit {

class BatchedSweepFits {
 public:
  explicit BatchedSweepFits(const Design& design, double ridge) : design_(design), ridge_(ridge) {}

  // `models` must outlive the calls of `read_fit`.
  void fit_models(const std::array<Columns, kLanes>& models);

  // Unless `with_full_inverse`, only the diagonal of the inverse is written.
  void read_fit(int lane, bool with_full_inverse, ModelFit& fit) const;

 private:
  double* get_entry(int row, int column) {
    return &entries_[(row * (row + 1) / 2 + column) * kLanes];
  }
  double get_entry(int row, int column, int lane) const {
    return entries_[(row * (row + 1) / 2 + column) * kLanes + lane];
  }
  void gather_cross_products();
  void sweep_column(int pivot);

  const Design& design_;
  double ridge_;
  std::array<Columns, kLanes> models_;
  int size_ = 0;
  Doubles entries_;  // the lower triangle of the cross-products, with y last
  Doubles norms_, column_;
  Vec log_det_{};
  Mask is_accurate_{};
};

}  // namespace bmakit
