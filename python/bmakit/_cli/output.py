"""Writes a command's result to standard output and to files, and defines the exit codes."""

import json
import math
import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import pandas as pd

from bmakit import tables
from bmakit._posterior.posterior import Posterior
from bmakit._storage.atomic import open_atomic


class ExitCode(IntEnum):
    SUCCESS = 0
    INVALID_INPUT = 2
    NOT_CONVERGED = 3
    OUTPUT_FAILED = 4
    INTERRUPTED = 130


@dataclass(frozen=True)
class CommandResult:
    table: pd.DataFrame
    notes: Sequence[str] = ()
    json_fields: Mapping[str, Any] = field(default_factory=dict)
    formatters: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    """By `--format`. A formatter's text replaces `table`, and includes `notes` unless it is CSV."""
    converged: bool = True


def print_to_stderr(message: str) -> None:
    if sys.stderr is not None:  # with file=None, print writes to standard output
        print(message, file=sys.stderr)


def print_to_stdout(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError as error:
        # Otherwise the interpreter's final flush fails again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def write_text(path: str, text: str) -> None:
    with open_atomic(path) as file:
        file.write(f"{text}\n".encode(errors="backslashreplace"))


def try_write(options: Namespace, destination: str, write: Callable[[], None]) -> bool:
    """Call `write`. Report any exception and return False, so that later outputs are written."""
    try:
        write()
    except Exception as error:
        print_to_stderr(f"bmakit {options.command}: {destination} failed: {error}")
        return False
    return True


def write_result(options: Namespace, result: CommandResult) -> ExitCode:
    """Write to `--output`; if that is absent or fails, to standard output."""
    text = _format_result(result, options.format).rstrip("\n")
    if options.format == "csv" or options.format not in ("json", *result.formatters):
        for note in result.notes:
            print_to_stderr(f"Note: {tables.escape_control_characters(note)}")
    if options.output and try_write(options, "--output", lambda: write_text(options.output, text)):
        is_written = True
    else:
        is_printed = try_write(options, "standard output", lambda: print_to_stdout(text))
        is_written = is_printed and not options.output
    if not is_written:
        return ExitCode.OUTPUT_FAILED
    return ExitCode.SUCCESS if result.converged else ExitCode.NOT_CONVERGED


def save_recovery_file(post: Posterior) -> str | None:
    """Save in the working directory, or else in the temporary one. Return None if both fail."""
    for directory in (os.curdir, None):
        with suppress(Exception):
            descriptor, path = tempfile.mkstemp(".bma", "bmakit-recovery-", directory)
            os.close(descriptor)
            try:
                post.save(path)
            except BaseException:
                os.remove(path)
                raise
            return path
    return None


def _format_result(result: CommandResult, output_format: Any) -> str:
    if output_format in result.formatters:
        return result.formatters[output_format]()
    if output_format != "json":
        return tables.render(result.table, output_format)
    records = result.table.reset_index(allow_duplicates=True).to_dict("records")
    document = {**result.json_fields, "notes": result.notes, "table": records}
    return json.dumps(_replace_nonfinite(document), indent=1, default=str)


def _replace_nonfinite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON cannot represent, with None."""
    match value:
        case dict():
            return {key: _replace_nonfinite(item) for key, item in value.items()}
        case list() | tuple():
            return [_replace_nonfinite(item) for item in value]
        case float() if not math.isfinite(value):
            return None
    return value
