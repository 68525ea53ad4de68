"""Decides whether summary statistics are those of one sample, and adjusts them if they are not."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bmakit._arrays import BoolArray, FloatArray, IndexArray, Labels
from bmakit._errors import format_list
from bmakit._summary_statistics.correlation_matrix import CorrelationMatrix
from bmakit._summary_statistics.factorization import Factorization
from bmakit._summary_statistics.inputs import SummaryInput
from bmakit._summary_statistics.mismatch import (
    WEAK_COLUMN_SHRINKAGE,
    Adjustment,
    MismatchEstimator,
    select_lead_columns,
)
from bmakit._summary_statistics.regression import ForwardSelection
from bmakit._summary_statistics.signs import MIN_NUGGET, SignTest

_MAX_FACTORIZED_COLUMN_COUNT = 2048
# With more columns, a fit from z scores is much faster on the matrix than on its R factor.
_MAX_R_FACTOR_COLUMN_COUNT = 512
# For sparse effects, where the matrix is too large for its definiteness to be checked.
_UNVERIFIED_MAX_SIZE = 100
_MAX_SIGN_ROUND_COUNT = 4
_SIGN_TAIL_PROBABILITY = 0.3  # each flipped sign inflates the residuals of all its neighbours
_MAX_LISTED_COLUMN_COUNT = 1000
# Scaling the correlations by its square makes a dependency that rounding blurred singular again.
_SINGLE_PRECISION_FACTOR = 1 + 2.5e-7


@dataclass(frozen=True, eq=False)
class Summary:
    """What a fit needs of summary statistics. Without a matrix, an R factor stands for rows."""

    effective_row_count: int
    correlations: FloatArray  # with y
    norms: FloatArray  # of [X y]
    r_factor: FloatArray | None  # of the correlations of [X y]
    matrix: CorrelationMatrix | None
    max_size: int | None  # the default limit on free terms
    flipped_columns: Labels
    notes: tuple[str, ...]

    def select_columns(self, columns: IndexArray) -> Summary:
        return replace(
            self,
            correlations=self.correlations[columns],
            norms=self.norms[np.append(columns, -1)],
            matrix=self.matrix and self.matrix.select_columns(columns),
        )


class _Diagnosis:
    def __init__(self, data: SummaryInput, matrix: CorrelationMatrix, is_in_sample: bool) -> None:
        self._data, self.matrix, self._is_in_sample = data, matrix, is_in_sample
        self.factorization = (
            Factorization.compute(matrix, data.correlations)
            if len(matrix) <= _MAX_FACTORIZED_COLUMN_COUNT
            else None
        )

    @cached_property
    def _marginal_estimator(self) -> MismatchEstimator:
        no_leads = ForwardSelection(self.matrix, self._data.correlations)
        return MismatchEstimator(
            self.matrix, self._data.correlations, self._data.row_count, no_leads
        )

    @cached_property
    def estimator(self) -> MismatchEstimator:
        inputs = self.matrix, self._data.correlations, self._data.row_count
        return MismatchEstimator(*inputs, select_lead_columns(*inputs), self._marginal_estimator)

    @property
    def is_verified(self) -> bool:
        """Whether the statistics need no statistical test."""
        if (factorization := self.factorization) is None or not factorization.is_exact:
            return self._is_in_sample and not self._is_impossible
        # Only a sample's own columns fit y exactly when they are as many as its rows.
        is_saturated = factorization.rank == self._data.row_count - 1 and factorization.rss < 1e-8
        return self._is_in_sample or is_saturated

    @property
    def _is_impossible(self) -> bool:
        # A factorisation amplifies the rounding of single precision beyond any fixed tolerance.
        is_indefinite = self.factorization is not None and self.factorization.error > 1e-3
        return self.estimator.is_impossible or (is_indefinite and not self.is_single_precision)

    @property
    def is_single_precision(self) -> bool:
        return self.matrix.values.dtype == np.float32 or self.estimator.negative_variance > 1e-12

    @property
    def is_exact(self) -> bool:
        return self.factorization is not None and self.factorization.is_exact

    @cached_property
    def is_mismatched(self) -> bool:
        if self.is_verified:
            return False
        if self._is_impossible:
            return True
        if (factorization := self.factorization) is None or not factorization.is_exact:
            return self.estimator.is_improbable
        row_count, rank, leads = self._data.row_count, factorization.rank, self.estimator.leads
        residual_count = row_count - 1 - rank
        # A panel with few rows per column understates its small eigenvalues, so that the full model
        # explains far more than the marginal z scores suggest.
        chi_square = residual_count * (leads.rss - factorization.rss) / max(leads.rss, 1e-8)
        is_overfitted = chi_square > (2 * rank + 100) * (1 + self.estimator.effect_variance)
        if is_overfitted and 50 <= rank <= row_count / 10:
            return True
        # Errors that explain most of y almost always make the joint matrix indefinite.
        fits_well = factorization.rss * (row_count - 1) < 0.5 * residual_count
        return not fits_well and self.estimator.is_improbable

    def find_reversed_columns(self, has_reversals: bool) -> tuple[BoolArray, list[int]]:
        # Conditioning on a flipped lead column would spread its error over all columns.
        marginal, inflation, shrinkage = self._marginal_estimator, 1.0, 0.0
        if self.is_mismatched:
            inflation, shrinkage = marginal.estimate_dispersion(_SIGN_TAIL_PROBABILITY)
        if self.estimator.misstates_leads:
            inflation = max(
                inflation, self.estimator.estimate_dispersion(_SIGN_TAIL_PROBABILITY)[0]
            )
        z, nugget = marginal.z / np.sqrt(inflation), 10 * shrinkage
        # With an inaccurate matrix, the sign of a small z score is not predictable.
        min_z = 2 if nugget > MIN_NUGGET else 0
        test = SignTest(self.matrix, z, nugget, self.estimator.leads.selected)
        return test.find_reversed_columns(marginal.contrasts, min_z, not has_reversals)


def build_summary(data: SummaryInput, is_in_sample: bool) -> Summary:
    """With `is_in_sample`, only statistics that no sample can have are adjusted."""
    diagnosis = _Diagnosis(data, data.matrix, is_in_sample)
    is_reversed, suspects = np.zeros(len(data.names), bool), list[int]()
    for _ in range(_MAX_SIGN_ROUND_COUNT):
        if diagnosis.is_verified:
            break
        is_changed, suspects = diagnosis.find_reversed_columns(bool(is_reversed.any()))
        if not is_changed.any():
            break
        is_reversed ^= is_changed
        diagnosis = _Diagnosis(data, data.matrix.rescale(1.0 - 2 * is_reversed), is_in_sample)

    notes = _describe_signs(data.names[is_reversed], data.names[suspects])
    row_count, correlations, r_factor, max_size = data.row_count, data.correlations, None, None
    matrix: CorrelationMatrix | None = diagnosis.matrix
    # Where some signs are flipped, others may be too, in columns whose z scores are too small to tell.
    if diagnosis.is_mismatched or (is_reversed.any() and not diagnosis.is_exact):
        adjustment = diagnosis.estimator.estimate_adjustment(diagnosis.is_mismatched)
        matrix, correlations = adjustment.apply(diagnosis.matrix, correlations)
        row_count = max(round(row_count / adjustment.variance_inflation), min(row_count, 10))
        max_size = adjustment.max_size if adjustment.max_size < len(data.names) else None
        if diagnosis.is_mismatched:
            notes.append(_describe_adjustment(adjustment, data.names, row_count))
    elif diagnosis.factorization and diagnosis.is_exact:
        if is_in_sample or len(data.names) <= _MAX_R_FACTOR_COLUMN_COUNT:
            matrix, r_factor = None, diagnosis.factorization.compute_r_factor()
    else:
        if diagnosis.is_single_precision:
            matrix = diagnosis.matrix.rescale(np.full(len(data.names), _SINGLE_PRECISION_FACTOR))
        is_sparse = diagnosis.estimator.effect_variance < 1
        if is_sparse and not is_in_sample and len(data.names) > _UNVERIFIED_MAX_SIZE:
            max_size = _UNVERIFIED_MAX_SIZE
    return Summary(
        row_count,
        correlations,
        data.standard_deviations * np.sqrt(row_count - 1),
        r_factor,
        matrix,
        max_size,
        data.names[is_reversed],
        tuple(notes),
    )


def _describe_signs(reversed_columns: Labels, suspects: Labels) -> list[str]:
    notes = []
    if len(reversed_columns):
        notes.append(
            f"The sign of {format_list(reversed_columns, _MAX_LISTED_COLUMN_COUNT)} is flipped "
            "relative to the correlation matrix, so its correlations were negated. Check the "
            "allele coding."
        )
    if len(suspects):
        notes.append(
            f"A flipped sign would explain {format_list(suspects)} about as well as an effect "
            "does. Nothing was changed; check the allele coding."
        )
    return notes


def _describe_adjustment(adjustment: Adjustment, names: Labels, row_count: int) -> str:
    shrinkage = adjustment.shrinkage
    outlier_count = np.sum(shrinkage > max(shrinkage.min(), WEAK_COLUMN_SHRINKAGE) + 0.05)
    outliers = np.argsort(-shrinkage, kind="stable")[:outlier_count]
    cause = (
        "The correlation matrix does not match the associations with y, as when it is rounded or "
        "from another sample."
    )
    if adjustment.max_size == 1:
        return f"{cause} It cannot separate effects, so only the strongest is mapped."
    return (
        f"{cause} Its correlations were shrunk by at least {shrinkage.min():.2%}"
        + (f", and most for {format_list(names[outliers], 5)}" if len(outliers) else "")
        + f". The effective row count is {row_count:,}."
    )
