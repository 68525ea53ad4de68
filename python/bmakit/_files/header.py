"""Finds the header row of a rectangle of cells, and each column's name."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmakit._arrays import BoolArray, FloatArray, IndexArray
from bmakit._errors import InputError
from bmakit._files.cells import Cells

HEADER_SEARCH_ROW_COUNT = 1000

# The first and last (row, column) of a range, both inclusive.
type MergedRange = tuple[tuple[int, int], tuple[int, int]]


@dataclass(frozen=True)
class Header:
    names: list[str]  # one for each column; "" where it has none
    first_data_row: int
    field_count: int
    notes: list[str]


def read_header(
    cells: Cells,
    required_names: Sequence[str],
    line_number: int | None,
    merged_ranges: Sequence[MergedRange] = (),
) -> Header:
    if cells.is_blank.all():
        raise InputError("The file is empty.")
    if line_number is not None and line_number > cells.shape[0]:
        raise InputError(f"header={line_number} is beyond the last line, {cells.shape[0]:,}.")
    row = line_number - 1 if line_number else _find_header_row(cells, required_names, merged_ranges)
    first_row, last_row = _extend_over_merged_ranges(row, merged_ranges)
    levels = {index: cells.get_row(index) for index in range(first_row, last_row + 1)}
    for (top, left), (_, right) in merged_ranges:
        if first_row <= top < last_row:  # a group name applies to each column below it
            for column in range(left + 1, min(right + 1, cells.shape[1])):
                levels[top][column] = levels[top][left]
    names = [
        unicodedata.normalize("NFC", " ".join(filter(None, parts)))
        for parts in zip(*levels.values(), strict=True)
    ]
    if names[0] == "Unnamed: 0":  # an index that pandas read back and wrote again
        names[0] = ""
    field_count = int(cells.field_counts[last_row])
    if _has_row_names(cells, last_row):
        names, field_count = ["", *names[:-1]], field_count + 1
    has_titles = not cells.is_blank[:first_row].all()
    notes = [f"Left out as titles: the lines above the header on line {first_row + 1}."]
    return Header(names, last_row + 1, field_count, notes if has_titles else [])


def _extend_over_merged_ranges(row: int, merged_ranges: Sequence[MergedRange]) -> tuple[int, int]:
    """Return the first and last row of a header whose cells are merged vertically."""
    spans = [(top, bottom) for (top, _), (bottom, _) in merged_ranges if top <= row <= bottom]
    return min([row, *(top for top, _ in spans)]), max([row, *(bottom for _, bottom in spans)])


def _has_row_names(cells: Cells, header_row: int) -> bool:
    """Whether each data row has one more field than the header, as R's write.table writes."""
    rows = header_row + 1 + np.flatnonzero(cells.is_number[header_row + 1 :].any(axis=1))
    field_count = cells.field_counts[header_row]
    return bool(
        len(rows)
        and field_count > 1
        and (cells.field_counts[rows] == field_count + 1).all()
        and not cells.is_blank[rows, field_count].all()
        and len(cells.take_text(rows, 0).unique()) == len(rows)
    )


def _find_header_row(
    cells: Cells, required_names: Sequence[str], merged_ranges: Sequence[MergedRange]
) -> int:
    """A header spans the table, and has text or years above the numeric columns."""
    rows, has_number = np.flatnonzero(~cells.is_blank.all(axis=1)), cells.is_number.any(axis=1)
    sample = np.flatnonzero(has_number) if has_number.any() else rows
    sample, rows = (
        sample[len(sample) // 2 :][:HEADER_SEARCH_ROW_COUNT],
        rows[:HEADER_SEARCH_ROW_COUNT],
    )
    is_numeric = cells.is_number[sample].any(axis=0)
    is_numeric &= cells.is_number[sample].sum(axis=0) >= cells.is_text[sample].sum(axis=0)
    columns = np.flatnonzero((~cells.is_blank[sample]).mean(axis=0) > 0.5)
    if len(columns) != 1:  # the first column may be an unnamed index
        columns = columns[1:] if len(columns) else np.arange(cells.shape[1])
    filled_fractions = (~cells.is_blank[np.ix_(rows, columns)]).mean(axis=1)
    for row in rows[filled_fractions >= 0.5] if required_names else []:
        if {*required_names} <= {*cells.get_row(row)}:
            return int(row)
    if not has_number.any():
        raise InputError("The file has no column of numbers.")

    # Above sparse data, only a second filled cell tells the header from a title.
    filled_counts = (~cells.is_blank).sum(axis=1)
    is_spanning = (filled_fractions > 0.5) & (
        filled_counts[rows] >= min(2, filled_counts[sample].max())
    )
    above_data = has_number[rows].argmax() - 1
    if above_data >= 0 and _has_row_names(cells, int(rows[above_data])):
        is_spanning[above_data] = True
    rows = rows[is_spanning] if is_spanning.any() else rows

    def has_only_names(index: int) -> bool:
        if index >= len(rows):
            return False
        row = int(rows[index])
        if cells.is_number[row, is_numeric].any():
            return _has_year_names(cells, row, is_numeric, sample)
        return 2 * int(cells.is_text[row, is_numeric].sum()) >= max(int(is_numeric.sum()), 1)

    index = 0
    while has_only_names(index + 1):
        row, next_row = rows[index : index + 2].tolist()
        if next_row <= _extend_over_merged_ranges(row, merged_ranges)[1]:
            return int(row)
        if next_row == row + 1 and not has_only_names(index + 2):
            raise InputError(
                f"Either line {row + 1} or line {row + 2} could be the header. Set header to the "
                "line number of the column names."
            )
        index += 1
    if not (has_only_names(index) or cells.is_text[rows[index], is_numeric].any()):
        raise InputError(
            f"The table starts on line {rows[index] + 1} with no header. Add a row of column "
            "names, or set header to its line number."
        )
    return int(rows[index])


def _has_year_names(cells: Cells, row: int, is_numeric: BoolArray, sample: IndexArray) -> bool:
    """Whether the numbers in `row` are ordered years, above columns that do not hold years."""

    def is_year(values: FloatArray) -> BoolArray:
        return (values >= 1500) & (values <= 2200) & (values == np.floor(values))

    columns = np.flatnonzero(cells.is_number[row] & is_numeric)
    years = cells.values["."][row, columns]
    return bool(
        len(years)
        and is_year(years).all()
        and ((np.diff(years) > 0).all() or (np.diff(years) < 0).all())
        and is_year(cells.values["."][np.ix_(sample[sample != row], columns)]).sum()
        < 0.5 * len(years) * (sample != row).sum()
    )
