"""Array types and helpers shared across the package."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
lazy from scipy import sparse

from bmakit import _core

type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
# pandas' classes are not subscriptable at run time, and a `type` alias is never evaluated.
type FloatSeries = pd.Series[float]
type AnySeries = pd.Series[Any]
type Labels = pd.Index[Any]


def invert_indices(selected: IndexArray, count: int) -> IndexArray:
    """Return the position in `selected` of each index below `count`, or -1 if it is absent."""
    positions = np.full(count, -1)
    positions[selected] = np.arange(len(selected))
    return positions


def make_slices(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]


def as_list(names: Any) -> list[Hashable]:
    """Convert None, one name or any collection of names to a list."""
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


class PickleFieldsMixin:
    """Pickles a dataclass without its cached properties."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class RaggedArray:
    """Rows of indices with different lengths, stored contiguously."""

    values: IndexArray
    end_offsets: IndexArray

    @classmethod
    def from_lists(cls, rows: Iterable[Sequence[int] | IndexArray]) -> RaggedArray:
        rows = list(rows)
        return cls.from_lengths(np.concatenate([[], *rows]), [len(row) for row in rows])

    @classmethod
    def from_lengths(cls, values: ArrayLike, lengths: ArrayLike) -> RaggedArray:
        return cls(np.asarray(values, np.int32), np.cumsum(lengths, dtype=np.int32))

    @classmethod
    def from_singletons(cls, count: int) -> RaggedArray:
        return cls.from_lengths(np.arange(count), np.ones(count, np.int32))

    @classmethod
    def from_core(cls, array: _core.RaggedArray) -> RaggedArray:
        return cls(array.values, array.end_offsets)

    @classmethod
    def concatenate(cls, arrays: Sequence[RaggedArray]) -> RaggedArray:
        return cls.from_lengths(
            np.concatenate([array.values for array in arrays]),
            np.concatenate([array.lengths for array in arrays]),
        )

    @property
    def core(self) -> _core.RaggedArray:
        return _core.RaggedArray(self.values, self.end_offsets)

    @property
    def lengths(self) -> IndexArray:
        lengths = self.end_offsets.copy()
        lengths[1:] -= self.end_offsets[:-1]
        return lengths

    @property
    def first_values(self) -> IndexArray:
        return self.values[self.end_offsets - self.lengths]

    @property
    def row_indices(self) -> IndexArray:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def __len__(self) -> int:
        return len(self.end_offsets)

    def __getitem__(self, index: int) -> list[int]:
        start = self.end_offsets[index - 1] if index else 0
        return self.values[start : self.end_offsets[index]].tolist()

    def take(self, indices: IndexArray) -> RaggedArray:
        lengths = self.lengths[indices]
        shifts = np.repeat(self.end_offsets[indices] - np.cumsum(lengths), lengths)
        return RaggedArray.from_lengths(self.values[shifts + np.arange(len(shifts))], lengths)

    def relabel(self, labels: IndexArray) -> RaggedArray:
        """Replace value i by `labels[i]`, and drop it where that is negative."""
        values = labels[self.values]
        is_retained = values >= 0
        lengths = np.bincount(self.row_indices[is_retained], minlength=len(self))
        return RaggedArray.from_lengths(values[is_retained], lengths)

    def to_sparse(self, column_count: int, entries: FloatArray | None = None) -> Any:
        """Return a CSR matrix with `entries`, by default ones, at these column indices."""
        entries = np.ones(len(self.values)) if entries is None else entries
        return sparse.csr_array(
            (entries, self.values, np.r_[0, self.end_offsets]), (len(self), column_count)
        )

    def is_within(self, count: int) -> bool:
        """Whether the offsets are consistent, and all values are in range(count)."""
        total = self.end_offsets[-1] if len(self) else 0
        in_range = ((self.values >= 0) & (self.values < count)).all()
        return bool(in_range and (self.lengths >= 0).all() and total == len(self.values))
