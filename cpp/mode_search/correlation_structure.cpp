#include "mode_search/correlation_structure.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>

namespace bmakit {
namespace {

constexpr int kNeighbourCount = 16, kPairedNeighbourCount = 3;
constexpr double kMinPairCorrelation = 0.6, kMinSketchedCorrelation = 0.47;
// The squared correlations of a total with its independent parts sum to 1.
constexpr double kMinSquaredCorrelationSum = 0.7;
constexpr double kMaxDependencyVariance = 0.25;
constexpr double kMaxInflation = 1e3;

// Pairs of |correlation| and column, in descending order.
using Neighbours = std::vector<std::pair<float, int>>;

void insert_neighbour(Neighbours& neighbours, float abs_correlation, int column) {
  const std::pair entry(abs_correlation, column);
  if (neighbours.size() == kNeighbourCount && entry < neighbours.back()) return;
  const auto position = std::ranges::lower_bound(neighbours, entry, std::greater{});
  if (position != neighbours.end() && *position == entry) return;
  neighbours.insert(position, entry);
  if (neighbours.size() > kNeighbourCount) neighbours.pop_back();
}

// Finds the neighbours of each column, and regresses columns on them.
class DependencySearch {
 public:
  DependencySearch(const Design& design, int row_count, const Eigen::MatrixXf& correlations,
                   const CancellationToken& cancellation_token)
      : neighbours(design.get_column_count()),
        design_(design),
        correlations_(correlations),
        row_count_(row_count),
        min_correlation_(static_cast<float>(std::clamp(3.5 / std::sqrt(row_count_), 0.1, 0.5))),
        selection_(correlations.size() > 0 ? design.get_column_count() : kNeighbourCount + 1,
                   kNeighbourCount) {
    correlations.size() > 0 ? find_exact_neighbours()
                            : find_sketched_neighbours(cancellation_token);
  }

  std::optional<CorrelationStructure::Dependency> find_dependency(int column) {
    double squared_sum = 0;
    for (const auto& [correlation, other] : neighbours[column])
      squared_sum += correlation * correlation;
    if (squared_sum < kMinSquaredCorrelationSum || neighbours[column].size() < 2) return {};
    if (correlations_.size() > 0) return regress_column(correlations_, column);

    std::vector<int> columns{column};
    for (const auto& [correlation, other] : neighbours[column]) columns.push_back(other);
    Eigen::MatrixXf local = Eigen::MatrixXf::Zero(kNeighbourCount + 1, kNeighbourCount + 1);
    write_correlations(columns, local.topLeftCorner(columns.size(), columns.size()));
    auto dependency = regress_column(local, 0);
    if (dependency) {
      for (int& member : dependency->columns) member = columns[member];
    }
    return dependency;
  }

  std::vector<Neighbours> neighbours;

 private:
  void write_correlations(Columns columns, Eigen::Ref<Eigen::MatrixXf> output) const {
    if (!design_.has_rows()) {
      Eigen::Matrix<double, kNeighbourCount + 1, 1> scales;
      for (int i = 0; i < output.cols(); ++i) {
        scales[i] = 1 / std::sqrt(design_.get_squared_norms()[columns[i]]);
        for (int j = 0; j <= i; ++j) {
          output(i, j) = output(j, i) =
              static_cast<float>(design_.get_gram(columns[i], columns[j]) * scales[i] * scales[j]);
        }
      }
      return;
    }
    Eigen::MatrixXf values(design_.get_row_count(), columns.size());
    for (int i = 0; i < values.cols(); ++i) {
      if (unit_columns_.size() > 0) {
        values.col(i) = unit_columns_.col(columns[i]);
      } else {
        read_normalized_columns(design_, columns[i], values.col(i));
      }
    }
    output.noalias() = values.transpose() * values;
  }

  void find_exact_neighbours() {
    for (int a = 0; a < correlations_.cols(); ++a) {
      const float* const row = correlations_.col(a).data();
      float threshold = min_correlation_;
      for (int b = 0; b < correlations_.rows(); ++b) {
        if (std::abs(row[b]) <= threshold || a == b) [[likely]]
          continue;
        insert_neighbour(neighbours[a], std::abs(row[b]), b);
        if (neighbours[a].size() == kNeighbourCount) threshold = neighbours[a].back().first;
      }
    }
  }

  // Weak correlations need verification, which is affordable only on a compact copy of the data.
  void find_sketched_neighbours(const CancellationToken& cancellation_token) {
    const int column_count = design_.get_column_count();
    const bool is_verified = design_.has_rows() && column_count <= kMaxAllPairsColumnCount &&
                             row_count_ * column_count < 1 << 25;
    visit_sketched_pairs(design_, is_verified ? kMinSketchedCorrelation : kMinPairCorrelation,
                         cancellation_token, [&](int a, int b, double estimate) {
                           insert_neighbour(neighbours[a], static_cast<float>(estimate), b);
                           insert_neighbour(neighbours[b], static_cast<float>(estimate), a);
                         });
    if (!is_verified) return;
    unit_columns_.resize(design_.get_row_count(), column_count);
    read_normalized_columns(design_, 0, unit_columns_);
    for (int a = 0; a < column_count; ++a) {
      cancellation_token.throw_if_cancelled();
      for (auto& [correlation, b] : neighbours[a])
        correlation = std::abs(unit_columns_.col(a).dot(unit_columns_.col(b)));
      std::erase_if(neighbours[a],
                    [&](const auto& entry) { return entry.first < min_correlation_; });
      std::ranges::sort(neighbours[a], std::greater{});
    }
  }

