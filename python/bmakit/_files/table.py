"""Converts a header and the rows below it to a data frame of numbers, dates and text."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as arrow
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]
from pyarrow import compute

from bmakit._arrays import BoolArray, IndexArray
from bmakit._dates import find_date_formats, parse_dates
from bmakit._errors import InputError, format_list
from bmakit._files.body import Body
from bmakit._files.cells import Cells, to_mask
from bmakit._files.header import Header
from bmakit._files.rows import select_data_rows
from bmakit._files.summary_rows import remove_summary_rows

MAX_EXACT_INTEGER = 2**53
_TEXT_DTYPE = pd.StringDtype("pyarrow", np.nan)
_EUROSTAT_FLAG = r"^(:|-?[\d.,]+) (?:[bcdefipu][bcdefimprsuz]{0,2}|[mnrsz])$"


def build_table(
    header: Header, body: Body, decimal: str | None, *, is_comma_delimited: bool = False
) -> pd.DataFrame:
    notes = list(header.notes)
    names = [header.names[column] for column in body.cell_columns]
    body = replace(body, cells=_remove_eurostat_flags(body.cells, header, notes))
    cells, rows = body.cells, select_data_rows(body, names, notes)
    if len(rows) == 0:
        raise InputError(
            f"There are no data rows below the header on line {header.first_data_row}."
        )
    is_named = _select_columns(header, body, rows, notes)
    # Summary rows can have a label in a numeric column, so the decimal mark is decided first.
    selection = _convert_to_slice(rows)
    is_numeric = is_named & cells.is_number.any(axis=0)
    text_counts, number_counts = (
        mask[:, is_numeric][selection].sum(axis=0) for mask in (cells.is_text, cells.is_number)
    )
    is_numeric[is_numeric] = text_counts < number_counts
    values = cells.values[_find_decimal_mark(body, rows, is_numeric, decimal, is_comma_delimited)]
    rows = remove_summary_rows(body, rows, values, notes)

    selection = _convert_to_slice(rows)
    is_numeric = is_named & ~cells.is_text[selection].any(axis=0)
    arrays = _convert_text_columns(cells, selection, np.flatnonzero(is_named & ~is_numeric))
    is_large = (np.abs(values[:, is_numeric]) >= MAX_EXACT_INTEGER).any(axis=0)
    for column in np.flatnonzero(is_numeric)[is_large]:
        # As float64, distinct identifiers would become equal.
        is_missing = cells.is_missing[rows, column]
        if (cells.match(r"^-?\d{1,18}$", (rows, column)) | is_missing).all():
            text = compute.if_else(is_missing, None, cells.take_text(rows, column))
            arrays[column], is_numeric[column] = pd.array(text.to_pylist(), "Int64"), False

    positions = np.cumsum([bool(name) for name in header.names]) - 1
    cell_positions = positions[body.cell_columns]
    blocks = [
        (body.numbers[selection].T, positions[body.number_columns]),
        (values[selection][:, is_numeric].T, cell_positions[is_numeric]),
        *((array, cell_positions[[column]]) for column, array in arrays.items()),
    ]
    frame = create_dataframe_from_blocks(
        [block for block in blocks if len(block[1])],
        pd.RangeIndex(len(rows)),
        pd.Index([name for name in header.names if name]),
    )
    frame.attrs["notes"] = notes
    return frame


def _convert_to_slice(rows: IndexArray) -> IndexArray | slice:
    """A slice selects consecutive rows without a copy."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows


def _remove_eurostat_flags(cells: Cells, header: Header, notes: list[str]) -> Cells:
    """Read "1.5 p" as 1.5, but only with evidence of Eurostat's format: elsewhere it is a unit."""
    has_time_axis = any("\\time" in name.lower() for name in header.names[:20])
    if not (has_time_axis or to_mask(compute.equal(cells.dictionary, ":")).any()):
        return cells
    if flag_count := cells.match(_EUROSTAT_FLAG).sum():
        notes.append(f"Left out: Eurostat's flags, such as p or e, on {flag_count:,} values.")
        text = compute.replace_substring_regex(cells.dictionary, _EUROSTAT_FLAG, r"\1")
        return Cells.from_codes(text, cells.codes, cells.field_counts)
    return cells


