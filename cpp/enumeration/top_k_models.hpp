// The top models of an enumeration, as bit masks. Ties are broken by the lower mask, so that the
// result does not depend on insertion order.
//
// With `priority_seed`, the log priority is the log posterior minus log U. The entries are then a
// priority sample (Duffield, Lund and Thorup 2007), with sampling probability min(1,
// exp(log_posterior - threshold)).
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/archive.hpp"
#include "core/random.hpp"

namespace bmakit {

class TopKModels {
 public:
  struct Entry {
    double log_priority, log_posterior;
    std::uint64_t mask;

    bool operator<(const Entry& other) const {
      return log_priority > other.log_priority ||
             (log_priority == other.log_priority && mask < other.mask);
    }
  };

  // `threshold` is a log priority that `model_capacity` models are already known to reach.
  TopKModels(std::size_t model_capacity, double threshold,
             std::optional<std::uint64_t> priority_seed)
      : model_capacity_(model_capacity), threshold_(threshold), priority_seed_(priority_seed) {}

  double get_threshold() const { return threshold_; }
  bool might_accept(double log_posterior) const {
    return log_posterior + (priority_seed_ ? kMaxLogPriorityOffset : 0) >= threshold_;
  }

  // Of a priority sample. Model `prefixes` + `leaves[i]` has the log posterior `log_posteriors[i *
  // kLanes]`, and `weights[i]` is its posterior over exp(log_scale). The leading digit of U rules
  // out most models.
  void try_insert_block(std::span<const std::uint8_t> leaves, simd::Bits prefixes,
                        const double* log_posteriors, const Vec* weights, double log_scale) {
    const double factor = kRadix * std::exp(std::min(log_scale - threshold_ + 1e-9, 600.0));
    simd::Bits digits{};
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      const int position = leaves[i] % kGroupSize;
      if (i == 0 || position == 0) digits = hash_group(prefixes + leaves[i]);
      if (simd::any(weights[i] * factor > to_digit(digits >> position * kDigitBits)))
        try_insert(simd::load(log_posteriors + i * kLanes), prefixes + leaves[i]);
    }
  }

  BMAKIT_INLINE void try_insert(Vec log_posteriors, simd::Bits masks) {
    const Vec log_priorities =
        priority_seed_ ? log_posteriors - simd::log(compute_uniform(masks)) : log_posteriors;
    if (!simd::any(log_priorities >= threshold_)) return;
    for (int lane = 0; lane < kLanes; ++lane)
      try_insert({log_priorities[lane], log_posteriors[lane], masks[lane]});
  }

  void try_insert(double log_posterior, std::uint64_t mask) {
    try_insert(simd::iota() == 0 ? simd::broadcast(log_posterior) : simd::broadcast(-kInfinity),
               simd::Bits{} + mask);
  }

  void try_insert(const Entry& entry) {
    if (!(entry.log_priority >= threshold_)) return;
    entries_.push_back(entry);
    if (entries_.size() == 2 * model_capacity_) prune();
  }

  void prune() {
    if (entries_.size() < model_capacity_) return;
    std::nth_element(entries_.begin(), entries_.begin() + model_capacity_ - 1, entries_.end());
    entries_.resize(model_capacity_);
    threshold_ = entries_.back().log_priority;
  }

  void merge(const TopKModels& other) {
    for (const Entry& entry : other.entries_) try_insert(entry);
  }

  std::vector<Entry> sort_entries() const {
    std::vector<Entry> entries = entries_;
    std::sort(entries.begin(), entries.end());
    entries.resize(std::min(entries.size(), model_capacity_));
    return entries;
  }

  void archive(Archive& archive) { archive(threshold_, entries_); }

 private:
  static constexpr double kMaxLogPriorityOffset = 48;
  static constexpr int kDigitBits = 16, kRadix = 1 << kDigitBits, kGroupSize = 64 / kDigitBits;

  // The leading digits of the U of `kGroupSize` consecutive models.
  simd::Bits hash_group(simd::Bits masks) const {
    simd::Bits bits = masks / kGroupSize * 0x9e3779b97f4a7c15 + ~*priority_seed_;
    bits = (bits ^ bits >> 33) * 0xff51afd7ed558ccd;
    bits = (bits ^ bits >> 33) * 0xc4ceb9fe1a85ec53;
    return bits ^ bits >> 33;
  }
  static Vec to_digit(simd::Bits bits) {
    return reinterpret_cast<Vec>((bits & (kRadix - 1)) | std::bit_cast<std::uint64_t>(0x1p52)) -
           0x1p52;
  }
  Vec compute_uniform(simd::Bits masks) const {
    const Vec digit = to_digit(hash_group(masks) >> masks % kGroupSize * kDigitBits);
    return (digit + hash_to_uniform(masks, *priority_seed_)) / kRadix;
  }

  std::size_t model_capacity_;
  double threshold_;
  std::optional<std::uint64_t> priority_seed_;
  std::vector<Entry> entries_;
};

// The models that an enumeration keeps.
struct KeptModels {
  TopKModels top;
  std::optional<TopKModels> sample;

  void try_insert(auto log_posteriors, auto masks) {
    top.try_insert(log_posteriors, masks);
    if (sample) sample->try_insert(log_posteriors, masks);
  }
  void archive(Archive& archive) { sample ? archive(top, *sample) : archive(top); }
};

}  // namespace bmakit
