// Cox's partial likelihood with Efron's ties. Rows are in decreasing time, so a sum over a risk set
// is a prefix sum. The l-th of d tied events has the sum at the end of its group, moved by l/d
// towards the sum before the group. Each such term is stored at one of the group's event rows.
#include <algorithm>
#include <utility>

#include "families/family.hpp"
#include "families/row_math.hpp"
#include "families/row_products.hpp"

namespace bmakit {
namespace {

// Lane i of the result is lane i - kShift of `values`, or zero.
template <int kShift, int... kLane>
BMAKIT_INLINE Vec shift_lanes(Vec values, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(values, Vec{}, (kLane < kShift ? kLanes : kLane - kShift)...);
}

// The prefix sums of the products of `first` and `second`.
void accumulate_products(const double* first, const double* second, Doubles& result) {
  constexpr auto kSequence = std::make_integer_sequence<int, kLanes>();
  double* const output = result.data();
  Vec carry{};
  for (std::size_t i = 0, end = result.size(); i < end; i += kLanes) {
    Vec sums = simd::load(first + i) * simd::load(second + i);
    sums += shift_lanes<1>(sums, kSequence);
    if constexpr (kLanes > 2) sums += shift_lanes<2>(sums, kSequence);
    if constexpr (kLanes > 4) sums += shift_lanes<4>(sums, kSequence);
    simd::store(output + i, sums + carry);
    carry += simd::broadcast(sums[kLanes - 1]);
  }
}

class Cox final : public Family {
 public:
  Cox(Values times, Values events, Values weights)
      : Family(static_cast<int>(times.size()), {.has_intercept = false, .is_canonical = true}),
        weights_(pad(weights)),
        event_weights_(pad(events)),
        fractions_(padded_count),
        ones_(padded_count, 1) {
    for (int i = 0; i < row_count; ++i) event_weights_[i] *= weights_[i];
    term_weights_ = event_weights_;
    for (int begin = 0, end = 1; begin < row_count; begin = end++) {
      if (events[begin] == 0) continue;
      double total = weights_[begin];
      while (end < row_count && times[end] == times[begin]) total += weights_[end++];
      if (end - begin == 1) continue;
      ties_.push_back({begin, end});
      for (int i = begin; i < end; ++i) {
        term_weights_[i] = total / (end - begin);
        fractions_[i] = static_cast<double>(i - begin) / (end - begin);
      }
    }
  }

  void evaluate_rows(const Doubles& predictors, double, Information,
                     RowDerivatives& rows) const override {
    if (rows.workspace.empty()) rows.workspace.assign(kFirstColumn, Doubles(padded_count));
    Doubles &risks = rows.workspace[kRisks], &inverses = rows.workspace[kInverseSums],
            &hazards = rows.workspace[kHazards];
    const Eigen::Map<const Eigen::VectorXd> values(predictors.data(), row_count);
    const double shift = values.maxCoeff() - kMaxLogRisk;
    // A risk that is clamped from below overstates the sums, and so understates the likelihood.
    Vec total{};
    for (int i = 0; i < padded_count; i += kLanes) {
      const Vec eta = simd::load(&predictors[i]) - shift;
      total += simd::load(&event_weights_[i]) * (eta - kMaxLogRisk);
      simd::store(&risks[i], simd::load(&weights_[i]) * compute_clamped_exp(eta));
    }
    sum_over_risk_sets(risks, ones_.data(), inverses);
    for (int i = 0; i < padded_count; i += kLanes) {
      const Vec sum = simd::load(&inverses[i]), weight = simd::load(&term_weights_[i]);
      total -= weight * (simd::log(sum) - kMaxLogRisk);
      const Vec inverse = 1 / sum;
      simd::store(&inverses[i], inverse);
      simd::store(&hazards[i], weight * inverse);
    }
    rows.log_likelihood = simd::sum(total);
    sum_over_terms(hazards, rows.weights);
    for (int i = 0; i < padded_count; i += kLanes) {
      const Vec expected = simd::load(&rows.weights[i]) * simd::load(&risks[i]);
      simd::store(&rows.weights[i], expected);
      simd::store(&rows.scores[i], simd::load(&event_weights_[i]) - expected);
      simd::store(&hazards[i], -simd::load(&hazards[i]) * simd::load(&inverses[i]));
    }
  }

