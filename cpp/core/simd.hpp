// The widest vector of doubles that this build has.
#pragma once

#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <vector>

#define BMAKIT_INLINE [[gnu::always_inline]] inline
#define BMAKIT_UNROLL _Pragma("GCC unroll 12")

namespace bmakit {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

#if defined(__AVX512DQ__)
inline constexpr int kLanes = 8;
#elif defined(__AVX2__)
inline constexpr int kLanes = 4;
#else
inline constexpr int kLanes = 2;
#endif

using Vec = double __attribute__((vector_size(kLanes * sizeof(double))));
using Mask = decltype(Vec{} < Vec{});
using Doubles = std::vector<double, Eigen::aligned_allocator<double>>;

constexpr int round_up(int count, int multiple = kLanes) {
  return (count + multiple - 1) / multiple * multiple;
}

namespace simd {

using LaneArray = Eigen::Array<double, kLanes, 1>;
using Unaligned = double __attribute__((vector_size(sizeof(Vec)), aligned(alignof(double))));
using Bits = std::uint64_t __attribute__((vector_size(sizeof(Vec))));

BMAKIT_INLINE Vec load(const double* source) { return *reinterpret_cast<const Unaligned*>(source); }
BMAKIT_INLINE void store(double* destination, Vec value) {
  *reinterpret_cast<Unaligned*>(destination) = value;
}
BMAKIT_INLINE Vec broadcast(double value) { return value - Vec{}; }

BMAKIT_INLINE LaneArray to_array(Vec value) {
  LaneArray result;
  store(result.data(), value);
  return result;
}

BMAKIT_INLINE Vec max(Vec a, Vec b) { return load(LaneArray(to_array(a).max(to_array(b))).data()); }
BMAKIT_INLINE Vec min(Vec a, Vec b) { return load(LaneArray(to_array(a).min(to_array(b))).data()); }
BMAKIT_INLINE Vec sqrt(Vec x) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
}
BMAKIT_INLINE double sum(Vec value) { return to_array(value).sum(); }
BMAKIT_INLINE double reduce_max(Vec value) { return to_array(value).maxCoeff(); }

BMAKIT_INLINE bool any(Mask mask) {
#if defined(__AVX512DQ__)
  return _mm512_movepi64_mask(reinterpret_cast<__m512i>(mask)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_pd(reinterpret_cast<__m256d>(mask)) != 0;
#else
  return (mask[0] | mask[1]) != 0;
#endif
}

// 0, 1, 2, ...
BMAKIT_INLINE Vec iota() {
  Vec result{};
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = lane;
  return result;
}

// Eigen's log and exp, which handle every special value, took two thirds of an enumeration's time.
// These are accurate to a few ULP, on the stated domains only.

// For positive normal x. With x = 2^e · m and m near 1, log m = 2 atanh((m - 1) / (m + 1)).
BMAKIT_INLINE Vec log(Vec x) {
  constexpr auto kOne = std::bit_cast<std::uint64_t>(1.0);
  constexpr auto kSqrtHalf = std::bit_cast<std::uint64_t>(1 / std::numbers::sqrt2);
  const Bits shifted = reinterpret_cast<Bits>(x) + (kOne - kSqrtHalf);
  const Vec exponent =
      reinterpret_cast<Vec>(shifted >> 52 | std::bit_cast<std::uint64_t>(0x1p52)) - (0x1p52 + 1023);
  const Vec mantissa =
      reinterpret_cast<Vec>((shifted & ((std::uint64_t{1} << 52) - 1)) + kSqrtHalf);
  const Vec s = (mantissa - 1) / (mantissa + 1);
  // Chebyshev's interpolant of (2 atanh(s) / s - 2) / s², in s².
  constexpr double c[] = {0.666666666666667,  0.39999999999899505, 0.28571428625975487,
                          0.2222221113479508, 0.18182889125261723, 0.15331721600556042,
                          0.14616449685043406};
  const Vec z = s * s, z2 = z * z, z4 = z2 * z2;
  const Vec series =
      (c[0] + z * c[1]) + z2 * (c[2] + z * c[3]) + z4 * ((c[4] + z * c[5]) + z2 * c[6]);
  return exponent * std::numbers::ln2 + s * (2 + z * series);
}

// For |x| < 700. With x = e · log 2 + r, adding the rounding constant leaves e in the low bits.
BMAKIT_INLINE Vec exp(Vec x) {
  constexpr double kRoundingConstant = 0x1.8p52, kLn2High = 0x1.62e42feep-1,
                   kLn2Low = 0x1.a39ef35793c76p-33;
  const Vec rounded = x * std::numbers::log2e + kRoundingConstant;
  const Vec exponent = rounded - kRoundingConstant;
  const Vec r = x - exponent * kLn2High - exponent * kLn2Low;
  // Chebyshev's interpolant of (exp(r) - 1 - r) / r².
  constexpr double c[] = {0.5000000000000001,     0.16666666666666669,    0.041666666666624164,
                          0.008333333333330065,   0.0013888888917196719,  0.00019841269863040545,
                          2.4801521322368692e-05, 2.7557268480310024e-06, 2.7620075879983367e-07,
                          2.5100375832561234e-08};
  const Vec r2 = r * r, r4 = r2 * r2;
  const Vec series = (c[0] + r * c[1]) + r2 * (c[2] + r * c[3]) +
                     r4 * ((c[4] + r * c[5]) + r2 * (c[6] + r * c[7]) + r4 * (c[8] + r * c[9]));
  const Vec mantissa = 1 + r + r2 * series;
  return reinterpret_cast<Vec>(reinterpret_cast<Bits>(mantissa) +
                               (reinterpret_cast<Bits>(rounded) << 52));
}

// The second term corrects the rounding error of 1 + x.
BMAKIT_INLINE Vec log1p(Vec x) {
  const Vec rounded = 1 + x;
  return log(rounded) + (x - (rounded - 1)) / rounded;
}

// Scalar overloads, for templates over scalars and vectors.
inline double log(double x) { return std::log(x); }
inline double log1p(double x) { return std::log1p(x); }

// For `log_weight` < 700. Returns zero below -300, so that products of weights avoid slow
// denormals.
BMAKIT_INLINE Vec exp_or_zero(Vec log_weight) {
  return log_weight > -300 ? exp(log_weight) : Vec{};
}

}  // namespace simd
}  // namespace bmakit
