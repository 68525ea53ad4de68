"""Fast Bayesian variable screening: the thesis's Algorithms 1 and 2."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray
from bmakit._data.arguments import DataArguments
from bmakit._data.collinearity import (
    SINGULAR_VARIANCE_FRACTION,
    find_aliased_columns,
    find_singular_columns,
)
from bmakit._data.column_statistics import compute_column_statistics
from bmakit._data.design import Design, build_design
from bmakit._data.encoding import ColumnEncoding
from bmakit._data.table import EncodedData, read_table
from bmakit._errors import InputError, format_list, require_count, require_instance
from bmakit._execution.worker_pool import WorkerPool
from bmakit._glm.compatibility import choose_family
from bmakit._posterior.report import format_labelled_line
from bmakit._screening.thresholds import BayesFactorThreshold
from bmakit.families import Family
from bmakit.priors import GFamily
from bmakit.tables import format_table

_REASONS = [
    "kept",
    "weak correlation",
    "duplicate",
    "dependent",
    "size limit",
    "weak partial correlation",
]
_KEPT, _WEAK, _DUPLICATE, _DEPENDENT, _SIZE_LIMIT, _WEAK_PARTIAL = range(len(_REASONS))


@dataclass(frozen=True, eq=False, repr=False)
class Screening:
    """The selected columns, and each column's outcome. `fit` accepts it in place of X and y."""

    prior: GFamily
    threshold: float
    table: pd.DataFrame
    """By column: `reason`, `squared_correlation`, `squared_partial_correlation`, `duplicate_of`."""
    squared_correlation_threshold: float
    squared_partial_correlation_threshold: float
    """NaN if Algorithm 2 did not run."""
    selected_data: EncodedData

    @property
    def kept(self) -> list[Hashable]:
        return list(self.selected_data.names)

    def get_fit_data(self) -> EncodedData:
        if not self.kept:
            raise InputError(
                "Screening kept no column, so there is nothing to fit. Lower its threshold."
            )
        note = (
            f"The result is conditional on screening, which kept {len(self.kept):,} of "
            f"{len(self.table):,} columns using the same data. Both priors still count all of them."
        )
        return replace(self.selected_data, notes=(*self.selected_data.notes, note))

    def __repr__(self) -> str:
        counts = self.table["reason"].value_counts(sort=False)
        rows = [[str(reason), f"{count:,}"] for reason, count in counts.items() if count]
        return "\n".join(
            [
                f"Screening of {len(self.table):,} columns at a Bayes factor of {self.threshold:g}",
                format_labelled_line("Prior", repr(self.prior)),
                *format_table(["Outcome", "Columns"], rows),
                format_labelled_line("Kept", format_list(self.kept, 40, quoted=False) or "none"),
                *(format_labelled_line("Note", note) for note in self.selected_data.notes),
            ]
        )


def screen(
    X: object,
    y: object,
    *,
    family: Family | None = None,
    prior: GFamily | None = None,
    threshold: float = 1,
    stages: Literal[1, 2] = 2,
    missing: Literal["raise", "drop"] = "raise",
    threads: int | None = None,
) -> Screening:
    """Drop the columns whose Bayes factor is at most `threshold`.

    Stage 1 tests each column alone, and stage 2 each remaining one given the others. The default prior
    is `G("unit")`; `missing` and `threads` are as in `fit`. The Bayes factors are Gaussian, so a
    response with two values requires family=Gaussian().
    """
    require_count("stages", stages, 1, 2)
    table = read_table(DataArguments(X, y, missing=missing))
    if family is not None:
        require_instance("family", family, Family)
    if not (family := family or choose_family(table)).is_gaussian:
        raise InputError(
            f"screen uses the Bayes factors of a linear model, but the family is {family!r}. Call "
            "fit on all columns, or pass family=families.Gaussian() to screen by correlation."
        )
    encoding = table.schema.encoding
    if not isinstance(encoding, ColumnEncoding) or encoding.levels:
        examples = f" such as {format_list(encoding.levels)}" if encoding.levels else ""
        raise InputError(
            f"Screening tests single columns, not transforms or factors{examples}. Encode them as "
            "columns first."
        )
    row_count, column_count = table.values.shape
    criterion = BayesFactorThreshold(prior, threshold, row_count, column_count)
    first_threshold, second_threshold = criterion.solve_marginal(), math.nan
    squared_partial_correlations = np.full(column_count, np.nan)
    duplicate_of = np.full(column_count, None)

    with WorkerPool(threads) as worker_pool:
        squared_correlations = compute_column_statistics(table, worker_pool).correlation ** 2
        reasons = np.where(squared_correlations > first_threshold, _KEPT, _WEAK)
        candidates = np.flatnonzero(reasons == _KEPT)
        if stages == 2 and len(candidates):
            joint = _JointStage(
                build_design(table.select_columns(candidates), worker_pool)[0], criterion
            )
            reasons[candidates] = joint.reasons
            squared_partial_correlations[candidates] = joint.squared_partial_correlations
            second_threshold = joint.threshold
            is_duplicate = joint.reasons == _DUPLICATE
            duplicate_of[candidates[is_duplicate]] = table.names[
                candidates[joint.first_duplicates[is_duplicate]]
            ]

    by_column = pd.DataFrame(
        {
            "reason": pd.Categorical.from_codes(reasons, pd.Index(_REASONS)),
            "squared_correlation": squared_correlations,
            "squared_partial_correlation": squared_partial_correlations,
            "duplicate_of": duplicate_of,
        },
        index=table.names,
    )
    selected = table.select_columns(np.flatnonzero(reasons == _KEPT))
    return Screening(
        criterion.prior, threshold, by_column, first_threshold, second_threshold, selected
    )


