// Draws models without replacement, for Bayesian adaptive sampling (Clyde, Ghosh and Littman 2011).
//
// Terms are included independently, subject to heredity. Rejecting duplicates gives the same
// distribution as their tree of renormalised probabilities, and stores only a hash per model.
#pragma once

#include "core/linear_probing_table.hpp"
#include "core/random.hpp"
#include "model_space/problem.hpp"

namespace bmakit {

class WithoutReplacementSampler {
 public:
  struct SampleBatch {
    RaggedArray models;
    std::vector<double> log_sampling_probabilities;  // per attempt
    std::int64_t attempt_count = 0;
  };

  // `order` has every term after its parents.
  WithoutReplacementSampler(const Problem& problem, std::vector<int> order, std::size_t capacity,
                            std::uint64_t seed);

  // Up to `count` new models. `probabilities` are by term, given that the term is allowed.
  SampleBatch draw_models(const std::vector<double>& probabilities, int count,
                          std::int64_t max_attempt_count);

 private:
  const Problem& problem_;
  std::vector<int> order_;
  std::vector<std::uint64_t> keys_;
  HashSet sampled_hashes_;
  std::uint64_t seed_, counter_ = 0;
};

}  // namespace bmakit
