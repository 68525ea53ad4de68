"""Selects the rows that are observations. A row is left out only on evidence."""

import numpy as np

from bmakit._arrays import BoolArray, FloatArray, IndexArray
from bmakit._files.body import Body
from bmakit._files.cells import Cells

_PERIOD = (
    r"(?i)^(\d\d?[./ -]?(\d\d?[./-]|[a-z]{3,9}[ -]?)\d\d(\d\d)?|([a-z]{3,9}|q[1-4])[ -]\d{4}"
    r"|(1[5-9]|2[01])\d\d([./: -]?[hmqw]?\d\d?([./-]?\d\d?)?)?)([ T]\d\d?:.*)?$"
)
_MAX_OUTER_ROW_COUNT = 10


def select_data_rows(body: Body, names: list[str], notes: list[str]) -> IndexArray:
    """Return the rows that are not blank, comments, units, repeated headers or footnotes."""
    cells = body.cells
    is_numeric = cells.is_number.any(axis=0) & np.array([bool(name) for name in names], bool)
    is_numeric[is_numeric] = cells.is_number[:, is_numeric].sum(axis=0) >= cells.is_text[
        :, is_numeric
    ].sum(axis=0)
    has_parsed_number = _find_rows_with_numbers(body.numbers)
    has_number = has_parsed_number | cells.is_number[:, is_numeric].any(axis=1)
    is_blank = ~has_parsed_number & cells.is_blank.all(axis=1)
    is_excluded = _find_repeated_headers(cells, names, ~has_parsed_number & ~is_blank)
    has_number &= ~is_excluded
    first, last = has_number.argmax(), len(has_number) - 1 - has_number[::-1].argmax()
    for row in np.flatnonzero(~has_number & ~is_blank & has_number.any()).tolist():
        texts = [text for text in cells.get_row(row) if text]
        is_comment = texts[0].startswith("#") and not cells.is_missing[row].all()
        is_units = row < first and {*texts} <= {"-", "–"}
        misplaced_count = cells.is_text[row, is_numeric].sum()
        has_all_labels = not is_numeric.all() and cells.is_text[row, ~is_numeric].all()
        # One word in place of a number, in an otherwise complete row, is a typo.
        is_prose = misplaced_count > has_all_labels or (
            len(texts) == 1 and cells.is_text[row].any()
        )
        is_excluded[row] |= is_comment or is_units or (is_prose and not first < row < last)
    rows = np.flatnonzero(~is_blank & ~is_excluded)
    if len(rows) and cells.shape[1] and body.cell_columns[0] == 0:
        is_excluded[_find_undated_rows(cells, rows)] = True
    body.add_note(notes, "Left out as not data", np.flatnonzero(is_excluded))
    return np.flatnonzero(~is_blank & ~is_excluded)


def _find_rows_with_numbers(numbers: FloatArray) -> BoolArray:
    has_number = ~np.isnan(numbers[:, :1]).all(axis=1)
    has_number[~has_number] = ~np.isnan(numbers[~has_number]).all(axis=1)
    return has_number


def _find_repeated_headers(cells: Cells, names: list[str], is_candidate: BoolArray) -> BoolArray:
    is_header = np.zeros(len(is_candidate), bool)
    if any(names):
        column, rows = next(j for j, name in enumerate(names) if name), np.flatnonzero(is_candidate)
        rows = rows[cells.take_text(rows, column).to_numpy(zero_copy_only=False) == names[column]]
        is_header[rows] = [cells.get_row(row) == names for row in rows]
    return is_header


def _find_undated_rows(cells: Cells, rows: IndexArray) -> IndexArray:
    """Return the rows at either end whose label is a word, if the first column holds dates."""
    is_word = cells.is_text[rows, 0]
    is_word[_MAX_OUTER_ROW_COUNT:-_MAX_OUTER_ROW_COUNT] = False
    is_word[is_word] = ~cells.match(r"\d", (rows[is_word], 0))
    is_outer = np.logical_and.accumulate(is_word) | np.logical_and.accumulate(is_word[::-1])[::-1]
    if not 0 < 2 * is_outer.sum() < len(rows):
        return rows[:0]
    sample = rows[~is_outer][:1000]
    is_dated = cells.match(_PERIOD, (sample, 0)).mean() >= 0.9
    # Numbers such as 1850 are years only if they are in order, or repeat as in a panel.
    years = cells.values["."][sample, 0]
    if not np.isnan(years).all():
        is_dated &= np.median(np.abs(np.diff(years))) <= 10
    return rows[is_outer & is_dated]
