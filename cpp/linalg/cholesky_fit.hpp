// One model's ridge regression in square-root form, which gives variances without cancellation.
#pragma once

#include <vector>

#include "linalg/model_fit.hpp"

namespace bmakit {

class CholeskyFit {
 public:
  // By Cholesky factorisation where that is accurate, and otherwise by QR.
  void fit_model(const Design& design, Columns model, double ridge);

  // Also writes the result, with the explicit inverse, to `fit`.
  void fit_model(const Design& design, Columns model, double ridge, ModelFit& fit);

  // The lower triangle W, row by row, with W'W = (G + λI)⁻¹.
  std::vector<double> inverse_factor;
  std::vector<double> coefficients;
  double rss = 1;

 private:
  bool try_blocked_cholesky(const Design& design, Columns model, double ridge);
  bool try_cholesky(const Design& design, Columns model, double ridge);

  std::vector<double> products_;
};

constexpr std::size_t get_triangle_length(std::size_t size) { return size * (size + 1) / 2; }

}  // namespace bmakit
