// Priors under which a model enters only through its size and R², in closed form.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>

#include "priors/prior.hpp"

namespace bmakit {

// Here `log_weight` is the log Bayes factor itself, and the RSS is 1 - R².
class GPrior : public Prior {
 public:
  explicit GPrior(double row_count)
      : degrees_of_freedom_(row_count - 1),
        variance_multiplier_(1 / std::max(row_count - 3, 1.0)) {}

  virtual double compute_log_bayes_factor_at(int size, double rss) const {
    return compute_log_weight(size, rss, 0);
  }

  double compute_log_bayes_factor(const Design& design, Columns model) const final {
    return compute_log_bayes_factor_at(static_cast<int>(model.size()),
                                       fit_by_qr(design, model, 0).rss);
  }

  void compute_components(const Design& design, Columns model, CholeskyFit& scratch,
                          std::vector<MixtureComponent>& result) const final {
    scratch.fit_model(design, model, 0);
    result.clear();
    const int size = static_cast<int>(model.size());
    for_each_g(size, scratch.rss, [&](double weight, double complement) {
      result.push_back(create_component(size, scratch.rss, weight, complement));
    });
  }
  double get_degrees_of_freedom() const final { return degrees_of_freedom_; }

 protected:
  // Visits each value of 1 / (1 + g) with its probability.
  using VisitG = std::function<void(double weight, double complement)>;
  virtual void for_each_g(int size, double rss, const VisitG& visit) const = 0;

  MixtureComponent create_component(int size, double rss, double weight, double complement) const {
    return {weight, 0, 1 - complement,
            (complement + (1 - complement) * rss) / get_degrees_of_freedom_at(size)};
  }

  // E[s(1 - sR²)] / (m - 2), from the moments of 1 - s. With three rows it does not exist, which
  // the caller reports.
  template <class T>
  T compute_variance_factor(T rss, T complement, T variance) const {
    const T shrinkage = 1 - complement;
    return (shrinkage * (complement + shrinkage * rss) - variance * (1 - rss)) *
           variance_multiplier_;
  }

  double degrees_of_freedom_;

 private:
  double variance_multiplier_;
};

// `Formula` provides `compute_log_bayes_factor(size, rss)` for scalars and vectors, and
// `compute_complement(size, rss)`, which is 1 / (1 + g).
template <class Formula>
class ClosedForm : public GPrior {
 public:
  ClosedForm(double row_count, Formula formula) : GPrior(row_count), formula_(formula) {}

  double compute_log_weight(int size, double rss, double) const override {
    return formula_.compute_log_bayes_factor(static_cast<double>(size), rss);
  }

  void evaluate_batch(EvidenceBatch& batch, double) const override {
    const Formula formula = formula_;
    for (int i = 0; i < batch.count; i += kLanes) {
      const Vec size = simd::load(&batch.size[i]), rss = simd::load(&batch.rss[i]);
      const Vec complement = formula.compute_complement(size, rss);
      simd::store(&batch.log_weight[i], formula.compute_log_bayes_factor(size, rss));
      simd::store(&batch.shrinkage[i], 1 - complement);
      simd::store(&batch.variance_factor[i], compute_variance_factor(rss, complement, Vec{}));
    }
  }

 protected:
  void for_each_g(int size, double rss, const VisitG& visit) const override {
    visit(1, formula_.compute_complement(simd::broadcast(size), simd::broadcast(rss))[0]);
  }

  Formula formula_;
};

// log BF = -size_penalty·k - power·log(1 - sR²), with s fixed: a fixed g, AIC and BIC.
struct FixedShrinkage {
  double size_penalty, power, fixed_complement;

  static FixedShrinkage from_g(double row_count, double g) {
    return {0.5 * std::log1p(g), 0.5 * (row_count - 1), 1 / (1 + g)};
  }

  template <class T>
  T compute_shrunken_rss(T rss) const {
    return fixed_complement + (1 - fixed_complement) * rss;
  }
  template <class T>
  T compute_log_bayes_factor(T size, T rss) const {
    return -size_penalty * size - power * simd::log(compute_shrunken_rss(rss));
  }
  Vec compute_complement(Vec, Vec) const { return simd::broadcast(fixed_complement); }
};

// AIC and BIC. Within a model, variances and t distributions are those of least squares.
class InformationCriterion : public ClosedForm<FixedShrinkage> {
 public:
  using ClosedForm::ClosedForm;

  void evaluate_batch(EvidenceBatch& batch, double ridge) const override {
    ClosedForm::evaluate_batch(batch, ridge);
    for (int i = 0; i < batch.count; i += kLanes) {
      const Vec degrees_of_freedom = degrees_of_freedom_ - simd::load(&batch.size[i]);
      simd::store(&batch.variance_factor[i],
                  simd::load(&batch.rss[i]) / simd::max(degrees_of_freedom, simd::broadcast(1)));
    }
  }
  double get_degrees_of_freedom_at(int size) const override { return degrees_of_freedom_ - size; }
};

// g = max(F - 1, 0) for each model.
struct LocalEmpiricalBayes {
  double degrees_of_freedom;

  template <class T>
  T compute_complement(T size, T rss) const {
    const T scaled_residual_ss = size * rss,
            scaled_explained_ss = (degrees_of_freedom - size) * (1 - rss);
    return (scaled_explained_ss > scaled_residual_ss) & (size > 0)
               ? scaled_residual_ss / scaled_explained_ss
               : T{} + 1;
  }
  template <class T>
  T compute_log_bayes_factor(T size, T rss) const {
    const T inverse_one_plus_g = compute_complement(size, rss);
    return 0.5 *
           (size * simd::log(inverse_one_plus_g) -
            degrees_of_freedom * simd::log(inverse_one_plus_g + (1 - inverse_one_plus_g) * rss));
  }
};

// A fixed g whose gradient statistic is 1 / (1 - sR²). Its posterior mean and the mean model size
// give the derivative of the total evidence in g, which global empirical Bayes needs.
class FixedGWithGradient : public ClosedForm<FixedShrinkage> {
 public:
  FixedGWithGradient(double row_count, double g)
      : ClosedForm(row_count, FixedShrinkage::from_g(row_count, g)) {}

  bool has_gradient_statistic() const final { return true; }

  void evaluate_batch(EvidenceBatch& batch, double ridge) const override {
    ClosedForm::evaluate_batch(batch, ridge);
    for (int i = 0; i < batch.count; ++i) {
      batch.gradient_statistic[i] = 1 / formula_.compute_shrunken_rss(batch.rss[i]);
    }
  }
};

}  // namespace bmakit
