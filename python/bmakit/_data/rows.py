"""Per-row variables that are not regressors, and the filter that drops incomplete rows."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from bmakit._arrays import BoolArray, FloatArray, as_list
from bmakit._data import frames
from bmakit._errors import InputError, format_list


@dataclass(frozen=True)
class RowVariable:
    """An argument with a value for each row: an array, or the name of a column.

    The kind "number" is read as a float array; "label" as a Series of any dtype, dates included;
    "columns" as a DataFrame, from a list of names or any table.
    """

    source: object
    kind: Literal["number", "label", "columns"] = "number"

    def get_column_names(self, row_count: int) -> list[Hashable]:
        """Return the names that `source` lists, or [] if it holds values."""
        source = self.source
        if isinstance(source, str):
            return [source]
        is_name_list = (
            self.kind == "columns"
            and isinstance(source, list | tuple)
            and len(source) != row_count
            and all(isinstance(name, Hashable) for name in source)
        )
        return list(dict.fromkeys(as_list(source))) if is_name_list else []

    def read(self, argument: str, frame: pd.DataFrame, table_source: object) -> pd.DataFrame:
        """`frame` was converted from `table_source`."""
        if names := self.get_column_names(len(frame)):
            location = f"a column of the data, as {argument} requires"
            return frames.select_columns_or_index(frame, names, location)
        source: Any = self.source
        if np.isscalar(source):
            source = np.full(len(frame), source)
        values = frames.read_aligned(source, argument, table_source, len(frame))
        if self.kind != "columns" and values.shape[1] != 1:
            raise InputError(f"{argument} must be one column, but it has {values.shape[1]}.")
        if self.kind != "columns":
            return values.set_axis([argument], axis=1)
        if hasattr(source, "columns") or getattr(source, "name", None):
            return values
        return values.set_axis([f"{argument} {j + 1}" for j in range(values.shape[1])], axis=1)

    def convert(self, argument: str, values: pd.DataFrame) -> Any:
        """Convert the result of `read`, in which no value may be missing any longer."""
        require_complete(values)
        if self.kind != "number":
            return values if self.kind == "columns" else values.iloc[:, 0]
        numbers = frames.convert_to_vector(values, argument)
        if infinite_count := np.isinf(numbers).sum():
            raise InputError(f"{argument} must be finite, but {infinite_count:,} values are not.")
        return numbers


@dataclass(frozen=True)
class DroppedRows:
    """The counts of the row filter, which can be added over chunks."""

    input_count: int = 0
    incomplete_count: int = 0
    zero_weight_count: int = 0
    missing_by_column: Counter[Hashable] = field(default_factory=Counter)

    def __add__(self, other: DroppedRows) -> DroppedRows:
        return DroppedRows(*(value + vars(other)[name] for name, value in vars(self).items()))

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.incomplete_count:
            notes.append(
                f"Dropped {self.incomplete_count:,} of {self.input_count:,} rows for missing "
                f"values: {_format_counts(self.missing_by_column)}."
            )
        if self.zero_weight_count:
            notes.append(f"Dropped {self.zero_weight_count:,} rows whose weight is zero.")
        return tuple(notes)


def filter_rows(
    row_count: int, checked_frames: Iterable[pd.DataFrame], weights: FloatArray | None
) -> tuple[BoolArray, DroppedRows]:
    """Select the rows that are complete in `checked_frames` and whose weight is not zero."""
    is_incomplete, missing_by_column = _find_missing(row_count, checked_frames)
    has_zero_weight = np.zeros(row_count, bool)
    if weights is not None:
        if invalid_count := np.sum((weights < 0) | (weights > 1e100)):
            raise InputError(
                f"weights must be finite and not negative, but {invalid_count:,} are not."
            )
        has_zero_weight = (weights == 0) & ~is_incomplete
    counts = row_count, int(is_incomplete.sum()), int(has_zero_weight.sum())
    return ~(is_incomplete | has_zero_weight), DroppedRows(*counts, missing_by_column)


def require_complete(frame: pd.DataFrame) -> None:
    if counts := _find_missing(len(frame), [frame])[1]:
        raise InputError(
            f"The data have missing values (NaN): {_format_counts(counts)}. Fill them in, or drop "
            "those rows, as missing='drop' does in a fit."
        )


def _find_missing(
    row_count: int, checked_frames: Iterable[pd.DataFrame]
) -> tuple[BoolArray, Counter[Hashable]]:
    is_incomplete, counts = np.zeros(row_count, bool), Counter[Hashable]()
    for frame in checked_frames:
        for block in frames.make_column_blocks(*frame.shape):
            is_missing = frame.iloc[:, block].isna().to_numpy()
            if is_missing.any():
                is_incomplete |= is_missing.any(axis=1)
                names, sums = frame.columns[block], is_missing.sum(axis=0)
                counts |= Counter(dict(zip(names[sums > 0], sums[sums > 0].tolist(), strict=True)))
    return is_incomplete, counts


def _format_counts(counts: Counter[Hashable]) -> str:
    ordered = sorted(counts.items(), key=lambda item: (-item[1], str(item[0])))
    return format_list((f"{count:,} in {str(name)!r}" for name, count in ordered), quoted=False)
