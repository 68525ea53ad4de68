"""Projects out one or two sets of fixed effects, with no dummy matrix.

The larger set is removed by its means. The smaller set's reduced normal equations are a graph
Laplacian, which one grounded level in each connected component makes nonsingular.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy import linalg, sparse
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.sparse.linalg import splu

from bmakit._arrays import BoolArray, FloatArray, IndexArray, PickleFieldsMixin, make_slices
from bmakit._data.column_statistics import get_weights
from bmakit._data.levels import Levels, encode_levels, find_levels
from bmakit._data.table import EncodedData
from bmakit._errors import InputError
from bmakit._execution.interrupts import call_interruptibly

# A column is absorbed if projection leaves less than this fraction of its norm.
ABSORBED_NORM_FRACTION = 1e-9
_MAX_DENSE_LEVEL_COUNT = 1000
_MAX_ITERATION_COUNT = 300


@dataclass(frozen=True, eq=False)
class FixedEffects(PickleFieldsMixin):
    """One set is treated as two, of which the second has a single level."""

    names: tuple[Hashable, ...]  # in the order passed
    levels: tuple[Levels, ...]
    is_swapped: bool  # whether the second is the larger
    cells: IndexArray  # the pairs of levels that occur, larger set first, as two rows
    cell_weights: FloatArray
    coefficients: tuple[FloatArray, FloatArray]  # of [X y] less `origin`, larger set first
    origin: FloatArray

    @cached_property
    def _cell_matrix(self) -> Any:
        return sparse.csr_array((self.cell_weights, tuple(self.cells)))

    @cached_property
    def _level_weights(self) -> FloatArray:
        return np.bincount(self.cells[0], self.cell_weights).astype(float)

    @cached_property
    def _weight_fractions(self) -> Any:
        """The fractions of each larger-set level's weight, by level of the smaller set."""
        return (self._cell_matrix / self._level_weights[:, None]).tocsr()

    @cached_property
    def _components(self) -> tuple[IndexArray, IndexArray]:
        graph = sparse.block_array([[None, self._cell_matrix], [self._cell_matrix.T, None]])
        labels = connected_components(graph, directed=False)[1]
        return labels[: len(self._level_weights)], labels[len(self._level_weights) :]

    @property
    def absorbed_degrees_of_freedom(self) -> int:
        """The degrees of freedom that they absorb, beyond the intercept."""
        larger, smaller = self._components
        return len(larger) + len(smaller) - int(larger.max() + 1) - 1

    def _solve(self, right_side: FloatArray) -> FloatArray:
        diagonal = np.bincount(self.cells[1], self.cell_weights).astype(float)
        diagonal[np.unique(self._components[1], return_index=True)[1]] *= 2
        if len(diagonal) > _MAX_DENSE_LEVEL_COUNT:
            cell_matrix = self._cell_matrix.T.tocsr()
            solution = _solve_by_conjugate_gradients(
                lambda x: diagonal[:, None] * x - cell_matrix @ (self._weight_fractions @ x),
                diagonal,
                right_side,
            )
            if solution is not None:
                return solution
        laplacian = sparse.diags_array(diagonal) - self._cell_matrix.T @ self._weight_fractions
        if len(diagonal) > _MAX_DENSE_LEVEL_COUNT:
            # A graph that is this poorly connected has a sparse factor.
            factorize = partial(splu, laplacian.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
            return np.asarray(call_interruptibly(lambda: factorize().solve(right_side)))
        return np.asarray(linalg.cho_solve(linalg.cho_factor(laplacian.toarray()), right_side))

    def compute_coefficients(
        self, data: FloatArray, codes: IndexArray, weights: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Regress each column of `data` on the effects. The larger set's coefficients are first."""
        sum_by = [sparse.csr_array((weights, (code, np.arange(len(code))))) for code in codes]
        means = sum_by[0] @ data / self._level_weights[:, None]
        smaller = np.zeros((1, data.shape[1]))
        if len(self.levels) == 2:
            smaller = self._solve(sum_by[1] @ data - self._cell_matrix.T @ means)
        return means - self._weight_fractions @ smaller, smaller

    def encode_labels(self, labels: pd.DataFrame) -> IndexArray:
        if labels.shape[1] != len(self.levels):
            raise InputError(
                f"The fit has {len(self.levels)} sets of fixed effects, but the new rows have "
                f"{labels.shape[1]}."
            )
        return _encode_labels(labels, self.levels, self.is_swapped)

    def is_identified(self, codes: IndexArray) -> BoolArray:
        larger, smaller = self._components
        return np.asarray(larger[codes[0]] == smaller[codes[1]])

    def compute_fitted(self, codes: IndexArray, combination: Any) -> FloatArray:
        """Each row's fixed effects, for the combinations of [X y] that the function forms."""
        larger, smaller = map(combination, self.coefficients)
        return np.asarray(combination(self.origin[None]) + larger[codes[0]] + smaller[codes[1]])

    def compute_leverage(self, codes: IndexArray) -> FloatArray:
        """The variance of each row's fitted effects, over σ²."""
        if len(self.levels) == 1:
            return 1 / self._level_weights[codes[0]]
        (larger, smaller), rows = np.unique(codes, axis=1, return_inverse=True)
        leverage = 1 / self._level_weights[larger]
        for block in make_slices(len(larger), max(64, (1 << 21) // self._cell_matrix.shape[1])):
            contrasts = -self._weight_fractions[larger[block]].T.toarray()
            contrasts[smaller[block], np.arange(contrasts.shape[1])] += 1
            leverage[block] += np.einsum("ij,ij->j", contrasts, self._solve(contrasts))
        return leverage[rows]


def _encode_labels(
    labels: pd.DataFrame, levels: tuple[Levels, ...], is_swapped: bool
) -> IndexArray:
    codes = np.zeros((2, len(labels)), int)
    for j, set_levels in enumerate(levels):
        codes[j] = encode_levels(labels.iloc[:, j], set_levels)
    return codes[::-1] if is_swapped else codes


def _solve_by_conjugate_gradients(
    multiply: Any, diagonal: FloatArray, right_side: FloatArray
) -> FloatArray | None:
    """Solve for all columns at once, unlike SciPy's cg. Return None without convergence."""
    solution, residual = np.zeros(right_side.shape), np.array(right_side, order="C")
    direction = residual / diagonal[:, None]
    squared_norms = np.einsum("ij,ij->j", residual, direction)
    tolerance = 1e-26 * squared_norms
    for _ in range(_MAX_ITERATION_COUNT):
        is_active = squared_norms > tolerance
        if not is_active.any():
            return solution
        product = multiply(direction)
        step = np.divide(
            squared_norms,
            np.einsum("ij,ij->j", direction, product),
            out=np.zeros_like(squared_norms),
            where=is_active,
        )
        solution += step * direction
        residual -= step * product
        scaled = residual / diagonal[:, None]
        squared_norms, previous = np.einsum("ij,ij->j", residual, scaled), squared_norms
        direction = (
            scaled
            + np.divide(squared_norms, previous, out=np.zeros_like(squared_norms), where=is_active)
            * direction
        )
    return None


def project_out(table: EncodedData, labels: pd.DataFrame) -> tuple[FixedEffects, EncodedData]:
    """Return the fitted effects, and the table of residuals."""
    levels = tuple(find_levels(column) for _, column in labels.items())
    is_swapped = len(levels[-1]) > len(levels[0])
    codes, weights = _encode_labels(labels, levels, is_swapped), get_weights(table)
    cell_matrix = sparse.coo_array((weights, tuple(codes))).tocsr().tocoo()
    origin = np.append(table.values[0], table.response[0])
    data = np.empty((table.row_count, len(origin)))
    blocks = make_slices(len(data), max(1, (1 << 16) // len(origin)))
    for block in blocks:
        data[block, :-1], data[block, -1] = table.values[block], table.response[block]
        data[block] -= origin
    empty, cells = np.zeros((0, len(origin))), np.array(cell_matrix.coords)
    effects = FixedEffects(
        tuple(labels.columns), levels, is_swapped, cells, cell_matrix.data, (empty, empty), origin
    )
    larger, smaller = effects.compute_coefficients(data, codes, weights)
    for block in blocks:
        data[block] -= larger[codes[0, block]] + smaller[codes[1, block]]
    residuals = replace(
        table, values=data[:, :-1], response=data[:, -1].copy(), fixed_effect_labels=None
    )
    return replace(effects, coefficients=(larger, smaller)), residuals