def _select_columns(header: Header, body: Body, rows: IndexArray, notes: list[str]) -> BoolArray:
    """Return which columns of `body.cells` have a name. Raise if a row overflows the header."""
    cells = body.cells
    is_named = np.array([bool(header.names[column]) for column in body.cell_columns], bool)
    unnamed = np.flatnonzero(~is_named)
    unnamed = unnamed[~cells.is_blank[np.ix_(rows, unnamed)].all(axis=0)]
    named_count = max((index + 1 for index, name in enumerate(header.names) if name), default=0)
    for column in unnamed[body.cell_columns[unnamed] >= named_count]:
        is_filled = ~cells.is_blank[rows, column]
        is_overflow = is_filled & (cells.field_counts[rows] > header.field_count)
        if body.cell_columns[column] == named_count and is_filled.mean() < 0.5:
            is_overflow |= cells.is_number[rows, column]
        if is_overflow.any():
            raise InputError(
                f"{body.describe_cell(rows[is_overflow.argmax()], column)} is in column "
                f"{body.cell_columns[column] + 1}, which has no name. Name the column, or remove "
                "the extra delimiter on that line."
            )
    if len(unnamed):
        numbers = format_list(body.cell_columns[unnamed] + 1, quoted=False)
        notes.append(f"Left out for having no name: column {numbers}.")
    return is_named


def _find_decimal_mark(
    body: Body,
    rows: IndexArray,
    is_numeric: BoolArray,
    decimal: str | None,
    is_comma_delimited: bool,
) -> str:
    """Return the one decimal mark under which every number in the numeric columns is valid."""
    if not is_numeric.any():
        return decimal or "."
    cells = body.cells
    is_number = np.zeros(cells.shape, bool)
    is_number[rows] = cells.is_number[rows] & is_numeric
    is_invalid = {mark: is_number & np.isnan(values) for mark, values in cells.values.items()}

    def describe_first(mask: BoolArray) -> str:
        return body.describe_cell(*divmod(int(mask.argmax()), cells.shape[1]))

    marks = [mark for mark in decimal or ".," if not is_invalid[mark].any()]
    if decimal and not marks:
        raise InputError(f"{describe_first(is_invalid[decimal])} is invalid with {decimal=}.")
    if not marks:
        raise InputError(
            f"The file mixes decimal marks: {describe_first(is_invalid[','])} has a point, but "
            f"{describe_first(is_invalid['.'])} has a comma. Use one throughout."
        )
    if len(marks) == 2:
        is_ambiguous = is_number & (cells.values["."] != cells.values[","])
        if is_comma_delimited:  # there, a point is a decimal point
            is_ambiguous[is_ambiguous] = cells.match(",", is_ambiguous)
        if is_ambiguous.any():
            raise InputError(
                f"{describe_first(is_ambiguous)} could have a decimal mark or a thousands "
                "separator, and no other number in the file decides it. Set decimal."
            )
    return marks[0]


def _convert_text_columns(
    cells: Cells, rows: IndexArray | slice, columns: IndexArray
) -> dict[Any, Any]:
    """Return a pandas array of dates or of strings for each of `columns`."""
    if len(columns) == 0:
        return {}
    is_missing, codes = cells.is_missing[:, columns][rows], cells.codes[:, columns][rows]
    if is_missing.any():

        def match(pattern: str) -> BoolArray:
            return cells.match(pattern, np.s_[:, columns])[rows]

        # Three missing-value tokens are also common levels. NA is Namibia or North America.
        is_level = match("^NA$") & (match("^[A-Z]{2}$") | is_missing).all(axis=0)
        is_level |= match("^-$") & match(r"^\+$").any(axis=0)
        is_level |= match("^None$") & ~match(r"^-?\d").any(axis=0)
        is_missing &= ~is_level
    dictionary, arrays = compute.utf8_normalize(cells.dictionary, "NFC"), {}
    for column, column_codes, mask in zip(columns, codes.T, is_missing.T, strict=True):
        indices = arrow.array(column_codes, mask=mask if mask.any() else None)
        dates = _parse_dates(dictionary, indices, dictionary[column_codes[mask.argmin()]].as_py())
        arrays[column] = pd.array(dictionary.take(indices), _TEXT_DTYPE) if dates is None else dates
    return arrays


def _parse_dates(dictionary: Any, indices: Any, first_value: str) -> Any:
    """Return None unless the whole column has exactly one reading as dates."""
    if not (formats := find_date_formats(first_value)):
        return None
    encoded = indices.dictionary_encode()
    readings = parse_dates(pd.Index(dictionary.take(encoded.dictionary).to_pandas()), formats)
    if not readings or not readings[0].equals(readings[-1]):
        return None
    has_offset = re.search(r":.*[Z+-]", first_value)
    dates = (readings[0] if has_offset else readings[0].tz_localize(None)).array
    return dates.take(np.asarray(encoded.indices.fill_null(-1)), allow_fill=True).reshape(1, -1)
