#include "sampling/visited_models.hpp"

#include <algorithm>
#include <bit>

namespace bmakit {

VisitedModels::VisitedModels(std::size_t model_capacity, double tolerance)
    : model_capacity_(model_capacity),
      tolerance_(tolerance),
      entry_indices_(std::bit_ceil(8 * model_capacity)) {}

int& VisitedModels::find_slot(std::uint64_t hash) {
  return entry_indices_.find_slot(hash, [this](int index) { return entries_[index].hash; });
}

int VisitedModels::find_or_add(std::uint64_t hash, double log_posterior, Columns model) {
  if (const int index = find_slot(hash); index >= 0) {
    entries_[index].log_posterior = std::max(entries_[index].log_posterior, log_posterior);
    return index;
  }
  if (log_posterior <= threshold_) return -1;
  if (entries_.size() == 2 * model_capacity_) prune(model_capacity_);
  entries_.push_back({hash, log_posterior, {}, columns_.size(), model.size()});
  columns_.insert(columns_.end(), model.begin(), model.end());
  return find_slot(hash) = static_cast<int>(entries_.size()) - 1;
}

void VisitedModels::prune(std::size_t model_capacity) {
  std::ranges::stable_sort(entries_, std::greater{}, &Entry::log_posterior);
  if (entries_.size() > model_capacity) {
    threshold_ = entries_[model_capacity].log_posterior;
    entries_.resize(model_capacity);
  }
  std::vector<int> columns;
  entry_indices_.clear();
  for (int index = 0; Entry& entry : entries_) {
    const Columns entry_columns = get_model(entry);
    entry.start = columns.size();
    columns.insert(columns.end(), entry_columns.begin(), entry_columns.end());
    find_slot(entry.hash) = index++;
  }
  columns_ = std::move(columns);
}

void VisitedModels::merge(const VisitedModels& other) {
  for (const Entry& entry : other.entries_) {
    const int index = find_or_add(entry.hash, entry.log_posterior, other.get_model(entry));
    if (index < 0) continue;
    for (const int parity : {0, 1}) add_visits(index, parity, entry.visits[parity]);
  }
}

}  // namespace bmakit
