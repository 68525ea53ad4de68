"""A design that has a supplied Gram matrix instead of rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray
from bmakit._data.design import (
    Design,
    Standardization,
    require_moderate_scales,
    standardize_statistics,
)
from bmakit._data.statistics import Statistics
from bmakit._summary_statistics.correlation_matrix import CorrelationMatrix
from bmakit._summary_statistics.inputs import MAX_COPIED_VALUE_COUNT

_MAX_GRAM_COLUMN_COUNT = 1024


@dataclass(frozen=True, eq=False)
class GramDesign(Design):
    """Off the diagonal, Gram entry (a, b) is values[a, b] · column_scales[a] · column_scales[b].

    The fields that describe rows are unused.
    """

    neighbours: NDArray[np.int32] = field(kw_only=True)

    @cached_property
    def core(self) -> _core.Design:
        gram = _core.SuppliedGram(
            _core.MatrixView(self.values), self.column_scales, self.neighbours
        )
        return _core.Design(gram, self.norms**2, self.response_cross_products, self.stores_gram)

    @cached_property
    def matrix(self) -> CorrelationMatrix:
        return CorrelationMatrix(self.values, self.column_scales / self.norms, self.neighbours)

    def select_columns(self, columns: IndexArray) -> GramDesign:
        vectors: dict[str, Any] = {
            name: getattr(self, name)[columns]
            for name in (
                *("names", "origin", "mean_shift", "column_scales", "row_scales", "response"),
                *("norms", "response_cross_products"),
            )
        }
        matrix = self.matrix.select_columns(columns)
        return replace(
            self,
            **vectors,
            values=matrix.values,
            stores_gram=len(columns) <= _MAX_GRAM_COLUMN_COUNT,
            is_view=False,
            neighbours=matrix.neighbours,
        )

    def compute_rss(self, coefficients: FloatArray) -> float:
        scaled = coefficients * self.column_scales
        off_diagonal = scaled @ self.values @ scaled - scaled**2 @ self.values.diagonal()
        squared_norm = off_diagonal + coefficients**2 @ self.norms**2
        return float(1 - 2 * coefficients @ self.response_cross_products + squared_norm)

    def compute_correlations(self, column: int, others: IndexArray) -> FloatArray:
        return np.clip(self.matrix.get_entries(others, column), -1, 1)


def build_gram_design(
    statistics: Statistics, matrix: CorrelationMatrix, correlations: FloatArray, standardize: bool
) -> tuple[GramDesign, Standardization]:
    standardization = standardize_statistics(statistics, standardize)
    norms = standardization.centered_norms / standardization.scales
    zeros = np.zeros(len(matrix))
    design = GramDesign(
        names=statistics.schema.terms.columns,
        row_count=statistics.effective_row_count,
        values=matrix.values,
        origin=zeros,
        mean_shift=zeros,
        column_scales=matrix.scales * norms,
        row_scales=zeros,
        response=zeros,
        response_norm=standardization.response_norm,
        norms=norms,
        response_cross_products=correlations * norms,
        stores_gram=len(matrix) <= _MAX_GRAM_COLUMN_COUNT,
        is_view=matrix.values.size > MAX_COPIED_VALUE_COUNT,
        neighbours=matrix.neighbours,
    )
    if not standardize:
        require_moderate_scales(design)
    return design, standardization
