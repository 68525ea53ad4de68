"""Finds the columns of a frame that may label groups or time, whether or not a fit uses them."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from bmakit._arrays import AnySeries, IndexArray

# The test of independence reads no more rows, so that its cost is bounded.
MAX_TESTED_ROW_COUNT = 20_000
_MAX_COLUMN_COUNT = 8
_MAX_SCANNED_COLUMN_COUNT = 1000
_GROUP_WORDS = "study|paper|group|cluster|unit|panel|subject|firm|school|state|country|site"
_GROUP_NAME = re.compile(rf"(id_?)?({_GROUP_WORDS})_?(id|no|code)?|(.*[_ .])?id|id[_ .].*", re.I)
_TIME_NAME = re.compile(r"t|time|date|year|yr|quarter|month|week|day|period|wave", re.I)


def is_time_column(name: Hashable, column: AnySeries) -> bool:
    is_date = column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)
    return is_date or bool(_TIME_NAME.fullmatch(str(name)))


def select_structure_columns(
    frame: pd.DataFrame, rows: IndexArray | slice
) -> dict[Hashable, AnySeries]:
    """Return the first rows of text, categorical and date columns, and of those named as labels.

    Index levels count if they have names or dates.
    """
    named, others = [], []
    for index, (name, dtype) in enumerate(frame.dtypes.iloc[:_MAX_SCANNED_COLUMN_COUNT].items()):
        if dtype.kind == "M" or _GROUP_NAME.fullmatch(str(name)) or _TIME_NAME.fullmatch(str(name)):
            named.append(index)
        elif dtype.kind == "O":
            others.append(index)
    first = slice(MAX_TESTED_ROW_COUNT) if isinstance(rows, slice) else rows[:MAX_TESTED_ROW_COUNT]
    columns: dict[Hashable, AnySeries] = {
        "the index" if name is None else name: pd.Series(frame.index[first].get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if name is not None or isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    }
    for index in np.array(named + others, int)[:_MAX_COLUMN_COUNT].tolist():
        column = frame.iloc[first, index]
        if column.dtype != object or all(map(pd.api.types.is_scalar, column)):
            columns[frame.columns[index]] = column
    return columns
