// Four smooth functions of a model's size and fit, as piecewise polynomials built on demand.
//
// Pieces are quarter octaves of q = 1 + m·R²/(1 - R²), which the bits of q index directly. In q the
// functions are analytic well beyond each piece, so twelve terms reach rounding error. A piece
// whose series has not converged is evaluated directly.
#pragma once

#include <Eigen/Core>
#include <array>
#include <atomic>
#include <bit>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "core/simd.hpp"

namespace bmakit {

class EvidenceTable {
 public:
  using Values = Eigen::Array4d;
  using Function = std::function<Values(int size, double odds)>;

  EvidenceTable(double degrees_of_freedom, int max_size, Function function);

  // Calls `visit(i, values)` for each of `count` models. `odds` is R² / (1 - R²), and not negative.
  template <class Visit>
  void for_each(int count, const double* sizes, const double* odds, Visit visit) const {
    // Looking up a batch of pieces before evaluating them overlaps their memory loads.
    constexpr int kBatchSize = 64;
    const Piece* pieces[kBatchSize];
    double positions[kBatchSize];
    for (int start = 0; start < count; start += kBatchSize) {
      const int length = std::min(kBatchSize, count - start);
      for (int i = 0; i < length; ++i)
        pieces[i] = find_piece(static_cast<int>(sizes[start + i]), odds[start + i], positions[i]);
      for (int i = 0; i < length; ++i) {
        const Piece* piece = pieces[i];
        if (piece->converged) [[likely]] {
          visit(start + i, evaluate_polynomial(positions[i], [piece](int t) -> const Values& {
                  return piece->terms[t];
                }));
        } else {
          visit(start + i, function_(static_cast<int>(sizes[start + i]), odds[start + i]));
        }
      }
    }
  }

  // Replaces each of `odds` by the first function. `count` is a multiple of kLanes.
  void evaluate_first(int count, const double* sizes, double* odds) const {
    for (int start = 0; start < count; start += kLanes) {
      Vec x;
      const auto indices = locate<Vec, simd::Bits>(simd::load(odds + start), x);
      const Vec fourth = (x * x) * (x * x);
      // Each lane's polynomial is reduced to a cubic, and the cubics are evaluated together.
      Vec cubic[4] = {};
      BMAKIT_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
        const int size = static_cast<int>(sizes[start + lane]);
        const Piece* piece = find_piece(size, indices[lane]);
        Quad terms = piece->first_terms[0] +
                     fourth[lane] * (piece->first_terms[1] + fourth[lane] * piece->first_terms[2]);
        if (!piece->converged) [[unlikely]]
          terms = Quad{function_(size, odds[start + lane])[0]};
        BMAKIT_UNROLL for (int power = 0; power < 4; ++power) cubic[power][lane] = terms[power];
      }
      simd::store(odds + start, cubic[0] + x * (cubic[1] + x * (cubic[2] + x * cubic[3])));
    }
  }

  double evaluate_first(int size, double odds) const {
    double x;
    const Piece* piece = find_piece(size, odds, x);
    if (!piece->converged) [[unlikely]]
      return function_(size, odds)[0];
    return evaluate_polynomial(x, [piece](int i) { return piece->first_terms[i / 4][i % 4]; });
  }

 private:
  static constexpr int kTermCount = 12;
  static constexpr int kPiecesPerSize = 4 * 128;
  static constexpr int kFractionBits = 50;
  static constexpr std::uint64_t kBitsOfOne = std::bit_cast<std::uint64_t>(1.0);

  using Quad = double __attribute__((vector_size(4 * sizeof(double))));
  struct Piece {
    std::array<Values, kTermCount> terms;
    bool converged;
    Quad first_terms[kTermCount / 4];  // those of the first function, contiguous
  };

  // Three independent Horner chains, for instruction-level parallelism.
  template <class Term, class Value = std::decay_t<std::invoke_result_t<Term, int>>>
  [[gnu::always_inline]] static Value evaluate_polynomial(double x, Term term) {
    const auto evaluate_cubic = [&](int i) -> Value {
      return term(i) + x * (term(i + 1) + x * (term(i + 2) + x * term(i + 3)));
    };
    const double fourth = (x * x) * (x * x);
    return evaluate_cubic(0) + fourth * (evaluate_cubic(4) + fourth * evaluate_cubic(8));
  }

  // Returns the index of the piece, and sets `x` to the position within it, in [-1, 1].
  template <class Real, class Bits>
  [[gnu::always_inline]] Bits locate(Real odds, Real& x) const {
    const Bits bits = std::bit_cast<Bits>(1 + degrees_of_freedom_ * odds) - kBitsOfOne;
    x = 2 * std::bit_cast<Real>((bits << (64 - kFractionBits) >> 12) | kBitsOfOne) - 3;
    return bits >> kFractionBits;
  }

  const Piece* find_piece(int size, double odds, double& x) const {
    return find_piece(size, locate<double, std::uint64_t>(odds, x));
  }
  const Piece* find_piece(int size, std::uint64_t index) const {
    if (size > max_size_ || index >= kPiecesPerSize) [[unlikely]]
      return &untabulated_;
    const Piece* piece = slots_[size * kPiecesPerSize + index].load(std::memory_order_acquire);
    return piece ? piece : build_piece(size, index);
  }

  const Piece* build_piece(int size, std::uint64_t index) const;

  double degrees_of_freedom_;
  int max_size_;
  Function function_;
  Piece untabulated_{};
  mutable std::vector<std::atomic<const Piece*>> slots_;
  mutable std::deque<Piece> pieces_;
  mutable std::mutex mutex_;
};

}  // namespace bmakit
