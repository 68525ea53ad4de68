// The fit of a model one flip from a tableau's, as a rank-one update in one pass.
#pragma once

#include "linalg/tableau.hpp"

namespace bmakit {

// Returns false, and leaves `fit` unspecified, where the update would be inaccurate.
inline bool try_fit_after_flip(const Tableau& tableau, int column, ModelFit& fit) {
  const Doubles &pivots = tableau.get_pivots(), &responses = tableau.get_responses();
  const bool is_addition = !tableau.contains(column);
  const double pivot = pivots[column], inverse = 1 / pivot;
  const double coefficient = responses[column] * inverse, ridge = tableau.get_ridge();
  fit.rss = tableau.get_rss() - coefficient * responses[column];
  constexpr double kLimit = Tableau::kMaxSweepInflation;
  if (!(tableau.get_inflation() <= kLimit && fit.rss * kLimit > tableau.get_rss() &&
        (is_addition ? pivot * kLimit >= tableau.get_regularized_norms()[column] : pivot < 0)))
    return false;
  fit.ridge = ridge;
  fit.log_det = ridge > 0
                    ? tableau.get_log_det() + std::log(is_addition ? pivot / ridge : -pivot * ridge)
                    : 0;

  fit.columns.assign(tableau.get_model().begin(), tableau.get_model().end());
  is_addition ? fit.columns.push_back(column) : void(std::erase(fit.columns, column));
  const int size = fit.size(), kept_count = size - is_addition;
  fit.inverse.reset(size, size);
  fit.coefficients.resize(size);
  double* const entries = fit.coefficients.data();  // holds the pivot column until the last loop
  Doubles unused;
  for (int i = 0; i < kept_count; ++i) {
    const double* const row = tableau.compute_swept_row(fit.columns[i], unused);
    const double multiplier = (entries[i] = row[column]) * inverse;
    for (int j = 0; j < i; ++j)
      fit.inverse[i][j] = fit.inverse[j][i] = multiplier * entries[j] - row[fit.columns[j]];
    fit.inverse[i][i] = multiplier * entries[i] - pivots[fit.columns[i]];
    if (is_addition) fit.inverse[i][kept_count] = fit.inverse[kept_count][i] = -multiplier;
  }
  for (int i = 0; i < kept_count; ++i)
    entries[i] = responses[fit.columns[i]] - coefficient * entries[i];
  if (is_addition) {
    fit.inverse[kept_count][kept_count] = inverse;
    entries[kept_count] = coefficient;
  }
  return true;
}

}  // namespace bmakit
