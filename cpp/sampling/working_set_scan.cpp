// A systematic scan of the terms outside a working set, which skips rejections in bulk.
//
// The acceptance probability of an addition that the screen does not flag is below a common bound.
// Only a geometric subsequence of those columns, at that rate, is tested. The scan moves only
// between well-conditioned models, where the screen is accurate, and leaves the others to the
// chain.
#include "sampling/working_set.hpp"

namespace bmakit {
namespace {

constexpr double kMaxInflation = 1e4, kMinScannedRss = 1e-5;

}  // namespace

bool WorkingSet::is_well_conditioned() const {
  const Tableau& tableau = get_tableau();
  return tableau.get_inflation() < kMaxInflation && tableau.get_rss() > kMinScannedRss;
}

double WorkingSet::compute_size_log_ratio(int change) {
  const int term_count = get_kernel().get_term_count() + other_term_count_;
  const Doubles& log_prior_by_size = parent_.model_prior.log_prior_by_size;
  return log_prior_by_size[term_count + change] - log_prior_by_size[term_count];
}

// Returns the log of the bound, which is -∞ if no addition is allowed.
double WorkingSet::load_screen() {
  constexpr double kTargetLogBound = -5.5, kStep = 1e-3;
  const Tableau& tableau = get_tableau();
  const double log_prior_ratio = compute_size_log_ratio(1) + max_scanned_log_odds_;
  if (tableau.size() == parent_.model_prior.max_column_count || log_prior_ratio == -kInfinity ||
      count_other_columns(get_state().columns) == get_slot_count())
    return -kInfinity;
  const double rss = tableau.get_rss(), ridge = tableau.get_ridge();
  const double min_det_ratio =
      ridge > 0 ? std::max(AdditionScreen::kMinRelativePivot * min_scanned_norm_ / ridge, 1.0) : 1;
  // The log weight is decreasing in the RSS, and nearly linear in its logarithm.
  const auto compute_log_bound = [&](double log_rss_ratio) {
    return log_prior_ratio +
           get_kernel().compute_log_evidence_ratio(
               {tableau.size() + 1, rss * std::exp(-log_rss_ratio), min_det_ratio, 1});
  };
  const double initial = compute_log_bound(0);
  const double slope = std::max((compute_log_bound(kStep) - initial) / kStep, 1.0);
  const double log_rss_ratio = std::clamp((kTargetLogBound - initial) / slope, 0.5 / slope, 1.0);
  screen_->load_model(tableau, -rss * std::expm1(-log_rss_ratio));
  return std::clamp(compute_log_bound(log_rss_ratio), -100.0, 0.0);
}

bool WorkingSet::try_other_flip(int column, const ProposedFit& fit, double log_uniform) {
  const int change = fit.size - get_tableau().size();
  const double log_prior_ratio =
      compute_size_log_ratio(change) + change * parent_.model_prior.log_odds[column];
  return log_prior_ratio + get_kernel().compute_log_evidence_ratio(fit) > log_uniform &&
         try_loading(Columns(&column, 1), [this] { return is_well_conditioned(); });
}

// Returns the column after the first accepted flip from `first` on, or the column count.
int WorkingSet::run_until_flip(int first, Random& random) {
  const int column_count = parent_.design->get_column_count();
  const double log_bound = load_screen();
  const double hazard = -std::log1p(-std::exp(log_bound));
  const auto draw_next_tested = [&](int column) {
    return static_cast<int>(
        std::min<double>(column - random.draw_log_uniform() / hazard, column_count));
  };
  for (int column = first; column < column_count; ++column) {
    int next_included = column_count;
    for (const int included : get_state().columns) {
      if (included >= column && is_scanned(included))
        next_included = std::min(next_included, included);
    }
    for (int tested = draw_next_tested(column); log_bound > -kInfinity && column < next_included;
         ++column) {
      if (tested < column) tested = draw_next_tested(column);
      column = screen_->find_flagged_column(column, std::min(tested, next_included - 1));
      const bool is_flagged = screen_->is_flagged(column);
      if (!is_flagged && (column != tested || !is_scanned(column))) continue;
      const ProposedFit fit = screen_->evaluate_addition(column);
      if (fit.inflation > 0 && fit.inflation < kMaxInflation && fit.rss > kMinScannedRss &&
          try_other_flip(column, fit, random.draw_log_uniform() + (is_flagged ? 0 : log_bound)))
        return column + 1;
    }
    column = next_included;
    if (column < column_count &&
        try_other_flip(column, get_tableau().evaluate_flips(positions_[column]),
                       random.draw_log_uniform()))
      return column + 1;
  }
  return column_count;
}

void WorkingSet::scan_other_columns(Random& random) {
  const int column_count = parent_.design->get_column_count();
  if (!screen_) {
    std::vector<int> columns;
    for (int column = 0; column < column_count; ++column) {
      if (!is_scanned(column)) continue;
      columns.push_back(column);
      max_scanned_log_odds_ = std::max(max_scanned_log_odds_, parent_.model_prior.log_odds[column]);
      min_scanned_norm_ = std::min(min_scanned_norm_, parent_.design->get_squared_norms()[column]);
    }
    screen_.emplace(*parent_.design, columns);
  }
  if (!is_well_conditioned()) return;
  for (int column = 0; column < column_count;) column = run_until_flip(column, random);
}

}  // namespace bmakit
