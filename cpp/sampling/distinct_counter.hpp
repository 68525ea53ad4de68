// Counts distinct hashes: exactly up to `capacity`, and then from a sample whose rate halves on
// each overflow (Wegman's adaptive sampling).
#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/linear_probing_table.hpp"

namespace bmakit {

class DistinctCounter {
 public:
  explicit DistinctCounter(std::size_t capacity) : capacity_(capacity), table_(1024) {}

  void add(std::uint64_t hash) {
    if (!is_sampled(hash)) return;
    // Batched insertion hides the latency of the prefetch.
    table_.prefetch_slot(hash);
    pending_hashes_.push_back(hash);
    if (pending_hashes_.size() == 32) flush();
  }

  void merge(const DistinctCounter& other) {
    if (other.level_ > level_) rebuild_table(table_.get_slot_count(), other.level_);
    // Hashes are merged in slot order, which would cause clustering in a smaller table.
    const std::size_t slot_count = std::bit_ceil(2 * std::min(count_ + other.count_, capacity_));
    if (slot_count > table_.get_slot_count()) rebuild_table(slot_count, level_);
    for (const auto* hashes : {&other.table_.get_slots(), &other.pending_hashes_}) {
      for (const std::uint64_t hash : *hashes) {
        if (hash != 0) add(hash);
      }
    }
    flush();
  }

  double estimate_count() const { return static_cast<double>(count_ << level_); }
  bool is_exact() const { return level_ == 0; }

  void archive(Archive& archive) { archive(table_, pending_hashes_, count_, level_); }

 private:
  bool is_sampled(std::uint64_t hash) const { return std::countl_zero(hash) >= level_; }

  void insert(std::uint64_t hash) {
    std::uint64_t& slot = table_.find_slot(hash);
    count_ += slot == 0;
    slot = hash;
  }

  void flush() {
    for (const std::uint64_t hash : pending_hashes_) {
      if (is_sampled(hash)) insert(hash);
    }
    pending_hashes_.clear();
    if (count_ > capacity_) {
      rebuild_table(table_.get_slot_count(), level_ + 1);
    } else if (2 * count_ > table_.get_slot_count()) {
      rebuild_table(std::min(8 * table_.get_slot_count(), std::bit_ceil(2 * capacity_)), level_);
    }
  }

  void rebuild_table(std::size_t slot_count, int level) {
    level_ = level;
    count_ = 0;
    const HashSet previous = std::exchange(table_, HashSet(slot_count));
    for (const std::uint64_t hash : previous.get_slots()) {
      if (hash != 0 && is_sampled(hash)) insert(hash);
    }
  }

  std::size_t capacity_;
  HashSet table_;
  std::vector<std::uint64_t> pending_hashes_;
  std::size_t count_ = 0;
  int level_ = 0;
};

}  // namespace bmakit
