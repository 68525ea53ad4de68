"""The whitened cross-products of the nuisance columns F and the data Z, at any whitening.

Each row has one or two operands, which are fixed linear combinations of weighted rows. With few
strata, their cross-products by stratum are sufficient. Otherwise the operands are kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from bmakit._arrays import FloatArray, IndexArray, PickleFieldsMixin, make_slices

MAX_STRATUM_COUNT = 32
_BLOCK_VALUE_COUNT = 1 << 19
# Up to this many products within rows, creating sparse matrices takes longer than multiplying them.
_MAX_TABULATED_PRODUCT_COUNT = 1 << 19


class Products(NamedTuple):
    nuisance: Any  # F'F, in CSC format with a stored diagonal
    mixed: FloatArray  # F'Z
    data: FloatArray  # Z'Z


@dataclass(frozen=True, eq=False)
class SparseRows(PickleFieldsMixin):
    """A CSR matrix that can be saved."""

    entries: FloatArray
    indices: IndexArray
    offsets: IndexArray
    column_count: int

    @classmethod
    def from_matrix(cls, matrix: Any) -> SparseRows:
        return cls(matrix.data, matrix.indices, matrix.indptr, int(matrix.shape[1]))

    @cached_property
    def matrix(self) -> Any:
        shape = len(self.offsets) - 1, self.column_count
        matrix = sparse.csr_array((self.entries, self.indices, self.offsets), shape)
        matrix.check_format()
        return matrix


def make_row_blocks(values: FloatArray) -> list[slice]:
    return make_slices(len(values), max(_BLOCK_VALUE_COUNT // values.shape[1], 2048))


@dataclass(frozen=True, eq=False)
class StratifiedProducts(PickleFieldsMixin):
    """The first axis of each array is over the strata, and within them the pairs of operands."""

    pattern: SparseRows  # of F'F
    nuisance: FloatArray
    mixed: FloatArray
    data: FloatArray

    @classmethod
    def from_rows(
        cls, operators: Sequence[Any], strata: IndexArray, nuisance: Any, values: FloatArray
    ) -> StratifiedProducts:
        pairs = list(combinations_with_replacement(range(len(operators)), 2))
        grams, mixed, data = [], [], []
        for stratum in range(strata.max() + 1):
            rows = np.flatnonzero(strata == stratum)
            selected = [operator[rows] for operator in operators] if strata.any() else operators
            columns = [operator @ nuisance for operator in selected]
            sums = np.zeros((len(pairs), values.shape[1], values.shape[1]))
            for block in make_row_blocks(values[: len(rows)]):
                operands = [operator[block] @ values for operator in selected]
                sums += [operands[a].T @ operands[b] for a, b in pairs]
            for (a, b), total in zip(pairs, sums, strict=True):
                gram, projector = columns[a].T @ columns[b], columns[a].T @ selected[b]
                if a != b:
                    gram, total = gram + gram.T, total + total.T
                    projector = projector + columns[b].T @ selected[a]
                grams.append(gram.tocsr())
                mixed.append(projector @ values)
                data.append(total)
        return cls.from_terms(grams, mixed, data)

    @classmethod
    def from_terms(
        cls, grams: list[Any], mixed: list[FloatArray], data: list[FloatArray]
    ) -> StratifiedProducts:
        pattern = sum(map(abs, grams), sparse.eye_array(len(mixed[0]), format="csr"))
        pattern.sort_indices()
        coordinates = pattern.tocoo().coords
        entries = np.stack([gram[coordinates] for gram in grams])
        return cls(SparseRows.from_matrix(pattern), entries, np.stack(mixed), np.stack(data))

    def compute(self, coefficients: FloatArray) -> Products:
        pairs = combinations_with_replacement(coefficients, 2)
        factors = np.column_stack([first * second for first, second in pairs]).ravel()
        pattern = self.pattern.matrix
        gram = sparse.csc_array((factors @ self.nuisance, pattern.indices, pattern.indptr))
        mixed, data = (
            (factors @ terms.reshape(len(factors), -1)).reshape(terms.shape[1:])
            for terms in (self.mixed, self.data)
        )
        return Products(gram, mixed, data)


class _TabulatedGram:
    """F'F as a linear function of the products of each row's factors."""

    def __init__(self, operands: Sequence[SparseRows]) -> None:
        row_count, self._size = len(operands[0].offsets) - 1, operands[0].column_count
        parts = []
        for index, (first, second) in enumerate(product(operands, repeat=2)):
            widths = np.diff(second.offsets)
            counts = np.diff(first.offsets) * widths
            rows = np.repeat(np.arange(row_count), counts)
            i, j = np.divmod(
                np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows], widths[rows]
            )
            i, j = i + first.offsets[rows], j + second.offsets[rows]
            keys = first.indices[i].astype(np.int64) * self._size + second.indices[j]
            parts.append((keys, rows + index * row_count, first.entries[i] * second.entries[j]))
        keys, columns, entries = map(np.concatenate, zip(*parts, strict=True))
        keys, positions = np.unique(keys, return_inverse=True)
        shape = len(keys), len(parts) * row_count
        self._map = sparse.csr_array((entries, (positions, columns)), shape)
        self._indices = (keys % self._size).astype(np.int32)
        self._offsets = np.searchsorted(keys // self._size, np.arange(self._size + 1)).astype(
            np.int32
        )

    def compute(self, factors: FloatArray) -> Any:
        """`factors` are by operand and row."""
        entries = self._map @ (factors[:, None] * factors).ravel()
        return sparse.csc_array((entries, self._indices, self._offsets), (self._size, self._size))


@dataclass(frozen=True, eq=False)
class RowProducts(PickleFieldsMixin):
    """The tuples are over the operands."""

    strata: IndexArray
    nuisance: tuple[SparseRows, ...]
    data: tuple[FloatArray, ...]

    @cached_property
    def _tabulated_gram(self) -> _TabulatedGram | None:
        counts = np.sum(
            [np.diff(operand.offsets) for operand in self.nuisance], axis=0, dtype=float
        )
        is_small = counts @ counts <= _MAX_TABULATED_PRODUCT_COUNT
        return _TabulatedGram(self.nuisance) if is_small else None

    @cached_property
    def _blocks(self) -> list[tuple[slice, list[Any]]]:
        """Rows, and the transposes of their nuisance operands."""
        step = max(8 * self.nuisance[0].column_count, 1 << 14)
        return [
            (block, [operand.matrix[block].T for operand in self.nuisance])
            for block in make_slices(len(self.strata), step)
        ]

    def _compute_gram(self, factors: FloatArray) -> Any:
        if self._tabulated_gram:
            return self._tabulated_gram.compute(factors)
        scaled = []
        for row_factors, operand in zip(factors, self.nuisance, strict=True):
            scaled.append(operand.matrix.copy())
            scaled[-1].data *= np.repeat(row_factors, np.diff(operand.offsets))
        columns = sum(scaled[1:], scaled[0])
        return (columns.T @ columns).tocsc()

    def compute(self, coefficients: FloatArray) -> Products:
        factors, width = coefficients[:, self.strata], self.data[0].shape[1]
        mixed, data = np.zeros((self.nuisance[0].column_count, width)), np.zeros((width, width))
        for block, transposes in self._blocks:
            whitened = factors[0, block, None] * self.data[0][block]
            for row_factors, operand_values in zip(factors[1:], self.data[1:], strict=True):
                whitened += row_factors[block, None] * operand_values[block]
            data += whitened.T @ whitened
            for row_factors, transpose in zip(factors, transposes, strict=True):
                mixed += transpose @ (row_factors[block, None] * whitened)
        return Products(self._compute_gram(factors), mixed, data)


type CrossProducts = StratifiedProducts | RowProducts


def build_cross_products(
    operators: Sequence[Any], strata: IndexArray, nuisance: Any, values: FloatArray
) -> CrossProducts:
    """Each sparse operator maps the rows to one operand of each row."""
    stratum_count = strata.max() + 1
    stored_row_count = stratum_count * len(operators) * (nuisance.shape[1] + values.shape[1])
    if stratum_count <= 2 or (
        stratum_count <= MAX_STRATUM_COUNT and stored_row_count < len(values)
    ):
        return StratifiedProducts.from_rows(operators, strata, nuisance, values)
    return RowProducts(
        strata,
        tuple(SparseRows.from_matrix(operator @ nuisance) for operator in operators),
        tuple(operator @ values for operator in operators),
    )
