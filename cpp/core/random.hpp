// One chain's random stream. The standard fixes the engine's output but not its distributions'.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <span>
#include <tuple>

#include "core/simd.hpp"

namespace bmakit {

// A uniform in (0, 1] for each key, by SplitMix64, which allows random access into the stream.
BMAKIT_INLINE Vec hash_to_uniform(simd::Bits keys, std::uint64_t seed) {
  simd::Bits bits = keys * 0x9e3779b97f4a7c15 + seed;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return 2 - reinterpret_cast<Vec>(bits >> 12 | std::bit_cast<std::uint64_t>(1.0));
}

BMAKIT_INLINE simd::Bits make_consecutive_keys(std::uint64_t first) {
  return __builtin_convertvector(simd::iota(), simd::Bits) + first;
}

// Zobrist keys. A model's hash is the XOR of the last key and the keys of its columns.
inline std::vector<std::uint64_t> make_hash_keys(int column_count) {
  std::vector<std::uint64_t> keys(column_count + 1);
  std::ranges::generate(keys, std::mt19937_64());
  return keys;
}

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  // In (0, 1).
  double draw_uniform() { return to_uniform(engine_()); }

  double draw_log_uniform() { return std::log(draw_uniform()); }

  double draw_normal() { return std::normal_distribution()(engine_); }
  double draw_chi_squared(double degrees_of_freedom) {
    return std::chi_squared_distribution(degrees_of_freedom)(engine_);
  }

  int draw_index(int count) { return split_bits(engine_(), count).first; }

  // Draws `indices` below `count` and, from the remaining bits, independent `log_uniforms`. Their
  // length is a multiple of kLanes.
  void fill_proposals(int count, std::span<int> indices, std::span<double> log_uniforms) {
    for (std::size_t i = 0; i < indices.size(); ++i)
      std::tie(indices[i], log_uniforms[i]) = split_bits(engine_(), count);
    for (std::size_t i = 0; i < indices.size(); i += kLanes)
      simd::store(&log_uniforms[i], simd::log(simd::load(&log_uniforms[i])));
  }

  // An index with probability proportional to exp(log_weights), which is overwritten by the
  // probabilities. The length is a multiple of kLanes.
  int draw_categorical(std::span<double> log_weights) {
    Vec lane_maxima = simd::broadcast(-kInfinity), total{};
    for (std::size_t j = 0; j < log_weights.size(); j += kLanes)
      lane_maxima = simd::max(lane_maxima, simd::load(&log_weights[j]));
    const double max_log_weight = simd::reduce_max(lane_maxima);
    for (std::size_t j = 0; j < log_weights.size(); j += kLanes) {
      const Vec weights = simd::exp_or_zero(simd::load(&log_weights[j]) - max_log_weight);
      simd::store(&log_weights[j], weights);
      total += weights;
    }
    const double scale = 1 / simd::sum(total);
    double remaining = draw_uniform(), block_remaining = 0;
    std::size_t block_start = 0;
    for (std::size_t j = 0; j < log_weights.size(); j += kLanes) {
      const Vec probabilities = simd::load(&log_weights[j]) * scale;
      simd::store(&log_weights[j], probabilities);
      const double block_total = simd::sum(probabilities);
      if (remaining > 0 && block_total > 0) block_start = j, block_remaining = remaining;
      remaining -= block_total;
    }
    int selected_index = 0;
    for (std::size_t j = block_start; j < block_start + kLanes && block_remaining > 0; ++j) {
      if (log_weights[j] > 0) selected_index = static_cast<int>(j);
      block_remaining -= log_weights[j];
    }
    return selected_index;
  }

 private:
  static std::pair<int, double> split_bits(std::uint64_t bits, int count) {
    const auto product = static_cast<__uint128_t>(bits) * static_cast<std::uint64_t>(count);
    return {static_cast<int>(product >> 64), to_uniform(static_cast<std::uint64_t>(product))};
  }

  static double to_uniform(std::uint64_t bits) {
    return (static_cast<double>(static_cast<std::int64_t>(bits >> 12)) + 0.5) * 0x1p-52;
  }

  std::mt19937_64 engine_;
};

}  // namespace bmakit
