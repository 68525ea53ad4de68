"""Turns the command's options into the data arguments of the library's functions."""

import os
import re
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

import bmakit
from bmakit._arrays import as_list
from bmakit._covariance.arguments import ErrorArguments
from bmakit._data.frames import find_name_indices
from bmakit._data.statistics import MAX_REDUCED_COLUMN_COUNT
from bmakit._errors import InputError
from bmakit._files.parquet import is_large_parquet

_INPUT_PATH_OPTIONS = ("file", "fit", "--correlation", "--xtx")
_OUTPUT_PATH_OPTIONS = ("--output", "--save", "--report", "--checkpoint", "--residuals")
_READER_OPTIONS = ("header", "decimal", "delimiter", "sheet", "encoding")
_SEARCH_OPTIONS = ("model_prior", "search", "always", "heredity", "max_size", "seed", "threads")
_ROW_OPTIONS = ("fixed_effects", "weights", "missing", "family", "offset", "trials", "event")


def validate_paths(options: Namespace) -> None:
    """Raise unless all paths differ and each output path is writable."""
    option_by_path: dict[str, str] = {}
    for option in (*_INPUT_PATH_OPTIONS, *_OUTPUT_PATH_OPTIONS):
        if (path := getattr(options, option.removeprefix("--"), None)) is None:
            continue
        real_path = os.path.realpath(path)
        if option_by_path.setdefault(real_path, option) != option:
            raise InputError(
                f"{option}={path!r} would overwrite the path given as {option_by_path[real_path]}."
            )
        is_device = os.path.exists(path) and not os.path.isfile(path)
        is_writable = os.access(path if is_device else os.path.dirname(real_path), os.W_OK)
        if option in _OUTPUT_PATH_OPTIONS and (os.path.isdir(path) or not is_writable):
            raise InputError(
                f"{option}={path!r} is a directory, or its parent directory is missing or not "
                "writable."
            )


def read_file(options: Namespace, required_columns: Iterable[Any]) -> pd.DataFrame:
    reader_options = {name: getattr(options, name) for name in _READER_OPTIONS}
    return bmakit.read(options.file, columns=required_columns, **reader_options)


def find_columns(frame: pd.DataFrame, names: Iterable[str]) -> list[Any]:
    return list(
        frame.columns[find_name_indices(dict.fromkeys(names), frame.columns, "in the file")]
    )


def read_candidates(
    options: Namespace, required_columns: list[str], retained_columns: Iterable[Any] = ()
) -> pd.DataFrame:
    """Read the file, and apply `--exclude` and `--columns`, which keeps both lists of columns."""
    formula_response = re.match(r"\s*(\w+)\s*~", getattr(options, "formula", None) or "")
    frame = read_file(options, [formula_response[1]] if formula_response else required_columns)
    if options.columns:
        frame = frame[find_columns(frame, [*required_columns, *retained_columns, *options.columns])]
    if options.exclude:
        frame = frame.drop(columns=find_columns(frame, options.exclude))
    return frame


def _build_controls(options: Namespace) -> list[Any]:
    trends = [bmakit.Trends(*options.trends)] if options.trends else []
    return [*(options.controls or []), *trends]


def list_error_columns(options: Namespace) -> list[Any]:
    """Return the columns that the covariance and the controls read."""
    errors = ErrorArguments.parse(options.covariance, _build_controls(options))
    return [name for item in errors.row_variables.values() for name in as_list(item.source)]


def build_search_arguments(options: Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `fit` that do not depend on rows."""
    arguments = {name: getattr(options, name) for name in _SEARCH_OPTIONS}
    return arguments | {"groups": options.group, "progress": not options.quiet}


def build_model_arguments(options: Namespace, *, allow_chunks: bool = False) -> dict[str, Any]:
    """Return the keyword arguments that `fit` and `cross_validate` have in common."""
    if options.formula and options.columns:
        raise InputError("--columns cannot be combined with --formula, which names the columns.")
    requires_frame = options.columns or options.exclude or options.factors or options.fixed_effects
    controls, error_columns = _build_controls(options), list_error_columns(options)
    clusters = as_list(getattr(options, "clusters", None))
    data: Any = Path(options.file)
    if (
        requires_frame
        or error_columns
        or not (allow_chunks and is_large_parquet(data, MAX_REDUCED_COLUMN_COUNT))
    ):
        names = (options.response, options.weights, *(options.fixed_effects or []))
        names += (options.offset, options.trials, options.event)
        data = read_candidates(options, [name for name in names if name], error_columns + clusters)
        for name in find_columns(data, options.factors or []):
            data[name] = data[name].convert_dtypes().astype("category")
    arguments = build_search_arguments(options)
    arguments |= {name: getattr(options, name) for name in _ROW_OPTIONS}
    arguments |= {"covariance": options.covariance, "controls": controls}
    if options.formula:
        return arguments | {"X": options.formula, "data": data}
    return arguments | {"X": data, "y": options.response}
