"""The offset, trials, event and response of the rows that a non-Gaussian fit predicts or scores."""

from collections.abc import Mapping

import numpy as np

from bmakit._arrays import FloatArray
from bmakit._data.finite_values import require_finite
from bmakit._data.prediction_data import PredictionData
from bmakit._data.rows import RowVariable
from bmakit._data.schema import Schema
from bmakit._errors import InputError, format_list
from bmakit._glm.family_prior import FamilyPrior
from bmakit._glm.likelihood import Likelihood
from bmakit._posterior.fit_state import FitState
from bmakit.families._base import Outcomes, is_count

_NEUTRAL_VALUES = {"offset": 0.0, "trials": 1.0, "event": 1.0}


def _is_used(name: str, likelihood: Likelihood, schema: Schema) -> bool:
    values = getattr(likelihood.outcomes, name)
    return name in schema.row_variables or bool((values != _NEUTRAL_VALUES[name]).any())


def select_family_variables(
    state: FitState, passed: Mapping[str, object]
) -> dict[str, RowVariable]:
    """Those that were passed, and those that the fit used. A Gaussian fit has none."""
    if not isinstance(state.prior, FamilyPrior):
        return {}
    return {
        name: RowVariable(passed.get(name))
        for name in state.family.row_variables
        if passed.get(name) is not None or _is_used(name, state.prior.likelihood, state.schema)
    }


def get_row_variable(rows: PredictionData, name: str) -> FloatArray:
    values = rows.row_variables.get(name, np.full(len(rows.values), _NEUTRAL_VALUES[name]))
    if name == "trials" and not (is_count(values) & (values > 0)).all():
        raise InputError("The trials of new rows must be positive integers.")
    if name == "event" and not np.isin(values, [0, 1]).all():
        raise InputError("The event of new rows must be 0 (censored) or 1.")
    return values


def read_new_outcomes(state: FitState, rows: PredictionData, response: FloatArray) -> Outcomes:
    """A binary response becomes 0 or 1. The weights count copies of the rows."""
    assert isinstance(state.prior, FamilyPrior)
    family, schema, noise = state.prior.family, state.schema, state.prior.family.noise
    require_finite(response[:, None], ["y"])
    levels = schema.response_levels
    is_binary = "trials" in family.row_variables and "trials" not in rows.row_variables
    if is_binary and levels and not any(isinstance(level, str) for level in levels):
        numbers = np.array(levels, float)
        if not np.isin(response, numbers).all():
            raise InputError(f"y must have only the fit's values, {format_list(levels)}.")
        response = family.encode_response(response, numbers.max())
    weights = np.ones(len(response))
    if family.has_frequency_weights and rows.weights is not None:
        weights = rows.weights * schema.mean_weight
    outcomes = Outcomes(
        response, weights, *(get_row_variable(rows, name) for name in _NEUTRAL_VALUES)
    )
    is_valid = response >= (noise.minimum if noise else 0)
    if noise and noise.is_discrete:
        is_valid &= is_count(response) & (
            (response <= outcomes.trials) | (not noise.is_bounded_by_size)
        )
    if len(invalid := np.flatnonzero(~is_valid)):
        raise InputError(
            f"y is impossible under family={family!r} in {len(invalid):,} rows. The first, at "
            f"index {invalid[0]:,}, has {response[invalid[0]]:.15g}."
        )
    return outcomes
