#include "prediction/student_mixture.hpp"

#include <set>

#include "special/numerics.hpp"

namespace bmakit {
namespace {

constexpr double kMaxValueCount = 1 << 24;
// Errors in a distribution function: of a sampled model's own, and of an exact model's
// contribution.
constexpr double kSampledModelTolerance = 1e-3, kExactTolerance = 1e-8;

struct SampledComponent {
  MixtureComponent component;
  double sampling_probability;  // of this component
  int model;
};

// Keeps the components above the threshold weight, and a systematic sample of the others, which are
// assigned that weight.
class SystematicResampler {
 public:
  SystematicResampler(std::size_t capacity, std::uint64_t seed)
      : capacity_(capacity), random_(seed) {}

  void add(SampledComponent sampled) {
    if (try_select(sampled)) samples_.push_back(sampled);
    if (samples_.size() == 2 * capacity_) resample();
  }

  const std::vector<SampledComponent>& get_sample() {
    if (samples_.size() > capacity_) resample();
    return samples_;
  }

 private:
  bool try_select(SampledComponent& sampled) {
    double& weight = sampled.component.weight;
    if (weight >= threshold_) return weight > 0;
    if ((phase_ += weight / threshold_) < 1) return false;
    phase_ -= 1;
    sampled.sampling_probability *= weight / threshold_;
    weight = threshold_;
    return true;
  }

  void resample() {
    const auto compute_excess_count = [&](double log_threshold) {
      const double inverse_threshold = std::exp(-log_threshold);
      ValueAndDerivative result{-static_cast<double>(capacity_), 0};
      for (const SampledComponent& sampled : samples_) {
        const double sampling_probability = sampled.component.weight * inverse_threshold;
        result.value += std::min(sampling_probability, 1.0);
        result.derivative -= sampling_probability < 1 ? sampling_probability : 0;
      }
      return result;
    };
    threshold_ = std::exp(
        find_root_safeguarded_newton(compute_excess_count, -700, 0, -std::log(capacity_), 0.01));
    phase_ = random_.draw_uniform();
    std::size_t selected_count = 0;
    for (SampledComponent& sampled : samples_) {
      if (try_select(sampled)) samples_[selected_count++] = sampled;
    }
    samples_.resize(selected_count);
  }

