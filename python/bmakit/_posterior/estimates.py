"""Converts a search's standardised moments to labelled estimates in the user's units."""

from typing import Any

import numpy as np
import pandas as pd

from bmakit._arrays import BoolArray, FloatArray, FloatSeries
from bmakit._data.collinearity import AliasedColumns
from bmakit._posterior.covariance_posterior import CovariancePosterior
from bmakit._posterior.family_posterior import FamilyPosterior
from bmakit._posterior.fit_state import FitState
from bmakit._posterior.gaussian_posterior import GaussianPosterior
from bmakit.search._results import SearchResult


def create_parameter_posterior(
    state: FitState, mean: FloatArray, intercept: float
) -> GaussianPosterior | CovariancePosterior | FamilyPosterior:
    if state.covariance:
        return CovariancePosterior(state, mean, intercept)
    posterior_class = GaussianPosterior if state.family.is_gaussian else FamilyPosterior
    return posterior_class(state, mean, intercept)


def label_size_distribution(state: FitState, by_free_size: FloatArray) -> FloatSeries:
    forced_count = len(state.model_space.constraints.forced)
    sizes = pd.RangeIndex(forced_count, forced_count + len(by_free_size), name="size")
    return pd.Series(by_free_size, sizes, name="probability")


def label_estimates(
    state: FitState,
    pip: FloatArray,
    pip_se: FloatArray,
    mean: FloatArray,
    sd: FloatArray,
    size_distribution: FloatArray,
    working_intercept: float,
) -> dict[str, Any]:
    """Return fields of `Posterior`. `mean` and `sd` are working values times their scales."""
    scaling = state.standardization
    if basis := scaling.term_basis:
        # This SD ignores covariances. It is replaced wherever the model sample has the coefficient.
        mean, sd = basis.matrix @ mean, np.sqrt(basis.matrix.power(2) @ sd**2)
        mixed = basis.mixed_columns[np.isfinite(sd[basis.mixed_columns])]
        parameters = create_parameter_posterior(state, mean, 0)
        mixed_sd = parameters.compute_sd(mixed, pip[state.terms.term_of_column[mixed]])
        sd[mixed] = np.where(np.isfinite(mixed_sd), mixed_sd, sd[mixed])
    intercept = (
        scaling.response_mean + scaling.response_norm * working_intercept - scaling.means @ mean
    )
    if state.covariance:
        intercept = CovariancePosterior(state, mean, 0).compute_intercept()
    return {
        "pip": pd.Series(pip, state.terms.names, name="pip"),
        "pip_se": pd.Series(pip_se, state.terms.names, name="pip_se"),
        "mean": pd.Series(mean, state.columns, name="mean"),
        "sd": pd.Series(sd, state.columns, name="sd"),
        "intercept": float(intercept) if state.family.has_intercept else 0.0,
        "size_distribution": label_size_distribution(state, size_distribution),
    }


def build_estimates(
    state: FitState,
    result: SearchResult,
    exchangeable: AliasedColumns | None,
    has_infinite_variance: BoolArray,
) -> dict[str, Any]:
    """Return fields of `Posterior`. Exchangeable columns get identical estimates."""
    model_space, moments = state.model_space, result.moments
    pip, mean, variance = (
        values[: len(state.columns)]
        for values in (moments.inclusion, moments.mean, moments.variance)
    )
    scales = state.standardization.coefficient_scales
    if exchangeable:
        group_scales = scales[exchangeable.representative]
        is_rounding = np.isclose(scales, group_scales, rtol=1e-12, atol=0)
        scales = np.where(is_rounding, group_scales, scales)
        aligned_mean = mean * exchangeable.sign
        group_mean = exchangeable.average_within_groups(aligned_mean)
        pip, mean = exchangeable.average_within_groups(pip), group_mean * exchangeable.sign
        variance = exchangeable.average_within_groups(variance + (aligned_mean - group_mean) ** 2)
    pip, pip_se = np.minimum(pip[state.terms.members.first_values], 1), result.pip_se.copy()
    pip[model_space.constraints.forced], pip_se[model_space.constraints.forced] = 1, 0
    sd = np.where(has_infinite_variance, np.inf, np.sqrt(variance) * scales)
    size_distribution = result.size_distribution[: model_space.max_free_size + 1]
    return label_estimates(
        state, pip, pip_se, mean * scales, sd, size_distribution, moments.intercept
    ) | {
        "shrinkage": moments.shrinkage if state.prior.has_shrinkage_factor else None,
        "sampling": result.sampling,
        "omitted_mass": result.omitted_mass,
    }
