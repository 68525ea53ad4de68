#include "mode_search/correlated_pairs.hpp"

#include <array>
#include <bitset>
#include <numeric>
#include <utility>

#include "core/random.hpp"

namespace bmakit {
namespace {

constexpr int kSketchBits = 256;

// Rows are added into kSketchBits buckets with random signs, and Hadamard's transform mixes the
// buckets.
std::vector<std::bitset<kSketchBits>> compute_sign_sketches(
    const Design& design, Random& random, const CancellationToken& cancellation_token) {
  constexpr int kTileSize = 32;
  const Eigen::VectorXd row_signs = Eigen::VectorXd::NullaryExpr(
      design.get_row_count(), [&] { return 2.0 * random.draw_index(2) - 1; });
  std::vector<std::bitset<kSketchBits>> signs(design.get_column_count());
  Eigen::MatrixXd block;
  Eigen::Matrix<double, kSketchBits, 1> buckets;
  Eigen::Array<float, kTileSize, kSketchBits> transformed = decltype(transformed)::Zero();
  for (int first = 0; first < design.get_column_count(); first += kTileSize) {
    cancellation_token.throw_if_cancelled();
    block.resize(design.get_row_count(), std::min(kTileSize, design.get_column_count() - first));
    design.read_columns(first, block);
    for (int j = 0; j < block.cols(); ++j) {
      buckets.setZero();
      for (Eigen::Index top = 0; top < design.get_row_count(); top += kSketchBits) {
        const Eigen::Index length =
            std::min<Eigen::Index>(kSketchBits, design.get_row_count() - top);
        buckets.head(length) +=
            block.col(j).segment(top, length).cwiseProduct(row_signs.segment(top, length));
      }
      transformed.row(j) =
          (buckets / std::sqrt(design.get_squared_norms()[first + j])).cast<float>();
    }
    for (int half = 1; half < kSketchBits; half *= 2) {
      for (int bit = 0; bit < kSketchBits; bit = (bit + half + 1) & ~half) {
        transformed.col(bit) += transformed.col(bit + half);
        transformed.col(bit + half) = transformed.col(bit) - 2 * transformed.col(bit + half);
      }
    }
    for (int j = 0; j < block.cols(); ++j) {
      for (int top = 0; top < kSketchBits; top += 32) {
        std::uint32_t word = 0;
        for (int bit = 0; bit < 32; ++bit)
          word |= std::uint32_t{transformed(j, top + bit) > 0} << bit;
        signs[first + j] = signs[first + j] << 32 | std::bitset<kSketchBits>(word);
      }
    }
  }
  return signs;
}

}  // namespace

void read_normalized_columns(const Design& design, int first, Eigen::Ref<Eigen::MatrixXf> block) {
  constexpr int kTileSize = 32;
  Eigen::MatrixXd tile;
  for (int start = 0; start < block.cols(); start += kTileSize) {
    tile.resize(block.rows(), std::min<Eigen::Index>(kTileSize, block.cols() - start));
    design.read_columns(first + start, tile);
    for (int j = 0; j < tile.cols(); ++j) {
      const double scale = 1 / std::sqrt(design.get_squared_norms()[first + start + j]);
      block.col(start + j) = (tile.col(j) * scale).cast<float>();
    }
  }
}

Eigen::MatrixXf compute_correlation_matrix(const Design& design,
                                           const CancellationToken& cancellation_token) {
  constexpr int kTileSize = 192;
  const int column_count = design.get_column_count();
  Eigen::MatrixXf correlations(column_count, column_count);
  if (!design.is_wide() || !design.has_rows()) {
    const Eigen::ArrayXd scales =
        Eigen::ArrayXd::Map(design.get_squared_norms().data(), column_count).rsqrt();
    std::shared_ptr<const Doubles> holder;
    for (int a = 0; a < column_count; ++a) {
      const auto row = Eigen::ArrayXd::Map(design.get_gram_row(a, holder), column_count);
      correlations.col(a) = (row * scales * scales[a]).cast<float>();
    }
    return correlations;
  }
  const auto read_tile = [&](int first) {
    Eigen::MatrixXf tile(design.get_row_count(), std::min(kTileSize, column_count - first));
    read_normalized_columns(design, first, tile);
    return tile;
  };
  const bool fits_in_memory = design.get_row_count() * column_count < 1 << 25;
  std::vector<Eigen::MatrixXf> tiles;
  for (int top = 0; top < column_count; top += kTileSize) {
    const Eigen::MatrixXf left = read_tile(top);
    if (fits_in_memory) tiles.push_back(left);
    for (int first = 0; first <= top; first += kTileSize) {
      cancellation_token.throw_if_cancelled();
      if (!fits_in_memory) tiles = {read_tile(first)};
      const Eigen::MatrixXf& right = tiles[fits_in_memory ? first / kTileSize : 0];
      auto block = correlations.block(first, top, right.cols(), left.cols());
      block.noalias() = right.transpose() * left;
      if (first < top)
        correlations.block(top, first, left.cols(), right.cols()) = block.transpose();
    }
  }
  return correlations;
}

// The signs of two columns' random projections differ with probability angle / π (Charikar 2002).
void visit_sketched_pairs(const Design& design, double threshold,
                          const CancellationToken& cancellation_token, const PairVisitor& visit) {
  constexpr int kTableCount = 48, kWindow = 24;
  const int column_count = design.get_column_count();
  if (const auto& gram = design.get_supplied_gram()) {
    const Doubles& norms = design.get_squared_norms();
    for (int a = 0; a < column_count; ++a) {
      for (const int b : gram->neighbours.row(a)) {
        if (b < 0) break;
        const double correlation = std::abs(gram->get_entry(std::min(a, b), std::max(a, b))) /
                                   std::sqrt(norms[a] * norms[b]);
        if (correlation > threshold) visit(a, b, correlation);
      }
    }
    return;
  }
  Random random(0);
  const std::vector<std::bitset<kSketchBits>> signs =
      compute_sign_sketches(design, random, cancellation_token);

  // A tolerance of about two standard errors.
  const int max_distance =
      static_cast<int>(kSketchBits * std::acos(threshold) / std::numbers::pi) + 12;
  const auto compare = [&](const std::bitset<kSketchBits>& sketch, int a, int b) {
    const int differing = static_cast<int>((sketch ^ signs[b]).count());
    if (static_cast<unsigned>(differing - max_distance - 1) >= kSketchBits - 2u * max_distance - 1)
        [[unlikely]] {
      visit(a, b, std::abs(std::cos(std::numbers::pi * differing / kSketchBits)));
    }
  };
  if (column_count <= kMaxAllPairsColumnCount) {
    for (int a = 0; a < column_count; ++a) {
      cancellation_token.throw_if_cancelled();
      const std::bitset<kSketchBits> sketch = signs[a];
      for (int b = 0; b < a; ++b) compare(sketch, a, b);
    }
    return;
  }
  // Columns that agree on a few signs are compared on all of them.
  const int key_bits = std::bit_width(static_cast<unsigned>(column_count)) - 3;
  std::vector<int> previous(column_count), bucket_heads, bits(key_bits + 1);
  for (int table = 0; table < kTableCount; ++table) {
    cancellation_token.throw_if_cancelled();
    std::ranges::generate(bits, [&] { return random.draw_index(kSketchBits); });
    bucket_heads.assign(1 << key_bits, -1);
    for (int a = 0; a < column_count; ++a) {
      int key = 0;
      for (const int bit : bits) key = key << 1 | signs[a][bit];
      if (key >> key_bits) key = ~key & ((1 << key_bits) - 1);  // a column and its negative agree
      previous[a] = std::exchange(bucket_heads[key], a);
      for (int b = previous[a], visited_count = 0; b >= 0 && visited_count < kWindow;
           b = previous[b], ++visited_count) {
        compare(signs[a], a, b);
      }
    }
  }
}

std::vector<std::vector<int>> find_correlated_groups(const Design& design, double threshold,
                                                     const CancellationToken& cancellation_token) {
  const int column_count = design.get_column_count();
  std::vector<int> parents(column_count);
  std::iota(parents.begin(), parents.end(), 0);
  const auto find_root = [&](int column) {
    while (parents[column] != column) column = parents[column] = parents[parents[column]];
    return column;
  };
  const Doubles& norms = design.get_squared_norms();
  const auto merge_if_correlated = [&](int a, int b, double) {
    if (find_root(a) != find_root(b) &&
        std::abs(design.get_gram(a, b)) > threshold * std::sqrt(norms[a] * norms[b]))
      parents[find_root(a)] = find_root(b);
  };
  if (column_count > kMaxCorrelationMatrixSize) {
    visit_sketched_pairs(design, threshold, cancellation_token, merge_if_correlated);
  } else {
    const Eigen::MatrixXf correlations = compute_correlation_matrix(design, cancellation_token);
    for (int a = 0; a < column_count; ++a) {
      for (int b = 0; b < a; ++b) {
        if (std::abs(correlations(b, a)) > threshold - 1e-4) merge_if_correlated(a, b, 0);
      }
    }
  }

  std::vector<std::vector<int>> groups(column_count);
  for (int column = 0; column < column_count; ++column) groups[find_root(column)].push_back(column);
  std::erase_if(groups, [](const auto& group) { return group.size() < 2; });
  return groups;
}

}  // namespace bmakit
