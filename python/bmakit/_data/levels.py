"""The levels of factors, and their integer codes."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bmakit._arrays import AnySeries, IndexArray
from bmakit._dates import find_date_formats, parse_dates
from bmakit._errors import InputError, format_list

type Levels = tuple[Hashable, ...]


def _normalize_label(value: object) -> Any:
    """Convert to a string or a number, which can be saved, and which is alike from every source."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value if isinstance(value, Real) else str(value).removesuffix(" 00:00:00")


def find_levels(column: AnySeries) -> Levels:
    """Return the values that occur, in a categorical's order or else sorted."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    labels = dict.fromkeys(map(_normalize_label, pd.factorize(column, is_categorical)[1].tolist()))
    if is_categorical:
        return tuple(labels)
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def find_codes(column: AnySeries, levels: Levels) -> IndexArray:
    """Return each value's index in `levels`, or -1 for a value that is missing or unknown."""
    codes, values = pd.factorize(column)
    indices = {level: index for index, level in enumerate(map(_normalize_label, levels))}
    labels = list(map(_normalize_label, values.tolist()))
    label_codes = [indices.get(label, -1) for label in labels]
    if -1 in label_codes:
        label_codes = _match_dates(labels, levels, label_codes)
    return np.array([*label_codes, -1])[codes]


def _match_dates(labels: list[Any], levels: Levels, codes: list[int]) -> list[int]:
    """Complete `codes` where the labels and the levels are the same dates in different formats.

    Format 1 saved a file's dates as text, and Stata's years as 1 January. A file whose dates fit
    both orders of day and month is read as text.
    """

    def parse(values: Sequence[Any]) -> list[pd.DatetimeIndex]:
        texts = [f"{value}-01-01" if isinstance(value, int) else str(value) for value in values]
        return parse_dates(pd.Index(texts), find_date_formats(texts[0]))

    if not levels or isinstance(levels[0], int):
        return codes
    candidates = {
        tuple(np.where(np.less(codes, 0), level_dates.get_indexer(dates), codes).tolist())
        for level_dates in parse(levels)
        for dates in parse(labels)
        if level_dates.is_unique
    }
    if len(candidates) > 1:
        candidates = {candidate for candidate in candidates if -1 not in candidate}
    return list(candidates.pop()) if len(candidates) == 1 else codes


def encode_levels(column: AnySeries, levels: Levels) -> IndexArray:
    """As `find_codes`, but raise InputError for a value that is missing or unknown."""
    codes, name = find_codes(column, levels), str(column.name)
    if (codes >= 0).all():
        return codes
    if missing_count := column.isna().sum():
        raise InputError(
            f"The data have missing values: {missing_count:,} in {name!r}. Fill them in, or drop "
            "those rows."
        )
    raise InputError(
        f"Column {name!r} has {format_list(find_levels(column[codes < 0]))}, which the fit has "
        f"not seen. Its levels are {format_list(levels)}."
    )
