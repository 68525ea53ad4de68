// The centred data of one regression, and its Gram matrix.
#pragma once

#include <Eigen/Core>
#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "core/ragged_array.hpp"
#include "core/simd.hpp"
#include "linalg/supplied_gram.hpp"

namespace bmakit {

// A column is singular in a model when its variance inflation factor exceeds this value.
inline constexpr double kSingularInflation = 1e10;
// Residual sums of squares below this value are rounding error.
inline constexpr double kMinRss = 1e-24;

// Column j of Z is row_scales · (matrix column j - origin[j] - offset[j]) · column_scales[j].
struct Centring {
  Eigen::VectorXd origin, offset, column_scales, row_scales;
};

class Design {
 public:
  // In SIMD vectors, limited by the register count.
  static constexpr int kMaxBlockVectorCount = 12;

  // A design without rows. The values of `gram` must outlive it.
  Design(SuppliedGram gram, const Eigen::VectorXd& squared_norms,
         const Eigen::VectorXd& response_products, bool store_gram);

  // [Z y] may be any matrix with the data's cross-products. y has unit norm. The values of `matrix`
  // must outlive the design.
  Design(MatrixView matrix, Centring centring, Eigen::VectorXd response,
         const Eigen::VectorXd& squared_norms, const Eigen::VectorXd& response_products,
         bool store_gram);

  // Some columns of `parent`, which must outlive it. It stores their Gram matrix.
  Design(const Design& parent, std::vector<int> parent_columns);

  // These three apply only to a design with a parent.
  Columns get_parent_columns() const { return parent_columns_; }
  void assign_column(int column, int parent_column);
  void archive(Archive& archive) {
    archive(parent_columns_, squared_norms_, response_products_, gram_);
  }

  int get_column_count() const { return column_count_; }
  Eigen::Index get_row_count() const { return matrix_.row_count; }

  // Without rows, only the Gram matrix can be read.
  bool has_rows() const { return get_row_count() > 0; }
  const std::optional<SuppliedGram>& get_supplied_gram() const { return supplied_gram_; }

  // Vectors over the columns have an extra entry for y, and are padded to whole column blocks.
  int get_padded_length() const { return padded_length_; }
  int get_block_vector_count() const { return block_vector_count_; }

  const Eigen::VectorXd& get_response() const { return response_; }
  const Doubles& get_squared_norms() const { return squared_norms_; }
  const Doubles& get_response_products() const { return response_products_; }

  // Fills `block` with the columns of Z from `first` on.
  void read_columns(int first, Eigen::Ref<Eigen::MatrixXd> block) const;
  Eigen::VectorXd get_column(int index) const;

  // Computes vectors · Z, and calls `visit` on each column block.
  void multiply(VectorBatch vectors,
                const std::function<void(int first, const VectorBatch& products)>& visit) const;

  // A wide design stores no Gram matrix, only an LRU cache of its rows.
  bool is_wide() const { return gram_.empty(); }
  bool has_gram_row(int column) const;
  // If all rows fit the cache, none is evicted from then on, and predicting their order saves
  // nothing.
  void expect_all_rows() const;
  bool expects_all_rows() const { return expects_all_rows_; }
  void fetch_gram_rows(Columns columns) const;

  // A padded row of Z'[Z y]. It is valid until `holder` is modified or destroyed.
  const double* get_gram_row(int column, std::shared_ptr<const Doubles>& holder) const {
    if (!is_wide()) return &gram_[static_cast<std::size_t>(column) * padded_length_];
    holder = get_cached_row(column);
    return holder->data();
  }

  double get_gram(int a, int b) const {
    if (!is_wide()) return gram_[static_cast<std::size_t>(a) * padded_length_ + b];
    if (supplied_gram_) return a == b ? squared_norms_[a] : supplied_gram_->get_entry(a, b);
    return get_column(a).dot(get_column(b));
  }
  void get_gram(int a, Columns other_columns, double* output, int stride) const {
    if (is_wide()) {
      for (const int b : other_columns) *std::exchange(output, output + stride) = get_gram(a, b);
      return;
    }
    const double* const row = &gram_[static_cast<std::size_t>(a) * padded_length_];
    for (const int b : other_columns) *std::exchange(output, output + stride) = row[b];
  }

 private:
  using Row = std::shared_ptr<const Doubles>;
  using CachedRows = std::list<std::pair<int, Row>>;

  std::size_t get_cache_capacity() const;
  Row get_cached_row(int column) const;
  Row compute_rows(Columns columns) const;
  void set_column_count(int column_count);
  void read_supplied_row(int column, double* output) const;

  const Design* parent_ = nullptr;
  std::vector<int> parent_columns_;
  std::optional<SuppliedGram> supplied_gram_;
  MatrixView matrix_;
  Centring centring_;
  Eigen::VectorXd response_;
  int column_count_;
  int block_vector_count_;
  int padded_length_;
  Doubles squared_norms_;
  Doubles response_products_;
  Doubles gram_;

  mutable std::atomic<bool> expects_all_rows_ = false;
  mutable std::mutex cache_mutex_;
  mutable std::size_t computed_row_count_ = 0;
  mutable int next_unrequested_column_ = 0;
  mutable CachedRows recent_rows_;
  mutable std::unordered_map<int, CachedRows::iterator> row_positions_;
};

}  // namespace bmakit
