// How a chain alternates with its working set.
#include "sampling/working_set.hpp"

namespace bmakit {

void Chain::create_working_set() {
  working_set_.reset();
  if (!adaptive_moves_.working_set.columns.empty())
    working_set_ = std::make_unique<WorkingSet>(problem_, adaptive_moves_.working_set,
                                                flip_proposals_.derive_seed());
}

void Chain::run_working_set() {
  WorkingSetSettings& settings = adaptive_moves_.working_set;
  IndependenceProposal& proposal = adaptive_moves_.independence_proposal;
  if (const int count = working_set_->count_other_columns(get_tableau().get_model());
      count > settings.slot_count) {
    settings.slot_count = count + count / 2;
    create_working_set();
  }
  working_set_->load_model(get_tableau().get_model(), get_tableau().get_ridge());
  for (int sweep = 0; sweep < settings.sweep_count; ++sweep) {
    if (settings.scan_interval > 0 && sweep % settings.scan_interval == 0)
      working_set_->scan_other_columns(random_);
    working_set_->sweep_set();
    // Without scans, the Gram rows of other columns are too costly to compute here.
    if (const auto move = proposal.propose_move(working_set_->get_state().hash, random_);
        move &&
        (settings.scan_interval > 0 || working_set_->count_other_columns(move->flips) == 0)) {
      count_move(kIndependence, working_set_->try_flips(move->flips, random_.draw_log_uniform(),
                                                        move->log_proposal_ratio));
    }
    const ModelState state = working_set_->get_state();
    proposal_learner_.observe(model_prior_, state, proposal);
    if (!statistics_) continue;
    statistics_->record_draw(state);
    if (sweep % 2 == 0) working_set_->record_conditional_moments();
  }
  working_set_->store_model(*kernel_);
}

}  // namespace bmakit