  std::optional<CorrelationStructure::Dependency> regress_column(const Eigen::MatrixXf& matrix,
                                                                 int column) {
    constexpr float kMinVariance = 1e-5F;
    // A reduction of the RSS that the best of many independent columns would rarely reach.
    const double min_relative_gain =
        std::clamp((2 * std::log(design_.get_column_count()) + 4) / row_count_, 0.03, 0.3);
    selection_.reset(matrix.col(column));
    selection_.exclude(column);
    while (!selection_.is_full() && selection_.get_rss() > kMinVariance) {
      const int best = selection_.find_best_column();
      if (best < 0 || selection_.get_gains()[best] < min_relative_gain * selection_.get_rss())
        break;
      selection_.add(best, matrix.col(best));
    }
    if (selection_.get_selected().size() < 2 || selection_.get_rss() > kMaxDependencyVariance)
      return {};
    CorrelationStructure::Dependency dependency{selection_.get_selected(),
                                                selection_.compute_coefficients(),
                                                std::max<double>(selection_.get_rss(), 1e-7)};
    dependency.columns.push_back(column);
    dependency.weights.push_back(-1);
    return dependency;
  }

  const Design& design_;
  const Eigen::MatrixXf& correlations_;
  double row_count_;
  float min_correlation_;
  Eigen::MatrixXf unit_columns_;
  ForwardSelection selection_;
};

}  // namespace

BackwardElimination create_backward_elimination(const Design& design, std::vector<int> columns) {
  constexpr double kRidge = 1e-9;
  const Eigen::Index count = std::ssize(columns);
  Eigen::MatrixXd gram(count, count);
  Eigen::VectorXd scales(count), products(count);
  const bool uses_rows = design.is_wide() && design.has_rows();
  Eigen::MatrixXd values(uses_rows ? design.get_row_count() : 0, count);
  for (int i = 0; i < count; ++i) {
    scales[i] = 1 / std::sqrt(design.get_squared_norms()[columns[i]]);
    products[i] = design.get_response_products()[columns[i]] * scales[i];
    uses_rows ? design.read_columns(columns[i], values.col(i))
              : design.get_gram(columns[i], columns, gram.col(i).data(), 1);
  }
  if (uses_rows) gram.noalias() = values.transpose() * values;
  gram = scales.asDiagonal() * gram * scales.asDiagonal();
  return {std::move(columns), std::move(gram), products, kRidge};
}

CorrelationStructure::CorrelationStructure(const Design& design, int row_count,
                                           const CancellationToken& cancellation_token)
    : is_collinear(design.get_column_count()) {
  const int column_count = design.get_column_count();
  if (column_count <= kMaxCorrelationMatrixSize && design.has_rows())
    correlations = compute_correlation_matrix(design, cancellation_token);
  DependencySearch search(design, row_count, correlations, cancellation_token);
  std::set<std::pair<int, int>> paired;
  std::set<std::vector<int>> column_sets;
  for (int a = 0; a < column_count; ++a) {
    cancellation_token.throw_if_cancelled();
    for (int rank = 0; const auto& [correlation, b] : search.neighbours[a]) {
      if (rank++ == kPairedNeighbourCount || correlation < kMinPairCorrelation) break;
      if (!paired.insert(std::minmax(a, b)).second) continue;
      if (1 - correlation * correlation < kCollinearVariance)
        is_collinear[a] = is_collinear[b] = true;
      const double scale = std::sqrt(design.get_squared_norms()[a] * design.get_squared_norms()[b]);
      // Single precision cannot resolve the difference of two near-duplicates.
      const bool is_accurate = correlations.size() > 0 && correlation < 0.999;
      pairs.push_back({a, b, is_accurate ? correlations(a, b) * scale : design.get_gram(a, b)});
    }
    if (auto dependency = search.find_dependency(a)) {
      if (dependency->variance < kCollinearVariance) is_collinear[a] = true;
      std::vector<int> key = dependency->columns;
      std::ranges::sort(key);
      if (column_sets.insert(std::move(key)).second) dependencies.push_back(*std::move(dependency));
    }
  }

  if (design.is_wide() || row_count <= column_count + 1) return;
  if (!design.has_rows()) return;  // its full model may be indefinite
  std::vector<int> all_columns(column_count);
  std::iota(all_columns.begin(), all_columns.end(), 0);
  const BackwardElimination full_model = create_backward_elimination(design, all_columns);
  backward_path = full_model.run_greedy(cancellation_token);
  const Eigen::ArrayXd inflation = full_model.get_variance_inflation();
  std::ranges::copy_if(all_columns, std::back_inserter(inflated_columns),
                       [&](int column) { return inflation[column] > kMaxInflation; });
}

}  // namespace bmakit
