"""Reads a fit's own rows again, since a fit retains only a factor of tall data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from bmakit._arrays import AnySeries, FloatArray, IndexArray, Labels
from bmakit._covariance.preparation import collect_variables
from bmakit._covariance.sparse_factor import SparseFactor
from bmakit._data.arguments import DataArguments, load_source
from bmakit._data.column_statistics import get_weights
from bmakit._data.finite_values import require_finite
from bmakit._data.fixed_effects import project_out
from bmakit._data.frames import convert_to_frame
from bmakit._data.prediction_data import PredictionData
from bmakit._data.rows import RowVariable
from bmakit._data.table import EncodedData, encode_rows
from bmakit._errors import InputError, format_list
from bmakit._glm.family_prior import FamilyPrior
from bmakit._posterior.fit_state import FitState

_KINDS: dict[str, Literal["number", "columns"]] = {
    **dict.fromkeys(["fixed_effects", "controls"], "columns"),
    **dict.fromkeys(["weights", "standard_errors", "offset", "trials", "event"], "number"),
}


@dataclass(frozen=True, eq=False)
class FittedRows:
    """The rows that are complete and have a positive weight, as in the fit."""

    state: FitState
    table: EncodedData
    frame: pd.DataFrame  # all rows that were passed
    positions: IndexArray  # in `frame`

    @property
    def index(self) -> Labels:
        return self.frame.index[self.positions]

    @property
    def weights(self) -> FloatArray:
        return get_weights(self.table)

    def read_labels(self, parameter: str, source: object) -> AnySeries:
        variable = RowVariable(source, "label")
        values = variable.read(parameter, self.frame, self.frame)
        return variable.convert(parameter, values.iloc[self.positions])

    def require_row_count(self, row_count: int) -> None:
        if self.table.row_count != row_count:
            raise InputError(
                f"X must hold the {row_count:,} rows of the fit, but it has "
                f"{self.table.row_count:,} complete rows."
            )

    def to_prediction_data(self) -> PredictionData:
        table, effects = self.table, self.state.standardization.fixed_effects
        if effects and table.fixed_effect_labels is not None:
            codes = effects.encode_labels(table.fixed_effect_labels)
            return PredictionData(table.values, table.weights, codes)
        return PredictionData(table.values, table.weights, None, collect_variables(table))

    def project_out_flat_columns(self, values: FloatArray) -> tuple[FloatArray, int]:
        """Return the residuals on the intercept, fixed effects and controls, and their rank."""
        table, weights = self.table, self.weights
        values = values - weights @ values / weights.sum()
        if covariance := self.state.covariance:
            nuisance = covariance.error_model.nuisance
            flat = nuisance.encode(collect_variables(table), len(values))[:, ~nuisance.is_random]
            weighted = flat.T * weights
            solution = SparseFactor(weighted @ flat).solve(weighted @ values)
            return values - flat @ solution, nuisance.flat_rank
        if (labels := table.fixed_effect_labels) is None:
            return values, 1
        effects, within = project_out(
            replace(table, values=values[:, :-1], response=values[:, -1]), labels
        )
        rank = effects.absorbed_degrees_of_freedom + 1
        return np.column_stack([within.values, within.response]), rank


def _find_variable_columns(state: FitState) -> dict[str, Any]:
    """Map each row variable of the fit to its column names, or to None if it was an array."""
    schema = state.schema
    columns: dict[str, Any] = {}
    if state.covariance:
        model = state.covariance.error_model
        columns = dict.fromkeys(model.nuisance.required_variables + model.structure.variable_names)
    if isinstance(state.prior, FamilyPrior):
        outcomes = state.prior.likelihood.outcomes
        neutral_values = {"offset": 0, "trials": 1, "event": 1}
        columns = {k: None for k, v in neutral_values.items() if (getattr(outcomes, k) != v).any()}
    columns |= schema.row_variables
    if effects := state.standardization.fixed_effects:
        columns["fixed_effects"] = effects.names
    if schema.weights is not None or schema.weights_label is not None:
        name = schema.weights or schema.weights_label
        columns["weights"] = (name,) if name else None
    return columns


def read_fitted_rows(
    state: FitState, X: object, y: object, passed: Mapping[str, object]
) -> FittedRows:
    """`passed` has the row variables that are not to be read from the columns that the fit used."""
    schema, source = state.schema, load_source(X)
    frame = convert_to_frame(source, "X")
    columns = _find_variable_columns(state)
    sources = {name: value for name, value in passed.items() if value is not None}
    # A fit of format 1 does not record whether it had an array of weights.
    if unexpected := sources.keys() - columns.keys() - {"weights", *state.family.row_variables}:
        raise InputError(f"This fit has no {format_list(sorted(unexpected), quoted=False)}.")
    for name in columns.keys() - sources.keys():
        if not {*(columns[name] or [None])} <= {*frame.columns, *frame.index.names} - {None}:
            raise InputError(f"The fit had {name}, which X lacks. Pass {name} as in the fit.")
        sources[name] = list(columns[name]) if _KINDS.get(name) == "columns" else columns[name][0]
    if y is None and schema.response is None:
        raise InputError("y is missing: pass the response as the second argument.")
    weights, effects = sources.pop("weights", None), sources.pop("fixed_effects", None)
    variables = {
        name: RowVariable(item, _KINDS.get(name, "label")) for name, item in sources.items()
    }
    variables["position"] = RowVariable(np.arange(len(frame)))
    if y is not None:
        response = RowVariable(y, "label").read("y", frame, source)
        # A formula's transform of the response does not apply to values that the caller passes.
        name = "\0response"
        frame = frame.assign(**{name: response.iloc[:, 0].array})
        schema = replace(schema, response=name)
    arguments = DataArguments(frame, "", None, weights, effects, "drop", variables)
    table, _ = encode_rows(arguments, schema, min_row_count=1)
    require_finite(table.values, table.names)
    require_finite(table.response[:, None], ["y"])
    row_variables = dict(table.row_variables)
    positions = row_variables.pop("position").astype(int)
    table = replace(table, schema=state.schema, row_variables=row_variables)
    if table.weights is not None:
        table = replace(table, weights=table.weights / schema.mean_weight)
    return FittedRows(state, table, frame, positions)
