"""A supplied correlation or cross-product matrix, which is read in place and never written."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, Labels, invert_indices, make_slices
from bmakit._errors import InputError, format_list

# In correlations. It admits entries that were rounded separately to two decimals.
ENTRY_TOLERANCE = 0.011
_BLOCK_VALUE_COUNT = 1 << 23


@dataclass(frozen=True, eq=False)
class CorrelationMatrix:
    """Entry (a, b) is values[a, b] · scales[a] · scales[b], and 1 on the diagonal."""

    values: NDArray[Any]
    scales: FloatArray
    neighbours: NDArray[np.int32]  # each column's most correlated others, padded with -1

    @classmethod
    def scan(
        cls, values: NDArray[Any], scales: FloatArray, names: Labels, argument: str
    ) -> CorrelationMatrix:
        """Validate the entries and find the neighbours, in one pass."""
        column_count = len(scales)
        gram = _core.SuppliedGram(
            _core.MatrixView(values), scales, np.zeros((column_count, 0), np.int32)
        )
        probe = np.random.default_rng(0).uniform(1, 2, column_count)
        probe[::2] *= -1
        scans = [
            gram.scan(probe, block.start, len(probe[block]))
            for block in make_slices(column_count, max(1, _BLOCK_VALUE_COUNT // column_count))
        ]
        matrix = cls(values, scales, np.vstack([scan.neighbours for scan in scans]))
        with np.errstate(invalid="ignore"):
            asymmetry = np.sum([scan.asymmetry for scan in scans], axis=0)
        matrix._validate_entries(asymmetry, names, argument)
        return matrix

    def _validate_entries(self, asymmetry: FloatArray, names: Labels, argument: str) -> None:
        def describe_entry(a: int, b: int) -> str:
            return f"{self.values[a, b]:g} at ({format_list(names[[a, b]])})"

        for a in np.flatnonzero(~np.isfinite(asymmetry)).tolist():
            for b in np.flatnonzero(~np.isfinite(self.values[:, a])).tolist():
                raise InputError(f"{argument} must be finite, but has {describe_entry(b, a)}.")
        columns = np.arange(len(self))
        nearest = np.where(self.neighbours[:, 0] < 0, columns, self.neighbours[:, 0])
        correlations = np.abs(self.get_entries(columns, nearest))
        if correlations.max() > 1 + ENTRY_TOLERANCE:
            a = int(correlations.argmax())
            raise InputError(
                f"{argument} has {describe_entry(nearest[a], a)}, which is a correlation beyond ±1."
            )
        a = int(np.abs(asymmetry).argmax())
        differences = np.abs(self.get_entries(columns, a) - self.get_entries(a, columns))
        if differences.max() > ENTRY_TOLERANCE:
            b = int(differences.argmax())
            raise InputError(
                f"{argument} must be symmetric, but has {describe_entry(a, b)} and "
                f"{describe_entry(b, a)}. Pass both triangles."
            )

    def __len__(self) -> int:
        return len(self.scales)

    def get_entries(self, rows: IndexArray | int, columns: IndexArray | int) -> FloatArray:
        """The indices broadcast."""
        entries = self.values[rows, columns] * (self.scales[rows] * self.scales[columns])
        return np.where(rows == columns, 1.0, entries)

    def get_column(self, column: int) -> FloatArray:
        entries: FloatArray = self.values[:, column] * (self.scales * self.scales[column])
        entries[column] = 1
        return entries

    def get_submatrices(self, columns: IndexArray) -> FloatArray:
        """Return a submatrix for each vector along the last axis of `columns`."""
        return self.get_entries(columns[..., None, :], columns[..., :, None])

    def select_columns(self, columns: IndexArray) -> CorrelationMatrix:
        """The result has a copy of the entries."""
        new_indices = np.append(invert_indices(columns, len(self)), -1).astype(np.int32)
        neighbours = new_indices[self.neighbours[columns]]
        order = np.argsort(neighbours < 0, axis=1, kind="stable")
        return CorrelationMatrix(
            self.values.T[np.ix_(columns, columns)].T,
            self.scales[columns],
            np.take_along_axis(neighbours, order, axis=1),
        )

    def rescale(self, factors: FloatArray) -> CorrelationMatrix:
        """Multiply each off-diagonal entry by the factors of its row and its column."""
        return replace(self, scales=self.scales * factors)
