"""The training and test rows of cross-validation."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bmakit._arrays import IndexArray
from bmakit._covariance.time_axis import convert_time, find_time_unit
from bmakit._data.table import MIN_ROW_COUNT, EncodedData
from bmakit._errors import InputError, require_count, require_number

_MAX_SPLIT_COUNT = 100_000


@dataclass(frozen=True)
class Split:
    test: IndexArray
    training: IndexArray | None = None  # None for all other rows

    def get_training_rows(self, row_count: int) -> IndexArray:
        return (
            np.delete(np.arange(row_count), self.test) if self.training is None else self.training
        )


@dataclass(frozen=True)
class SplitPlan:
    splits: list[Split]
    clusters: IndexArray | None  # by row; scores within one are not independent
    notes: tuple[str, ...] = ()


def plan_splits(
    table: EncodedData,
    cv: object,
    folds: int | None,
    splits: int | None,
    test_share: float,
    random: np.random.Generator,
) -> SplitPlan:
    arguments = {"cv": cv, "folds": folds, "splits": splits}
    if len(passed := [name for name, value in arguments.items() if value is not None]) > 1:
        raise InputError(f"Give {' or '.join(passed[:2])}, not both.")
    variables = table.row_variables
    groups = pd.factorize(variables["groups"])[0] if "groups" in variables else None
    if cv is not None:
        plan = SplitPlan(_read_splits(cv, table, groups), groups)
    elif "time" in variables:
        if splits is not None:
            raise InputError(
                "Random splits would not respect the time of covariance=AR1. Pass folds or cv."
            )
        note = "Each fold predicts later periods from all earlier ones."
        plan = SplitPlan(_split_forward(variables["time"], folds), groups, (note,))
    else:
        units = np.arange(table.row_count) if groups is None else groups
        notes = (
            () if groups is None else ("Whole groups are held out, and predicted as new groups.",)
        )
        plan = SplitPlan(_split_units(units, folds, splits, test_share, random), groups, notes)
    for split in plan.splits:
        count = table.row_count - len(split.test) if split.training is None else len(split.training)
        if count < MIN_ROW_COUNT:
            raise InputError(
                f"Holding out {table.row_count - count} of {table.row_count} rows leaves fewer than "
                f"{MIN_ROW_COUNT} to fit."
            )
    return plan


def _split_units(
    units: IndexArray,
    folds: int | None,
    splits: int | None,
    test_share: float,
    random: np.random.Generator,
) -> list[Split]:
    """`units` has each row's code. The rows of a unit are held out together."""
    count = int(units.max()) + 1
    if splits is None:
        folds = require_count("folds", min(10, count) if folds is None else folds, 2, count)
        held_out = np.array_split(random.permutation(count), folds)
    else:
        require_number("test_share", test_share, 0, 1)
        held_out = [
            random.permutation(count)[: math.ceil(test_share * count)]
            for _ in range(require_count("splits", splits, 1, _MAX_SPLIT_COUNT))
        ]
    return [Split(np.flatnonzero(np.isin(units, selected))) for selected in held_out]


def _split_forward(time: Any, folds: int | None) -> list[Split]:
    """The later half of the periods is divided among the folds."""
    _, periods = np.unique(convert_time(time, find_time_unit(time)), return_inverse=True)
    count = int(periods.max()) + 1
    if count < 3:
        raise InputError(
            f"Folds under covariance=AR1 need at least 3 periods, but there are {count}."
        )
    tested = np.arange(count - count // 2, count)
    folds = require_count("folds", min(10, len(tested)) if folds is None else folds, 1, len(tested))
    return [
        Split(np.flatnonzero(np.isin(periods, block)), np.flatnonzero(periods < block[0]))
        for block in np.array_split(tested, folds)
    ]


def _read_splits(cv: Any, table: EncodedData, groups: IndexArray | None) -> list[Split]:
    """Indices refer to the rows as passed, before any was dropped."""
    input_count = (
        table.row_count if table.is_input_row_used is None else len(table.is_input_row_used)
    )
    positions = np.arange(input_count)
    if table.is_input_row_used is not None:
        positions = np.where(table.is_input_row_used, np.cumsum(table.is_input_row_used) - 1, -1)
    if hasattr(cv, "get_n_splits"):
        # A splitter sees only the rows that are used.
        cv, positions = _call_splitter(cv, table, groups), np.arange(table.row_count)
    elif not isinstance(cv, Iterable) or isinstance(cv, str):
        raise InputError(
            f"cv must be a scikit-learn splitter or an iterable of (train, test) row indices, not {cv!r}."
        )
    splits = []
    for index, pair in enumerate(cv):
        require_count("The number of splits in cv", index + 1, 1, _MAX_SPLIT_COUNT)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"Split {index} of cv must be a pair of (train, test) row indices.")
        training, test = (_read_indices(part, positions, index) for part in pair)
        if overlap_count := np.isin(test, training).sum():
            raise InputError(
                f"Split {index} of cv has {overlap_count:,} rows in both train and test."
            )
        splits.append(Split(np.unique(test), training))
    if not any(len(split.test) for split in splits):
        raise InputError("cv has no test rows. An iterator is empty once it has been used.")
    return splits


def _call_splitter(splitter: Any, table: EncodedData, groups: IndexArray | None) -> list[Any]:
    routing = getattr(splitter, "get_metadata_routing", None)
    uses_groups = routing is None or bool(routing().consumes("split", ["groups"]))
    try:
        return list(splitter.split(table.values, table.response, groups if uses_groups else None))
    except ValueError as error:
        raise InputError(
            f"cv={splitter!r} failed: {error} A splitter gets the groups of the covariance; for "
            "others, pass cv=splitter.split(X, groups=labels)."
        ) from error


def _read_indices(part: Any, positions: IndexArray, split_index: int) -> IndexArray:
    indices = np.asarray(part)
    if indices.dtype == bool and indices.shape == positions.shape:
        indices = np.flatnonzero(indices)
    is_integer = indices.ndim == 1 and (indices.dtype.kind in "iu" or not len(indices))
    if not (is_integer and ((indices >= 0) & (indices < len(positions))).all()):
        raise InputError(
            f"Split {split_index} of cv must hold integer row indices from 0 to {len(positions) - 1:,}."
        )
    selected = positions[indices.astype(int)]
    return selected[selected >= 0]
