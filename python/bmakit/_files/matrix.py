"""Reads a square matrix, such as one of correlations."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bmakit._files import translate_read_errors
from bmakit._files.read import read


def read_matrix(path: str | os.PathLike[str]) -> Any:
    """Return an array for a .npy file, which is memory-mapped, or for text with only numbers.

    Any other file is a table with a header, and perhaps a first column of labels.
    """
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    with translate_read_errors(path):
        if suffixes[-1:] == [".npy"]:
            return np.load(path, mmap_mode="r")
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            values = np.loadtxt(Path(path), delimiter="," if ".csv" in suffixes else None, ndmin=2)
            if values.shape[0] != values.shape[1] + 1:  # or else its header is numeric
                return values
    frame = read(path)
    return frame.set_index(frame.columns[0]) if frame.shape[1] == len(frame) + 1 else frame
