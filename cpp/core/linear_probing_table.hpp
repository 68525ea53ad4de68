// A fixed-size hash table with linear probing. Its slots can be prefetched and serialized as raw
// memory, which library tables do not allow.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/archive.hpp"

namespace bmakit {

template <class Slot, Slot kEmpty>
class LinearProbingTable {
 public:
  // `slot_count` is a power of two. The caller must leave at least one slot empty.
  explicit LinearProbingTable(std::size_t slot_count) : slots_(slot_count, kEmpty) {}

  // The slot whose value `get_hash` maps to `hash`, or the empty slot at which to insert it.
  template <class GetHash = std::identity>
  Slot& find_slot(std::uint64_t hash, GetHash get_hash = {}) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t index = hash & mask;
    while (slots_[index] != kEmpty && get_hash(slots_[index]) != hash) index = (index + 1) & mask;
    return slots_[index];
  }

  [[gnu::always_inline]] void prefetch_slot(std::uint64_t hash) const {
    __builtin_prefetch(&slots_[hash & (slots_.size() - 1)]);
  }

  void clear() { std::ranges::fill(slots_, kEmpty); }
  std::size_t get_slot_count() const { return slots_.size(); }
  const std::vector<Slot>& get_slots() const { return slots_; }
  void archive(Archive& archive) { archive(slots_); }

 private:
  std::vector<Slot> slots_;
};

// Stores the hashes themselves, which must be nonzero.
using HashSet = LinearProbingTable<std::uint64_t, 0>;

}  // namespace bmakit
