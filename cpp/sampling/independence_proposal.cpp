#include "sampling/independence_proposal.hpp"

namespace bmakit {

IndependenceProposal::IndependenceProposal(const ModelPrior& model_prior, const RaggedArray& models,
                                           const std::vector<double>& log_posteriors) {
  for (int index = 0; index < models.size(); ++index)
    add_model(model_prior, models[index], log_posteriors.at(index));
}

void IndependenceProposal::append_weight(double log_posterior) {
  const double total = cumulative_weights_.empty() ? 0 : cumulative_weights_.back();
  cumulative_weights_.push_back(total + std::exp(log_posterior - log_scale_));
}

void IndependenceProposal::add_model(const ModelPrior& model_prior, Columns model,
                                     double log_posterior) {
  constexpr int kMaxModelCount = 1 << 15;
  constexpr double kMaxLogWeight = 100;
  const std::uint64_t hash = model_prior.compute_hash(model);
  if (models_.size() == kMaxModelCount || !std::isfinite(log_posterior) || contains(hash)) return;
  std::vector<int> columns;
  std::ranges::copy_if(model, std::back_inserter(columns),
                       [&](int column) { return !model_prior.is_forced(column); });
  std::ranges::sort(columns);
  hashes_.push_back(hash);
  find_slot(hash) = models_.size();
  models_.add(columns);
  if (2 * hashes_.size() > indices_.get_slot_count()) {
    indices_ = decltype(indices_)(4 * indices_.get_slot_count());
    for (int index = 0; index < models_.size(); ++index) find_slot(hashes_[index]) = index;
  }
  max_log_posterior_ = std::max(max_log_posterior_, log_posterior);
  if (log_posterior > log_scale_ + kMaxLogWeight) {
    log_scale_ = log_posterior;
    cumulative_weights_.clear();
    for (const double earlier : log_posteriors_) append_weight(earlier);
  }
  log_posteriors_.push_back(log_posterior);
  append_weight(log_posterior);
}

std::optional<ProposedMove> IndependenceProposal::propose_move(std::uint64_t hash, Random& random) {
  const int current = find_slot(hash);
  if (current < 0) return std::nullopt;
  const auto proposed =
      std::ranges::lower_bound(cumulative_weights_,
                               random.draw_uniform() * cumulative_weights_.back()) -
      cumulative_weights_.begin();
  if (proposed == current) return std::nullopt;
  ProposedMove move{{}, log_posteriors_[current] - log_posteriors_[proposed]};
  move.flips.reserve(models_[current].size() + models_[proposed].size());
  std::ranges::set_symmetric_difference(models_[current], models_[proposed],
                                        std::back_inserter(move.flips));
  return move;
}

}  // namespace bmakit
