"""Small regressions on a correlation matrix, from which its mismatch with z scores is estimated."""

from dataclasses import dataclass

import numpy as np

from bmakit._arrays import FloatArray, IndexArray, make_slices
from bmakit._summary_statistics.correlation_matrix import CorrelationMatrix

_MIN_RIDGE = 1e-4
_SAMPLED_NEIGHBOURHOOD_COUNT = 64
_BLOCK_COLUMN_COUNT = 256


class ForwardSelection:
    """The regression of y on a growing set of columns. All variables have unit variance."""

    def __init__(self, matrix: CorrelationMatrix, correlations: FloatArray) -> None:
        self._matrix = matrix
        self.selected: list[int] = []
        self.factor = np.zeros((0, len(matrix)))  # the selected rows of the Cholesky factor
        self.products = correlations.copy()  # of the columns with the residual
        self.pivots = np.ones(len(matrix))  # the columns' residual variances
        self.rss = 1.0

    def compute_gains(self, min_pivot: float) -> FloatArray:
        """Return each column's reduction of the RSS, or 0 if its pivot is below `min_pivot`."""
        gains: FloatArray = self.products**2 / np.maximum(self.pivots, min_pivot)
        gains[self.pivots < min_pivot] = 0
        gains[self.selected] = 0
        return gains

    def add_column(self, column: int) -> None:
        scale = 1 / np.sqrt(self.pivots[column])
        row = (self._matrix.get_column(column) - self.factor[:, column] @ self.factor) * scale
        projection = self.products[column] * scale
        self.selected.append(column)
        self.factor = np.vstack([self.factor, row])
        self.products -= projection * row
        self.pivots -= row**2
        self.rss -= projection**2


@dataclass(frozen=True)
class Contrasts:
    """Each column less its ridge regression on its neighbours."""

    columns: IndexArray  # by row: the column, then its neighbours
    weights: FloatArray  # of those; the first is 1
    covariances: FloatArray  # of the contrast with those
    negative_variance: float  # minus the lowest eigenvalue found among neighbours, or 0

    @classmethod
    def from_matrix(cls, matrix: CorrelationMatrix, factor: FloatArray) -> Contrasts:
        """All variables are residuals on the columns of a `ForwardSelection` with this `factor`."""
        own = np.arange(len(matrix))[:, None]
        columns = np.hstack([own, matrix.neighbours])
        is_present = columns >= 0
        columns = np.where(is_present, columns, own)
        weights, covariances = np.ones((2, *columns.shape))
        sample = matrix.get_submatrices(columns[:: len(matrix) // _SAMPLED_NEIGHBOURHOOD_COUNT + 1])
        lowest = min(np.linalg.eigvalsh(sample).min(), 0)
        ridge = (_MIN_RIDGE - 2 * lowest) * np.eye(columns.shape[1] - 1)
        for block in make_slices(len(matrix), _BLOCK_COLUMN_COUNT):
            local = matrix.get_submatrices(columns[block])
            if len(factor):
                loadings = factor.T[columns[block]]
                local -= loadings @ loadings.mT
            local *= is_present[block, :, None] & is_present[block, None, :]
            weights[block, 1:] = -np.linalg.solve(local[:, 1:, 1:] + ridge, local[:, 1:, :1])[
                ..., 0
            ]
            covariances[block] = np.matvec(local, weights[block])
        lowest = min(lowest, (np.vecdot(weights, covariances) / np.vecdot(weights, weights)).min())
        return cls(columns, weights, covariances, -float(lowest))

    @property
    def variances(self) -> FloatArray:
        variances: FloatArray = np.vecdot(self.weights, self.covariances)
        return variances

    @property
    def squared_norms(self) -> FloatArray:
        squared_norms: FloatArray = np.vecdot(self.weights, self.weights)
        return squared_norms

    def apply(self, values: FloatArray) -> FloatArray:
        result: FloatArray = np.vecdot(self.weights, values[self.columns])
        return result
