// Prefetches the Gram rows that a chain on a wide design is predicted to need.
#include "sampling/chain.hpp"

namespace bmakit {

void Chain::update_predicted_log_ratios() {
  constexpr double kMargin = 0.3;
  const int term_count = model_prior_.terms.size();
  predicted_log_ratios_.resize(term_count + kLanes);
  for (int term = 0; term < term_count; ++term) {
    const int column = model_prior_.first_columns[term];
    const double log_ratio = conditionals_.log_ratio[column];
    predicted_log_ratios_[term] =
        kMargin + (get_tableau().get_exclusion_mask()[column] > 0 ? log_ratio : -log_ratio);
  }
  for (int lane = 0; lane < kLanes; ++lane)
    predicted_log_ratios_[term_count + lane] = predicted_log_ratios_[lane];
}

// The data pass that computes the Gram row of `column` also computes those of predicted additions.
void Chain::prefetch_gram_rows(int column) const {
  constexpr int kSweepCount = 16;
  if (problem_.design->expects_all_rows()) return;
  std::vector<int> requested_columns{column};
  flip_proposals_.visit_predicted_flips(predicted_log_ratios_, kSweepCount, [&](int term) {
    const int predicted_column = model_prior_.first_columns[term];
    if (!problem_.design->has_gram_row(predicted_column) &&
        std::ranges::count(requested_columns, predicted_column) == 0)
      requested_columns.push_back(predicted_column);
    return requested_columns.size() < kVectorsPerPass;
  });
  problem_.design->fetch_gram_rows(requested_columns);
}

}  // namespace bmakit
