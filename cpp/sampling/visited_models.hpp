// The top models that a chain has visited, with their holding times, in bounded memory.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/linear_probing_table.hpp"
#include "linalg/design.hpp"

namespace bmakit {

class VisitedModels {
 public:
  struct Entry {
    std::uint64_t hash;
    double log_posterior;                // the maximum observed
    std::array<std::int64_t, 2> visits;  // in even rounds, and in odd ones
    std::size_t start, size;             // in columns_
  };

  // Stores at least the top `model_capacity` models. An observed log posterior may be up to
  // `tolerance` below the model's maximum.
  VisitedModels(std::size_t model_capacity, double tolerance);

  // Returns the entry index, valid until the next call, or -1 if the model is below the threshold.
  int record_visit(std::uint64_t hash, double log_posterior, Columns model) {
    return log_posterior + tolerance_ < threshold_ ? -1 : find_or_add(hash, log_posterior, model);
  }
  void add_visits(int entry, int parity, std::int64_t visits) {
    entries_[entry].visits[parity] += visits;
  }

  void merge(const VisitedModels& other);

  // Keeps the top `model_capacity` entries, sorted.
  void prune(std::size_t model_capacity);

  const std::vector<Entry>& get_entries() const { return entries_; }
  Columns get_model(const Entry& entry) const {
    return Columns(columns_).subspan(entry.start, entry.size);
  }

  void archive(Archive& archive) { archive(entries_, columns_, entry_indices_, threshold_); }

 private:
  int find_or_add(std::uint64_t hash, double log_posterior, Columns model);
  int& find_slot(std::uint64_t hash);

  std::size_t model_capacity_;
  double tolerance_;
  double threshold_ = -kInfinity;
  std::vector<Entry> entries_;
  std::vector<int> columns_;
  LinearProbingTable<int, -1> entry_indices_;
};

}  // namespace bmakit
