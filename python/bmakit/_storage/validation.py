"""Checks the shapes and indices of a loaded fit, which the core uses without bounds checks."""

from collections.abc import Sized

import numpy as np

from bmakit import _core
from bmakit._arrays import IndexArray, RaggedArray
from bmakit._covariance.state import CovarianceState
from bmakit._glm.family_prior import FamilyPrior
from bmakit._posterior.fit_state import FitState
from bmakit.search._model_sample import WeightedModelSample


def _check_length(field: str, expected: int, *arrays: Sized) -> None:
    for array in arrays:
        if len(array) != expected:
            raise ValueError(f"{field} has length {len(array)}; expected {expected}")


def _check_range(field: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise ValueError(f"{field} is {value}; expected {low} to {high}")


def _check_indices(field: str, count: int, *arrays: RaggedArray | IndexArray) -> None:
    for array in arrays:
        if not (
            array if isinstance(array, RaggedArray) else RaggedArray.from_lists([array])
        ).is_within(count):
            raise ValueError(f"{field} has an index outside 0 to {count - 1}")


def _check_permutation(field: str, indices: IndexArray, count: int) -> None:
    if not np.array_equal(np.sort(indices), np.arange(count)):
        raise ValueError(f"{field} is not a permutation of 0 to {count - 1}")


def _check_model_sample(sample: WeightedModelSample, column_count: int) -> None:
    _check_indices("model_sample", column_count, sample.models)
    _check_indices("replicate_groups", _core.REPLICATE_GROUP_COUNT, sample.replicate_groups)
    _check_length(
        "a model_sample array",
        len(sample.models),
        sample.weights,
        sample.weight_se,
        sample.replicate_groups,
    )
    _check_range("the model_sample size", len(sample.models), 1, np.inf)


def _check_covariance(covariance: CovarianceState, column_count: int) -> None:
    error_model = covariance.error_model
    _check_length(
        "loadings", column_count + 1, error_model.loadings.T, error_model.working_loadings.T
    )
    if mixture := covariance.mixture:
        _check_indices("covariance.mixture", column_count, mixture.models)
        _check_length("log_factors", len(mixture.models), mixture.log_factors)
    for node in covariance.nodes:
        if node.model_sample is None:
            raise ValueError("a node of the covariance has no model_sample")
        _check_model_sample(node.model_sample, column_count)


def _check_likelihood(prior: FamilyPrior, column_count: int) -> None:
    likelihood = prior.likelihood
    _check_range("likelihood.values.ndim", likelihood.values.ndim, 2, 2)
    by_column = (likelihood.values.T, likelihood.means, likelihood.scales)
    _check_length("a likelihood array by column", column_count, *by_column)
    by_row = (likelihood.values, *vars(likelihood.outcomes).values())
    _check_length("a likelihood array by row", prior.row_count, *by_row)
    if likelihood.family != prior.family:
        raise ValueError(f"likelihood.family is {likelihood.family!r}; expected {prior.family!r}")


def validate_saved_fit(state: FitState, by_term: list[Sized], by_column: list[Sized]) -> None:
    design, model_space, units = state.design, state.model_space, state.standardization
    structure, members = model_space.constraints, model_space.terms.members
    term_count, column_count = len(model_space.terms), len(state.columns)

    _check_length("an array by term", term_count, members, *by_term)
    _check_length(
        "an array by column",
        column_count,
        units.means,
        units.centered_norms,
        units.scales,
        *by_column,
    )
    if basis := units.term_basis:
        _check_indices("term_basis", column_count, basis.rows, basis.columns)
    _check_indices("terms.members", column_count, members)
    _check_permutation("terms.members", members.values, column_count)
    _check_permutation("free and forced", np.append(structure.free, structure.forced), term_count)
    _check_indices(
        "constraints", term_count, structure.heredity_constraints, structure.minimal_model
    )
    _check_range("the shortest term", int(members.lengths.min()), 1, column_count)
    _check_range(
        "the shortest constraint",
        structure.heredity_constraints.lengths.min(initial=2).item(),
        2,
        2,
    )
    _check_length("log_odds", len(structure.free), model_space.log_odds)
    if structure.orders is not None:
        _check_length("orders", term_count, structure.orders)
    if order_prior := model_space.order_prior:
        _check_length("term_orders", len(structure.free), order_prior.term_orders)
        _check_indices("term_orders", len(order_prior.factors), order_prior.term_orders)
        for factors, count in zip(
            order_prior.factors, np.bincount(order_prior.term_orders), strict=False
        ):
            length = min(map(len, vars(factors).values()))
            _check_range("the length of the order factors", length, int(count) + 1, np.inf)
    _check_range(
        "the maximum model size", model_space.max_free_size, 0, model_space.free_term_count
    )
    _check_range("max_column_count", model_space.max_column_count, 0, column_count)

    stored_count = column_count if state.stored_columns is None else len(state.stored_columns)
    _check_range("design.values.ndim", design.values.ndim, 2, 2)
    _check_length(
        "a design array by column",
        stored_count,
        *(design.names, design.values.T, design.origin, design.mean_shift),
        *(design.column_scales, design.norms, design.response_cross_products),
    )
    _check_length("a design array by row", len(design.values), design.response, design.row_scales)
    _check_range("design.row_count", design.row_count, 3, np.inf)
    if isinstance(state.prior, FamilyPrior):
        _check_likelihood(state.prior, stored_count)

    _check_indices("top_models", column_count, state.top_models.columns)
    for trace in state.traces:
        _check_indices("traces", column_count, trace.models)
        _check_length("a trace array", len(trace.models), trace.hashes, trace.log_posteriors)
    if state.covariance:
        _check_covariance(state.covariance, column_count)
    if state.model_sample:
        _check_model_sample(state.model_sample, column_count)
    elif not state.traces:
        raise ValueError("model_sample and traces are both missing")
