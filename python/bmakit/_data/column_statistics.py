"""Computes each column's mean, norm and correlation with y in one pass, and validates them."""

from dataclasses import dataclass
from itertools import compress, product
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from bmakit import _core
from bmakit._arrays import BoolArray, FloatArray, make_slices
from bmakit._data.finite_values import require_finite
from bmakit._data.table import EncodedData
from bmakit._errors import InputError, format_list
from bmakit._execution.worker_pool import WorkerPool

_BLOCK_ROW_COUNT = 1 << 14
_BLOCK_VALUE_COUNT = 1 << 21
_MAX_NORM = 1e140


@dataclass(frozen=True)
class ColumnMoments:
    """Columns are centred in two steps, so that a large mean causes no cancellation."""

    origin: FloatArray  # the first row
    mean_shift: FloatArray  # the weighted mean, less the origin
    norm: FloatArray  # the norm of the centred and weighted column

    @property
    def mean(self) -> FloatArray:
        return self.origin + self.mean_shift

    def is_constant(self, total_weight: float) -> BoolArray:
        """Whether all variation is rounding error."""
        with np.errstate(all="ignore"):
            rounding = 2 * np.finfo(float).eps * np.abs(self.mean) * np.sqrt(total_weight)
        return self.norm <= rounding

    def is_usable(self, total_weight: float) -> BoolArray:
        is_in_range = (self.norm > 1 / _MAX_NORM) & (self.norm < _MAX_NORM)
        return is_in_range & ~self.is_constant(total_weight)


@dataclass(frozen=True)
class ColumnStatistics:
    regressors: ColumnMoments
    response: ColumnMoments
    unit_response: FloatArray  # centred, weighted, and of norm one
    correlation: FloatArray


def get_weights(table: EncodedData) -> FloatArray:
    return np.ones(len(table.response)) if table.weights is None else table.weights


def compute_column_statistics(table: EncodedData, worker_pool: WorkerPool) -> ColumnStatistics:
    weights, y = get_weights(table), table.response[:, None]
    response, _ = _compute_moments(y, weights, weights, worker_pool)
    if not response.is_usable(weights.sum()).all():
        _raise_unusable(y, [table.schema.response_name], "The response", "It must vary.")
    centered = table.response - response.origin - response.mean_shift
    unit_response = centered * np.sqrt(weights) / response.norm
    regressors, cross_products = _compute_moments(
        table.values, weights, unit_response * np.sqrt(weights), worker_pool
    )
    if len(unusable := np.flatnonzero(~regressors.is_usable(weights.sum()))):
        remedy = "Drop it: every model has an intercept."
        _raise_unusable(table.values[:, unusable], table.names[unusable], "Column", remedy)
    return ColumnStatistics(regressors, response, unit_response, cross_products / regressors.norm)


def _compute_moments(
    values: NDArray[Any], weights: FloatArray, response: FloatArray, worker_pool: WorkerPool
) -> tuple[ColumnMoments, FloatArray]:
    """Return the moments, and the cross-products with `response`."""
    origin = values[0].astype(np.float64)

    def sum_block(block: tuple[slice, slice]) -> FloatArray:
        rows, columns = block
        return _core.compute_column_sums(
            _core.MatrixView(values[block]), origin[columns], weights[rows], response[rows]
        )

    row_count, column_count = values.shape
    row_step = min(row_count, max(_BLOCK_ROW_COUNT, _BLOCK_VALUE_COUNT // (8 * column_count)))
    column_step = _BLOCK_VALUE_COUNT // row_step
    blocks = list(product(make_slices(row_count, row_step), make_slices(column_count, column_step)))
    sums = np.zeros((column_count, 3))
    with np.errstate(all="ignore"):
        partial_sums = worker_pool.map_blocks(sum_block, blocks, "Reading")
        for (_, columns), partial_sum in zip(blocks, partial_sums, strict=True):
            sums[columns] += partial_sum
        totals, squares, cross_products = sums.T
        mean_shift = totals / weights.sum()
        norms = np.sqrt(np.maximum(squares - totals * mean_shift, 0))
    return ColumnMoments(origin, mean_shift, norms), cross_products


def _raise_unusable(
    values: NDArray[Any], names: Any, subject: str, remedy_if_constant: str
) -> NoReturn:
    require_finite(values, names, "Fill them in, or pass missing='drop'.")
    low, high = values.min(axis=0).astype(float), values.max(axis=0).astype(float)
    if constants := list(compress(names, np.isclose(low, high, rtol=1e-12, atol=0))):
        raise InputError(f"{subject} {format_list(constants)} is constant. {remedy_if_constant}")
    raise InputError(
        f"{subject} {format_list(names)} varies on a scale beyond 1e±140. Change its units."
    )
