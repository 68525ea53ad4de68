// The log determinant of a model's correlation matrix (George 2010), updated on each flip. It is
// computed from det(I + G / ε), with ε at the level of rounding error.
#pragma once

#include "linalg/tableau.hpp"

namespace bmakit {

class Dilution {
 public:
  Dilution(const Design& design, Columns model) : tableau_(design) { reset(model); }

  static double compute_log_det(const Design& design, Columns model) {
    const ModelFit fit = fit_by_qr(design, model, compute_ridge(design));
    return fit.log_det + compute_log_scale(design, model, fit.ridge);
  }

  void reset(Columns model) { tableau_.reset(model, compute_ridge(tableau_.get_design())); }

  double compute_log_ratio(Columns flips) const {
    double total = (flips.size() == 1 ? tableau_.evaluate_flips(flips.front())
                                      : tableau_.evaluate_flips(flips))
                       .compute_log_det_ratio();
    for (const int column : flips)
      total += (tableau_.contains(column) ? -1 : 1) *
               compute_log_scale(tableau_.get_design(), Columns(&column, 1), tableau_.get_ridge());
    return total;
  }

  double get_log_det() const {
    return tableau_.get_log_det() +
           compute_log_scale(tableau_.get_design(), tableau_.get_model(), tableau_.get_ridge());
  }

  void flip(Columns flips) { tableau_.flip(flips); }
  void archive(Archive& archive) { archive(tableau_); }

 private:
  static double compute_ridge(const Design& design) {
    return 1e-18 * std::ranges::min(design.get_squared_norms());
  }
  static double compute_log_scale(const Design& design, Columns columns, double ridge) {
    double total = 0;
    for (const int column : columns) total += std::log(ridge / design.get_squared_norms()[column]);
    return total;
  }

  Tableau tableau_;
};

}  // namespace bmakit
