"""Builds a fit's design and its error model from the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy import sparse
lazy from scipy.sparse.linalg import splu

from bmakit._arrays import FloatArray, IndexArray, invert_indices
from bmakit._covariance.cross_products import (
    MAX_STRATUM_COUNT,
    CrossProducts,
    SparseRows,
    build_cross_products,
    make_row_blocks,
)
from bmakit._covariance.error_model import ErrorModel
from bmakit._covariance.interpolation import VarianceGrid
from bmakit._covariance.nuisance import NuisanceDesign
from bmakit._covariance.sparse_factor import SparseFactor
from bmakit._covariance.structures import (
    Autoregression,
    Structure,
    VarianceComponents,
    compute_sampling_variances,
)
from bmakit._covariance.time_axis import (
    TimeAxis,
    are_whole,
    convert_time,
    find_previous_rows,
    find_time_unit,
)
from bmakit._data.column_statistics import compute_column_statistics, get_weights
from bmakit._data.design import Design, Standardization
from bmakit._data.fixed_effects import ABSORBED_NORM_FRACTION, project_out
from bmakit._data.levels import find_codes, find_levels
from bmakit._data.table import MIN_ROW_COUNT, EncodedData
from bmakit._errors import InputError, format_list
from bmakit._execution.worker_pool import WorkerPool

MAX_RANK = 2048
# Singular values below this, for columns of norm one, are rounding error.
_MIN_SINGULAR_VALUE = 1e-11


def collect_variables(table: EncodedData) -> dict[str, Any]:
    labels = table.fixed_effect_labels
    return dict(table.row_variables) | ({} if labels is None else {"fixed_effects": labels})


def build_error_model(
    table: EncodedData,
    label: str,
    worker_pool: WorkerPool,
    build_design: Callable[[EncodedData], tuple[Design, Standardization]],
) -> tuple[Design, Standardization, ErrorModel]:
    """The design is that of independent errors, with the flat-prior columns projected out."""
    variables, weights = collect_variables(table), get_weights(table)
    has_random = "groups" in variables and "time" not in variables
    structure, operators, strata, last_rows = build_structure(variables, weights)
    nuisance, matrix = NuisanceDesign.fit(variables, weights, has_random)
    row_count = table.row_count - nuisance.flat_rank + 1
    if row_count < MIN_ROW_COUNT:
        raise InputError(
            f"The fixed effects and controls absorb {nuisance.flat_rank - 1:,} degrees of freedom, "
            f"which leaves too few of the {table.row_count:,} rows."
        )
    if label and min(row_count, len(table.names)) > MAX_RANK:
        raise InputError(
            f"covariance={label} supports at most {MAX_RANK:,} columns, or else at most that many "
            f"rows; got {len(table.names):,} and {row_count:,}."
        )
    projector = _Projector(matrix[:, ~nuisance.is_random] if has_random else matrix, weights)
    if has_random:
        _require_between_variation(label, projector, matrix, nuisance)

    origin = np.append(table.values[0], table.response[0])
    values = np.empty((table.row_count, len(origin)))
    with np.errstate(all="ignore"):
        np.subtract(table.values, origin[:-1], out=values[:, :-1])
        values[:, -1] = table.response - origin[-1]
        last_values = None if last_rows is None else values[last_rows]
        coefficients = np.zeros((matrix.shape[1], len(origin)))
        # Controls can be nearly collinear, and a second pass restores the lost digits.
        for _ in range(1 + ("controls" in variables)):
            coefficients[~nuisance.is_random] += projector.project_out(values)
    if nuisance.flat_rank > 1 or not np.isfinite(coefficients).all():
        _require_within_variation(table, values, worker_pool)
    design, standardization = build_design(
        replace(
            table, values=values[:, :-1], response=values[:, -1].copy(), fixed_effect_labels=None
        )
    )
    design = replace(
        design,
        row_count=row_count,
        is_tall=design.is_tall and design.column_count + 1 < row_count,
        is_view=design.is_view and not label,
    )
    means = origin + nuisance.mean_row @ coefficients
    standardization = replace(standardization, means=means[:-1], response_mean=float(means[-1]))
    if label:
        values, loadings, working_loadings = _build_basis(values, design, standardization)
    else:
        # Without a covariance, the nuisance coefficients and the design are final.
        values, loadings, working_loadings = values[:, -1:], *np.zeros((2, 1, len(origin)))
    column_count, grid = matrix.shape[1] + values.shape[1], None
    if "standard_errors" in variables and len(structure.strata) > MAX_STRATUM_COUNT:
        grid = VarianceGrid.create(structure.strata[strata], column_count)
    products: CrossProducts
    if grid:
        structure = replace(structure, strata=grid.variances, stratum_counts=grid.counts)
        products = grid.build_products(weights, matrix, values)
    else:
        products = build_cross_products(operators, strata, matrix, values)
    error_model = ErrorModel(
        label,
        structure,
        nuisance,
        products,
        origin,
        coefficients,
        loadings,
        working_loadings,
        last_values,
        None if last_rows is None else SparseRows.from_matrix(matrix[last_rows]),
    )
    return design, standardization, error_model


def has_controls(table: EncodedData) -> bool:
    return not table.row_variables.keys().isdisjoint({"controls", "trend_time"})


def project_out_nuisance(table: EncodedData, values: FloatArray) -> tuple[FloatArray, int]:
    """Return the residuals of `values` on the flat-prior columns, and the rank beyond the intercept."""
    if not has_controls(table):
        assert table.fixed_effect_labels is not None
        response = np.zeros(len(values))
        effects, within = project_out(
            replace(table, values=values, response=response), table.fixed_effect_labels
        )
        return within.values, effects.absorbed_degrees_of_freedom
    weights = get_weights(table)
    nuisance, matrix = NuisanceDesign.fit(collect_variables(table), weights, has_random=False)
    projector, residuals = _Projector(matrix, weights), np.ascontiguousarray(values - values[0])
    for _ in range(2):
        projector.project_out(residuals)
    return residuals, nuisance.flat_rank - 1


class _Projector:
    def __init__(self, matrix: Any, weights: FloatArray) -> None:
        self._matrix, self._weighted = matrix, (sparse.diags_array(weights) @ matrix).T
        self._factor = SparseFactor(self._weighted @ matrix)

    def project_out(self, values: FloatArray) -> FloatArray:
        """Replace `values` by their residuals, and return the coefficients."""
        coefficients = np.ascontiguousarray(self._factor.solve(self._weighted @ values))
        for block in make_row_blocks(values):
            values[block] -= self._matrix[block] @ coefficients
        return coefficients


def _require_between_variation(
    label: str, projector: _Projector, matrix: Any, nuisance: NuisanceDesign
) -> None:
    effects = np.random.default_rng(0).standard_normal(matrix.shape[1]) * nuisance.is_random
    values = matrix @ effects[:, None]
    projector.project_out(values)
    if np.abs(values).max() > 1e-7:
        return
    if nuisance.is_random.sum() == 1:
        raise InputError(f"covariance={label} needs at least 2 groups, but there is 1.")
    raise InputError(
        f"fixed_effects or controls absorb every intercept of covariance={label}. Omit one of "
        "them, or use AR1 for errors that are correlated over time within a group."
    )


def _require_within_variation(
    table: EncodedData, residuals: FloatArray, worker_pool: WorkerPool
) -> None:
    whole = compute_column_statistics(table, worker_pool)  # raises for values that are not finite
    norms = np.sqrt(np.einsum("i,ij,ij->j", get_weights(table), residuals, residuals))
    thresholds = ABSORBED_NORM_FRACTION * np.append(whole.regressors.norm, whole.response.norm)
    if len(absorbed := table.names.append(pd.Index(["y"]))[norms < thresholds]):
        raise InputError(
            f"The fixed effects and controls leave no variation in {format_list(absorbed)}. Drop it."
        )


def _build_basis(
    values: FloatArray, design: Design, standardization: Standardization
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return a basis Z of `values`, and the loadings that give `values` and the working columns."""
    to_working = sparse.block_diag([standardization.coefficient_map, [[1]]], "csr")
    to_working /= standardization.response_norm
    if design.is_well_conditioned and design.is_tall:
        return values, np.eye(values.shape[1]), to_working.toarray()
    norms = np.append(design.norms, 1)
    working = np.column_stack(
        [design.select_columns(np.arange(len(norms) - 1)).values, design.response]
    )
    _, singular_values, directions = np.linalg.svd(working / norms, full_matrices=False)
    rank = min(int(np.sum(singular_values > _MIN_SINGULAR_VALUE)), design.row_count - 1)
    singular_values, directions = singular_values[:rank, None], directions[:rank]
    working_loadings = singular_values * directions * norms
    basis = values @ (to_working @ (directions / singular_values / norms).T)
    return basis, splu(to_working.T.tocsc()).solve(working_loadings.T).T, working_loadings


