#include "bindings/bindings.hpp"
#include "posterior/model_list.hpp"

namespace bmakit {

void bind_problem(py::module_& module) {
  py::classh<RaggedArray>(module, "RaggedArray")
      .def(py::init([](const Array<int>& values, const Array<int>& end_offsets) {
             return RaggedArray{to_vector(values), to_vector(end_offsets)};
           }),
           "values"_a, "end_offsets"_a)
      .def_property_readonly("values", make_array_getter(&RaggedArray::values))
      .def_property_readonly("end_offsets", make_array_getter(&RaggedArray::end_offsets));

  py::classh<OrderFactors>(module, "OrderFactors")
      .def(py::init([](const Array<double>& included, const Array<double>& excluded,
                       const Array<double>& normalizer) {
             return OrderFactors{to_vector(included), to_vector(excluded), to_vector(normalizer)};
           }),
           "included"_a, "excluded"_a, "normalizer"_a);
  py::classh<ModelPrior>(module, "ModelPrior")
      .def(py::init([](const RaggedArray& terms, const Array<int>& forced,
                       const Array<int>& minimal_model, const RaggedArray& heredity_constraints,
                       const Array<double>& log_prior_by_size, const Array<double>& log_odds,
                       int max_column_count, bool is_diluted, const Array<int>& term_orders,
                       const std::vector<OrderFactors>& order_factors) {
             return ModelPrior({terms, to_vector(forced), to_vector(minimal_model),
                                heredity_constraints, to_vector(log_prior_by_size),
                                to_vector(log_odds), max_column_count, is_diluted,
                                to_vector(term_orders), order_factors});
           }),
           "terms"_a, "forced"_a, "minimal_model"_a, "heredity_constraints"_a,
           "log_prior_by_size"_a, "log_odds"_a, "max_column_count"_a, "is_diluted"_a,
           "term_orders"_a, "order_factors"_a)
      .def(
          "compute_log_prior",
          [](const ModelPrior& self, const std::vector<int>& model, const Design& design,
             const std::vector<int>& design_columns) {
            return compute_log_prior(self, model, design, design_columns);
          },
          "model"_a, "design"_a, "design_columns"_a)
      .def(
          "compute_log_mass",
          [](const ModelPrior& self, const std::vector<int>& model) {
            return self.compute_log_mass(model);
          },
          "model"_a);

  py::classh<Problem>(module, "Problem")
      .def(py::init<std::shared_ptr<const Design>, std::shared_ptr<const Prior>, ModelPrior,
                    std::shared_ptr<const CancellationToken>>(),
           "design"_a, "prior"_a, "model_prior"_a, "cancellation_token"_a, py::keep_alive<1, 2>(),
           py::keep_alive<1, 3>())
      .def(
          "compute_log_prior",
          [](const Problem& self, const std::vector<int>& model) {
            return self.compute_log_prior(model);
          },
          "model"_a)
      .def_property_readonly(
          "is_ridge_mixture",
          [](const Problem& self) { return self.get_ridge_mixture() != nullptr; })
      .def_property_readonly("supports_working_set", &Problem::supports_working_set)
      .def_property_readonly("has_evaluator", &Problem::has_evaluator);

  py::classh<DivergedModel>(module, "DivergedModel")
      .def_readonly("log_weight_bound", &DivergedModel::log_weight_bound)
      .def_readonly("columns", &DivergedModel::columns);
  py::classh<PosteriorMoments>(module, "PosteriorMoments")
      .def(py::init<const PosteriorMoments&>(), "other"_a)
      .def("merge", &PosteriorMoments::merge, "other"_a)
      .def(
          "set_variance",
          [](PosteriorMoments& self, int column, double variance) {
            self.variance.at(column) = variance;
          },
          "column"_a, "variance"_a)
      .def_readonly("log_weight", &PosteriorMoments::log_weight)
      .def_readonly("shrinkage", &PosteriorMoments::shrinkage)
      .def_readonly("intercept", &PosteriorMoments::intercept)
      .def_readonly("diverged_model", &PosteriorMoments::diverged_model)
      .def_readonly("variance_factor", &PosteriorMoments::variance_factor)
      .def_readonly("gradient_statistic", &PosteriorMoments::gradient_statistic)
      .def_property_readonly("inclusion", make_array_getter(&PosteriorMoments::inclusion))
      .def_property_readonly("mean", make_array_getter(&PosteriorMoments::mean))
      .def_property_readonly("variance", make_array_getter(&PosteriorMoments::variance))
      .def_property_readonly("size_probabilities",
                             make_array_getter(&PosteriorMoments::size_probabilities));

  py::classh<ModelList>(module, "ModelList")
      .def_readonly("models", &ModelList::models)
      .def_property_readonly("log_bayes_factors", make_array_getter(&ModelList::log_bayes_factors))
      .def_property_readonly("log_priors", make_array_getter(&ModelList::log_priors));

  py::classh<EvaluatedModels>(module, "EvaluatedModels")
      .def(py::init([](const Problem& problem, const RaggedArray& models,
                       const Array<double>& log_weight_factors) {
             const std::vector<double> factors = to_vector(log_weight_factors);
             const py::gil_scoped_release release;
             return EvaluatedModels(problem, models, factors);
           }),
           "problem"_a, "models"_a, "log_weight_factors"_a)
      .def_readonly("moments", &EvaluatedModels::moments)
      .def_property_readonly("log_bayes_factors",
                             make_array_getter(&EvaluatedModels::log_bayes_factors))
      .def_property_readonly("log_priors", make_array_getter(&EvaluatedModels::log_priors));
}

}  // namespace bmakit
