"""Chooses the reader for a path."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from typing import IO, Any, Literal
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zipfile
lazy from compression import zstd

import pandas as pd

from bmakit._arrays import as_list
from bmakit._errors import InputError, format_list, require_choice, require_count
from bmakit._files import translate_read_errors
from bmakit._files.parquet import PARQUET_SUFFIXES, read_parquet
lazy from bmakit._files.delimited import read_delimited
lazy from bmakit._files.statistical import read_statistical
lazy from bmakit._files.workbook import read_workbook

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_STATISTICAL_SUFFIXES = (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt")
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": lambda path: gzip.open(path),  # noqa: SIM115
    ".bz2": lambda path: bz2.open(path),  # noqa: SIM115
    ".xz": lambda path: lzma.open(path),  # noqa: SIM115
    ".zst": lambda path: zstd.open(path),
    ".zip": lambda path: _open_zip_member(path),
}


def read(
    path: str | os.PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    header: int | None = None,
    decimal: Literal[".", ","] | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table from delimited text, a workbook, or a Stata, SPSS, SAS or Parquet file.

    `attrs["notes"]` lists what was left out. An ambiguous file raises an `InputError` that names
    the argument to set.

    Args:
        columns: Names that the table must have, used to find its header and its sheet.
        header: The line number of the header, from 1.
        decimal: The decimal mark.
        delimiter: The character between the fields of a text file.
        sheet: The name of a workbook's sheet.
        encoding: The encoding of a file that is neither Unicode nor Windows-1252.
    """
    if decimal is not None:
        require_choice("decimal", decimal, ".", ",")
    if delimiter is not None and not (isinstance(delimiter, str) and len(delimiter) == 1):
        raise InputError(f"delimiter must be one character, not {delimiter!r}.")
    header = None if header is None else require_count("header", header, 1)
    options: dict[str, Any] = {
        "header": header,
        "decimal": decimal,
        "delimiter": delimiter,
        "sheet": sheet,
        "encoding": encoding,
    }
    with translate_read_errors(path), _extract_to_regular_file(Path(path)) as source:
        reader = _get_reader(source, has_delimiter=delimiter is not None)
        parameters = signature(reader).parameters
        for name, value in options.items():
            if value is not None and name not in parameters:
                raise InputError(f"{name} does not apply to the format of {source.name!r}.")
        if source.suffix.lower() == ".tsv":
            options["delimiter"] = delimiter or "\t"
        options["columns"] = [str(name) for name in as_list(columns)]
        frame = reader(source, **{name: options[name] for name in options.keys() & parameters})
    frame.attrs.setdefault("notes", [])
    return frame


def _get_reader(path: Path, *, has_delimiter: bool) -> Callable[..., pd.DataFrame]:
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES or path.is_dir():
        return read_parquet
    if suffix in _WORKBOOK_SUFFIXES:
        return read_workbook
    if suffix in _STATISTICAL_SUFFIXES:
        return read_statistical
    if suffix in ("", *_TEXT_SUFFIXES) or has_delimiter:
        return read_delimited
    suffixes = (*_TEXT_SUFFIXES, *_WORKBOOK_SUFFIXES, *_STATISTICAL_SUFFIXES, *PARQUET_SUFFIXES)
    raise InputError(
        f"{path.name!r} has an unknown format. The known formats are {' '.join(suffixes)}, also "
        f"compressed as {' '.join(_DECOMPRESSORS)}, and directories of Parquet files. To read it "
        "as delimited text, set delimiter."
    )


@contextmanager
def _extract_to_regular_file(path: Path) -> Iterator[Path]:
    """Copy a compressed file or a pipe to a temporary file, since the readers need to seek."""
    decompress = _DECOMPRESSORS.get(path.suffix.lower())
    if path.is_dir() or (path.is_file() and decompress is None):
        yield path
        return
    with (decompress or (lambda path: path.open("rb")))(path) as stream:
        is_zip = path.suffix.lower() == ".zip"
        name = Path(stream.name).name if is_zip else path.stem if decompress else path.name
        with tempfile.TemporaryDirectory() as directory:
            with Path(directory, name).open("wb") as file:
                shutil.copyfileobj(stream, file)
            yield Path(directory, name)


def _open_zip_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        # macOS adds "._" files, and the World Bank adds "Metadata_" tables.
        names = [
            member.filename
            for member in archive.infolist()
            if not member.is_dir() and not Path(member.filename).name.startswith((".", "Metadata_"))
        ]
        if len(names) != 1:
            raise InputError(
                f"{path.name!r} must contain one file, but has {format_list(names) or 'none'}. "
                "Extract the table first."
            )
        return archive.open(names[0])
