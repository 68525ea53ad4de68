"""Finds columns that are linear functions of one another, or that fit the response exactly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bmakit import _core
from bmakit._arrays import BoolArray, FloatArray, IndexArray
from bmakit._data.design import Design
from bmakit._data.gram_design import GramDesign
from bmakit._errors import InputError, format_list

SINGULAR_VARIANCE_FRACTION = 1 / _core.SINGULAR_INFLATION
# A fraction of variance this small is rounding error.
ROUNDING_VARIANCE_FRACTION = 1e-20
_ROUNDING_GRAM_FRACTION = 1e-14  # the same, where it is computed from a Gram matrix


@dataclass(frozen=True)
class AliasedColumns:
    """Sets of proportional columns. Each has its set's representative, and a sign against it."""

    representative: IndexArray
    sign: FloatArray

    @property
    def is_aliased(self) -> BoolArray:
        return np.bincount(self.representative)[self.representative] > 1

    def average_within_groups(self, values: FloatArray) -> FloatArray:
        """Replace each column's value by its set's average, along the last axis."""
        aliased_columns = np.flatnonzero(self.is_aliased)
        if len(aliased_columns) == 0:
            return values
        _, sets, counts = np.unique(
            self.representative[aliased_columns], return_inverse=True, return_counts=True
        )
        totals = np.zeros((*values.shape[:-1], len(counts)))
        np.add.at(totals.T, sets, values[..., aliased_columns].T)
        averaged = values.copy()
        averaged[..., aliased_columns] = (totals / counts)[..., sets]
        return averaged


def find_aliased_columns(
    design: Design, max_residual_fraction: float = SINGULAR_VARIANCE_FRACTION
) -> AliasedColumns:
    """Find columns that leave less than this fraction of each other's variance unexplained."""
    aliased = AliasedColumns(np.arange(design.column_count), np.ones(design.column_count))
    if design.is_well_conditioned:
        return aliased
    if isinstance(design, GramDesign):
        _link_by_neighbours(design, max_residual_fraction, aliased)
    else:
        _link_by_projections(design, max_residual_fraction, aliased)
    while (aliased.representative[aliased.representative] != aliased.representative).any():
        aliased.sign[:] *= aliased.sign[aliased.representative]
        aliased.representative[:] = aliased.representative[aliased.representative]
    return aliased


def _link_by_neighbours(
    design: GramDesign, max_residual_fraction: float, aliased: AliasedColumns
) -> None:
    columns = np.arange(design.column_count)[:, None]
    neighbours = np.hstack([columns, np.where(design.neighbours < 0, columns, design.neighbours)])
    correlations = design.matrix.get_entries(neighbours, columns)
    is_aliased = 1 - correlations**2 < max(max_residual_fraction, _ROUNDING_GRAM_FRACTION)
    first = np.where(is_aliased, neighbours, columns).argmin(axis=1, keepdims=True)
    aliased.representative[:] = np.take_along_axis(neighbours, first, axis=1)[:, 0]
    aliased.sign[:] = np.sign(np.take_along_axis(correlations, first, axis=1)[:, 0])


def _link_by_projections(
    design: Design, max_residual_fraction: float, aliased: AliasedColumns
) -> None:
    norms = design.norms
    # Aliased columns have nearly equal random projections, so sorting makes them adjacent.
    directions = np.random.default_rng(0).standard_normal(
        (_core.VECTORS_PER_PASS, len(design.values))
    )
    signatures = np.abs(design.core.multiply(directions)[:4] / norms)
    tolerance = 8 * np.sqrt(max_residual_fraction)
    order = np.argsort(signatures[0])
    signatures = signatures[:, order]
    unmatched = np.arange(design.column_count)
    for distance in range(1, design.column_count):
        unmatched = unmatched[unmatched >= distance]
        differences = np.abs(signatures[:, unmatched] - signatures[:, unmatched - distance])
        is_pending = differences[0] < tolerance
        for index in np.flatnonzero((differences < tolerance).all(axis=0)):
            column, other = order[unmatched[index]], order[unmatched[index] - distance]
            first, second = (design.core.gather_columns([column, other]) / norms[[column, other]]).T
            sign = np.sign(first @ second)
            if np.sum((first - sign * second) ** 2) < max_residual_fraction:
                aliased.representative[column], aliased.sign[column] = other, sign
                is_pending[index] = False
        unmatched = unmatched[is_pending]
        if len(unmatched) == 0:
            break


def find_exchangeable_columns(
    design: Design, near_aliased: AliasedColumns, compute_keys: Callable[[], FloatArray]
) -> AliasedColumns | None:
    """Find the aliased columns that both priors treat alike, whose posteriors are equal.

    The model prior does so for columns whose `compute_keys()` are equal.
    """
    if not near_aliased.is_aliased.any():
        return None
    aliased = find_aliased_columns(design, ROUNDING_VARIANCE_FRACTION)
    keys = [aliased.representative, np.log(design.norms).round(9), compute_keys()]
    representatives = pd.Series(np.arange(design.column_count)).groupby(keys).transform("first")
    return AliasedColumns(representatives.to_numpy(), aliased.sign)


def find_singular_columns(design: Design, model: list[int], fit: _core.ModelFit) -> BoolArray:
    inflation: FloatArray = fit.inverse_diagonal * design.norms[model] ** 2
    return ~(inflation <= _core.SINGULAR_INFLATION)


def find_dependent_columns(design: Design, aliased: AliasedColumns) -> BoolArray:
    """Return those singular in the full model or, if the design is not tall, the aliased ones."""
    if design.is_well_conditioned or not design.is_tall:
        return aliased.is_aliased
    return find_singular_columns(
        design, list(range(design.column_count)), design.fit_least_squares()
    )


def require_inexact_fit(design: Design, model: list[int], prior: object) -> None:
    if design.is_well_conditioned:
        return
    fit = design.fit_least_squares(model)
    if fit.rss < ROUNDING_VARIANCE_FRACTION:
        is_used = np.abs(fit.coefficients) * design.norms[model] > 1e-8
        raise InputError(
            f"y is an exact linear function of {format_list(design.names[model][is_used])}, and an exact "
            f"fit has no finite evidence under {prior!r}. Drop one of these columns, or use the "
            "default prior."
        )
