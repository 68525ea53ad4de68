"""Effects on interpretable scales: ratios, and average marginal effects."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bmakit._arrays import FloatArray, make_slices
from bmakit._data import frames
from bmakit._data.expressions import analyze_expression
from bmakit._data.levels import Levels
from bmakit._data.prediction_data import PredictionData
from bmakit._data.schema import Schema
from bmakit._errors import InputError
from bmakit._outcomes.new_rows import get_row_variable
from bmakit._outcomes.parameter_mixture import ParameterMixture
from bmakit._posterior.distribution import compute_tail_probabilities
from bmakit._posterior.fit_state import FitState
from bmakit.families._base import NonGaussianFamily

_DRAW_PAIR_COUNT = 2000
_BLOCK_ROW_COUNT = 16
_RELATIVE_STEP = 1e-5


@np.errstate(over="ignore")
def build_ratio_table(family: NonGaussianFamily, coefficients: pd.DataFrame) -> pd.DataFrame:
    if (name := family.link_function.ratio_name) is None:
        raise InputError(
            f"Under family={family!r} the exponential of a coefficient is not a ratio. Use "
            "coefficients() or marginal_effects()."
        )
    ratios = coefficients[["mean", "lower", "upper", "mean_if_included"]].apply(np.exp)
    ratios.columns = pd.Index([name, "lower", "upper", f"{name}_if_included"])
    return pd.concat([coefficients["pip"], ratios], axis=1)


def _find_levels(schema: Schema, variable: Hashable) -> Levels | None:
    if variable in schema.encoding.levels:
        return schema.encoding.levels[variable]
    regressors = set(schema.regressors)
    for text, levels in schema.encoding.levels.items():
        if text in regressors:
            continue
        expression = analyze_expression(str(text))
        if expression.factor_column == variable:
            return levels
        if variable in expression.variables:
            raise InputError(
                f"{str(variable)!r} has no marginal effect, since {str(text)!r} is a step function "
                "of it. Make that a column of the data, or name other variables."
            )
    return None


def _list_contrasts(
    schema: Schema, frame: pd.DataFrame, variable: Hashable
) -> Iterator[tuple[str, object, object, FloatArray | None]]:
    """Yield a label, the variable's two values, and for a slope their difference."""
    if levels := _find_levels(schema, variable):
        for level in levels[1:]:
            yield f"{level} vs {levels[0]}", levels[0], level, None
        return
    values = frames.convert_to_vector(frame[variable], str(variable))
    if np.isin(values, [0, 1]).all():
        yield "1 vs 0", 0.0, 1.0, None
        return
    # A step below each value's magnitude keeps it in the domain of a logarithm.
    scale, magnitudes = values.std() or abs(values[0]), np.abs(values)
    steps = _RELATIVE_STEP * np.where(values == 0, scale, np.clip(magnitudes, 1e-4 * scale, scale))
    # Steps toward the middle stay within the bounds of a spline.
    moved = values + np.where(values > values.mean(), -steps, steps)
    yield "slope", values, moved, moved - values


def _sum_over_rows(
    function: Callable[[FloatArray], FloatArray],
    draws: Any,
    rows: FloatArray,
    origins: FloatArray,
    weights: FloatArray,
) -> FloatArray:
    """For each draw, sum a function of the linear predictor with each column of `weights`."""
    totals = np.zeros((draws.shape[0], *weights.shape[1:]))
    for block in make_slices(len(rows), _BLOCK_ROW_COUNT):
        totals += function(draws @ rows[block].T + origins[block]) @ weights[block]
    return totals


def compute_marginal_effects(
    state: FitState,
    mixture: ParameterMixture,
    rows: PredictionData,
    frame: pd.DataFrame,
    variables: Sequence[Hashable],
    level: float,
) -> pd.DataFrame:
    """`rows` were encoded from `frame`. Every term that depends on a variable changes with it."""
    family, schema, tails = (
        mixture.likelihood.family,
        state.schema,
        compute_tail_probabilities(level),
    )
    if family.noise is None:
        raise InputError(f"family={family!r} has no mean response. Use ratios() or survival().")
    if len(frame) == 0:
        raise InputError("X has no rows to average the marginal effects over.")
    draws, frame = mixture.draw_balanced_parameters(_DRAW_PAIR_COUNT), frame[schema.regressors]
    origins = state.standardization.response_mean + get_row_variable(rows, "offset")
    weights = get_row_variable(rows, "trials")
    if family.has_frequency_weights and rows.weights is not None:
        weights = weights * rows.weights

    def build_rows(variable: Hashable, values: Any) -> FloatArray:
        changed = frame.copy(deep=False)
        changed[variable] = values
        return mixture.build_working_rows(schema.encode(changed))

    link, weights = family.link_function, weights / weights.sum()
    observed = mixture.build_working_rows(schema.encode(frame))
    effects: dict[tuple[Hashable, str], FloatArray] = {}
    derivatives = {}  # the parameters that a slope depends on, and their weighted row derivatives
    for variable in variables:
        for label, before, after, steps in _list_contrasts(schema, frame, variable):
            effects[variable, label] = np.zeros(draws.shape[0])
            high = build_rows(variable, after)
            low = build_rows(variable, before) if steps is None else observed
            changed = np.flatnonzero((low != high).any(axis=0))
            if steps is not None:
                differences = high[:, changed] - low[:, changed]
                derivatives[variable, label] = changed, differences * (weights / steps)[:, None]
                continue
            # The effect is exactly zero in the draws that exclude the variable.
            affected = np.flatnonzero(abs(draws[:, changed]).sum(axis=1))
            for values, sign in ((high, 1), (low, -1)):
                totals = _sum_over_rows(link.invert, draws[affected], values, origins, weights)
                effects[variable, label][affected] += sign * totals
    if derivatives:
        # By the chain rule, all slopes share one evaluation of the link's derivative.
        totals = _sum_over_rows(
            link.compute_slope,
            draws,
            observed,
            origins,
            np.hstack([values for _, values in derivatives.values()]),
        )
        ends = np.cumsum([len(changed) for changed, _ in derivatives.values()])
        parts = np.split(totals, ends[:-1], axis=1)
        for (key, (changed, _)), part in zip(derivatives.items(), parts, strict=True):
            effects[key] = np.vecdot(draws[:, changed].toarray(), part)
    table = {
        key: [values.mean(), values.std(), *np.quantile(values, tails)]
        for key, values in effects.items()
    }
    index = pd.MultiIndex.from_tuples(list(table), names=["variable", "contrast"])
    return pd.DataFrame(list(table.values()), index, ["mean", "sd", "lower", "upper"])
