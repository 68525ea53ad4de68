#include "priors/evidence_table.hpp"

#include "special/chebyshev.hpp"

namespace bmakit {
namespace {

constexpr int kMaxTabulatedSize = 2048;

}  // namespace

EvidenceTable::EvidenceTable(double degrees_of_freedom, int max_size, Function function)
    : degrees_of_freedom_(degrees_of_freedom),
      max_size_(std::min(max_size, kMaxTabulatedSize)),
      function_(std::move(function)),
      slots_((max_size_ + 1) * kPiecesPerSize) {}

const EvidenceTable::Piece* EvidenceTable::build_piece(int size, std::uint64_t index) const {
  const double low = std::bit_cast<double>(kBitsOfOne + (index << kFractionBits));
  const double high = std::bit_cast<double>(kBitsOfOne + ((index + 1) << kFractionBits));

  const auto interpolant = interpolate<kTermCount>([&](double x) {
    return function_(size, (low - 1 + 0.5 * (high - low) * (1 + x)) / degrees_of_freedom_);
  });
  Piece piece{
      interpolant.powers,
      std::abs(interpolant.last_coefficient[0]) < 1e-9 + 1e-13 * std::abs(interpolant.powers[0][0]),
      {}};
  for (int i = 0; i < kTermCount; ++i) piece.first_terms[i / 4][i % 4] = piece.terms[i][0];

  const std::lock_guard lock(mutex_);
  const Piece* stored = &pieces_.emplace_back(piece);
  slots_[size * kPiecesPerSize + index].store(stored, std::memory_order_release);
  return stored;
}

}  // namespace bmakit