class _JointStage:
    """Algorithm 2, extended to duplicates and to more candidates than rows."""

    def __init__(self, design: Design, criterion: BayesFactorThreshold) -> None:
        self._design, self._criterion = design, criterion
        self.reasons = np.full(design.column_count, _KEPT)
        self.squared_partial_correlations: FloatArray = np.full(design.column_count, np.nan)

        representatives = find_aliased_columns(design).representative
        self.first_duplicates = np.arange(design.column_count)
        np.minimum.at(self.first_duplicates, representatives, np.arange(design.column_count))
        self.first_duplicates = self.first_duplicates[representatives]
        self.reasons[self.first_duplicates != np.arange(design.column_count)] = _DUPLICATE

        if len(self._find_columns(_KEPT)) > design.row_count - 2:
            self.reasons[self._find_columns(_KEPT)] = _SIZE_LIMIT
            self._select_forward(
                _SIZE_LIMIT,
                min(int(design.row_count / math.log(design.row_count)), design.row_count - 2),
            )
        self.threshold = self._drop_weak_columns()
        # Near-duplicates all have weak partial correlations, so readmit the strongest.
        self._select_forward(_WEAK_PARTIAL, design.row_count - 2)

    def _find_columns(self, reason: int) -> IndexArray:
        return np.flatnonzero(self.reasons == reason)

    def _drop_weak_columns(self) -> float:
        while True:
            model = self._find_columns(_KEPT)
            fit = self._design.fit_least_squares(model.tolist())
            singular = model[find_singular_columns(self._design, model.tolist(), fit)]
            if len(singular) == 0:
                break
            weakest = singular[np.argmin(np.abs(self._design.response_cross_products[singular]))]
            self.reasons[weakest] = _DEPENDENT
        if len(model) == 0:
            return math.nan
        rss_increases = fit.coefficients**2 / fit.inverse_diagonal
        self.squared_partial_correlations[model] = rss_increases / (fit.rss + rss_increases)
        threshold = self._criterion.solve_partial(len(model), fit.rss)
        self.reasons[model[self.squared_partial_correlations[model] <= threshold]] = _WEAK_PARTIAL
        return threshold

    def _select_forward(self, reason: int, max_size: int) -> None:
        """Forward selection among the columns dropped for `reason`, while the strongest passes."""
        tableau = _core.Tableau(self._design.core)
        tableau.reset(self._find_columns(_KEPT).tolist())
        remaining = self._find_columns(reason)
        while len(remaining) and len(tableau.model) < max_size:
            pivots = np.maximum(tableau.pivots[remaining], SINGULAR_VARIANCE_FRACTION)
            rss_reductions = tableau.responses[remaining] ** 2 / pivots
            best_column = int(remaining[np.argmax(rss_reductions)])
            if not self._design.core.has_gram_row(best_column):
                # One pass over the data computes the Gram rows of the next candidates too.
                count = min(_core.VECTORS_PER_PASS, len(remaining))
                self._design.core.fetch_gram_rows(
                    remaining[np.argpartition(rss_reductions, -count)[-count:]].tolist()
                )
            remaining = remaining[remaining != best_column]
            if tableau.is_flip_singular(best_column):
                continue
            previous_rss = tableau.rss
            tableau.flip(best_column)
            if not self._criterion.is_exceeded(len(tableau.model), tableau.rss, previous_rss):
                return
            self.reasons[best_column], self.squared_partial_correlations[best_column] = (
                _KEPT,
                1 - tableau.rss / previous_rss,
            )
