"""Converts and validates the arguments of `from_z_scores` and `from_cross_products`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmakit._arrays import FloatArray, Labels
from bmakit._data import frames
from bmakit._data.sparse_matrix import is_sparse
from bmakit._errors import InputError, format_list, require_count, require_number
from bmakit._summary_statistics.correlation_matrix import ENTRY_TOLERANCE, CorrelationMatrix

MAX_COLUMN_COUNT = 50_000
# A larger matrix is read in place, so the caller must not modify it before the fit.
MAX_COPIED_VALUE_COUNT = 1 << 23


@dataclass(frozen=True)
class SummaryInput:
    names: Labels
    row_count: int
    matrix: CorrelationMatrix
    correlations: FloatArray  # with y
    standard_deviations: FloatArray  # this and the next are of [X y]
    means: FloatArray


def read_z_scores(z: object, correlation: object, row_count: object) -> SummaryInput:
    count = require_count("row_count", row_count, 3)
    names, scores, values = _read_vector_and_matrix(z, "z", correlation, "correlation")
    diagonal = values.diagonal().astype(float)
    if len(invalid := np.flatnonzero(~(np.abs(diagonal - 1) <= ENTRY_TOLERANCE))):
        raise InputError(
            f"correlation must have 1 on its diagonal, but has {diagonal[invalid[0]]:g} for "
            f"{format_list(names[invalid])}. Drop constant columns, and scale a covariance matrix."
        )
    matrix = CorrelationMatrix.scan(values, diagonal**-0.5, names, "correlation")
    correlations = scores / np.hypot(math.sqrt(count - 2), scores)
    ones = np.ones(len(names) + 1)
    return SummaryInput(names, count, matrix, correlations, ones, 0 * ones)


def read_cross_products(
    xtx: object, xty: object, yty: Any, row_count: object, x_means: object, y_mean: Any
) -> SummaryInput:
    count = require_count("row_count", row_count, 3)
    yty = yty.item() if isinstance(yty, np.ndarray) and yty.size == 1 else yty
    require_number("yty", yty, 0)
    require_number("y_mean", y_mean)
    names, products, values = _read_vector_and_matrix(xty, "xty", xtx, "xtx")
    squares = np.append(values.diagonal().astype(float), yty)
    if len(invalid := np.flatnonzero(~((squares > 1e-280) & (squares < 1e280)))):
        raise InputError(
            f"Sums of squares must be from 1e-280 to 1e280, but are {squares[invalid[0]]:g} for "
            f"{format_list(names.append(pd.Index(['y']))[invalid])}. Drop constant columns."
        )
    norms = np.sqrt(squares)
    matrix = CorrelationMatrix.scan(values, 1 / norms[:-1], names, "xtx")
    correlations = products / norms[:-1] / norms[-1]
    if len(invalid := np.flatnonzero(np.abs(correlations) > 1 + 1e-6)):
        raise InputError(
            f"xty implies a correlation with y beyond ±1 for {format_list(names[invalid])}. xtx, "
            "xty and yty must be centred sums over the same rows."
        )
    means = np.zeros(len(names))
    if x_means is not None:
        means, labels = _read_vector(x_means, "x_means")
        if labels is not None:
            means = means[frames.find_name_indices(names, labels, "among the labels of x_means")]
        if len(means) != len(names):
            raise InputError(f"x_means has {len(means):,} values, but xty has {len(names):,}.")
    deviations = norms / math.sqrt(count - 1)
    return SummaryInput(names, count, matrix, correlations, deviations, np.append(means, y_mean))


def _get_labels(index: Labels) -> Labels | None:
    """A default index names nothing."""
    if isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index))):
        return None
    labels = index.to_flat_index().rename(None)
    frames.require_unique_names(labels)
    return labels


def _read_vector(vector: object, argument: str) -> tuple[FloatArray, Labels | None]:
    vector = pd.Series(vector) if isinstance(vector, dict) else vector
    values = frames.convert_to_vector(vector, argument).copy()
    labels = _get_labels(vector.index) if isinstance(vector, pd.Series | pd.DataFrame) else None
    if len(invalid := np.flatnonzero(~np.isfinite(values))):
        location = (
            f"index {format_list(invalid, quoted=False)}"
            if labels is None
            else format_list(labels[invalid])
        )
        raise InputError(f"{argument} is missing or infinite at {location}. Drop those columns.")
    return values, labels


def _read_matrix(matrix: Any, argument: str) -> tuple[NDArray[Any], Labels | None]:
    if not isinstance(matrix, pd.DataFrame) and not is_sparse(matrix):
        matrix = frames.convert_to_matrix(matrix, argument)
    if matrix.shape[0] != matrix.shape[-1]:
        raise InputError(f"{argument} must be square, but its shape is {matrix.shape}.")
    require_count(f"The column count of {argument}", matrix.shape[0], 1, MAX_COLUMN_COUNT)
    labels = None
    if isinstance(matrix, pd.DataFrame):
        labels, row_labels = _get_labels(matrix.columns), _get_labels(matrix.index)
        if labels is not None and row_labels is not None and not labels.equals(row_labels):
            matrix = matrix.iloc[
                frames.find_name_indices(labels, row_labels, f"among the rows of {argument}")
            ]
        labels = row_labels if labels is None else labels
    elif is_sparse(matrix):
        matrix = matrix.toarray()
    if not (isinstance(matrix, np.ndarray) and matrix.dtype in (np.float64, np.float32)):
        matrix = frames.convert_to_numbers(frames.convert_to_frame(matrix, argument))
    return np.require(matrix, requirements="A"), labels


def _read_vector_and_matrix(
    vector: object, vector_argument: str, matrix: object, matrix_argument: str
) -> tuple[Labels, FloatArray, NDArray[Any]]:
    """If both have labels, the vector's select and order the columns of the matrix."""
    entries, names = _read_vector(vector, vector_argument)
    values, labels = _read_matrix(matrix, matrix_argument)
    if len(entries) == 0:
        raise InputError(f"{vector_argument} is empty.")
    if names is not None and labels is not None and not names.equals(labels):
        indices = frames.find_name_indices(names, labels, f"among the labels of {matrix_argument}")
        values = values[np.ix_(indices, indices)]
    elif len(entries) != len(values):
        raise InputError(
            f"{vector_argument} has {len(entries):,} values, but {matrix_argument} has "
            f"{len(values):,} columns."
        )
    elif values.size <= MAX_COPIED_VALUE_COUNT:
        values = values.copy("K")
    names = labels if names is None else names
    if names is None:
        names = frames.make_default_labels(len(entries))
    # The core reads columns, and the matrix is symmetric.
    return names, entries, values.T if abs(values.strides[1]) < abs(values.strides[0]) else values
