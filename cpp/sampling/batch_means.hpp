// The means of a series of vectors over consecutive batches, which double in length as it grows.
#pragma once

#include "core/archive.hpp"
#include "core/simd.hpp"

namespace bmakit {

class BatchMeans {
 public:
  // Stores between `capacity` / 2 and `capacity` batches. `capacity` is even.
  BatchMeans(int width, int capacity) : width_(width), capacity_(capacity), sums_(width) {}

  void add(const Doubles& values) {
    double* sum = get_batch(complete_batch_count_);
    for (int j = 0; j < width_; j += kLanes)
      simd::store(sum + j, simd::load(sum + j) + simd::load(&values[j]));
    if (++current_batch_length_ < batch_length_) return;
    current_batch_length_ = 0;
    if (++complete_batch_count_ == capacity_) {
      complete_batch_count_ /= 2;
      batch_length_ *= 2;
      for (int b = 0; b < complete_batch_count_; ++b) {
        for (int j = 0; j < width_; ++j)
          get_batch(b)[j] = get_batch(2 * b)[j] + get_batch(2 * b + 1)[j];
      }
      sums_.resize(static_cast<std::size_t>(complete_batch_count_) * width_);
    }
    sums_.resize(sums_.size() + width_);
  }

  // A column for each complete batch.
  Eigen::MatrixXd compute_means() const {
    return Eigen::Map<const Eigen::MatrixXd>(sums_.data(), width_, complete_batch_count_) /
           static_cast<double>(batch_length_);
  }

  // The length of the whole series, in batches.
  double get_fractional_batch_count() const {
    return complete_batch_count_ + static_cast<double>(current_batch_length_) / batch_length_;
  }

  void archive(Archive& archive) {
    archive(sums_, complete_batch_count_, current_batch_length_, batch_length_);
  }

 private:
  double* get_batch(int index) { return &sums_[static_cast<std::size_t>(index) * width_]; }

  int width_, capacity_;
  Doubles sums_;
  int complete_batch_count_ = 0;
  std::int64_t current_batch_length_ = 0, batch_length_ = 1;
};

}  // namespace bmakit
