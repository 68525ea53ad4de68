// A chain whose design has only the few columns that hold most of the posterior, then slots for the
// model's other columns. Its moves take time in proportion to the size of that set.
//
// Columns are those of the whole problem, and positions are those of the small design.
#pragma once

#include "linalg/addition_screen.hpp"
#include "sampling/chain.hpp"
#include "sampling/substitute_groups.hpp"

namespace bmakit {

class WorkingSet {
 public:
  WorkingSet(const Problem& problem, const WorkingSetSettings& settings, std::uint64_t seed);

  int count_other_columns(Columns columns) const;

  // The other columns of `model` must fit the slots.
  void load_model(Columns model, double ridge);
  void store_model(MetropolisKernel& kernel);
  ModelState get_state();
  const Tableau& get_tableau() const { return chain_.get_tableau(); }
  // The single-column term of the model whose removal raises the RSS least, or -1.
  int find_weakest_column() const;

  // Flips and replaces the columns of the set.
  void sweep_set() { chain_.advance(set_size_); }
  // Proposes to flip each other single-column term in turn. See working_set_scan.cpp.
  void scan_other_columns(Random& random);
  // As `MetropolisKernel::try_flips`. The resulting model must not be singular.
  bool try_flips(Columns flips, double log_uniform, double log_proposal_ratio);

  void record_conditional_moments();
  // Overwrites the set's entries of `moments` by the mean of those recorded since the last call.
  void flush_moments(PosteriorMoments& moments);

  void archive(Archive& archive);

 private:
  bool is_in_set(int column) const {
    return positions_[column] >= 0 && positions_[column] < set_size_;
  }
  bool is_scanned(int column) const {
    return !is_in_set(column) && parent_.model_prior.is_single_column_term(column);
  }
  int get_slot_count() const { return design_->get_column_count() - set_size_; }
  MetropolisKernel& get_kernel() { return chain_.get_kernel(); }
  void assign_position(int position, int column);
  // Loads the model after `flips`, and keeps it if `is_accepted()`.
  bool try_loading(Columns flips, const std::function<bool()>& is_accepted);

  bool is_well_conditioned() const;
  double compute_size_log_ratio(int change);
  double load_screen();
  bool try_other_flip(int column, const ProposedFit& fit, double log_uniform);
  int run_until_flip(int first, Random& random);

  const Problem& parent_;
  int set_size_;
  std::shared_ptr<Design> design_;
  std::vector<int> positions_;  // by column; -1 if it has none
  Problem problem_;
  Chain chain_;
  int other_term_count_ = 0;

  std::optional<AdditionScreen> screen_;
  double max_scanned_log_odds_ = -kInfinity, min_scanned_norm_ = kInfinity;

  SubstituteGroups groups_;
  PosteriorMoments conditional_moments_, mean_moments_;
  int recorded_count_ = 0;
  std::vector<int> model_, proposed_model_, model_positions_;
};

}  // namespace bmakit
