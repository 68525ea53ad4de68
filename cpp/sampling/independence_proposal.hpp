// Independence proposal over a list of models, in proportion to their posteriors. It applies only
// when the current model is in the list.
#pragma once

#include <optional>

#include "core/linear_probing_table.hpp"
#include "core/random.hpp"
#include "model_space/model_prior.hpp"
#include "sampling/mode_transition.hpp"

namespace bmakit {

class IndependenceProposal {
 public:
  IndependenceProposal() = default;
  IndependenceProposal(const ModelPrior& model_prior, const RaggedArray& models,
                       const std::vector<double>& log_posteriors);

  // Ignores a listed model, an infinite log posterior, and any model once the list is full.
  void add_model(const ModelPrior& model_prior, Columns model, double log_posterior);
  void add_models(const ModelPrior& model_prior, const IndependenceProposal& other) {
    for (int index = 0; index < other.models_.size(); ++index)
      add_model(model_prior, other.models_[index], other.log_posteriors_[index]);
  }

  bool contains(std::uint64_t hash) { return find_slot(hash) >= 0; }
  double get_max_log_posterior() const { return max_log_posterior_; }

  std::optional<ProposedMove> propose_move(std::uint64_t hash, Random& random);

  void archive(Archive& archive) {
    archive(models_, hashes_, log_posteriors_, cumulative_weights_, indices_, log_scale_,
            max_log_posterior_);
  }

 private:
  int& find_slot(std::uint64_t hash) {
    return indices_.find_slot(hash, [this](int index) { return hashes_[index]; });
  }
  void append_weight(double log_posterior);

  RaggedArray models_;  // their free columns, sorted
  std::vector<std::uint64_t> hashes_;
  std::vector<double> log_posteriors_, cumulative_weights_;  // weights are over exp(log_scale_)
  LinearProbingTable<int, -1> indices_{16};
  double log_scale_ = -kInfinity, max_log_posterior_ = -kInfinity;
};

}  // namespace bmakit
