"""Reads the rows that a fit is to predict or score."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bmakit._arrays import FloatArray, IndexArray
from bmakit._covariance.new_rows import select_row_variables
from bmakit._covariance.preparation import collect_variables
from bmakit._data.levels import find_codes
from bmakit._data.prediction_data import PredictionData, read_prediction_data, read_scoring_data
from bmakit._data.rows import RowVariable
from bmakit._data.table import EncodedData
from bmakit._errors import InputError, format_list
from bmakit._outcomes.new_rows import select_family_variables
from bmakit._posterior.fit_state import FitState


class NewRowReader:
    """`passed` has the keyword arguments of a prediction method, besides `weights`."""

    def __init__(self, state: FitState, X: object, passed: Mapping[str, object]) -> None:
        self._state, self._X = state, X
        self._variables: dict[str, RowVariable] = select_family_variables(state, passed)
        if state.covariance:
            error_model = state.covariance.error_model
            self._X, self._variables = select_row_variables(error_model, state.schema, X, passed)
        others = {name: value for name, value in passed.items() if name not in self._variables}
        self._fixed_effects = others.pop("fixed_effects", None)
        if unexpected := [name for name, value in others.items() if value is not None]:
            raise InputError(f"This fit has no {format_list(unexpected, quoted=False)}.")

    def read_rows(self, weights: object) -> PredictionData:
        return self.read_rows_with_frame(weights)[0]

    def read_rows_with_frame(self, weights: object) -> tuple[PredictionData, pd.DataFrame]:
        # Only scores depend on whether a row is censored.
        variables = {name: item for name, item in self._variables.items() if name != "event"}
        schema, effects = self._state.schema, self._state.standardization.fixed_effects
        return read_prediction_data(
            schema, effects, self._X, weights, self._fixed_effects, variables
        )

    def read_rows_with_response(
        self, y: object, weights: object
    ) -> tuple[PredictionData, FloatArray]:
        schema, effects = self._state.schema, self._state.standardization.fixed_effects
        return read_scoring_data(
            schema, effects, self._X, y, weights, self._fixed_effects, self._variables
        )


def select_predictable_rows(
    state: FitState, table: EncodedData
) -> tuple[IndexArray, PredictionData]:
    """Select the rows whose fixed effects and controls the fit identifies, from encoded rows."""
    indices: IndexArray = np.arange(table.row_count)
    codes, effects = None, state.standardization.fixed_effects
    if state.covariance:
        nuisance = state.covariance.error_model.nuisance
        indices = nuisance.find_predictable_rows(collect_variables(table), table.row_count)
    elif effects and (labels := table.fixed_effect_labels) is not None:
        for index, levels in enumerate(effects.levels):
            indices = indices[find_codes(labels.iloc[indices, index], levels) >= 0]
        codes = effects.encode_labels(labels.iloc[indices])
        is_identified = effects.is_identified(codes)
        indices, codes = indices[is_identified], codes[:, is_identified]
    if len(indices) < table.row_count:
        table = table.select_rows(indices)
    return indices, PredictionData(table.values, table.weights, codes, collect_variables(table))
