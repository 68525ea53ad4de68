#include "mode_search/size_tempering.hpp"

#include "sampling/working_set.hpp"

namespace bmakit {
namespace {

constexpr int kResultCount = 256;

class SizeTempering {
 public:
  SizeTempering(const Problem& problem, const WorkingSetSettings& settings, std::uint64_t seed)
      : problem_(problem),
        tilted_(problem),
        working_set_(tilted_, settings, seed),
        random_(~seed) {}

  void move_to(Columns model, double ridge) {
    working_set_.load_model(model, ridge);
    save_state();
  }

  // Adapts the tilt, by stochastic approximation, so that the mean size is `term_count`.
  void run_stage(double term_count, int sweep_count) {
    constexpr double kLearningRate = 0.05, kMaxLogOddsShift = 30;
    constexpr int kMaxExcessTermCount = 3;
    const int max_term_count =
        std::max(static_cast<int>(term_count) + kMaxExcessTermCount, term_count_);
    for (int sweep = 0; sweep < sweep_count; ++sweep) {
      set_tilt(max_term_count);
      working_set_.load_model(model_, working_set_.get_tableau().get_ridge());
      working_set_.scan_other_columns(random_);
      working_set_.sweep_set();
      save_state();
      eliminate_columns();
      log_odds_shift_ = std::clamp(log_odds_shift_ + kLearningRate * (term_count - term_count_),
                                   0.0, kMaxLogOddsShift);
    }
  }

  ModelList get_models() {
    ModelList result;
    found_.prune(kResultCount);
    for (const VisitedModels::Entry& entry : found_.get_entries())
      result.add(problem_, found_.get_model(entry), entry.log_posterior);
    return result;
  }

 private:
  void save_state() {
    const ModelState state = working_set_.get_state();
    model_.assign(state.columns.begin(), state.columns.end());
    term_count_ = state.term_count;
  }

  // Moves change the size by one, so larger sizes than the first forbidden one need no values.
  void set_tilt(int max_term_count) {
    const Doubles& original = problem_.model_prior.log_prior_by_size;
    Doubles& tilted = tilted_.model_prior.log_prior_by_size;
    max_term_count = std::min(max_term_count, problem_.model_prior.max_term_count);
    for (int size = 0; size <= max_term_count; ++size)
      tilted[size] = original[size] + log_odds_shift_ * size;
    tilted[max_term_count + 1] = -kInfinity;
  }

  // Drops the weakest term for as long as that does not cost much more than its prior penalty.
  void eliminate_columns() {
    constexpr double kMaxLogPosteriorLoss = 3;
    const auto record_state = [&] {
      const ModelState state = working_set_.get_state();
      const double log_posterior = state.log_posterior - log_odds_shift_ * state.term_count;
      found_.record_visit(state.hash, log_posterior, state.columns);
    };
    record_state();
    for (int column;
         (column = working_set_.find_weakest_column()) >= 0 &&
         working_set_.try_flips(Columns(&column, 1), -kMaxLogPosteriorLoss - log_odds_shift_, 0);)
      record_state();
  }

  const Problem& problem_;
  Problem tilted_;
  WorkingSet working_set_;
  Random random_;
  double log_odds_shift_ = 0;
  std::vector<int> model_;  // before the elimination
  int term_count_ = 0;
  VisitedModels found_{kResultCount, 0};
};

}  // namespace

ModelList search_larger_models(const Problem& problem, WorkingSetSettings settings, Columns start,
                               double ridge, double mean_term_count, std::uint64_t seed) {
  constexpr int kStageSweepCount = 40;
  constexpr std::array kExcessTermCounts{1, 2, 3};
  settings.slot_count = std::max(settings.slot_count, static_cast<int>(start.size())) + 6;
  SizeTempering search(problem, settings, seed);
  const int stage_count = (settings.sweep_count + kStageSweepCount - 1) / kStageSweepCount;
  search.move_to(start, ridge);
  // A continued chain finds large modes. Restarts find the small ones that share no columns with
  // them.
  for (int stage = 0; stage < stage_count; ++stage) {
    if (4 * stage >= 3 * stage_count) search.move_to(problem.model_prior.minimal_model, ridge);
    search.run_stage(mean_term_count + kExcessTermCounts[stage % kExcessTermCounts.size()],
                     kStageSweepCount);
  }
  return search.get_models();
}

}  // namespace bmakit
