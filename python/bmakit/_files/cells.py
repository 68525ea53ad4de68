"""Classifies text cells as blank, missing, number or text, under both decimal marks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, chain
from string import ascii_lowercase
from typing import Any

import numpy as np
import pyarrow as arrow
from numpy.typing import NDArray
from pyarrow import compute

from bmakit._arrays import BoolArray, FloatArray, IndexArray, make_slices
from bmakit._errors import InputError

MISSING_TOKENS = [
    *("", "NA", "N/A", "n/a", "na", "n.a.", "NaN", "nan", "NAN", "null", "NULL", "None", "<NA>"),
    *("#N/A", "#NA", "#DIV/0!", "#NUM!", "#VALUE!", "#REF!", "#NAME?", "#NULL!"),
    *("-", "--", "–", "—", "?", ".", "..", "...", "…", ":"),
    *(f".{letter}" for letter in ascii_lowercase),
]
_PADDING = " \t\r\n\0\xa0\u200b\ufeff"
_NUMERIC_WORDS = arrow.array(
    [
        case(word)
        for word in ("inf", "infinity", "true", "false")
        for case in (str, str.title, str.upper)
    ],
    arrow.large_string(),
)
_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# A superset of the cells that _NORMALIZATION_RULES can turn into numbers.
_FORMATTED_NUMBER = (
    r"(?i)^([-+−–－('$€£¥\s\xa0.,]*[\d０-９][\d０-９.,．，'’\s\xa0\x{202f}\x{2009}]*"
    r"(e[+-]?\d+)?[-)%％$€£¥\s\xa0\x{202f}]*"
    r"|[+\-−]?inf(inity)?|true|false)$"
)
_NORMALIZATION_RULES = [
    (r"^'|[$€£¥]\s*|\s*[$€£¥]", ""),
    (r"^[−–]", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^([\d.,]+)-$", r"-\1"),
    *[(r"(\d)[ '’](\d{3})(\D|$)", r"\1\2\3")] * 3,
    (r"^([^eE]*\d)\s*%$", r"\1e-2"),
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
]
_CELLS_PER_BATCH = 1 << 16
_MAX_PADDING_CELL_COUNT = 100_000_000


@dataclass(frozen=True)
class Cells:
    """A rectangle of trimmed cells, with the numeric value of each."""

    dictionary: Any  # an Arrow array of strings, which need not be distinct
    codes: IndexArray  # each cell's index into `dictionary`
    field_counts: IndexArray  # of each row, before it was padded
    is_blank: BoolArray
    is_missing: BoolArray  # includes blank cells
    values: dict[str, FloatArray]  # by decimal mark; NaN where the cell is not a number

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> Cells:
        """Pad `rows` with blank cells to equal length."""
        batches, lengths = [], list[int]()
        for batch in batched(rows, 64, strict=False):
            text = arrow.array(list(chain.from_iterable(batch)), arrow.large_string())
            batches.append(text.dictionary_encode())
            lengths += map(len, batch)
        dictionary, codes = concatenate_dictionaries(batches)
        del batches
        field_counts = np.array(lengths, int)
        column_count = max(lengths, default=0)
        if len(lengths) * column_count - len(codes) > _MAX_PADDING_CELL_COUNT:
            raise InputError(
                f"Line {field_counts.argmax() + 1} has {column_count:,} fields, far more than the "
                "other lines."
            )
        padded = np.zeros((len(lengths), column_count), codes.dtype, order="F")
        padded[np.arange(column_count) < field_counts[:, None]] = codes
        return cls.from_codes(dictionary, padded, field_counts)

    @classmethod
    def from_codes(cls, dictionary: Any, codes: IndexArray, field_counts: IndexArray) -> Cells:
        """Most reductions are over a few long columns, so `codes` should be column-major."""
        dictionary = compute.utf8_trim(dictionary, _PADDING)
        batches = make_slices(len(dictionary), _CELLS_PER_BATCH)
        classes = zip(*(_classify_cells(dictionary[batch]) for batch in batches), strict=True)
        is_blank, is_missing, point_values, comma_values = (
            _expand(np.concatenate(parts), codes) for parts in classes
        )
        values = {".": point_values, ",": comma_values}
        return cls(dictionary, codes, field_counts, is_blank, is_missing, values)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.is_blank.shape

    @cached_property
    def is_number(self) -> BoolArray:
        return ~(np.isnan(self.values["."]) & np.isnan(self.values[","]))

    @cached_property
    def is_text(self) -> BoolArray:
        return ~(self.is_number | self.is_missing)

    def get_cell(self, row: Any, column: Any) -> str:
        return str(self.dictionary[int(self.codes[row, column])].as_py())

    def get_row(self, row: Any) -> list[str]:
        return list(self.take_text(row, slice(None)).to_pylist())

    def take_text(self, rows: Any, columns: Any) -> Any:
        """Return the cells at this NumPy index, as a flat Arrow array."""
        return self.dictionary.take(np.ravel(self.codes[rows, columns]))

    def match(self, pattern: str, index: Any = ...) -> BoolArray:
        """Return which cells at this NumPy index match `pattern`."""
        codes, is_match = self.codes[index], np.zeros(len(self.dictionary), bool)
        is_match[codes] = True
        is_match[is_match] = match_pattern(self.dictionary.filter(is_match), pattern)
        return _expand(is_match, codes)


def concatenate_dictionaries(arrays: Sequence[Any]) -> tuple[Any, IndexArray]:
    """Join Arrow dictionary arrays, and return the strings and the codes. Code 0 is a blank."""
    dictionaries = [arrow.array([""], arrow.large_string()), *(a.dictionary for a in arrays)]
    offsets = np.cumsum(list(map(len, dictionaries)), dtype=np.int32)
    codes = [np.asarray(a.indices) + offset for a, offset in zip(arrays, offsets, strict=False)]
    return arrow.concat_arrays(dictionaries), np.concatenate([np.empty(0, np.int32), *codes])


def _expand(values: NDArray[Any], codes: IndexArray) -> NDArray[Any]:
    """Return values[codes]. Cells with no numbers share one NaN."""
    if values.dtype == float and np.isnan(values).all():
        return np.broadcast_to(np.nan, codes.shape)
    return values.take(codes.T).T


def match_pattern(text: Any, pattern: str) -> BoolArray:
    return to_mask(compute.match_substring_regex(text, pattern))


def to_mask(array: Any) -> BoolArray:
    return np.asarray(array.fill_null(False).to_numpy(zero_copy_only=False))


def _cast_to_float(text: Any, is_valid: BoolArray) -> FloatArray:
    return np.array(compute.if_else(is_valid, text, "nan").cast(arrow.float64()))


def _classify_cells(text: Any) -> tuple[BoolArray, BoolArray, FloatArray, FloatArray]:
    is_missing = to_mask(compute.is_in(text, arrow.array(MISSING_TOKENS, text.type)))
    # Regular expressions are slow, so first exclude the cells that start with an ASCII letter.
    is_candidate = ~is_missing & (
        ~(to_mask(compute.greater(text, "A")) & to_mask(compute.less(text, "{")))
        | to_mask(compute.is_in(text, _NUMERIC_WORDS))
    )
    is_plain = is_candidate.copy()
    is_plain[is_candidate] = match_pattern(text.filter(is_candidate), _PLAIN_NUMBER)
    point_values = _cast_to_float(text, is_plain)
    point_index, length = np.asarray(compute.find_substring(text, ".")), compute.binary_length(text)
    comma_values = np.where(point_index < 0, point_values, np.nan)
    # Besides formatted numbers, a plain one such as 1.234 can be valid with a decimal comma.
    could_be_grouped = (np.asarray(length) - point_index == 4) & (point_index > 0)
    indices = np.flatnonzero(is_candidate & (~is_plain | could_be_grouped))
    indices = indices[match_pattern(text.take(indices), _FORMATTED_NUMBER)]
    if len(indices):
        normalized = compute.utf8_normalize(text.take(indices), "NFKC")  # full-width digits
        for pattern, replacement in _NORMALIZATION_RULES:
            normalized = compute.replace_substring_regex(normalized, pattern, replacement)
        for values, mark, separator in ((point_values, ".", ","), (comma_values, ",", ".")):
            integer = rf"(\d+|[1-9]\d{{0,2}}([{separator}]\d{{2,3}})*[{separator}]\d{{3}})"
            number = rf"({integer}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
            is_valid = match_pattern(normalized, rf"^[+-]?({number}|(?i:inf|infinity))$")
            ungrouped = compute.replace_substring(normalized, separator, "")
            plain = compute.replace_substring(ungrouped, mark, ".")
            values[indices] = _cast_to_float(plain, is_valid)
    return np.asarray(length) == 0, is_missing, point_values, comma_values
