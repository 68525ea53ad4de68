"""Tests residuals for correlation within groups and over time.

Both statistics use ranks and each group's own spread, to tolerate heavy tails and unequal
variances. They are one-sided: positive correlation is what inflates inclusion probabilities.
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bmakit._arrays import AnySeries, FloatArray, IndexArray
from bmakit._covariance.time_axis import convert_time, find_previous_rows, find_time_unit
from bmakit._data.structure_columns import is_time_column
from bmakit._errors import InputError, format_list

FALSE_ALARM_RATE = 0.001  # of all the tests of a fit together
_MIN_GROUP_COUNT = 8
_MIN_PAIR_COUNT = 20
_MAX_TIME_COLUMN_COUNT = 2


@dataclass(frozen=True)
class IndependenceTest:
    description: str
    remedy: str
    correlation: float  # of the residuals' ranks
    z: float

    @property
    def p_value(self) -> float:
        return math.erfc(self.z / math.sqrt(2)) / 2


def _center_ranks(values: FloatArray) -> FloatArray:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse] / len(values) - 0.5


def _compute_pairwise_z(residuals: FloatArray, groups: IndexArray) -> float:
    """The products of a group's pairs have mean zero under independence, whatever the skewness."""
    sums, squares, fourths = (np.bincount(groups, residuals**power) for power in (1, 2, 4))
    variance = max(2 * np.sum(squares**2 - fourths), 1e-300)
    return float(np.sum(sums**2 - squares) / math.sqrt(variance))


def _test_groups(ranks: FloatArray, groups: IndexArray) -> tuple[float, float] | None:
    """Given the magnitudes, (Σe)² / Σe² has mean one in each group. Their sum is about scaled χ²."""
    sizes, sums, squares, fourths = (np.bincount(groups, ranks**power) for power in (0, 1, 2, 4))
    is_used = (sizes > 1) & (squares > 0)
    if (group_count := int(is_used.sum())) < _MIN_GROUP_COUNT:
        return None
    sizes, sums, squares, fourths = (
        sizes[is_used],
        sums[is_used],
        squares[is_used],
        fourths[is_used],
    )
    spread = 2 * np.sum(1 - fourths / squares**2) / (9 * group_count**2) + 1e-300
    # Wilson and Hilferty's cube root is normal.
    z = (np.cbrt(np.mean(sums**2 / squares)) - 1 + spread) / math.sqrt(spread)
    return float(np.sum(sums**2 - squares) / ((sizes - 1) @ squares)), float(z)


def _test_series(
    ranks: FloatArray, groups: IndexArray, time: FloatArray, has_time_effects: bool
) -> tuple[float, float] | None:
    """Compare the lag-one products with their moments under permutation within each group."""
    previous, gaps = find_previous_rows(groups, time)
    sizes = np.bincount(groups)
    if (gaps == 0).any() or np.maximum(sizes - 2, 0).sum() < _MIN_PAIR_COUNT:
        return None
    centered = ranks - (np.bincount(groups, ranks) / np.maximum(sizes, 1))[groups]
    products = np.where(previous >= 0, centered * centered[previous], 0)
    is_used = sizes > 2
    sums, squares, fourths = (
        np.bincount(groups, x)[is_used] for x in (products, centered**2, centered**4)
    )
    n = sizes[is_used].astype(float)
    second_moments = (squares**2 - fourths) / n + (squares**2 - 2 * fourths) / (n * (n - 1))
    variance = np.sum(second_moments - (squares / n) ** 2)
    if has_time_effects:
        variance *= len(n) / max(len(n) - 1, 1)  # they correlate the groups' residuals
    if not variance > 0:
        return None
    excess = np.sum(sums + squares / n)
    return float(excess / squares.sum()), float(excess / math.sqrt(variance))


def _read_times(columns: Mapping[Hashable, AnySeries]) -> dict[Hashable, FloatArray]:
    times = {}
    for name, column in columns.items():
        try:
            values = convert_time(column, find_time_unit(column))
        except InputError:
            continue  # text without an order
        if not np.isnan(values).any():
            times[name] = values
    return dict(list(times.items())[:_MAX_TIME_COLUMN_COUNT])


def _encode_groups(column: AnySeries) -> IndexArray:
    """A row without a label is its own group."""
    codes = pd.factorize(column)[0]
    return np.where(codes >= 0, codes, codes.max() + np.cumsum(codes < 0))


class StructureTests:
    """`columns` may label groups or time. The fit has projected out those of `fixed_effects`."""

    def __init__(
        self, columns: Mapping[Hashable, AnySeries], fixed_effects: Mapping[Hashable, AnySeries]
    ) -> None:
        columns, self._fixed_effects = {**fixed_effects, **columns}, fixed_effects
        codes = {name: _encode_groups(column) for name, column in columns.items()}
        self._groups = {name: x for name, x in codes.items() if 0 < x.max() < len(x) - 1}
        self._times = _read_times({k: v for k, v in columns.items() if is_time_column(k, v)})
        if not self._times and len(fixed_effects) == 2:
            self._times = _read_times(fixed_effects)

    def __bool__(self) -> bool:
        return bool(self._groups or self._times)

    def run(self, residuals: FloatArray) -> Iterator[IndependenceTest]:
        ranks, row_count = _center_ranks(residuals), len(residuals)
        scaled = residuals / (np.abs(residuals).max() or 1)
        for time_name, time in self._times.items():
            over_time, has_effects = f"over {str(time_name)!r}", time_name in self._fixed_effects
            if result := _test_series(ranks, np.zeros(row_count, int), time, False):
                yield IndependenceTest(over_time, f"AR1({str(time_name)!r})", *result)
                continue
            for name, groups in self._groups.items():
                if result := _test_series(ranks, groups, time, has_effects):
                    remedy = f"AR1({str(time_name)!r}, {str(name)!r})"
                    yield IndependenceTest(f"{over_time} within {str(name)!r}", remedy, *result)
        for name, groups in self._groups.items():
            label = repr(str(name))
            if name not in self._fixed_effects:
                if result := _test_groups(ranks, groups):
                    # Skewed errors with unequal variances have unequal medians, which ranks detect.
                    z = min(result[1], _compute_pairwise_z(scaled, groups))
                    yield IndependenceTest(
                        f"within {label}", f"RandomIntercept({label})", result[0], z
                    )
            elif not self._times and (
                result := _test_series(ranks, groups, np.arange(row_count, dtype=float), False)
            ):
                yield IndependenceTest(
                    f"over the rows within {label}", f"AR1(time, {label})", *result
                )


def describe_tests(tests: list[IndependenceTest]) -> list[str]:
    """Return a note for the strongest finding, or else one that lists the tests."""
    if not tests:
        return []
    strongest = max(tests, key=lambda test: test.z)
    p_value = min(strongest.p_value * len(tests), 1)
    if p_value >= FALSE_ALARM_RATE:
        tested = format_list((test.description for test in tests), quoted=False)
        return [f"A test finds no correlation of the errors {tested} (p = {p_value:.2g})."]
    significance = f"p = {p_value:.1g}" if p_value > 1e-9 else "p < 1e-9"
    return [
        f"The errors are not independent: residuals are correlated {strongest.description} "
        f"(rank correlation {strongest.correlation:.2f}, {significance}). Inclusion probabilities "
        f"are then too high, and intervals too narrow. Pass covariance={strongest.remedy}, from "
        "bmakit.covariances."
    ]
