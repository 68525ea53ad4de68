#include "linalg/addition_screen.hpp"

namespace bmakit {

AdditionScreen::AdditionScreen(const Design& design, Columns columns)
    : design_(design), squared_norms_(design.get_padded_length(), 1e200) {
  for (const int column : columns) squared_norms_[column] = design.get_squared_norms()[column];
}

void AdditionScreen::load_model(const Tableau& tableau, double max_rss_reduction) {
  const Columns parent_columns = tableau.get_design().get_parent_columns();
  const Columns model = tableau.get_model();
  row_holders_.resize(parent_columns.size(), {-1, nullptr});
  rows_.clear();
  quadratic_form_.clear();
  coefficients_.clear();
  for (int i = 0; i < tableau.size(); ++i) {
    auto& [held_column, holder] = row_holders_[model[i]];
    const int column = parent_columns[model[i]];
    rows_.push_back(holder && held_column == column
                        ? holder->data()
                        : design_.get_gram_row(held_column = column, holder));
    for (int j = 0; j < i; ++j)
      quadratic_form_.push_back(-2 * tableau.compute_entry(model[i], model[j], 0));
    quadratic_form_.push_back(-tableau.get_pivots()[model[i]]);
    coefficients_.push_back(tableau.get_responses()[model[i]]);
  }
  ridge_ = tableau.get_ridge();
  rss_ = tableau.get_rss();
  max_rss_reduction_ = max_rss_reduction;
  block_start_ = block_end_ = 0;
}

// Returns whether any column is flagged.
template <int kVectorCount>
BMAKIT_INLINE bool AdditionScreen::evaluate_block(int start) {
  Vec pivots[kVectorCount], responses[kVectorCount];
  BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) {
    pivots[v] = simd::load(&squared_norms_[start + v * kLanes]) + ridge_;
    responses[v] = simd::load(&design_.get_response_products()[start + v * kLanes]);
  }
  const double* entry = quadratic_form_.data();
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    Vec sums[kVectorCount] = {};
    for (std::size_t j = 0; j < i; ++j, ++entry) {
      BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) sums[v] +=
          *entry * simd::load(rows_[j] + start + v * kLanes);
    }
    BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) {
      const Vec gram = simd::load(rows_[i] + start + v * kLanes);
      pivots[v] -= (sums[v] + *entry * gram) * gram;
      responses[v] -= coefficients_[i] * gram;
    }
    ++entry;
  }
  Mask has_flag{};
  BMAKIT_UNROLL for (int v = 0; v < kVectorCount; ++v) {
    const Mask is_flagged =
        (responses[v] * responses[v] > max_rss_reduction_ * pivots[v]) |
        (pivots[v] < kMinRelativePivot * simd::load(&squared_norms_[start + v * kLanes]));
    has_flag |= is_flagged;
    simd::store(&pivots_[v * kLanes], pivots[v]);
    simd::store(&responses_[v * kLanes], responses[v]);
    simd::store(&flags_[v * kLanes], is_flagged ? simd::broadcast(1) : Vec{});
  }
  block_start_ = start;
  block_end_ = start + kVectorCount * kLanes;
  return simd::any(has_flag);
}

int AdditionScreen::find_flagged_column(int first, int last) {
  for (int column = first;; ++column) {
    while (column >= block_end_ || column < block_start_) {
      const int start = column / kLanes * kLanes;
      const bool has_flag = start + kBlockVectorCount * kLanes <= design_.get_padded_length()
                                ? evaluate_block<kBlockVectorCount>(start)
                                : evaluate_block<1>(start);
      if (!has_flag) column = std::min(block_end_, last);
    }
    if (column == last || is_flagged(column)) return column;
  }
}

ProposedFit AdditionScreen::evaluate_addition(int column) const {
  const double pivot = pivots_[column - block_start_], response = responses_[column - block_start_];
  return {static_cast<int>(rows_.size()) + 1, rss_ - response * response / pivot,
          ridge_ > 0 ? pivot / ridge_ : 1, (squared_norms_[column] + ridge_) / pivot};
}

}  // namespace bmakit
