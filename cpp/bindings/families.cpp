#include <pybind11/native_enum.h>

#include "bindings/bindings.hpp"
#include "glm/model_posteriors.hpp"
#include "glm/surrogate_prior.hpp"

namespace bmakit {
namespace {

void bind_likelihoods(py::module_& module) {
  py::native_enum<Link>(module, "Link", "enum.Enum")
      .value("LOGIT", Link::kLogit)
      .value("PROBIT", Link::kProbit)
      .value("CLOGLOG", Link::kCloglog)
      .finalize();
  const py::classh<Family> family(module, "Family");
  module.def("create_binomial", create_binomial, "link"_a, "successes"_a, "trials"_a, "weights"_a);
  module.def("create_poisson", create_poisson, "counts"_a, "weights"_a);
  module.def("create_negative_binomial", create_negative_binomial, "counts"_a, "weights"_a);
  module.def("create_cox", create_cox, "times"_a, "events"_a, "weights"_a);
  module.def("create_gamma", create_gamma, "response"_a, "weights"_a);
  module.def("create_student", create_student, "degrees_of_freedom"_a, "response"_a, "weights"_a);

  py::classh<RegressionData>(module, "RegressionData")
      .def(py::init<std::shared_ptr<const Family>, MatrixView, std::vector<double>,
                    std::vector<double>, std::vector<int>, Values, std::vector<double>>(),
           "family"_a, "matrix"_a, "means"_a, "scales"_a, "row_order"_a, "offsets"_a,
           "initial_parameters"_a, py::keep_alive<1, 3>())
      .def(
          "compute_log_likelihoods",
          [](const RegressionData& self, const std::vector<int>& model,
             const Eigen::MatrixXd& parameters) {
            return compute_log_likelihoods(self, model, parameters);
          },
          "model"_a, "parameters"_a, WithoutGil());
}

}  // namespace

void bind_families(py::module_& module) {
  bind_likelihoods(module);
  py::register_local_exception_translator([](std::exception_ptr pointer) {
    try {
      std::rethrow_exception(pointer);
    } catch (const DivergenceError& error) {
      py::set_error(py::module_::import("bmakit._errors").attr("InputError"), error.what());
    }
  });
  py::classh<PrecisionPrior>(module, "PrecisionPrior")
      .def(py::init<double, double, double>(), "slope"_a, "scale"_a, "power"_a);
  py::native_enum<WaldSettings::Kind>(module, "WaldKind", "enum.Enum")
      .value("CRITERION", WaldSettings::Kind::kCriterion)
      .value("FIXED_G", WaldSettings::Kind::kFixedG)
      .value("LOCAL_EMPIRICAL_BAYES", WaldSettings::Kind::kLocalEmpiricalBayes)
      .value("MIXTURE", WaldSettings::Kind::kMixture)
      .finalize();
  py::classh<WaldSettings>(module, "WaldSettings")
      .def(py::init<WaldSettings::Kind, double, std::optional<MixtureSettings>>(), "kind"_a,
           "value"_a = 0.0, "mixture"_a = py::none());

  py::classh<FamilyEvaluator>(module, "FamilyEvaluator")
      .def(
          "compute_log_bayes_factor",
          [](FamilyEvaluator& self, const std::vector<int>& model) {
            self.load_columns(model);
            return self.compute_evidence().log_bayes_factor;
          },
          "model"_a, WithoutGil());
  py::classh<FamilyEvidence>(module, "FamilyEvidence")
      .def_readonly("log_bayes_factor_offset", &FamilyEvidence::log_bayes_factor_offset)
      .def("create_evaluator", &FamilyEvidence::create_family_evaluator, py::keep_alive<0, 1>());
  module.def("create_ridge_evidence", create_ridge_evidence, "data"_a, "precision_prior"_a,
             "variance"_a, "inverse_df"_a, py::keep_alive<0, 1>());
  module.def("create_wald_evidence", create_wald_evidence, "data"_a, "precision_prior"_a,
             "settings"_a, py::keep_alive<0, 1>());

  py::classh<SurrogatePrior, Prior>(module, "SurrogatePrior", py::multiple_inheritance())
      .def(py::init([](std::shared_ptr<const FamilyEvidence> evidence, double total_sum_of_squares,
                       double ridge, double residual_degrees_of_freedom,
                       std::shared_ptr<const Design> unweighted_design) {
             return SurrogatePrior(std::move(evidence),
                                   {total_sum_of_squares, ridge, residual_degrees_of_freedom},
                                   std::move(unweighted_design));
           }),
           "evidence"_a, "total_sum_of_squares"_a, "ridge"_a, "residual_degrees_of_freedom"_a,
           "unweighted_design"_a.none(), py::keep_alive<1, 2>(), py::keep_alive<1, 6>());

  py::classh<Linearization>(module, "Linearization")
      .def(py::init<const FamilyEvidence&, FamilyEvaluator&, const std::vector<int>&>(),
           "evidence"_a, "evaluator"_a, "model"_a, WithoutGil())
      .def_property_readonly("predictors", make_array_getter(&Linearization::predictors))
      .def_property_readonly("scores", make_array_getter(&Linearization::scores))
      .def_property_readonly("weights", make_array_getter(&Linearization::weights))
      .def_property_readonly(
          "mode", [](const Linearization& self) { return to_array(self.posterior.mean); })
      .def_property_readonly("variances", [](const Linearization& self) {
        return to_array(Eigen::VectorXd(self.posterior.covariance.diagonal()));
      });
  py::classh<ModelPosteriors>(module, "ModelPosteriors")
      .def(py::init<const FamilyEvidence&, const RaggedArray&, int, const CancellationToken&>(),
           "evidence"_a, "models"_a, "max_component_count"_a, "cancellation_token"_a, WithoutGil())
      .def_property_readonly("model_indices", make_array_getter(&ModelPosteriors::model_indices))
      .def_property_readonly("weights", make_array_getter(&ModelPosteriors::weights))
      .def_property_readonly("means", make_array_getter(&ModelPosteriors::means))
      .def_property_readonly("factors", make_array_getter(&ModelPosteriors::factors));
}

}  // namespace bmakit