  // Subtracts the outer products of the risk sets' means.
  void correct_information(ColumnPointers columns, int first, RowDerivatives& rows,
                           SmallMatrix& information) const override {
    while (rows.workspace.size() < kFirstColumn + columns.size())
      rows.workspace.emplace_back(padded_count);
    std::vector<const double*> sums(columns.size());
    for (std::size_t j = 0; j < columns.size(); ++j) {
      sum_over_risk_sets(rows.workspace[kRisks], columns[j], rows.workspace[kFirstColumn + j]);
      sums[j] = rows.workspace[kFirstColumn + j].data();
    }
    std::vector<double> unused_gradient(columns.size());
    add_weighted_products(sums, first, rows.workspace[kHazards], ones_, information,
                          unused_gradient.data());
  }

  // tr(VH) = Σ weight · (mean of |u|² - |mean of u|²) over the terms, for whitened rows u.
  void compute_trace_gradient(const Doubles&, double, const RowDerivatives& rows,
                              TraceGradient& gradient) const override {
    const auto view = [this](const double* values) {
      return Eigen::Map<const Eigen::ArrayXd>(values, padded_count);
    };
    const Doubles& risks = rows.workspace[kRisks];
    const auto inverses = view(rows.workspace[kInverseSums].data());
    const Eigen::ArrayXd hazards = view(term_weights_.data()) * inverses;
    Doubles terms(padded_count), sums(padded_count);
    Eigen::Map<Eigen::ArrayXd> term_values(terms.data(), padded_count),
        result(gradient.by_row.data(), padded_count);
    sum_over_risk_sets(risks, gradient.variances.data(), terms);
    Eigen::ArrayXd spreads = term_values * inverses;
    result.setZero();
    for (const double* column : gradient.whitened_columns) {
      sum_over_risk_sets(risks, column, terms);
      term_values *= inverses;
      spreads -= 2 * term_values.square();
      term_values *= hazards;
      sum_over_terms(terms, sums);
      result += 2 * view(column) * view(sums.data());
    }
    term_values = spreads * hazards;
    sum_over_terms(terms, sums);
    result = view(gradient.variances.data()) * view(rows.weights.data()) -
             view(risks.data()) * (result + view(sums.data()));
  }

 private:
  // After `evaluate_rows`, kHazards holds -weight / sum² for each term.
  enum Workspace { kRisks, kInverseSums, kHazards, kFirstColumn };
  static constexpr double kMaxLogRisk = 300;

  struct Tie {
    int begin, end;  // the event rows
  };

  // For each term, the sum of risk · value.
  void sum_over_risk_sets(const Doubles& risks, const double* values, Doubles& sums) const {
    accumulate_products(risks.data(), values, sums);
    // In reverse, since a group reads the row before it.
    for (auto tie = ties_.rbegin(); tie != ties_.rend(); ++tie) {
      const double last = sums[tie->end - 1],
                   difference = (tie->begin > 0 ? sums[tie->begin - 1] : 0) - last;
      for (int i = tie->begin; i < tie->end; ++i) sums[i] = last + fractions_[i] * difference;
    }
  }

  // The transpose: for each row, the sum of the `terms` whose risk sets contain it.
  void sum_over_terms(const Doubles& terms, Doubles& sums) const {
    double total = 0;
    for (int i = padded_count - 1; i >= 0; --i) sums[i] = total += terms[i];
    for (const Tie& tie : ties_) {
      double value = sums[tie.begin];
      for (int i = tie.begin; i < tie.end; ++i) value -= fractions_[i] * terms[i];
      std::fill(sums.begin() + tie.begin, sums.begin() + tie.end, value);
    }
  }

  Doubles weights_, event_weights_, term_weights_, fractions_, ones_;
  std::vector<Tie> ties_;
};

}  // namespace

std::shared_ptr<Family> create_cox(Values times, Values events, Values weights) {
  return std::make_shared<Cox>(times, events, weights);
}

}  // namespace bmakit
