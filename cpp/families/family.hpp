// The likelihood of a non-Gaussian fit, as a function of the linear predictor η and, in some
// families, of a log precision t. Row vectors are padded to whole SIMD vectors.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/simd.hpp"
#include "linalg/small_matrix.hpp"

namespace bmakit {

using ColumnPointers = std::span<const double* const>;

enum class Information { kObserved, kExpected };

// The log likelihood ℓ, up to a constant, and its derivatives. They are zero in the padding.
struct RowDerivatives {
  explicit RowDerivatives(int padded_count)
      : scores(padded_count), weights(padded_count), cross_weights(padded_count) {}

  double log_likelihood = 0;
  Doubles scores, weights, cross_weights;                 // ∂ℓ/∂η, -∂²ℓ/∂η² and -∂²ℓ/∂η∂t
  double precision_score = 0, precision_information = 0;  // ∂ℓ/∂t and -∂²ℓ/∂t²
  std::vector<Doubles> workspace;                         // for the family's own use
};

// The information matrix H contracted with a fixed covariance V, whose gradient gives the skewness
// of the posterior. Row i of `whitened_columns` has squared norm x'Vx.
struct TraceGradient {
  ColumnPointers whitened_columns;
  Doubles variances, precision_covariances;  // by row, of η, and between η and t
  double precision_variance = 0;
  Doubles by_row;           // output: ∂ tr(VH) / ∂η
  double by_precision = 0;  // output: ∂ tr(VH) / ∂t
};

struct FamilyTraits {
  bool has_intercept = true, has_precision = false;
  bool is_canonical = false;  // the observed and the expected information are equal
  bool is_unimodal = true;    // the mode does not depend on the initial value
};

// Immutable and shared between threads.
class Family {
 public:
  Family(int row_count, FamilyTraits traits)
      : traits(traits), row_count(row_count), padded_count(round_up(row_count)) {}
  virtual ~Family() = default;

  // With `Information::kExpected`, `cross_weights` are unspecified.
  virtual void evaluate_rows(const Doubles& predictors, double log_precision, Information kind,
                             RowDerivatives& rows) const = 0;

  // Adds the part of the information that is not diagonal in η, to the rows from `first` on.
  virtual void correct_information(ColumnPointers /*columns*/, int /*first*/,
                                   RowDerivatives& /*rows*/, SmallMatrix& /*information*/) const {}

  // `rows` were evaluated at these arguments. The default requires independent rows.
  virtual void compute_trace_gradient(const Doubles& predictors, double log_precision,
                                      const RowDerivatives& rows, TraceGradient& gradient) const;

  const FamilyTraits traits;
  const int row_count, padded_count;

 protected:
  // The change in η over which the derivatives change substantially.
  virtual double compute_predictor_scale(double /*log_precision*/) const { return 1; }

  // `values` followed by `fill`.
  Doubles pad(std::span<const double> values, double fill = 0) const;
};

enum class Link { kLogit, kProbit, kCloglog };
using Values = const std::vector<double>&;

// The weights of the first four multiply each row's log likelihood.
std::shared_ptr<Family> create_binomial(Link link, Values successes, Values trials, Values weights);
std::shared_ptr<Family> create_poisson(Values counts, Values weights);
// The variance is μ + μ² / exp(t).
std::shared_ptr<Family> create_negative_binomial(Values counts, Values weights);
// Rows are sorted by decreasing time, and within a time the censored rows come first.
std::shared_ptr<Family> create_cox(Values times, Values events, Values weights);
// The shape is weight · exp(t).
std::shared_ptr<Family> create_gamma(Values response, Values weights);
// The squared scale is 1 / (weight · exp(t)).
std::shared_ptr<Family> create_student(double degrees_of_freedom, Values response, Values weights);

}  // namespace bmakit
