"""Reads delimited text: decode, sniff the delimiter, parse."""

import csv
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as arrow
lazy import chardet
lazy import clevercsv

from bmakit._arrays import AnySeries
from bmakit._errors import InputError
from bmakit._files.body import Body
from bmakit._files.cells import Cells, concatenate_dictionaries, match_pattern
from bmakit._files.header import HEADER_SEARCH_ROW_COUNT, Header, read_header
from bmakit._files.table import MAX_EXACT_INTEGER, build_table

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_DELIMITERS = ",;\t| "
_SINGLE_COLUMN_DELIMITER = "\x1f"
_BLOCK_BYTES = 1 << 17
_SNIFFED_LINE_COUNT = 30
_SNIFFED_LINE_LENGTH = 1000
# A wide file's header is searched in fewer rows, since the general parser reads those.
_MAX_HEAD_CELL_COUNT = 20_000
_MIN_HEAD_ROW_COUNT = 12


def read_delimited(
    path: Path,
    columns: list[str],
    header: int | None = None,
    decimal: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    encoding = encoding or _detect_encoding(path)
    with path.open(encoding=encoding, newline="") as file:
        delimiter = delimiter or _detect_delimiter(file)
        file.seek(0)
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        rows = _check_quotes(reader, delimiter)
        head_rows, cell_count, body = list(islice(rows, header or 0)), 0, None
        for row_count, row in enumerate(rows, 1):
            head_rows.append(row)
            cell_count += len(row)
            if row_count == HEADER_SEARCH_ROW_COUNT or (
                cell_count > max(_MAX_HEAD_CELL_COUNT, _MIN_HEAD_ROW_COUNT * len(row))
            ):
                break
        if next_rows := list(islice(rows, 1)):
            head_rows += next_rows
            head = Cells.from_rows(head_rows)
            dialect = {"sep": delimiter, "encoding": encoding, "skipinitialspace": True}
            with suppress(InputError):  # the remaining rows may decide the header
                table_header = read_header(head, columns, header)
                mark = decimal or _find_certain_decimal_mark(head, table_header)
                if body := _parse_with_pandas(path, dialect, mark, head, table_header):
                    decimal = mark
        if body is None:
            cells = Cells.from_rows(chain(head_rows, rows))
            table_header = read_header(cells, columns, header)
            body = Body.from_cells(cells, table_header.first_data_row)
    return build_table(table_header, body, decimal, is_comma_delimited=delimiter == ",")


def _detect_encoding(path: Path) -> str:
    with path.open("rb") as file:
        # Plain ASCII is no evidence, and the first other byte can be anywhere in the file.
        blocks = iter(partial(file.read, _BLOCK_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii() or 0 in block), b"")
    result = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding=None)
    if result["encoding"] is None:
        raise InputError(
            f"{path.name!r} is not text in Unicode or Windows-1252. Set encoding, or rename the "
            "file with the extension of its format."
        )
    return result["encoding"]


def _detect_delimiter(lines: Iterator[str]) -> str:
    lines = islice(filter(str.strip, lines), _SNIFFED_LINE_COUNT)
    sample = "\n".join(line[:_SNIFFED_LINE_LENGTH].rstrip("\r\n") for line in lines)
    dialect = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=_DELIMITERS)
    if dialect is None:
        raise InputError("More than one delimiter fits the file. Set delimiter.")
    return dialect.delimiter or _SINGLE_COLUMN_DELIMITER


def _create_unpaired_quote_pattern(delimiter: str) -> str:
    """Match a cell that holds a line break and a delimited number, so parts of several rows."""
    escaped = re.escape(delimiter) if delimiter in "|.*+?^$()[]{}\\" else delimiter
    return rf"{escaped}-?[\d.]+({escaped}[^\r\n]*)?[\r\n]" if delimiter != " " else r"[\r\n]"


def _check_quotes(rows: Any, delimiter: str) -> Iterator[list[str]]:
    pattern, line_count, row_count = re.compile(_create_unpaired_quote_pattern(delimiter)), 0, 0
    message = "Line {} has a double quote that is not closed on that line. Remove or pair it."
    try:
        for row_count, row in enumerate(rows, 1):
            is_multiline, line_count = rows.line_num > line_count + 1, rows.line_num
            if is_multiline and any(map(pattern.search, row)):
                raise InputError(message.format(row_count))
            yield row
    except csv.Error as error:
        raise InputError(f"{message.format(row_count + 1)} ({error})") from error


