"""The sparse columns that are in every model: intercept, fixed effects, controls, random intercepts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy import sparse

from bmakit._arrays import AnySeries, BoolArray, FloatArray, IndexArray
from bmakit._covariance.arguments import get_trend_variable_names
from bmakit._covariance.sparse_factor import SparseFactor, find_independent_columns
from bmakit._covariance.time_axis import TimeUnit, convert_time, find_time_unit
from bmakit._data.frames import NUMERIC_KINDS
from bmakit._data.levels import Levels, encode_levels, find_codes, find_levels
from bmakit._errors import InputError

# The columns outside the largest grouping can fill in to a dense matrix.
MAX_CROSSED_COLUMN_COUNT = 3000

# The name of a row variable, and the index of a column in it.
type Source = tuple[str, int]
type Variables = Mapping[str, Any]


def _get_column(variables: Variables, source: Source) -> AnySeries:
    name, index = source
    values = variables[name]
    return values.iloc[:, index] if isinstance(values, pd.DataFrame) else values


@dataclass(frozen=True, eq=False)
class ColumnBlock:
    """A column for each level. Each row has one entry: its centred value, or else 1."""

    labels: Source | None  # None for a single level
    levels: Levels
    values: Source | None
    unit: TimeUnit
    centers: FloatArray  # by level
    is_random: bool

    @classmethod
    def fit(
        cls,
        variables: Variables,
        row_count: int,
        labels: Source | None = None,
        values: Source | None = None,
        is_random: bool = False,
    ) -> ColumnBlock:
        levels = find_levels(_get_column(variables, labels)) if labels else (0,)
        unit = find_time_unit(_get_column(variables, values)) if values else "number"
        block = cls(labels, levels, values, unit, np.zeros(len(levels)), is_random)
        if values:
            codes, entries = block.encode(variables, row_count)
            block.centers[:] = np.bincount(codes, entries) / np.bincount(codes)
        return block

    def find_codes(self, variables: Variables, row_count: int) -> IndexArray:
        if self.labels is None:
            return np.zeros(row_count, int)
        if self.labels[0] not in variables:
            return np.full(row_count, -1)
        return find_codes(_get_column(variables, self.labels), self.levels)

    def encode(self, variables: Variables, row_count: int) -> tuple[IndexArray, FloatArray]:
        """Return each row's level and entry. Only a random intercept allows unknown levels."""
        if self.labels and not self.is_random:
            codes = encode_levels(_get_column(variables, self.labels), self.levels)
        else:
            codes = self.find_codes(variables, row_count)
        if self.values is None:
            return np.maximum(codes, 0), (codes >= 0).astype(float)
        return codes, convert_time(_get_column(variables, self.values), self.unit) - self.centers[
            codes
        ]


def _build_matrix(blocks: Sequence[ColumnBlock], variables: Variables, row_count: int) -> Any:
    offsets = np.cumsum([0, *(len(block.levels) for block in blocks)])
    shape = row_count, len(blocks)
    indices, entries = np.empty(shape, np.int32), np.empty(shape)
    for index, block in enumerate(blocks):
        codes, entries[:, index] = block.encode(variables, row_count)
        indices[:, index] = offsets[index] + codes
    row_offsets = np.arange(0, entries.size + 1, len(blocks))
    return sparse.csr_array(
        (entries.ravel(), indices.ravel(), row_offsets), (row_count, offsets[-1])
    )


def _fit_blocks(variables: Variables, row_count: int, has_random: bool) -> list[ColumnBlock]:
    sources: list[tuple[Source | None, Source | None]] = []
    if "fixed_effects" in variables:
        sources += [
            (("fixed_effects", j), None) for j in range(variables["fixed_effects"].shape[1])
        ]
    trend_names = map(get_trend_variable_names, count())
    for time, groups in takewhile(lambda names: names[0] in variables, trend_names):
        sources += [((groups, 0), None), ((groups, 0), (time, 0))]
    if "controls" in variables:
        for j, dtype in enumerate(variables["controls"].dtypes):
            is_continuous = dtype.kind in NUMERIC_KINDS or dtype.kind == "M"
            sources.append((None, ("controls", j)) if is_continuous else (("controls", j), None))
    if not any(values is None for _, values in sources):
        sources.insert(0, (None, None))
    blocks = [ColumnBlock.fit(variables, row_count, *source) for source in sources]
    if has_random:
        blocks.append(ColumnBlock.fit(variables, row_count, ("groups", 0), is_random=True))
    # Eliminating the largest grouping first causes the least fill-in.
    blocks.sort(key=lambda block: -len(block.levels))
    crossed_count = sum(len(block.levels) for block in blocks if block.levels != blocks[0].levels)
    if crossed_count > MAX_CROSSED_COLUMN_COUNT:
        raise InputError(
            f"With covariance or controls, at most {MAX_CROSSED_COLUMN_COUNT:,} fixed effects, "
            f"controls and groups can lie outside the largest grouping; got {crossed_count:,}."
        )
    return blocks