def build_structure(
    variables: dict[str, Any], weights: FloatArray
) -> tuple[Structure, list[Any], IndexArray, IndexArray | None]:
    """Also return the operators that give a row's operands, its stratum, and groups' last rows."""
    levels = find_levels(variables["groups"]) if "groups" in variables else None
    weighting = sparse.diags_array(np.sqrt(weights), format="csr")
    if "time" not in variables:
        variances, scale = np.ones(len(weights)), None
        if (errors := variables.get("standard_errors")) is not None:
            largest = np.abs(errors).max() or 1
            scale = float(largest * np.sqrt(np.mean((errors / largest) ** 2)))
            variances = compute_sampling_variances(errors, scale)
        strata, values = pd.factorize(variances)
        return (
            VarianceComponents(levels, values, np.bincount(strata), scale),
            [weighting],
            strata,
            None,
        )

    groups = (
        np.zeros(len(weights), int) if levels is None else find_codes(variables["groups"], levels)
    )
    unit = find_time_unit(variables["time"])
    time = convert_time(variables["time"], unit)
    previous, gaps = find_previous_rows(groups, time)
    if len(repeats := np.flatnonzero(gaps == 0)):
        remedy = "Pass the units as groups." if levels is None else "Keep one row of each."
        raise InputError(
            f"AR1 needs distinct times within a group, but {len(repeats):,} rows repeat one, such as "
            f"{str(variables['time'].iloc[repeats[0]])!r}. {remedy}"
        )
    if not len(later := np.flatnonzero(previous >= 0)):
        raise InputError("AR1 needs a group with at least 2 rows, but every group has 1.")
    axis = TimeAxis.from_gaps(unit, gaps[later])
    strata, periods = pd.factorize(axis.count_periods(gaps))
    is_signed = are_whole(periods) and bool((periods[np.isfinite(periods)] % 2).any())
    last_rows = np.flatnonzero(invert_indices(previous[later], len(time)) < 0)
    last_rows = last_rows[np.argsort(groups[last_rows])]
    structure = Autoregression(
        levels, periods, np.bincount(strata), axis, is_signed, time[last_rows], weights[last_rows]
    )
    lag = sparse.csr_array(
        (np.sqrt(weights[previous[later]]), (later, previous[later])), weighting.shape
    )
    return structure, [weighting - lag, lag], strata, last_rows
