#include "glm/regression_data.hpp"

#include <algorithm>
#include <stdexcept>

namespace bmakit {

RegressionData::RegressionData(std::shared_ptr<const Family> family, MatrixView matrix,
                               std::vector<double> means, std::vector<double> scales,
                               std::vector<int> row_order, Values offsets,
                               std::vector<double> initial_parameters)
    : family(family),
      matrix(matrix),
      means(std::move(means)),
      scales(std::move(scales)),
      row_order(std::move(row_order)),
      offsets(offsets.begin(), offsets.end()),
      ones(family->row_count, 1),
      initial_parameters(std::move(initial_parameters)) {
  const int row_count = family->row_count;
  if (matrix.row_count != row_count || std::ssize(offsets) != row_count ||
      (!this->row_order.empty() && std::ssize(this->row_order) != row_count))
    throw std::invalid_argument("matrix, row_order and offsets must have the family's row count");
  if (std::ssize(this->means) != matrix.column_count ||
      std::ssize(this->scales) != matrix.column_count)
    throw std::invalid_argument("means and scales must have one entry for each column of matrix");
  if (std::ssize(this->initial_parameters) !=
      family->traits.has_intercept + family->traits.has_precision)
    throw std::invalid_argument("initial_parameters must be those of the null model");
  this->offsets.resize(family->padded_count);
  ones.resize(family->padded_count);
}

Doubles RegressionData::read_column(int column) const {
  const double inverse_scale = 1 / scales.at(column);
  Eigen::VectorXd centered(matrix.row_count);
  matrix.read_block(0, column, means.data(), centered);
  Doubles values(family->padded_count);
  for (int i = 0; i < family->row_count; ++i)
    values[i] = centered[row_order.empty() ? i : row_order[i]] * inverse_scale;
  return values;
}

void ColumnCache::load_columns(Columns model, std::vector<const double*>& pointers) {
  constexpr std::size_t kMaxValueCount = 1 << 21;
  if (columns_.size() > model.size() + 4 + kMaxValueCount / data_.ones.size()) {
    std::erase_if(columns_, [&](const auto& entry) {
      return std::ranges::find(model, entry.first) == model.end();
    });
  }
  pointers.assign(data_.family->traits.has_intercept, data_.ones.data());
  for (const int column : model) {
    Doubles& values = columns_[column];
    if (values.empty()) values = data_.read_column(column);
    pointers.push_back(values.data());
  }
}

}  // namespace bmakit
