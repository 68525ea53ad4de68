"""The table in the core's working units, reduced to its R factor where it is tall."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from scipy import sparse

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, Labels, PickleFieldsMixin
from bmakit._data.column_statistics import compute_column_statistics, get_weights
from bmakit._data.fixed_effects import ABSORBED_NORM_FRACTION, FixedEffects, project_out
from bmakit._data.frames import make_column_blocks
from bmakit._data.sparse_matrix import create_matrix_view
from bmakit._data.statistics import MAX_REDUCED_COLUMN_COUNT, Statistics, reduce_table
from bmakit._data.table import MIN_ROW_COUNT, EncodedData
from bmakit._data.term_basis import TermBasis, compute_orthogonal_bases
from bmakit._data.terms import Terms
from bmakit._errors import InputError, format_list
from bmakit._execution.interrupts import call_interruptibly
from bmakit._execution.worker_pool import WorkerPool

_MAX_UNSTANDARDIZED_NORM = 1e30
_MAX_COPIED_VALUE_COUNT = 1 << 23
# Beyond this, a search needs too few of the Gram matrix's rows to justify computing all of them.
_MAX_GRAM_COLUMN_COUNT = 512
# With few rows, one symmetric product is still cheaper than those rows and the mode search's own.
_MAX_SHORT_GRAM_COLUMN_COUNT, _MAX_SHORT_GRAM_PRODUCT_COUNT = 1024, 1e9


@dataclass(frozen=True, eq=False)
class Standardization:
    """In working units y has norm one, and column j is the centred column over `scales[j]`."""

    means: FloatArray
    centered_norms: FloatArray  # the norms of the centred columns
    scales: FloatArray
    response_mean: float
    response_norm: float
    total_weight: float
    fixed_effects: FixedEffects | None = None
    # With it, `scales` and `coefficient_scales` apply to the basis columns, not to the user's.
    term_basis: TermBasis | None = None

    @property
    def coefficient_scales(self) -> FloatArray:
        return self.response_norm / self.scales

    @property
    def coefficient_map(self) -> Any:
        """The sparse matrix that maps working coefficients to those of the user's columns."""
        scales = sparse.diags_array(self.coefficient_scales, format="csr")
        return scales if self.term_basis is None else self.term_basis.matrix @ scales


@dataclass(frozen=True, eq=False)
class Design(PickleFieldsMixin):
    """The working columns are row_scales · (values - origin - mean_shift) · column_scales."""

    names: Labels
    row_count: int  # less those that fixed effects absorb
    values: NDArray[Any]
    origin: FloatArray
    mean_shift: FloatArray
    column_scales: FloatArray
    row_scales: FloatArray
    response: FloatArray
    response_norm: float  # in the user's units
    norms: FloatArray
    response_cross_products: FloatArray  # with the response
    stores_gram: bool
    is_tall: bool = False  # the full model leaves degrees of freedom, and is quick to fit
    is_well_conditioned: bool = False  # known to be, y included
    is_view: bool = False  # `values` are too large to have been copied

    @classmethod
    def from_columns(
        cls,
        names: Labels,
        row_count: int,
        values: FloatArray,
        response: FloatArray,
        response_norm: float,
    ) -> Design:
        zeros, ones = np.zeros(len(names)), np.ones(len(names))
        norms = np.sqrt(np.einsum("ij,ij->j", values, values))
        return cls(
            names,
            row_count,
            values,
            zeros,
            zeros,
            ones,
            np.ones(len(values)),
            response,
            response_norm,
            norms,
            np.einsum("i,ij->j", response, values),
            len(names) <= MAX_REDUCED_COLUMN_COUNT,
        )

    @cached_property
    def core(self) -> _core.Design:
        centring = _core.Centring(self.origin, self.mean_shift, self.column_scales, self.row_scales)
        create = partial(
            _core.Design,
            create_matrix_view(self.values),
            centring,
            self.response,
            self.norms**2,
            self.response_cross_products,
            self.stores_gram,
        )
        return call_interruptibly(create, self.stores_gram * self.values.size * self.column_count)

    @property
    def column_count(self) -> int:
        return len(self.names)

    def select_columns(self, columns: IndexArray) -> Design:
        """The result has a copy of the data."""
        values = self.core.gather_columns(columns.tolist())
        return Design.from_columns(
            self.names[columns], self.row_count, values, self.response, self.response_norm
        )

    def compute_correlations(self, column: int, others: IndexArray) -> FloatArray:
        """The design must be a result of `select_columns`."""
        products: FloatArray = self.values[:, column] @ self.values[:, others]
        return products / (self.norms[column] * self.norms[others])

    def compute_rss(self, coefficients: FloatArray) -> float:
        residuals, columns = self.response.copy(), np.flatnonzero(coefficients)
        for block in make_column_blocks(len(residuals), len(columns)):
            residuals -= (
                self.core.gather_columns(columns[block].tolist()) @ coefficients[columns[block]]
            )
        return float(residuals @ residuals)

    def fit_least_squares(self, model: list[int] | None = None) -> _core.ModelFit:
        model = list(range(self.column_count)) if model is None else model
        return call_interruptibly(
            partial(_core.ModelFit, self.core, model), len(self.values) * len(model) ** 2
        )