def _find_certain_decimal_mark(head: Cells, header: Header) -> str | None:
    rows = slice(header.first_data_row, None)
    is_number = head.is_number[rows] & ~head.is_text[rows][1:].any(axis=0)
    marks = [
        mark for mark, values in head.values.items() if not np.isnan(values[rows][is_number]).any()
    ]
    return marks[0] if len(marks) == 1 else None


def _parse_with_pandas(
    path: Path, dialect: dict[str, Any], decimal: str | None, head: Cells, header: Header
) -> Body | None:
    """Parse the columns that are plain numbers in `head` directly to float64, for speed.

    Return None if a later row does not fit `head`. The general parser then gives the same table.
    """
    # While the decimal mark is undecided, a control character restricts these columns to integers.
    mark = decimal or ("." if dialect["sep"] == "," else "\x1e")
    rows = slice(header.first_data_row, None)
    is_plain = head.match(rf"^-?\d{{1,15}}([{mark}]\d*)?([eE][+-]?\d+)?$", rows)
    is_direct = (is_plain | head.is_missing[rows]).all(axis=0)
    # A column that is empty in many rows may hold remarks. In a few rows that is no evidence.
    is_direct &= (is_plain.any(axis=0) | (len(is_plain) < 100)) & list(map(bool, header.names))
    if not is_direct.any() or head.is_number[header.first_data_row - 1].any():
        return None  # a repeated header of years would be read as data
    number_columns, cell_columns = np.flatnonzero(is_direct), np.flatnonzero(~is_direct)
    # pandas pays for each token in each column, so pass only those that are likely to occur.
    tokens = {"", "NA", "NaN", *head.take_text(*np.nonzero(head.is_missing)).unique().to_pylist()}
    # A dtype slows pandas down, so it is set only where inference might not give text.
    is_text = head.is_text[rows].any(axis=0) & ~head.is_number[rows].any(axis=0)
    options: dict[str, Any] = {
        "dtype": dict.fromkeys(np.flatnonzero(~is_direct & ~is_text).tolist(), "str") or None,
        "na_values": dict.fromkeys(number_columns.tolist(), tokens)
        if len(cell_columns)
        else tokens,
    }
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.DtypeWarning):
            frame: pd.DataFrame = pd.read_csv(
                str(path),
                **dialect,
                **options,
                header=None,
                names=range(head.shape[1]),
                skiprows=header.first_data_row,
                skip_blank_lines=False,
                decimal=mark,
                keep_default_na=False,
            )
    except ValueError, pd.errors.DtypeWarning:
        return None
    dtypes, row_count = frame.dtypes.to_numpy(), len(frame)
    if {dtype.kind for dtype in set(dtypes[is_direct])} - {"i", "f"} or not all(
        isinstance(dtype, pd.StringDtype) for dtype in set(dtypes[~is_direct])
    ):
        return None
    numbers = frame.iloc[:, number_columns].to_numpy(float)
    numbers.flags.writeable = True  # it may be a view of `frame`, which has no other user
    # Most sums of squares are small, and they take one fast pass.
    with np.errstate(over="ignore"):
        is_small = np.vecdot(numbers.T, numbers.T) < float(MAX_EXACT_INTEGER) ** 2
    if any((np.abs(numbers[:, j]) >= MAX_EXACT_INTEGER).any() for j in np.flatnonzero(~is_small)):
        return None
    dictionary, codes = concatenate_dictionaries([_encode_text(frame[j]) for j in cell_columns])
    del frame
    has_line_break = any(byte in bytes(dictionary.buffers()[2]) for byte in b"\r\n")
    pattern = _create_unpaired_quote_pattern(dialect["sep"])
    if has_line_break and match_pattern(dictionary, pattern).any():
        return None
    field_counts = np.broadcast_to(head.shape[1], row_count)
    cells = Cells.from_codes(dictionary, codes.reshape(-1, row_count).T, field_counts)
    return Body(cells, cell_columns, header.first_data_row + 1, numbers, number_columns)


def _encode_text(column: AnySeries) -> Any:
    text = arrow.chunked_array(column, arrow.large_string())
    return text.fill_null("").dictionary_encode().combine_chunks()
