// A buffer of the terms that a chain will propose to flip, with a log uniform for each test.
#pragma once

#include <array>

#include "core/archive.hpp"
#include "core/random.hpp"

namespace bmakit {

class FlipProposalBuffer {
 public:
  FlipProposalBuffer(int term_count, bool is_systematic_scan, std::uint64_t seed)
      : term_count_(term_count), is_systematic_scan_(is_systematic_scan), seed_(seed) {}

  // The next term, and the buffered log uniforms from its own on.
  BMAKIT_INLINE std::pair<int, std::span<const double>> peek(Random& random) {
    if (consumed_count_ == generated_count_) refill(random);
    const int index = consumed_count_ % kBatchSize;
    return {terms_[index], std::span(log_uniforms_).subspan(index)};
  }
  void skip(int count) { consumed_count_ += count; }

  BMAKIT_INLINE std::pair<int, double> next(Random& random) {
    const auto [term, log_uniforms] = peek(random);
    ++consumed_count_;
    return {term, log_uniforms.front()};
  }

  // For a systematic scan: calls `visit` on each future term that would be accepted with its entry
  // of `predicted_log_ratios`, until `visit` returns false. That vector is indexed by term, and
  // repeats its first kLanes entries at the end.
  template <class Visit>
  void visit_predicted_flips(const Doubles& predicted_log_ratios, int sweep_count,
                             Visit visit) const {
    int term = static_cast<int>(consumed_count_ % term_count_);
    for (std::uint64_t time = consumed_count_;
         time < consumed_count_ + std::uint64_t{1} * sweep_count * term_count_; time += kLanes) {
      const Mask is_accepted = simd::load(&predicted_log_ratios[term]) > compute_log_uniforms(time);
      for (int lane = 0; simd::any(is_accepted) && lane < kLanes; ++lane) {
        if (is_accepted[lane] && !visit((term + lane) % term_count_)) return;
      }
      if ((term += kLanes) >= term_count_) term %= term_count_;
    }
  }

  // A function of the seed and of the number of proposals so far.
  std::uint64_t derive_seed() const { return std::mt19937_64(seed_ + consumed_count_ + 1)(); }

  void archive(Archive& archive) {
    archive(seed_, consumed_count_, generated_count_, terms_, log_uniforms_);
  }

 private:
  static constexpr int kBatchSize = 256;

  // If every flip is accepted, a systematic scan is periodic. Skipping 1 in 32 flips prevents that.
  BMAKIT_INLINE Vec compute_log_uniforms(std::uint64_t time) const {
    const Vec uniform = hash_to_uniform(make_consecutive_keys(time), seed_) * (32.0 / 31);
    return uniform > 1 ? simd::broadcast(kInfinity) : simd::log(uniform);
  }

  void refill(Random& random) {
    generated_count_ += kBatchSize;
    if (!is_systematic_scan_) return random.fill_proposals(term_count_, terms_, log_uniforms_);
    for (int i = 0; i < kBatchSize; i += kLanes)
      simd::store(&log_uniforms_[i], compute_log_uniforms(consumed_count_ + i));
    for (int term = static_cast<int>(consumed_count_ % term_count_); int& buffered_term : terms_) {
      buffered_term = term;
      if (++term == term_count_) term = 0;
    }
  }

  int term_count_;
  bool is_systematic_scan_;
  std::uint64_t seed_, consumed_count_ = 0, generated_count_ = 0;
  std::array<int, kBatchSize> terms_{};
  std::array<double, kBatchSize> log_uniforms_{};
};

}  // namespace bmakit