def build_design(
    data: EncodedData | Statistics,
    worker_pool: WorkerPool,
    standardize: bool = True,
    orthogonalize_terms: bool = False,
) -> tuple[Design, Standardization]:
    """`orthogonalize_terms` makes a ridge prior invariant to origins and base levels."""
    if isinstance(data, Statistics):
        design, standardization = _build_from_statistics(
            data, data.effective_row_count, standardize
        )
    elif data.fixed_effect_labels is None:
        design, standardization = _build_from_table(
            data, len(data.response), worker_pool, standardize
        )
    else:
        design, standardization = _build_within_effects(
            data, data.fixed_effect_labels, worker_pool, standardize
        )
    if orthogonalize_terms:
        design, standardization = _orthogonalize_terms(
            design, standardization, data.schema.terms, standardize
        )
    if not standardize:
        require_moderate_scales(design)
    return design, standardization


def require_moderate_scales(design: Design) -> None:
    log_norms = np.log(np.append(design.norms, design.response_norm))
    if (is_extreme := np.abs(log_norms) > np.log(_MAX_UNSTANDARDIZED_NORM)).any():
        raise InputError(
            "With standardize=False, data must vary on a scale within 1e±30. Change the units of "
            f"{format_list(design.names.append(pd.Index(['y']))[is_extreme])}."
        )


def _orthogonalize_terms(
    design: Design, standardization: Standardization, terms: Terms, standardize: bool
) -> tuple[Design, Standardization]:
    def read_columns(columns: list[int]) -> FloatArray:
        values = np.empty((len(design.values), len(columns)), order="F")
        for block in make_column_blocks(*values.shape):
            values[:, block] = design.core.gather_columns(columns[block])
        return values

    bases = list(compute_orthogonal_bases(terms, read_columns, standardization.means, standardize))
    if not bases:
        return design, standardization
    values, scales = read_columns(list(range(design.column_count))), standardization.scales
    matrix_entries, is_unchanged = [], np.ones(design.column_count, bool)
    for columns, basis, sources, transform in bases:
        values[:, columns], is_unchanged[columns] = basis, False
        i, j = np.nonzero(transform)
        rows, targets = np.array(sources)[i], np.array(columns)[j]
        matrix_entries.append((rows, targets, transform[i, j] * scales[targets] / scales[rows]))
    unchanged = np.flatnonzero(is_unchanged)
    matrix_entries.append((unchanged, unchanged, np.ones(len(unchanged))))
    orthogonal = Design.from_columns(
        design.names, design.row_count, values, design.response, design.response_norm
    )
    flags = ("stores_gram", "is_tall", "is_well_conditioned", "is_view")
    return replace(orthogonal, **{flag: getattr(design, flag) for flag in flags}), replace(
        standardization,
        term_basis=TermBasis(*map(np.concatenate, zip(*matrix_entries, strict=True))),
    )


def _should_store_gram(table: EncodedData) -> bool:
    row_count, column_count = table.values.shape
    if len(table.schema.terms) < column_count:
        return column_count <= MAX_REDUCED_COLUMN_COUNT
    is_short = row_count * column_count**2 <= _MAX_SHORT_GRAM_PRODUCT_COUNT
    return column_count <= (_MAX_SHORT_GRAM_COLUMN_COUNT if is_short else _MAX_GRAM_COLUMN_COUNT)


