// The moves that the default sampler adds to single flips.
#pragma once

#include "sampling/independence_proposal.hpp"
#include "sampling/mode_transition.hpp"

namespace bmakit {

struct WorkingSetSettings {
  std::vector<int> columns;  // single-column terms, most probable first; none disables it
  std::vector<double> pips;  // their estimated inclusion probabilities
  int slot_count = 0;        // for the model's other columns; it grows as needed
  int sweep_count = 0;       // per conditional interval
  int replace_count = 0;     // per sweep
  int scan_interval = 0;     // in sweeps; zero disables the scans of the other columns

  void archive(Archive& archive) {
    archive(columns, pips, slot_count, sweep_count, replace_count, scan_interval);
  }
};

// They may change between calls. Intervals are in proposals, and zero disables the move.
struct AdaptiveMoves {
  std::int64_t replace_interval = 0;    // resample one included column from the excluded columns
  std::int64_t mode_jump_interval = 0;  // propose each mode jump, then an independence move
  RaggedArray mode_jumps;
  IndependenceProposal independence_proposal;
  std::int64_t transition_interval = 0;  // propose one of `transitions`
  std::vector<ModeTransition> transitions;
  WorkingSetSettings working_set = {};

  void archive(Archive& archive) {
    archive(replace_interval, mode_jump_interval, mode_jumps, independence_proposal,
            transition_interval, transitions, working_set);
  }
};

}  // namespace bmakit
