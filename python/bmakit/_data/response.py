"""Reads the response: numbers, or two labels that are encoded as 0 and 1."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bmakit._arrays import AnySeries, FloatArray
from bmakit._data import frames
from bmakit._data.expressions import evaluate_expression, translate_formula_errors
from bmakit._data.finite_values import require_finite
from bmakit._data.formula import Formula, get_variables, is_column
from bmakit._data.levels import Levels, encode_levels, find_levels
from bmakit._errors import InputError, format_list

_RESPONSE_LABELS = pd.Index(["y"])


def select_response_columns(
    response: Hashable | Formula, frame: pd.DataFrame, source: object
) -> pd.DataFrame:
    """Return the columns that `response` reads. `frame` was converted from `source`."""
    names: Any = get_variables(response.response) if isinstance(response, Formula) else [response]
    return _restore_value_codes(frames.select_columns(frame, names), source)


def read_response_array(y: object, source: object, row_count: int) -> pd.DataFrame:
    """Return a frame with the one column "y", aligned with the rows of `source`."""
    if type(y) is np.ndarray and y.shape == (row_count,) and y.dtype.kind in frames.NUMERIC_KINDS:
        return pd.DataFrame(y[:, None], columns=_RESPONSE_LABELS, copy=False)
    frame = frames.read_aligned(y, "y", source, row_count)
    if frame.shape[1] != 1:
        raise InputError(f"y must be one column, but it has {frame.shape[1]}.")
    return _restore_value_codes(frame, y).set_axis(_RESPONSE_LABELS, axis=1)


def _restore_value_codes(frame: pd.DataFrame, source: object) -> pd.DataFrame:
    """Replace the value labels of a Stata or SPSS variable by the numbers that they label."""
    for name, codes in getattr(source, "attrs", {}).get("value_codes", {}).items():
        if name in frame.columns and frame[name].dropna().isin(codes).all():
            frame = frame.assign(**{name: frame[name].map(codes).astype(float)})
    return frame


def evaluate_response(
    response: Hashable | Formula, frame: pd.DataFrame, state: dict[str, Any]
) -> AnySeries:
    """`frame` has only the response's columns. A stateful transform adds its state to `state`."""
    if not isinstance(response, Formula) or is_column(response.response[0]):
        return frame.iloc[:, 0]
    (text, method), *other_factors = response.response[0]
    if other_factors or method == "literal":
        raise InputError("The response must be one column or expression, such as I(a * b).")
    value = evaluate_expression(text, frame, None, state)
    with translate_formula_errors(f"The response must be one column, so {text!r}"):
        values = np.asarray(getattr(value, "__wrapped__", value)).reshape(len(frame))
    column: AnySeries = pd.Series(values, name=text)
    if column.dtype.kind == "f":
        remedy = "Change the expression, or remove those rows."
        require_finite(column.to_numpy()[:, None], [text], remedy)
    return column


def find_response_levels(column: AnySeries) -> Levels | None:
    """Return the two values in order, the event last; None if there are not exactly two."""
    if column.iloc[:256].nunique() > 2 or len(levels := find_levels(column)) != 2:
        return None
    if isinstance(column.dtype, pd.CategoricalDtype) or not all(
        isinstance(level, str) for level in levels
    ):
        return levels
    return tuple(sorted(levels, key=lambda level: str(level).casefold()))


def encode_response(column: AnySeries, levels: Levels | None) -> FloatArray:
    if levels and any(isinstance(level, str) for level in levels):
        return encode_levels(column, levels).astype(float)
    if isinstance(column.dtype, pd.CategoricalDtype):
        if column.cat.categories.dtype.kind not in frames.NUMERIC_KINDS:
            raise InputError(
                f"The response must be numeric or have two values, but {str(column.name)!r} has "
                f"the levels {format_list(find_levels(column))}. Use its codes, as in "
                "column.cat.codes."
            )
        column = column.astype(float)
    try:
        return frames.convert_to_vector(column, str(column.name))
    except InputError as error:
        raise InputError(f"The response must be numeric or have two values. {error}") from None
