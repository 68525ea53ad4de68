"""Survival curves of a Cox fit, from Breslow's baseline hazard under each draw of the parameters."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from bmakit._arrays import FloatArray, make_slices
from bmakit._data.prediction_data import PredictionData
from bmakit._errors import InputError
from bmakit._outcomes.new_rows import get_row_variable
from bmakit._outcomes.parameter_mixture import ParameterMixture

_DRAW_PAIR_COUNT = 1000
_MAX_DEFAULT_TIME_COUNT = 200
_MAX_TIME_COUNT = 10_000
_BLOCK_VALUE_COUNT = 1 << 21


class SurvivalCurves:
    """After the last time of the fit, the curves are unknown, and are NaN."""

    def __init__(self, mixture: ParameterMixture, times: ArrayLike | None) -> None:
        self._mixture, outcomes = mixture, mixture.likelihood.outcomes
        self._draws = mixture.draw_balanced_parameters(_DRAW_PAIR_COUNT)
        if times is None:
            event_times = np.unique(outcomes.response[outcomes.event > 0])
            count = min(len(event_times), _MAX_DEFAULT_TIME_COUNT)
            times = event_times[np.linspace(0, len(event_times) - 1, count).round().astype(int)]
        requested = np.atleast_1d(times)
        is_vector = requested.dtype.kind in "iuf" and requested.ndim == 1
        if not (is_vector and 0 < len(requested) <= _MAX_TIME_COUNT and (requested >= 0).all()):
            raise InputError(
                f"times must be 1 to {_MAX_TIME_COUNT:,} numbers, none negative or missing."
            )
        self.times: FloatArray = requested.astype(float)
        self._grid, self._positions = np.unique(self.times, return_inverse=True)
        self._is_unknown = self.times > outcomes.response.max()
        self._offset_origin = float(outcomes.offset.mean())

    def _compute_increments(self) -> FloatArray:
        """The means and the variances of the baseline's increments, by time of the grid and draw."""
        likelihood, outcomes = self._mixture.likelihood, self._mixture.likelihood.outcomes
        order = np.argsort(outcomes.response)
        times, weights = outcomes.response[order], outcomes.weights[order, None]
        columns = ((likelihood.values - likelihood.means) / likelihood.scales)[order]
        offset = outcomes.offset[order, None] - self._offset_origin
        events = np.flatnonzero(outcomes.event[order])
        first_at_risk = np.searchsorted(times, times[events])
        ends = np.searchsorted(times[events], self._grid, side="right")
        result = np.empty((2, len(self._grid), self._draws.shape[0]))
        for block in make_slices(result.shape[2], 1 + _BLOCK_VALUE_COUNT // len(times)):
            risks = weights * np.exp(columns @ self._draws[block, :-2].toarray().T + offset)
            totals = np.cumsum(risks[::-1], axis=0)[::-1][first_at_risk]
            for power in (1, 2):
                sums = np.cumulative_sum(
                    weights[events] / totals**power, axis=0, include_initial=True
                )
                result[power - 1, :, block] = np.diff(sums[ends], axis=0, prepend=0)
        return result

    def _iterate_curves(
        self, rows: PredictionData, increments: FloatArray
    ) -> Iterator[tuple[slice, FloatArray]]:
        """Yield blocks of rows, and their survival by row, time and draw."""
        hazards = np.cumsum(increments, axis=0)[self._positions]
        offset = get_row_variable(rows, "offset") - self._offset_origin
        for block in make_slices(len(offset), 1 + _BLOCK_VALUE_COUNT // hazards.size):
            working_rows = self._mixture.build_working_rows(rows.values[block])
            risks = np.exp(np.minimum(working_rows @ self._draws.T + offset[block, None], 300))
            yield block, np.exp(-risks[:, None] * hazards)

    def compute_means(self, rows: PredictionData) -> FloatArray:
        result = np.empty((len(rows.values), len(self.times)))
        for block, curves in self._iterate_curves(rows, self._compute_increments()[0]):
            result[block] = curves.mean(axis=2)
        result[:, self._is_unknown] = np.nan
        return result

    def compute_quantiles(self, rows: PredictionData, probabilities: FloatArray) -> FloatArray:
        """The baseline is uncertain too: its increments are gamma variables."""
        means, variances = self._compute_increments()
        scales = np.maximum(variances, 1e-300) / np.maximum(means, 1e-150)
        increments = np.random.default_rng(0).gamma(means / scales, scales)
        result = np.empty((len(rows.values), len(self.times), len(probabilities)))
        for block, curves in self._iterate_curves(rows, increments):
            result[block] = np.moveaxis(np.quantile(curves, probabilities, axis=2), 0, 2)
        result[:, self._is_unknown] = np.nan
        return result
