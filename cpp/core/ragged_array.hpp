// Variable-length lists of indices, stored contiguously.
#pragma once

#include <span>
#include <vector>

#include "core/archive.hpp"

namespace bmakit {

using Columns = std::span<const int>;

struct RaggedArray {
  std::vector<int> values, end_offsets;

  int size() const { return static_cast<int>(end_offsets.size()); }
  Columns operator[](std::size_t index) const {
    const int start = index == 0 ? 0 : end_offsets[index - 1];
    return Columns(values).subspan(start, end_offsets[index] - start);
  }
  void add(Columns list) {
    values.insert(values.end(), list.begin(), list.end());
    end_offsets.push_back(static_cast<int>(values.size()));
  }
  void archive(Archive& archive) { archive(values, end_offsets); }
};

}  // namespace bmakit
