"""Converts numbers and dates to the periods in which an autoregression counts its gaps."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from bmakit._arrays import AnySeries, FloatArray, IndexArray
from bmakit._data.frames import NUMERIC_KINDS
from bmakit._errors import InputError

type TimeUnit = Literal["number", "day", "month"]

# Whole numbers with gaps up to this are periods already, such as the years of a five-yearly panel.
_MAX_LITERAL_GAP = 12
_GAP_TOLERANCE = 1e-6


def _as_plain(column: AnySeries) -> AnySeries:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(column.dtype.categories.dtype)
    return column.infer_objects()


def _as_dates(column: AnySeries) -> pd.DatetimeIndex:
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.DatetimeIndex(column.dt.to_timestamp())
    try:
        dates = pd.DatetimeIndex(pd.to_datetime(column, format="ISO8601"))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{str(column.name)!r} must hold numbers, dates or ISO 8601 text; its first value is "
            f"{column.iloc[0]!r}."
        ) from error
    # Daily data follow the local calendar, whose days are not all 24 hours long.
    is_daily = dates.tz is None or dates.is_normalized
    return dates.tz_localize(None) if is_daily else dates.tz_convert(None)


def find_time_unit(column: AnySeries) -> TimeUnit:
    column = _as_plain(column)
    if column.dtype.kind in NUMERIC_KINDS:
        return "number"
    dates = _as_dates(column).unique()
    is_monthly = dates.is_normalized and (dates.day.nunique() == 1 or dates.is_month_end.all())
    return "month" if is_monthly else "day"


def convert_time(column: AnySeries, unit: TimeUnit) -> FloatArray:
    column, name = _as_plain(column), str(column.name)
    if (column.dtype.kind in NUMERIC_KINDS) != (unit == "number"):
        expected = "numbers" if unit == "number" else "dates"
        raise InputError(f"{name!r} must hold {expected}, as in the fit; got {column.dtype}.")
    if unit == "number":
        values = column.to_numpy(float)
        if infinite_count := np.isinf(values).sum():
            raise InputError(f"{name!r} must be finite, but {infinite_count:,} values are not.")
        return values
    dates = _as_dates(column)
    if unit == "month":
        return np.asarray(12 * dates.year + dates.month, float)
    return np.asarray((dates - pd.Timestamp(0)) / pd.Timedelta(days=1), float)


def find_previous_rows(groups: IndexArray, time: FloatArray) -> tuple[IndexArray, FloatArray]:
    """Return each row's predecessor in its group and the gap to it, or -1 and infinity."""
    order = np.lexsort([time, groups])
    has_previous = np.diff(groups[order]) == 0
    previous = np.full(len(order), -1)
    previous[order[1:][has_previous]] = order[:-1][has_previous]
    return previous, np.where(previous >= 0, time - time[previous], np.inf)


def _round_gaps(gaps: FloatArray) -> FloatArray:
    rounded = np.round(gaps)
    return np.where(np.isclose(gaps, rounded, _GAP_TOLERANCE, 0), rounded, gaps)


def are_whole(gaps: FloatArray) -> bool:
    return bool((_round_gaps(gaps) == np.round(gaps)).all())


@dataclass(frozen=True)
class TimeAxis:
    unit: TimeUnit
    period: float  # in that unit

    @classmethod
    def from_gaps(cls, unit: TimeUnit, gaps: FloatArray) -> TimeAxis:
        """`gaps` are finite and positive."""
        shortest = float(gaps.min())
        if unit == "number" and shortest <= _MAX_LITERAL_GAP and are_whole(gaps):
            return cls(unit, 1)
        return cls(unit, shortest if are_whole(gaps / shortest) else float(np.median(gaps)))

    def count_periods(self, gaps: FloatArray) -> FloatArray:
        return _round_gaps(gaps / self.period)

    def describe_period(self) -> str:
        unit = "time unit" if self.unit == "number" else self.unit
        return f"{self.period:.4g} {unit}{'' if self.period == 1 else 's'}"
