"""Residuals about the model average."""

import numpy as np
import pandas as pd
lazy from scipy.special import ndtri, xlogy

from bmakit._arrays import FloatArray
from bmakit._errors import InputError, require_number
from bmakit._glm.likelihood import read_outcomes
from bmakit._posterior.family_posterior import FamilyPosterior
from bmakit._posterior.fitted_rows import FittedRows
from bmakit._posterior.parameter_posterior import ParameterPosterior
from bmakit.families import Cox, StudentT
from bmakit.families._base import NonGaussianFamily, Outcomes

# Observed values, fitted values and standardized residuals.
type _Fit = tuple[FloatArray, FloatArray, FloatArray]


def tabulate_residuals(parameters: ParameterPosterior, rows: FittedRows) -> pd.DataFrame:
    if isinstance(family := rows.state.family, NonGaussianFamily):
        observed, fitted, standardized = _fit_family(parameters, rows, family)
    else:
        observed, fitted, standardized = _fit_gaussian(parameters, rows)
    columns = {"observed": observed, "fitted": fitted, "residual": observed - fitted}
    return pd.DataFrame(columns | {"standardized": standardized}, rows.index)


def _fit_gaussian(parameters: ParameterPosterior, rows: FittedRows) -> _Fit:
    observed = rows.table.response
    fitted = parameters.compute_predictive(rows.to_prediction_data()).mean
    sd = parameters.compute_sigma().mean * np.sqrt(_compute_relative_variances(rows))
    return observed, fitted, (observed - fitted) / sd


def _compute_relative_variances(rows: FittedRows) -> FloatArray:
    """Of each error, without its random intercept, divided by σ²."""
    covariance = rows.state.covariance
    if not (covariance and covariance.nodes):
        return 1 / rows.weights
    structure = covariance.error_model.structure
    new_rows = structure.read_new_rows(rows.table.row_variables, rows.weights)
    variances = [structure.predict_errors(node.position, new_rows)[1] for node in covariance.nodes]
    return covariance.probabilities @ variances


def _compute_linear_predictor(parameters: ParameterPosterior, rows: FittedRows) -> FloatArray:
    offset = rows.table.row_variables.get("offset", 0)
    return rows.table.values @ parameters.mean + parameters.intercept + offset


def _fit_student(parameters: ParameterPosterior, rows: FittedRows) -> _Fit:
    """The residuals are standardized by the errors' scale, which is below their SD."""
    assert isinstance(parameters, FamilyPosterior)
    scale = parameters.summarize_family_parameter(0.95)["median"].iloc[0]
    scales = scale / np.sqrt(rows.weights)
    observed, fitted = rows.table.response, _compute_linear_predictor(parameters, rows)
    return observed, fitted, (observed - fitted) / scales


def _fit_cox(parameters: ParameterPosterior, rows: FittedRows, outcomes: Outcomes) -> _Fit:
    """Events, their expected counts under Breslow's baseline hazard, and deviance residuals."""
    predictor = _compute_linear_predictor(parameters, rows)
    risks, events, weights = np.exp(predictor - predictor.max()), outcomes.event, outcomes.weights
    _, times = np.unique(outcomes.response, return_inverse=True)
    at_risk = np.bincount(times, weights * risks)[::-1].cumsum()[::-1]
    expected = risks * np.cumsum(np.bincount(times, weights * events) / at_risk)[times]
    deviances = 2 * np.maximum(expected - events - xlogy(events, expected), 0)
    return events, expected, np.sign(events - expected) * np.sqrt(deviances)


def _fit_family(
    parameters: ParameterPosterior, rows: FittedRows, family: NonGaussianFamily
) -> _Fit:
    outcomes = read_outcomes(rows.table, family)
    if isinstance(family, StudentT):
        return _fit_student(parameters, rows)
    if isinstance(family, Cox):
        return _fit_cox(parameters, rows, outcomes)
    observed, distribution = (
        outcomes.response,
        parameters.compute_predictive(rows.to_prediction_data()),
    )
    # Dunn and Smyth's (1996) quantile residuals are normal under the model, for counts too.
    probability = distribution.cdf(observed)
    if distribution.is_discrete:
        below = np.where(observed > 0, distribution.cdf(np.maximum(observed - 1, 0)), 0)
        probability = below + np.random.default_rng(0).random(len(below)) * (probability - below)
    return observed, distribution.mean, ndtri(np.clip(probability, 1e-16, 1 - 1e-16))


def find_downweighted_rows(
    parameters: ParameterPosterior, rows: FittedRows, max_weight: float
) -> pd.DataFrame:
    if not isinstance(family := rows.state.family, StudentT):
        raise InputError(f"Only family=StudentT() downweights rows; this fit has {family!r}.")
    require_number("max_weight", max_weight, 0)
    table = tabulate_residuals(parameters, rows)
    table["weight"] = family.df / (family.df + table["standardized"] ** 2)
    return table[table["weight"] <= max_weight].sort_values("weight")
