"""The R factor of a small matrix of correlations, which stands for rows if it exists."""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy.linalg import lapack, solve_triangular

from bmakit import _core
from bmakit._arrays import FloatArray
from bmakit._summary_statistics.correlation_matrix import CorrelationMatrix

_MIN_PIVOT = 1e-13


@dataclass(frozen=True)
class Factorization:
    """A pivoted Cholesky factorisation of the columns, with y last."""

    factor: FloatArray  # F'F is the correlation matrix of [X y]
    error: float  # the largest entry of their difference

    @classmethod
    def compute(cls, matrix: CorrelationMatrix, correlations: FloatArray) -> Factorization:
        square = matrix.get_submatrices(np.arange(len(matrix)))
        upper, pivots, rank, _ = lapack.dpstrf(square, tol=_MIN_PIVOT)
        upper, order = np.triu(upper[:rank]), pivots - 1
        response = solve_triangular(upper[:, :rank], correlations[order[:rank]], trans="T")
        factor = np.zeros((rank + 1, len(matrix) + 1))
        factor[:-1, order], factor[:-1, -1] = upper, response
        rss = 1 - response @ response
        factor[-1, -1] = math.sqrt(rss) if rss > _MIN_PIVOT else 0
        rest, dependent = order[rank:], upper[:, rank:]
        errors = (
            np.abs(square[np.ix_(rest, rest)] - dependent.T @ dependent).max(initial=0),
            np.abs(correlations[rest] - response @ dependent).max(initial=0),
            -rss,
        )
        return cls(factor, float(max(errors)))

    @property
    def rank(self) -> int:
        """Of the columns."""
        return len(self.factor) - 1

    @property
    def rss(self) -> float:
        """Of the full model."""
        return float(self.factor[-1, -1] ** 2)

    @property
    def is_exact(self) -> bool:
        return self.error < 1e-8

    def compute_r_factor(self) -> FloatArray:
        return _core.compute_r_factor(
            np.pad(self.factor, ((0, self.factor.shape[1] - len(self.factor)), (0, 0)))
        )
