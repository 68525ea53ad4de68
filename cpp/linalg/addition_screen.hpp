// Finds the columns whose addition to a model would lower its RSS much, from the model's Gram rows.
// It stores nothing by column, so a change of model costs no pass over the columns.
#pragma once

#include <array>

#include "linalg/tableau.hpp"

namespace bmakit {

class AdditionScreen {
 public:
  // A column is flagged if its pivot is below this fraction of its squared norm.
  static constexpr double kMinRelativePivot = 0.05;

  // Only `columns` of `design` are ever flagged.
  AdditionScreen(const Design& design, Columns columns);

  // `tableau` is on a design whose parent is `design`. Its variance inflation must be moderate.
  void load_model(const Tableau& tableau, double max_rss_reduction);

  // Returns the first flagged column in [first, last), or else `last`, which must be a column.
  int find_flagged_column(int first, int last);

  // Of the column last returned.
  bool is_flagged(int column) const { return flags_[column - block_start_] != 0; }
  ProposedFit evaluate_addition(int column) const;

 private:
  static constexpr int kBlockVectorCount = 4;

  template <int kVectorCount>
  bool evaluate_block(int start);

  const Design& design_;
  Doubles squared_norms_;  // huge for the columns that are not screened
  std::vector<std::pair<int, std::shared_ptr<const Doubles>>> row_holders_;  // by tableau column
  std::vector<const double*> rows_;
  // The packed lower triangle of (G + λI)⁻¹, doubled off the diagonal.
  std::vector<double> quadratic_form_, coefficients_;
  double ridge_ = 0, rss_ = 1, max_rss_reduction_ = 0;
  int block_start_ = 0, block_end_ = 0;
  std::array<double, kBlockVectorCount * kLanes> pivots_{}, responses_{}, flags_{};
};

}  // namespace bmakit
