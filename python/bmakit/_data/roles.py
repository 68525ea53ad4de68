"""Decides the role of each candidate column: number, factor, row label or constant."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmakit._arrays import AnySeries, IndexArray
from bmakit._data import frames
from bmakit._data.levels import Levels, find_levels
from bmakit._errors import InputError, format_list

_NUMBER = r"[\s(+\-−$€£<>~]*[.,]?\d[\d.,'\s]*(?:[eE][+-]?\d+)?[\s%)$€£*†‡]*"
_DATE = r"\d\d?\.\d\d?\.\d{2,4}"
# "1.5 mg" is a measurement. "2 doses" and "1st" can be levels, unless they are mostly distinct.
_DECIMAL_WITH_UNIT = r"[+\-−]?\d*[.,]\d+\s*[^\W\d]\S{0,7}"
_INTEGER_WITH_UNIT = r"[+\-−]?\d+\s+[^\W\d]\S{0,7}"
_MAX_FACTOR_DISTINCT_FRACTION = 0.75
_MIN_FACTOR_FILLED_FRACTION = 0.25


@dataclass(frozen=True)
class ValueCounts:
    """The frequency of each nonmissing value of a column, over `row_count` rows."""

    counts: AnySeries
    row_count: int

    @classmethod
    def from_column(cls, column: AnySeries) -> ValueCounts:
        is_nested = column.dtype == object and not all(map(pd.api.types.is_scalar, column[:100]))
        if is_nested or column.dtype.kind not in "biufOSUM":
            raise InputError(
                f"Column {str(column.name)!r} has type {column.dtype}. Convert it to real "
                "numbers, text or dates."
            )
        return cls(column.value_counts(sort=False), len(column))

    def __add__(self, other: ValueCounts) -> ValueCounts:
        counts = pd.concat([self.counts, other.counts]).groupby(level=0, sort=False).sum()
        return ValueCounts(counts, self.row_count + other.row_count)

    @property
    def levels(self) -> Levels:
        """These include a categorical's unused categories."""
        return find_levels(self.counts.index.to_series())


# Counts the named columns over all chunks of a source.
type ValueCounter = Callable[[list[Hashable]], dict[Hashable, ValueCounts]]


@dataclass(frozen=True)
class ColumnRoles:
    """A column that is in none of these is numeric."""

    factors: dict[Hashable, ValueCounts] = field(default_factory=dict)
    row_labels: list[Hashable] = field(default_factory=list)
    constants: list[Hashable] = field(default_factory=list)


def assign_roles(
    frame: pd.DataFrame,
    declared_factors: Collection[Hashable],
    ignore_missing: bool,
    count_values: ValueCounter | None,
    has_all_rows: bool,
) -> ColumnRoles:
    """Assign a role to every column, before any row is dropped.

    With `count_values`, `frame` is only the first chunk. Without `has_all_rows`, even the counts
    cover only some rows, so no column is known to be constant.
    """
    is_numeric = np.ones(frame.shape[1], bool)
    is_numeric[frames.find_nonnumeric_columns(frame)] = False
    is_numeric[frames.find_name_indices(declared_factors, frame.columns, "in the data")] = False
    names: list[Hashable]
    constants: list[Hashable]
    names, constants = [frame.columns[index] for index in np.flatnonzero(~is_numeric).tolist()], []
    if has_all_rows:

        def read_block(rows: slice, columns: IndexArray) -> NDArray[Any]:
            block = frame.iloc[rows]
            is_whole = len(columns) == frame.shape[1]
            return frames.convert_to_numbers(block if is_whole else block.take(columns, axis=1))

        constant_indices = find_constant_columns(
            read_block, len(frame), np.flatnonzero(is_numeric), ignore_missing
        )
        constants = [frame.columns[index] for index in constant_indices.tolist()]
    if count_values:
        counts = count_values(names + constants)
        constants = [name for name in constants if len(counts[name].counts) == 1]
    else:
        counts = {name: ValueCounts.from_column(frame[name]) for name in names}

    roles = ColumnRoles(constants=constants)
    for name in names:
        if has_all_rows and np.count_nonzero(counts[name].counts) == 1:
            roles.constants.append(name)
        elif name in declared_factors or not _is_row_label(name, counts[name]):
            roles.factors[name] = counts[name]
        else:
            roles.row_labels.append(name)
    return roles


def _is_row_label(name: Hashable, value_counts: ValueCounts) -> bool:
    """Return False for a factor. Raise InputError for a column that is neither."""
    counts = value_counts.counts[value_counts.counts.to_numpy() > 0]
    filled_count = counts.sum()
    is_mostly_distinct = bool(
        len(counts) > max(_MAX_FACTOR_DISTINCT_FRACTION * filled_count, 2)
        or len(counts) == filled_count > 0
    )
    is_sparse = bool(0 < filled_count < _MIN_FACTOR_FILLED_FRACTION * value_counts.row_count)
    if isinstance(counts.index, pd.CategoricalIndex):
        return is_mostly_distinct
    if isinstance(counts.index, pd.DatetimeIndex | pd.PeriodIndex):
        return is_mostly_distinct or is_sparse

    texts = pd.Series(counts.index.astype(str))
    patterns = [_NUMBER, _DECIMAL_WITH_UNIT, *[_INTEGER_WITH_UNIT] * is_mostly_distinct]
    is_number = texts.str.fullmatch("|".join(patterns)) & ~texts.str.fullmatch(_DATE)
    if 2 * (counts.to_numpy() @ is_number) >= filled_count > 0:
        invalid = texts[pd.to_numeric(texts, errors="coerce").isna()]
        examples = format_list((invalid if len(invalid) else texts)[:3])
        raise InputError(
            f"Column {str(name)!r} holds numbers as text, such as {examples}. Convert it to "
            "numbers, or to a categorical if they are codes."
        )
    if is_mostly_distinct or is_sparse:
        return True
    spellings = texts.str.normalize("NFKC").str.casefold().str.strip(". ")
    variants = texts[spellings.duplicated(keep=False) & (spellings.str.len() > 2)]
    if len(variants):
        raise InputError(
            f"Column {str(name)!r} has the levels {format_list(variants)}, which look like "
            "spellings of one level. Use one spelling, or make the column a categorical."
        )
    return False


def find_constant_columns(
    read_block: Callable[[slice, IndexArray], NDArray[Any]],
    row_count: int,
    columns: IndexArray,
    ignore_missing: bool = False,
) -> IndexArray:
    """Return those of `columns` that are constant up to rounding error.

    A column is read only until it varies, so the usual cost is a few rows.
    """
    minimum: Any = np.fmin if ignore_missing else np.minimum
    maximum: Any = np.fmax if ignore_missing else np.maximum
    low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
    start = 0
    while start < row_count and len(columns):
        stop = start + max(1, min(16 + 4 * start, frames.BLOCK_VALUE_COUNT // len(columns)))
        block = read_block(slice(start, stop), columns)
        low, high = minimum(low, minimum.reduce(block)), maximum(high, maximum.reduce(block))
        with np.errstate(all="ignore"):
            is_constant = high - low <= 4 * np.finfo(float).eps * np.abs(low)
        columns, low, high, start = columns[is_constant], low[is_constant], high[is_constant], stop
    return columns[np.isfinite(low)]
