// A chain's models at even intervals, which double as it grows.
#pragma once

#include <cstdint>
#include <vector>

#include "core/ragged_array.hpp"

namespace bmakit {

class Trace {
 public:
  // Stores between `capacity` / 2 and `capacity` models. `capacity` is even.
  explicit Trace(std::size_t capacity) : capacity_(capacity) {}

  void try_add(Columns model, std::uint64_t hash, double log_posterior) {
    if (++observed_count % stride != 0) return;
    if (hashes.size() == capacity_) {
      downsample();
      return;
    }
    add(model, hash, log_posterior);
  }

  void archive(Archive& archive) {
    archive(models, hashes, log_posteriors, stride, observed_count);
  }

  RaggedArray models;
  std::vector<std::uint64_t> hashes;
  std::vector<double> log_posteriors;
  std::int64_t stride = 1, observed_count = 0;

 private:
  void add(Columns model, std::uint64_t hash, double log_posterior) {
    models.add(model);
    hashes.push_back(hash);
    log_posteriors.push_back(log_posterior);
  }

  void downsample() {
    Trace downsampled(capacity_);
    for (std::size_t i = 1; i < hashes.size(); i += 2) {
      downsampled.add(models[i], hashes[i], log_posteriors[i]);
    }
    downsampled.stride = 2 * stride;
    downsampled.observed_count = observed_count;
    *this = std::move(downsampled);
  }

  std::size_t capacity_;
};

}  // namespace bmakit