def _build_from_table(
    table: EncodedData, row_count: int, worker_pool: WorkerPool, standardize: bool
) -> tuple[Design, Standardization]:
    column_count = table.values.shape[1]
    if column_count + 1 < row_count and column_count <= MAX_REDUCED_COLUMN_COUNT:
        statistics = reduce_table(table, worker_pool)
        if not statistics.column_moments.is_usable(statistics.total_weight).all():
            compute_column_statistics(table, worker_pool)  # raises, with the cause
        return _build_from_statistics(statistics, row_count, standardize)

    column_statistics, weights = compute_column_statistics(table, worker_pool), get_weights(table)
    moments, response = column_statistics.regressors, column_statistics.response
    scales = moments.norm if standardize else np.ones(column_count)
    norms, is_view = moments.norm / scales, table.values.size > _MAX_COPIED_VALUE_COUNT
    values = table.values if is_view else table.values.copy("K")
    standardization = Standardization(
        moments.mean,
        moments.norm,
        scales,
        float(response.mean[0]),
        float(response.norm[0]),
        float(weights.sum()),
    )
    design = Design(
        table.names,
        row_count,
        values,
        moments.origin,
        moments.mean_shift,
        1 / scales,
        np.sqrt(weights),
        column_statistics.unit_response,
        standardization.response_norm,
        norms,
        column_statistics.correlation * norms,
        stores_gram=_should_store_gram(table),
        is_view=is_view,
    )
    return design, standardization


def standardize_statistics(statistics: Statistics, standardize: bool) -> Standardization:
    names, moments = statistics.schema.terms.columns, statistics.column_moments
    usable = moments.is_usable(statistics.total_weight)
    if not usable.all():
        raise InputError(
            f"{format_list(names.append(pd.Index(['y']))[~usable])} is constant, or varies on a scale "
            "beyond 1e±140."
        )
    scales = moments.norm[:-1] if standardize else np.ones(len(names))
    return Standardization(
        moments.mean[:-1],
        moments.norm[:-1],
        scales,
        float(moments.mean[-1]),
        float(moments.norm[-1]),
        float(statistics.total_weight),
    )


def _build_from_statistics(
    statistics: Statistics, row_count: int, standardize: bool
) -> tuple[Design, Standardization]:
    names, r_factor = statistics.schema.terms.columns, statistics.r_factor
    standardization = standardize_statistics(statistics, standardize)
    norms = np.append(standardization.centered_norms, standardization.response_norm)
    design = Design.from_columns(
        names,
        row_count,
        r_factor[:, :-1] / standardization.scales,
        r_factor[:, -1] / standardization.response_norm,
        standardization.response_norm,
    )
    return replace(
        design,
        is_tall=len(names) + 1 < row_count,
        is_well_conditioned=call_interruptibly(
            partial(_core.is_well_conditioned, r_factor / norms), len(names) ** 3
        ),
    ), standardization


def _build_within_effects(
    table: EncodedData, labels: pd.DataFrame, worker_pool: WorkerPool, standardize: bool
) -> tuple[Design, Standardization]:
    whole = compute_column_statistics(table, worker_pool)
    effects, within = project_out(table, labels)
    row_count = len(table.response) - effects.absorbed_degrees_of_freedom
    if row_count < MIN_ROW_COUNT:
        raise InputError(
            f"The fixed effects absorb {effects.absorbed_degrees_of_freedom:,} degrees of "
            f"freedom, which leaves too few of the {table.row_count:,} rows."
        )
    weights = get_weights(table)
    residual_sums = np.append(
        np.einsum("i,ij,ij->j", weights, within.values, within.values), weights @ within.response**2
    )
    is_absorbed = np.sqrt(residual_sums) < ABSORBED_NORM_FRACTION * np.append(
        whole.regressors.norm, whole.response.norm
    )
    if is_absorbed.any():
        raise InputError(
            "The fixed effects leave no variation in "
            f"{format_list(table.names.append(pd.Index(['y']))[is_absorbed])}. Drop it."
        )
    design, standardization = _build_from_table(within, row_count, worker_pool, standardize)
    return design, replace(
        standardization,
        means=whole.regressors.mean,
        response_mean=float(whole.response.mean[0]),
        fixed_effects=effects,
    )
