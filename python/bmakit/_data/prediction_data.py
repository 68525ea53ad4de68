"""Encodes new rows as the rows of a fit were encoded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmakit._arrays import FloatArray, IndexArray, Labels
from bmakit._data import frames
from bmakit._data.arguments import load_source
from bmakit._data.encoding import ColumnEncoding
from bmakit._data.fixed_effects import FixedEffects
from bmakit._data.response import encode_response, read_response_array
from bmakit._data.rows import RowVariable
from bmakit._data.schema import Schema
from bmakit._data.sparse_matrix import SparseMatrix, is_large_sparse
from bmakit._errors import InputError


@dataclass(frozen=True)
class PredictionData:
    values: NDArray[Any]
    weights: FloatArray | None = None  # relative to the fit's mean weight; None means 1
    fixed_effect_codes: IndexArray | None = None
    row_variables: Mapping[str, Any] = field(default_factory=dict)


def read_prediction_data(
    schema: Schema,
    effects: FixedEffects | None,
    X: object,
    weights: object = None,
    fixed_effects: object = None,
    row_variables: Mapping[str, RowVariable] | None = None,
) -> tuple[PredictionData, pd.DataFrame]:
    """A row variable whose `source` is None is read from the column that the fit used."""
    source = load_source(X)
    sparse_values = _read_sparse_rows(schema, source)
    if sparse_values is None:
        frame = _as_new_frame(schema, source)
    else:
        frame = pd.DataFrame(index=range(len(sparse_values)))

    def read_variable(name: str, variable: RowVariable) -> Any:
        if variable.source is not None:
            return variable.convert(name, variable.read(name, frame, source))
        if name not in column_names:
            raise InputError(f"The fit took {name} as an array, so new rows need {name} too.")
        location = f"a column of the new rows, as {name} requires"
        columns = frames.select_columns_or_index(frame, list(column_names[name]), location)
        return variable.convert(name, columns)

    column_names = dict(schema.row_variables)
    if schema.weights is not None and schema.weights in frame.columns:
        column_names["weights"] = (schema.weights,)
    relative_weights = codes = None
    if weights is not None or "weights" in column_names:
        relative_weights = read_variable("weights", RowVariable(weights)) / schema.mean_weight
        if not (relative_weights > 0).all():
            raise InputError("The weights of new rows must be positive.")
    if effects:
        column_names["fixed_effects"] = effects.names
        labels = read_variable("fixed_effects", RowVariable(fixed_effects, "columns"))
        codes = effects.encode_labels(labels)
        if not effects.is_identified(codes).all():
            raise InputError(
                "A new row pairs levels of the fixed effects that no rows of the fit "
                "connect, so its effect is unknown."
            )
    elif fixed_effects is not None:
        raise InputError("This fit has no fixed effects.")
    values = {name: read_variable(name, item) for name, item in (row_variables or {}).items()}
    encoded = schema.encode(frame) if sparse_values is None else sparse_values
    return PredictionData(encoded, relative_weights, codes, values), frame


def read_scoring_data(
    schema: Schema,
    effects: FixedEffects | None,
    X: object,
    y: object,
    weights: object,
    fixed_effects: object,
    row_variables: Mapping[str, RowVariable] | None = None,
) -> tuple[PredictionData, FloatArray]:
    X = load_source(X)
    rows, frame = read_prediction_data(schema, effects, X, weights, fixed_effects, row_variables)
    if y is None:
        return rows, schema.read_response(frame, X)
    source = X if isinstance(X, pd.DataFrame) else None
    column = read_response_array([y] if np.isscalar(y) else y, source, len(frame))["y"]
    return rows, encode_response(column, schema.response_levels)


def _read_sparse_rows(schema: Schema, source: Any) -> Any:
    """Return a `SparseMatrix`, or None if `source` is to be read as a dense table."""
    encoding = schema.encoding
    if not is_large_sparse(source) or not isinstance(encoding, ColumnEncoding) or encoding.levels:
        return None
    names = _find_input_columns(encoding, source.shape[1])
    values = SparseMatrix.from_scipy(source)
    if names.equals(encoding.selected_columns):
        return values
    return values.select_columns(
        frames.find_name_indices(encoding.selected_columns, names, "in the data")
    )


def _find_input_columns(encoding: ColumnEncoding, column_count: int) -> Labels:
    for names in (encoding.input_columns, encoding.selected_columns):
        if column_count == len(names):
            return names
    raise InputError(
        f"The new rows have {column_count:,} columns, but the fit had "
        f"{len(encoding.input_columns):,}."
    )


def _as_new_frame(schema: Schema, source: Any) -> pd.DataFrame:
    """Name the columns of an array as in the fit. A Series or a vector is one row, if it can be."""
    encoding = schema.encoding
    is_one_column = isinstance(encoding, ColumnEncoding) and len(encoding.input_columns) == 1
    if isinstance(source, pd.Series) and not is_one_column:
        return frames.convert_to_frame(source.to_frame().T.infer_objects(), "X")
    if not isinstance(encoding, ColumnEncoding):
        return frames.convert_to_frame(source, "X")
    is_unnamed = frames.is_array(source) or (
        isinstance(source, pd.DataFrame)
        and isinstance(source.columns, pd.RangeIndex)
        and encoding.input_columns[0] == "x0"
    )
    if not is_unnamed:
        return frames.convert_to_frame(source, "X")
    array = frames.convert_to_matrix(source, "X")
    if np.ndim(source) == 1 and not is_one_column:
        array = array.T
    names = _find_input_columns(encoding, array.shape[1])
    return frames.convert_to_frame(pd.DataFrame(array, columns=names, copy=False), "X")
