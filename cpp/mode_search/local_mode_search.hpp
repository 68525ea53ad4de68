// Searches the neighbourhood of a local posterior mode for block flips that cross a low-probability
// region.
#pragma once

#include <map>

#include "mode_search/greedy_ascent.hpp"

namespace bmakit {

struct ModeJump {
  std::vector<int> flips;
  double log_ratio;  // the log posterior ratio of the jump
  double barrier;    // the log posterior of the lower endpoint minus the lowest on the way
};

// A jump to an improbable model in which some coefficients are very different.
struct RareJump {
  std::vector<int> flips;
  double probability;  // relative to the mode
  std::vector<int> columns;
  std::vector<double> squared_shifts;  // of those columns' coefficients, in expectation
};

class LocalModeSearch {
 public:
  // `ascent` must be at a local mode, and is there again afterwards.
  LocalModeSearch(const Problem& problem, const CorrelationStructure& structure,
                  GreedyAscent& ascent, int row_count);

  std::vector<ModeJump> jumps;
  std::vector<RareJump> rare_jumps;
  std::vector<std::vector<int>> starts;  // models that may be better modes at a smaller λ

 private:
  const Tableau& get_tableau() const { return ascent_.get_tableau(); }
  double compute_barrier(const std::vector<int>& flips, double log_ratio);
  double compute_squared_t(const CorrelationStructure::Dependency& dependency) const;
  std::vector<int> list_additions(Columns columns) const;
  void add_jump(std::vector<int> flips);
  void add_jump(std::vector<int> flips, double log_ratio);
  void add_jump_to_current_model();
  void search_column_pairs();
  void search_dependencies();
  void search_shrunk_combinations();
  void search_blocked_terms();
  void search_without_terms();
  void search_equivalent_models();
  void collect_rare_jumps();

  const Problem& problem_;
  const ModelPrior& model_prior_;
  const CorrelationStructure& structure_;
  GreedyAscent& ascent_;
  std::vector<int> mode_;
  double log_posterior_, error_variance_;
  Doubles log_ratios_;  // of single flips at the mode
  std::map<std::vector<int>, double> log_ratio_by_flips_;
};

}  // namespace bmakit
