#include "sampling/without_replacement_sampler.hpp"

#include <cstring>

namespace bmakit {

WithoutReplacementSampler::WithoutReplacementSampler(const Problem& problem, std::vector<int> order,
                                                     std::size_t capacity, std::uint64_t seed)
    : problem_(problem),
      order_(std::move(order)),
      keys_(make_hash_keys(problem.model_prior.terms.size())),
      sampled_hashes_(std::bit_ceil(capacity + capacity / 2 + 2)),
      seed_(seed) {}

// Each SIMD lane generates an independent attempt.
WithoutReplacementSampler::SampleBatch WithoutReplacementSampler::draw_models(
    const std::vector<double>& probabilities, int count, std::int64_t max_attempt_count) {
  const ModelPrior& model_prior = problem_.model_prior;
  const int term_count = model_prior.terms.size();
  std::vector<std::vector<Columns>> parents(term_count);
  for (int constraint = 0; constraint < model_prior.heredity_constraints.size(); ++constraint) {
    if (const int child = model_prior.heredity_constraints[constraint].front();
        model_prior.is_first_column(child))
      parents[model_prior.term_by_column[child]].push_back(
          model_prior.heredity_constraints[constraint].subspan(1));
  }
  std::vector<double> log_inclusion, log_exclusion;
  for (const double probability : probabilities) {
    log_inclusion.push_back(std::log(probability));
    log_exclusion.push_back(std::log1p(-probability));
  }

  // Several vectors of attempts per batch, so that the prefetches of their slots overlap.
  constexpr int kAttemptCount = 32;
  std::vector<std::int64_t> inclusion_masks(static_cast<std::size_t>(term_count) * kAttemptCount);
  std::array<std::uint64_t, kAttemptCount> hashes;
  std::array<double, kAttemptCount> log_sampling_probabilities;
  const auto generate_attempts = [&](int first) {
    simd::Bits hash = simd::Bits{} + keys_.back(), counters = make_consecutive_keys(counter_);
    counter_ += static_cast<std::uint64_t>(term_count) * kLanes;
    Vec log_sampling_probability{};
    for (const int term : order_) {
      Mask is_allowed = ~Mask{};
      for (const Columns alternatives : parents[term]) {
        Mask is_satisfied{};
        for (const int parent : alternatives) {
          Mask has_parent;
          std::memcpy(&has_parent,
                      &inclusion_masks[model_prior.term_by_column[parent] * kAttemptCount + first],
                      sizeof(Mask));
          is_satisfied |= has_parent;
        }
        is_allowed &= is_satisfied;
      }
      const Mask is_sampled = hash_to_uniform(counters, seed_) <= probabilities[term],
                 is_included = is_allowed & is_sampled;
      counters += kLanes;
      std::memcpy(&inclusion_masks[term * kAttemptCount + first], &is_included, sizeof(Mask));
      hash ^= reinterpret_cast<simd::Bits>(is_included) & keys_[term];
      log_sampling_probability += is_allowed ? (is_sampled ? simd::broadcast(log_inclusion[term])
                                                           : simd::broadcast(log_exclusion[term]))
                                             : Vec{};
    }
    simd::store(&log_sampling_probabilities[first], log_sampling_probability);
    for (int lane = 0; lane < kLanes; ++lane)
      sampled_hashes_.prefetch_slot(hashes[first + lane] = hash[lane]);
  };

  SampleBatch batch;
  std::vector<int> selected_terms(term_count + 1), model;
  while (batch.models.size() < count && batch.attempt_count < max_attempt_count) {
    problem_.cancellation_token->throw_if_cancelled();
    for (int first = 0; first < kAttemptCount; first += kLanes) generate_attempts(first);
    for (int attempt = 0; attempt < kAttemptCount && batch.models.size() < count; ++attempt) {
      ++batch.attempt_count;
      std::uint64_t& slot = sampled_hashes_.find_slot(hashes[attempt]);
      if (slot != 0) continue;
      int size = 0;
      for (int term = 0; term < term_count; ++term) {
        selected_terms[size] = term;
        size -= static_cast<int>(inclusion_masks[term * kAttemptCount + attempt]);
      }
      Columns columns(selected_terms.data(), size);
      if (!model_prior.has_identity_terms || !model_prior.forced.empty()) {
        model = model_prior.forced;
        for (const int term : columns)
          std::ranges::copy(model_prior.terms[term], std::back_inserter(model));
        columns = model;
      }
      if (model_prior.compute_log_mass(columns) == -kInfinity) continue;
      slot = hashes[attempt];
      batch.models.add(columns);
      batch.log_sampling_probabilities.push_back(log_sampling_probabilities[attempt]);
    }
  }
  return batch;
}

}  // namespace bmakit
