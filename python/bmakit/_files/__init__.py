"""Reads tables from files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from bmakit._errors import InputError


@contextmanager
def translate_read_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # each library has its own exceptions for a corrupt file
        reason = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise InputError(f"Cannot read {os.fspath(path)!r}: {reason}") from error
