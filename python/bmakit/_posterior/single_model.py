"""The evidence, moments and probability of one model of a fit."""

import math
from dataclasses import dataclass

import numpy as np

from bmakit._arrays import FloatArray, IndexArray, RaggedArray
from bmakit._covariance.fixed_models import ModelIntegrator
from bmakit._covariance.state import CovarianceState
from bmakit._errors import InputError
from bmakit._posterior.fit_state import FitState, RestrictedProblem


def compute_log_priors(
    state: FitState, models: RaggedArray, restricted: RestrictedProblem
) -> FloatArray:
    """`restricted` must come from `models`."""
    model_prior, spec = state.model_space.core, restricted.spec
    design = spec.prior.get_unweighted_design(spec.design).core
    return np.array(
        [
            model_prior.compute_log_prior(models[index], design, restricted.models[index])
            for index in range(len(models))
        ]
    )


@dataclass(frozen=True)
class SingleModelFit:
    """`mean` and `variance` are for all columns of the fit, in standardised units."""

    columns: list[int]
    log_bf: float
    log_prior: float
    mean: FloatArray
    variance: FloatArray
    shrinkage: float
    covariance: CovarianceState | None  # given this model
    intercept: float

    @classmethod
    def from_terms(cls, state: FitState, terms: IndexArray) -> SingleModelFit:
        """Forced terms are added."""
        model_space = state.model_space
        columns = state.terms.get_columns(np.union1d(terms, model_space.constraints.forced))
        if len(columns) > model_space.max_column_count:
            raise InputError(
                f"model has {len(columns):,} columns, and the prior allows at most "
                f"{model_space.max_column_count:,}."
            )
        models = RaggedArray.from_lists([columns])
        restricted = state.restrict_to_models(models)
        evaluated = restricted.spec.evaluate_model(restricted.models[0])
        moments, used_columns = evaluated.moments, restricted.used_columns
        mean, variance = np.zeros((2, len(state.columns)))
        mean[used_columns] = moments.mean[: len(used_columns)]
        variance[used_columns] = moments.variance[: len(used_columns)]
        log_bf, shrinkage, covariance = (
            evaluated.log_bayes_factors[0],
            moments.shrinkage,
            state.covariance,
        )
        if covariance and covariance.nodes:
            integrator = ModelIntegrator(covariance, state.get_full_problem())
            log_bf, mean, variance, shrinkage, covariance = integrator.integrate_model(columns)
        core_prior = restricted.spec.core_prior
        if core_prior.degrees_of_freedom <= 2 and not state.prior.reports_standard_errors:
            variance[variance > 0] = np.inf
        [log_prior] = compute_log_priors(state, models, restricted)
        return cls(
            columns, log_bf, log_prior, mean, variance, shrinkage, covariance, moments.intercept
        )


def compute_model_probability(state: FitState, terms: IndexArray) -> float:
    if len(state.terms.get_columns(terms)) > state.model_space.max_column_count:
        return 0
    model, top_models = SingleModelFit.from_terms(state, terms), state.top_models
    if not math.isnan(state.log_normalizing_constant):
        return math.exp(min(model.log_bf + model.log_prior - state.log_normalizing_constant, 0))
    is_match = [top_models.columns[index] == model.columns for index in range(len(top_models))]
    return float(top_models.probability[is_match].sum())
