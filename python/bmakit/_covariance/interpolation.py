"""Reduces many distinct sampling variances to a grid, so that a position costs no pass over the rows.

A row's precision is a smooth function of its log sampling variance. Within each bin, it is
replaced by its polynomial interpolant on a few grid points, whose cross-products are sufficient.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy import sparse

from bmakit._arrays import FloatArray, IndexArray, make_slices
from bmakit._covariance.cross_products import StratifiedProducts

MIN_INTERPOLATED_ROW_COUNT = 10_000
# Widths in log variance, and points per bin. Both give precisions a relative error below 1e-6.
# The first is faster to build, and the second is smaller.
_BIN_DESIGNS = ((0.05, 3), (1.5, 8))
_BLOCK_ROW_COUNT = 4096


@dataclass(frozen=True)
class VarianceGrid:
    variances: FloatArray  # by bin, and then by point
    bins: IndexArray  # by row
    shares: FloatArray  # of each row, by point of its bin; they add up to one

    @classmethod
    def create(cls, variances: FloatArray, column_count: int) -> VarianceGrid | None:
        """None if the cross-products of `column_count` columns would be larger than the rows."""
        if len(variances) < MIN_INTERPOLATED_ROW_COUNT:
            return None
        for width, point_count in _BIN_DESIGNS:
            scaled = np.log(np.maximum(variances, 1e-30)) / width
            indices = np.rint(scaled).astype(int)
            is_occupied = np.bincount(indices - indices.min()) > 0
            if is_occupied.sum() * point_count * column_count > len(variances):
                continue
            points = np.polynomial.legendre.leggauss(point_count)[0] / 2
            centers = np.flatnonzero(is_occupied) + indices.min()
            return cls(
                np.exp(width * np.add.outer(centers, points)).ravel(),
                (np.cumsum(is_occupied) - 1)[indices - indices.min()],
                np.vander(scaled - indices, point_count) @ np.linalg.inv(np.vander(points)),
            )
        return None

    @property
    def counts(self) -> FloatArray:
        return np.column_stack([np.bincount(self.bins, share) for share in self.shares.T]).ravel()

    def build_products(
        self, weights: FloatArray, nuisance: Any, values: FloatArray
    ) -> StratifiedProducts:
        grams, mixed, data = [], [], []
        order = np.argsort(self.bins.astype(np.int16), kind="stable")
        for rows in np.split(order, np.cumsum(np.bincount(self.bins))[:-1]):
            precisions = (self.shares[rows] * weights[rows, None]).T
            columns, width = nuisance[rows], values.shape[1]
            projectors = [(sparse.diags_array(p) @ columns).T for p in precisions]
            sums = np.zeros((len(precisions), columns.shape[1] + width, width))
            for block in make_slices(len(rows), max(_BLOCK_ROW_COUNT, 2 * columns.shape[1])):
                selected = values[rows[block]]
                for total, projector, precision in zip(sums, projectors, precisions, strict=True):
                    total[:-width] += projector[:, block] @ selected
                    total[-width:] += (precision[block, None] * selected).T @ selected
            grams += [(projector @ columns).tocsr() for projector in projectors]
            mixed += list(sums[:, :-width])
            data += list(sums[:, -width:])
        return StratifiedProducts.from_terms(grams, mixed, data)
