"""Chooses the row variables to read when a fit with a covariance or controls predicts."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from bmakit._covariance.error_model import ErrorModel
from bmakit._data.arguments import load_source
from bmakit._data.frames import convert_to_frame
from bmakit._data.rows import RowVariable
from bmakit._data.schema import Schema

_KINDS: dict[str, Literal["number", "columns"]] = {
    "fixed_effects": "columns",
    "controls": "columns",
    "standard_errors": "number",
}


def select_row_variables(
    error_model: ErrorModel, schema: Schema, X: object, passed: Mapping[str, object]
) -> tuple[object, dict[str, RowVariable]]:
    """Also return the loaded `X`. A covariance's variables are read only if the rows have them."""
    X, available = load_source(X), set()
    if isinstance(X, pd.Series):
        available = set(X.index)
    elif not isinstance(X, np.ndarray | list | tuple):
        X = X if isinstance(X, pd.DataFrame) else convert_to_frame(X, "X")
        available = {*X.columns, *X.index.names}
    names = error_model.nuisance.required_variables + [
        name
        for name in error_model.structure.variable_names
        if passed.get(name) is not None
        or available >= set(schema.row_variables.get(name, [np.nan]))
    ]
    return X, {name: RowVariable(passed.get(name), _KINDS.get(name, "label")) for name in names}