@dataclass(frozen=True, eq=False)
class NuisanceDesign:
    """Redundant flat-prior columns are omitted. The last two fields refer to the others."""

    blocks: tuple[ColumnBlock, ...]
    is_retained: BoolArray
    null_direction: FloatArray  # a random vector that is orthogonal to every identified row
    is_random: BoolArray
    mean_row: FloatArray  # of the flat-prior columns

    @classmethod
    def fit(
        cls, variables: Variables, weights: FloatArray, has_random: bool
    ) -> tuple[NuisanceDesign, Any]:
        """Also return the matrix of the fitted rows."""
        blocks = _fit_blocks(variables, len(weights), has_random)
        matrix = _build_matrix(blocks, variables, len(weights))
        is_random = np.repeat([b.is_random for b in blocks], [len(b.levels) for b in blocks])
        is_retained, null_direction = np.ones(len(is_random), bool), np.zeros(len(is_random))
        if sum(not block.is_random for block in blocks) > 1:
            flat = matrix[:, ~is_random]
            gram = (flat.T @ flat).tocsr()
            is_retained[~is_random] = is_independent = find_independent_columns(gram)
            direction = (
                np.random.default_rng(0).uniform(1, 2, len(is_independent)) * ~is_independent
            )
            direction /= np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
            factor = SparseFactor(gram[is_independent][:, is_independent])
            direction[is_independent] = -factor.solve((gram @ direction)[is_independent])
            null_direction[~is_random] = direction
            matrix = matrix[:, is_retained]
        is_random = is_random[is_retained]
        mean_row = (weights @ matrix) / weights.sum() * ~is_random
        return cls(tuple(blocks), is_retained, null_direction, is_random, mean_row), matrix

    @property
    def flat_rank(self) -> int:
        return int(np.sum(~self.is_random))

    @property
    def required_variables(self) -> list[str]:
        """The row variables without which a new row cannot be predicted."""
        sources = [s for b in self.blocks if not b.is_random for s in (b.labels, b.values) if s]
        return list(dict.fromkeys(name for name, _ in sources))

    def _is_identified(self, matrix: Any) -> BoolArray:
        scale = abs(matrix) @ np.abs(self.null_direction) + 1e-3 * np.abs(self.null_direction).max()
        return np.abs(matrix @ self.null_direction) <= 1e-6 * scale

    def find_predictable_rows(self, variables: Variables, row_count: int) -> IndexArray:
        """Find the rows whose flat-prior part the fitted rows identify."""
        codes = [b.find_codes(variables, row_count) for b in self.blocks if not b.is_random]
        rows = np.flatnonzero(np.min(codes, axis=0) >= 0)
        selected = {name: values.take(rows, axis=0) for name, values in variables.items()}
        return rows[self._is_identified(_build_matrix(self.blocks, selected, len(rows)))]

    def encode(self, variables: Variables, row_count: int) -> Any:
        for name in self.required_variables:
            sources = [s for b in self.blocks for s in (b.labels, b.values) if s and s[0] == name]
            expected, actual = max(sources)[1] + 1, (*variables[name].shape, 1)[1]
            if actual != expected:
                raise InputError(
                    f"The fit has {expected} columns of {name}; new rows have {actual}."
                )
        matrix = _build_matrix(self.blocks, variables, row_count)
        if unidentified_count := np.sum(~self._is_identified(matrix)):
            raise InputError(
                f"{unidentified_count:,} new rows have a combination of fixed effects and controls "
                "that the rows of the fit do not identify."
            )
        return matrix[:, self.is_retained]
