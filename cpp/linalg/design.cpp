#include "linalg/design.hpp"

#include <stdexcept>
#include <string>
#include <utility>

#include "linalg/reduce.hpp"

namespace bmakit {
namespace {

constexpr std::size_t kMaxCacheBytes = 256 << 20;

// Most Gram rows are used briefly, and allocating memory is slower than recomputing them, so the
// capacity grows with `computed_row_count`.
std::size_t compute_cache_capacity(int padded_length, std::size_t computed_row_count) {
  const std::size_t row_bytes = padded_length * sizeof(double);
  return std::max<std::size_t>(
      320, std::min((32 << 20) / row_bytes + computed_row_count / 8, kMaxCacheBytes / row_bytes));
}

// The even vector count that covers `entry_count` in the fewest column blocks with minimal padding.
int compute_block_vector_count(int entry_count) {
  const int vector_count = round_up(entry_count) / kLanes;
  const int block_count =
      round_up(vector_count, Design::kMaxBlockVectorCount) / Design::kMaxBlockVectorCount;
  return round_up(round_up(vector_count, block_count) / block_count, 2);
}

void require_length(const char* name, const Eigen::VectorXd& values, Eigen::Index expected) {
  if (values.size() == expected) return;
  throw std::invalid_argument(std::string(name) + " has length " + std::to_string(values.size()) +
                              "; expected " + std::to_string(expected));
}

}  // namespace

Design::Design(SuppliedGram gram, const Eigen::VectorXd& squared_norms,
               const Eigen::VectorXd& response_products, bool store_gram)
    : Design({gram.matrix.values, 0, gram.matrix.column_count},
             {gram.scales, gram.scales, gram.scales, {}}, {}, squared_norms, response_products,
             false) {
  supplied_gram_ = std::move(gram);
  if (!store_gram) return;
  gram_.resize(static_cast<std::size_t>(column_count_) * padded_length_);
  for (int column = 0; column < column_count_; ++column)
    read_supplied_row(column, &gram_[static_cast<std::size_t>(column) * padded_length_]);
}

void Design::read_supplied_row(int column, double* output) const {
  supplied_gram_->read_row(column, output);
  output[column] = squared_norms_[column];
  output[column_count_] = response_products_[column];
}

Design::Design(MatrixView matrix, Centring centring, Eigen::VectorXd response,
               const Eigen::VectorXd& squared_norms, const Eigen::VectorXd& response_products,
               bool store_gram)
    : matrix_(matrix), centring_(std::move(centring)), response_(std::move(response)) {
  set_column_count(static_cast<int>(matrix.column_count));
  require_length("origin", centring_.origin, column_count_);
  require_length("offset", centring_.offset, column_count_);
  require_length("column_scales", centring_.column_scales, column_count_);
  require_length("squared_norms", squared_norms, column_count_);
  require_length("response_products", response_products, column_count_);
  require_length("response", response_, get_row_count());
  require_length("row_scales", centring_.row_scales, get_row_count());
  std::ranges::copy(squared_norms, squared_norms_.begin());
  std::ranges::copy(response_products, response_products_.begin());
  if (!store_gram) return;

  Eigen::MatrixXd data(get_row_count(), column_count_);
  read_columns(0, data);
  gram_.resize(static_cast<std::size_t>(column_count_) * padded_length_);
  Eigen::Map<Eigen::MatrixXd> gram(gram_.data(), padded_length_, column_count_);
  write_cross_products(data, gram.topRows(column_count_));
  gram.row(column_count_) = response_products;
}

Design::Design(const Design& parent, std::vector<int> parent_columns)
    : parent_(&parent),
      parent_columns_(std::move(parent_columns)),
      matrix_(parent.matrix_),
      response_(parent.response_) {
  set_column_count(static_cast<int>(parent_columns_.size()));
  gram_.resize(static_cast<std::size_t>(column_count_) * padded_length_);
  for (int column = 0; column < column_count_; ++column) {
    if (column % kVectorsPerPass == 0) {
      parent.fetch_gram_rows(
          get_parent_columns().subspan(column, std::min(kVectorsPerPass, column_count_ - column)));
    }
    assign_column(column, parent_columns_[column]);
  }
}

void Design::set_column_count(int column_count) {
  column_count_ = column_count;
  block_vector_count_ = compute_block_vector_count(column_count + 1);
  padded_length_ = round_up(column_count + 1, block_vector_count_ * kLanes);
  squared_norms_.assign(padded_length_, 1.0);
  response_products_.assign(padded_length_, 0.0);
}

void Design::assign_column(int column, int parent_column) {
  parent_columns_[column] = parent_column;
  squared_norms_[column] = parent_->squared_norms_[parent_column];
  Eigen::Map<Eigen::MatrixXd> gram(gram_.data(), padded_length_, column_count_);
  gram(column_count_, column) = response_products_[column] =
      parent_->response_products_[parent_column];
  const auto fill_entries = [&](auto get_entry) {
    for (int other = 0; other < column_count_; ++other)
      gram(other, column) = gram(column, other) = get_entry(parent_columns_[other]);
  };
  if (parent_->supplied_gram_)
    return fill_entries([&](int other) { return parent_->get_gram(parent_column, other); });
  Row holder;
  const double* const row = parent_->get_gram_row(parent_column, holder);
  fill_entries([row](int other) { return row[other]; });
}

void Design::read_columns(int first, Eigen::Ref<Eigen::MatrixXd> block) const {
  if (parent_) {
    for (int j = 0; j < block.cols(); ++j)
      parent_->read_columns(parent_columns_[first + j], block.col(j));
    return;
  }
  matrix_.read_block(0, first, centring_.origin.data(), block);
  for (int j = 0; j < block.cols(); ++j) {
    block.col(j).array() = (block.col(j).array() - centring_.offset[first + j]) *
                           centring_.column_scales[first + j] * centring_.row_scales.array();
  }
}

Eigen::VectorXd Design::get_column(int index) const {
  Eigen::VectorXd values(get_row_count());
  read_columns(index, values);
  return values;
}

void Design::multiply(VectorBatch vectors,
                      const std::function<void(int, const VectorBatch&)>& visit) const {
  constexpr int kBlockColumnCount = 1024;
  Eigen::Matrix<double, kVectorsPerPass, 1> totals = decltype(totals)::Zero();
  for (Eigen::Index i = 0; i < get_row_count(); ++i)
    totals += vectors.col(i) *= centring_.row_scales[i];
  VectorBatch products;
  for (int first = 0; first < column_count_; first += kBlockColumnCount) {
    products.resize(kVectorsPerPass, std::min(kBlockColumnCount, column_count_ - first));
    bmakit::multiply(vectors, matrix_, centring_.origin.data(), first, products);
    for (int j = 0; j < products.cols(); ++j) {
      products.col(j) = (products.col(j) - centring_.offset[first + j] * totals) *
                        centring_.column_scales[first + j];
    }
    visit(first, products);
  }
}

void Design::expect_all_rows() const {
  expects_all_rows_ =
      has_rows() && sizeof(double) * padded_length_ * column_count_ <= kMaxCacheBytes;
}

std::size_t Design::get_cache_capacity() const {
  return expects_all_rows_ ? column_count_
                           : compute_cache_capacity(padded_length_, computed_row_count_);
}

bool Design::has_gram_row(int column) const {
  if (supplied_gram_) return true;  // reading a row is too quick to prefetch
  const std::lock_guard lock(cache_mutex_);
  return row_positions_.contains(column);
}

void Design::fetch_gram_rows(Columns columns) const {
  if (!is_wide()) return;
  std::vector<int> missing;
  for (const int column : columns) {
    if (!has_gram_row(column)) missing.push_back(column);
    if (missing.size() == kVectorsPerPass) compute_rows(std::exchange(missing, {}));
  }
  if (!missing.empty()) compute_rows(missing);
}

Design::Row Design::get_cached_row(int column) const {
  std::unique_lock lock(cache_mutex_);
  if (const auto iterator = row_positions_.find(column); iterator != row_positions_.end()) {
    recent_rows_.splice(recent_rows_.begin(), recent_rows_, iterator->second);
    return iterator->second->second;
  }
  // If the cache can hold all Gram rows, fill the batch to `kVectorsPerPass` with uncached rows.
  std::vector<int> requested_columns{column};
  if (has_rows() && std::cmp_less_equal(column_count_, get_cache_capacity())) {
    for (int& other = next_unrequested_column_;
         other < column_count_ && requested_columns.size() < kVectorsPerPass; ++other) {
      if (other != column && !row_positions_.contains(other)) requested_columns.push_back(other);
    }
  }
  lock.unlock();
  return compute_rows(requested_columns);
}

// Caches the Gram rows of `columns`, and returns the first.
Design::Row Design::compute_rows(Columns columns) const {
  VectorBatch vectors = VectorBatch::Zero(kVectorsPerPass, get_row_count());
  std::vector<std::shared_ptr<Doubles>> results;
  for (const int index : columns) {
    if (has_rows()) vectors.row(std::ssize(results)) = get_column(index);
    results.push_back(std::make_shared<Doubles>(padded_length_));
    (*results.back())[column_count_] = response_products_[index];
    if (supplied_gram_) read_supplied_row(index, results.back()->data());
  }
  if (has_rows()) {
    multiply(std::move(vectors), [&](int first, const VectorBatch& products) {
      for (int i = 0; i < std::ssize(results); ++i)
        Eigen::Map<Eigen::RowVectorXd>(&(*results[i])[first], products.cols()) = products.row(i);
    });
  }

  const std::lock_guard lock(cache_mutex_);
  computed_row_count_ += columns.size();
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (row_positions_.contains(columns[i])) continue;
    row_positions_[columns[i]] = recent_rows_.emplace(recent_rows_.begin(), columns[i], results[i]);
    if (recent_rows_.size() > get_cache_capacity()) {
      row_positions_.erase(recent_rows_.back().first);
      recent_rows_.pop_back();
    }
  }
  return results.front();
}

}  // namespace bmakit