  std::size_t capacity_;
  Random random_;
  std::vector<SampledComponent> samples_;
  double threshold_ = 0, phase_ = 0;
};

}  // namespace

StudentMixture::StudentMixture(const Problem& problem, const ModelSample& sample,
                               std::uint64_t seed, std::size_t capacity) {
  const double values_per_model = (sample.models.values.size() + 1.0) / sample.models.size() + 2;
  // If every model was sampled, more components than models would reduce the error little.
  const bool is_fully_sampled = std::ranges::none_of(
      sample.sample_weights,
      [](const SampleWeight& sample_weight) { return sample_weight.weight_se == 0; });
  const std::size_t max_component_count =
      is_fully_sampled
          ? std::clamp(sample.sample_weights.size(), kMaxComponentCount / 4, kMaxComponentCount)
          : kMaxComponentCount;
  SystematicResampler resampler(
      std::clamp<std::size_t>(2 * kMaxValueCount / (values_per_model * values_per_model), 64,
                              std::min(max_component_count, capacity)),
      seed);
  CholeskyFit fit;
  std::vector<MixtureComponent> components;
  for (int m = 0; m < sample.models.size(); ++m) {
    problem.cancellation_token->throw_if_cancelled();
    const SampleWeight& sample_weight = sample.sample_weights[m];
    const double exclusion_probability = (sample_weight.weight_se / sample_weight.weight) *
                                         (sample_weight.weight_se / sample_weight.weight);
    if (sample.models.size() < static_cast<int>(max_component_count / 2)) {
      const double tolerance = sample_weight.weight_se > 0 ? kSampledModelTolerance
                                                           : kExactTolerance / sample_weight.weight;
      problem.prior->compute_reduced_components(*problem.design, sample.models[m], fit,
                                                std::min(tolerance, kSampledModelTolerance),
                                                components);
    } else {
      problem.prior->compute_components(*problem.design, sample.models[m], fit, components);
    }
    for (MixtureComponent component : components) {
      component.weight *= sample_weight.weight;
      resampler.add({component, 1 - exclusion_probability, m});
    }
  }

  const SampledComponent* previous = nullptr;
  for (const SampledComponent& sampled : resampler.get_sample()) {
    const double weight = sampled.component.weight;
    if (!previous || previous->model != sampled.model ||
        previous->component.ridge != sampled.component.ridge) {
      problem.cancellation_token->throw_if_cancelled();
      const Columns model = sample.models[sampled.model];
      fit.fit_model(*problem.design, model, sampled.component.ridge);
      groups_.push_back({static_cast<int>(model.size()), 0});
      columns_.insert(columns_.end(), model.begin(), model.end());
      values_.insert(values_.end(), fit.coefficients.begin(), fit.coefficients.end());
      values_.insert(values_.end(), fit.inverse_factor.begin(), fit.inverse_factor.end());
    }
    ++groups_.back().component_count;
    components_.push_back(sampled.component);
    sample_weights_.push_back({weight,
                               weight * std::sqrt(std::max(1 - sampled.sampling_probability, 0.0)),
                               sample.sample_weights[sampled.model].replicate_group});
    previous = &sampled;
  }
  build_distributions(*problem.prior);
}

void StudentMixture::build_distributions(const Prior& prior) {
  std::set<double> distinct;
  for (const ComponentGroup& group : groups_)
    distinct.insert(prior.get_degrees_of_freedom_at(group.size));
  distinct_degrees_of_freedom_.assign(distinct.begin(), distinct.end());
  for (const double degrees_of_freedom : distinct) distributions_.emplace_back(degrees_of_freedom);
  for (const ComponentGroup& group : groups_) {
    const auto match = std::ranges::lower_bound(distinct_degrees_of_freedom_,
                                                prior.get_degrees_of_freedom_at(group.size));
    distribution_indices_.insert(distribution_indices_.end(), group.component_count,
                                 static_cast<int>(match - distinct_degrees_of_freedom_.begin()));
  }
}

std::vector<double> StudentMixture::get_degrees_of_freedom() const {
  std::vector<double> values;
  for (const int index : distribution_indices_)
    values.push_back(distinct_degrees_of_freedom_[index]);
  return values;
}

std::vector<double> StudentMixture::get_variance_scales() const {
  std::vector<double> variance_scales;
  for (const MixtureComponent& component : components_)
    variance_scales.push_back(component.variance_scale);
  return variance_scales;
}

void StudentMixture::compute_locations_and_scales(const std::vector<Vec>& rows,
                                                  Vec relative_error_variance,
                                                  std::vector<Vec>& locations,
                                                  std::vector<Vec>& inverse_scales) const {
  locations.resize(components_.size());
  inverse_scales.resize(components_.size());
  std::vector<Vec> gathered(rows.size() + 1);
  Vec* const x = gathered.data();
  const int* columns = columns_.data();
  const double* values = values_.data();
  std::size_t c = 0;
  for (const ComponentGroup& group : groups_) {
    Vec fitted{}, leverage{};
    Mask is_nonzero{};
    for (int i = 0; i < group.size; ++i) {
      x[i] = rows[columns[i]];
      fitted += values[i] * x[i];
      is_nonzero |= x[i] != 0;
    }
    const double* inverse_factor = values + group.size;
    // Pairs of rows reuse the loads of x. With an odd size, the first row is processed separately.
    int i = simd::any(is_nonzero) ? group.size % 2 : group.size;
    if (group.size % 2) {
      leverage = inverse_factor[0] * inverse_factor[0] * x[0] * x[0];
      ++inverse_factor;
    }
    for (; i < group.size; inverse_factor += 2 * i + 3, i += 2) {
      const double* const next = inverse_factor + i + 1;
      Vec first{}, second = next[i + 1] * x[i + 1];
      for (int j = 0; j <= i; ++j) {
        first += inverse_factor[j] * x[j];
        second += next[j] * x[j];
      }
      leverage += first * first + second * second;
    }
    for (const std::size_t end = c + group.component_count; c < end; ++c) {
      const MixtureComponent& component = components_[c];
      const Vec variance =
          component.variance_scale * (relative_error_variance + component.shrinkage * leverage);
      locations[c] = component.shrinkage * fitted;
      inverse_scales[c] = variance > 0 ? 1 / simd::sqrt(variance) : Vec{};
    }
    columns += group.size;
    values += group.size + get_triangle_length(group.size);
  }
}

}  // namespace bmakit
