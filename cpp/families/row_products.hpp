// Products of a model's columns, which are separate arrays of `padded_count` rows.
#pragma once

#include "families/family.hpp"

namespace bmakit {

// result = base + Σ coefficients[j] · columns[j]. A null `base` is zero.
void combine_columns(ColumnPointers columns, const double* coefficients, const double* base,
                     int padded_count, double* result);

// Adds X'WX to the lower triangle of `products`, and X's to `gradient`, in the rows from `first`
// on.
void add_weighted_products(ColumnPointers columns, int first, const Doubles& weights,
                           const Doubles& scores, SmallMatrix& products, double* gradient);

double compute_dot_product(const double* column, const Doubles& values);

}  // namespace bmakit
