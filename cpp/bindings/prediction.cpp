#include <pybind11/native_enum.h>

#include "bindings/bindings.hpp"
#include "prediction/functionals.hpp"
#include "prediction/laplace_density.hpp"
#include "prediction/parameter_draws.hpp"

namespace bmakit {
namespace {

std::vector<SampleWeight> to_sample_weights(py::ssize_t count, const Array<double>& weights,
                                            const Array<double>& weight_se,
                                            const Array<int>& replicate_groups) {
  if (weights.size() != count || weight_se.size() != count || replicate_groups.size() != count) {
    throw std::invalid_argument("weights, weight_se and replicate_groups must have length " +
                                std::to_string(count));
  }
  std::vector<SampleWeight> sample_weights;
  sample_weights.reserve(count);
  for (py::ssize_t i = 0; i < count; ++i) {
    const int group = replicate_groups.data()[i];
    if (group < 0 || group >= kReplicateGroupCount) {
      throw std::invalid_argument("replicate_groups must be in [0, " +
                                  std::to_string(kReplicateGroupCount) + "); got " +
                                  std::to_string(group));
    }
    sample_weights.push_back({weights.data()[i], weight_se.data()[i], group});
  }
  return sample_weights;
}

}  // namespace

void bind_prediction(py::module_& module) {
  module.attr("REPLICATE_GROUP_COUNT") = kReplicateGroupCount;
  module.def(
      "compute_weighted_mean",
      [](const Array<double>& values, const Array<double>& weights, const Array<double>& weight_se,
         const Array<int>& replicate_groups) {
        const Estimate estimate = compute_weighted_mean(
            to_sample_weights(values.size(), weights, weight_se, replicate_groups),
            [&](std::size_t i) { return simd::broadcast(values.data()[i]); },
            [](std::size_t) { return simd::broadcast(1); });
        return std::pair<double, double>(estimate.value[0], estimate.standard_error[0]);
      },
      "values"_a, "weights"_a, "weight_se"_a, "replicate_groups"_a);
  py::classh<ModelSample>(module, "ModelSample")
      .def(py::init([](const RaggedArray& models, const Array<double>& weights,
                       const Array<double>& weight_se, const Array<int>& replicate_groups) {
             return ModelSample{
                 models, to_sample_weights(models.size(), weights, weight_se, replicate_groups)};
           }),
           "models"_a, "weights"_a, "weight_se"_a, "replicate_groups"_a);
  py::classh<LinearCombinations>(module, "LinearCombinations")
      .def(py::init<Eigen::MatrixXd, Eigen::VectorXd>(), "rows"_a, "relative_error_variance"_a);
  py::classh<Estimates>(module, "Estimates")
      .def_readonly("values", &Estimates::values)
      .def_readonly("standard_errors", &Estimates::standard_errors);

  py::native_enum<Functional>(module, "Functional", "enum.Enum")
      .value("CDF", Functional::kCdf)
      .value("LOG_DENSITY", Functional::kLogDensity)
      .value("QUANTILE", Functional::kQuantile)
      .value("MEAN_SQUARED_DEVIATION", Functional::kMeanSquaredDeviation)
      .value("MEAN_ABSOLUTE_DEVIATION", Functional::kMeanAbsoluteDeviation)
      .value("NONZERO_PROBABILITY", Functional::kNonzeroProbability)
      .finalize();
  py::classh<StudentMixture>(module, "StudentMixture")
      .def(py::init<const Problem&, const ModelSample&, std::uint64_t, std::size_t>(), "problem"_a,
           "sample"_a, "seed"_a, "capacity"_a = StudentMixture::kMaxComponentCount, WithoutGil())
      .def("evaluate_functional", evaluate_functional, "functional"_a, "combinations"_a, "points"_a,
           "cancellation_token"_a, WithoutGil())
      .def_property_readonly(
          "variance_scales",
          [](const StudentMixture& self) { return to_array(self.get_variance_scales()); })
      .def_property_readonly(
          "degrees_of_freedom",
          [](const StudentMixture& self) { return to_array(self.get_degrees_of_freedom()); })
      .def_property_readonly("weights", [](const StudentMixture& self) {
        std::vector<double> weights;
        for (const SampleWeight& sample_weight : self.get_weights())
          weights.push_back(sample_weight.weight);
        return to_array(weights);
      });
  module.def(
      "compute_laplace_log_density",
      [](const Problem& problem, const ModelSample& sample, const LinearCombinations& combinations,
         const Eigen::MatrixXd& points) {
        const auto* prior = dynamic_cast<const LaplaceRidge*>(problem.prior.get());
        if (!prior) throw std::invalid_argument("problem.prior must be a LaplaceRidge");
        return compute_laplace_log_density(problem, *prior, sample, combinations, points);
      },
      "problem"_a, "sample"_a, "combinations"_a, "points"_a, WithoutGil());

  module.def(
      "draw_parameters",
      [](const Problem& problem, const ModelSample& sample, const Array<int>& models,
         const Array<double>& uniforms, const Array<double>& sigmas, const Array<double>& normals) {
        ParameterDraws draws{to_vector(models), to_vector(uniforms), to_vector(sigmas),
                             to_vector(normals)};
        {
          const py::gil_scoped_release release;
          draws.transform(problem, sample);
        }
        return std::pair(to_array(draws.sigmas), to_array(draws.coefficients));
      },
      "problem"_a, "sample"_a, "models"_a, "uniforms"_a, "sigmas"_a, "normals"_a);
}

}  // namespace bmakit
