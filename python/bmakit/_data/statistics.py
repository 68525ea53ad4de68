"""Sufficient statistics of any number of rows, which merge without loss of precision."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, make_slices
from bmakit._data.column_statistics import ColumnMoments
from bmakit._data.encoding import ColumnEncoding
from bmakit._data.rows import DroppedRows
from bmakit._data.schema import Schema
from bmakit._data.table import EncodedData
from bmakit._data.term_basis import Dependency, find_redundant_columns
from bmakit._errors import InputError, require_flag
from bmakit._execution.interrupts import call_interruptibly
from bmakit._execution.worker_pool import WorkerPool
from bmakit._summary_statistics.inputs import SummaryInput, read_cross_products, read_z_scores
from bmakit._summary_statistics.summary import Summary, build_summary

MAX_REDUCED_COLUMN_COUNT = 2048
_BLOCK_VALUE_COUNT = 1 << 20
# With more columns, core calls run on a worker thread, so that the caller can handle Ctrl-C.
_MAX_SHORT_TASK_COLUMN_COUNT = 512


@dataclass(frozen=True, eq=False, repr=False)
class Statistics:
    """The sufficient statistics of some rows, which `fit` accepts. Add two to pool their rows."""

    rows: int
    schema: Schema
    total_weight: float
    origin: FloatArray  # this and the next two are of [X y]
    mean_shift: FloatArray
    r_factor: FloatArray  # R, with R'R the cross-products about the mean
    notes: tuple[str, ...] = ()
    dropped_rows: DroppedRows = field(default_factory=DroppedRows)
    summary: Summary | None = None  # if it has a matrix, `r_factor` has no rows

    @classmethod
    def from_cross_products(
        cls,
        xtx: object,
        xty: object,
        yty: float,
        row_count: int,
        *,
        x_means: object = None,
        y_mean: float = 0,
    ) -> Statistics:
        """From X'X, X'y and y'y, all about the means. Pandas labels name and align the columns.

        Without the means, the intercept is zero and new rows must be centred. Cross-products that
        no sample can have are adjusted as in `from_z_scores`.
        """
        data = read_cross_products(xtx, xty, yty, row_count, x_means, y_mean)
        return cls._from_summary_input(data, is_in_sample=True)

    @classmethod
    def from_z_scores(
        cls, z: object, correlation: object, row_count: int, *, in_sample: bool = False
    ) -> Statistics:
        """From single-column t statistics. Coefficients are in SDs of y per SD of the column.

        Flipped signs are corrected, and a matrix that does not match `z` is adjusted. `notes`
        reports both.

        Args:
            z: A vector. If it and `correlation` have labels, its own select the columns.
            correlation: Of the columns. Beyond 2,896 columns it is read in place, so it can be
                memory-mapped, and must not be modified before the fit.
            row_count: The sample size of `z`.
            in_sample: Whether `correlation` is known to be from the same rows. Then only
                statistics that no sample can have are adjusted.
        """
        require_flag("in_sample", in_sample)
        return cls._from_summary_input(read_z_scores(z, correlation, row_count), in_sample)

    @classmethod
    def _from_summary_input(cls, data: SummaryInput, is_in_sample: bool) -> Statistics:
        summary = build_summary(data, is_in_sample)
        encoding = ColumnEncoding(data.names, data.names, {})
        r_factor = np.empty((0, len(data.means))) if summary.r_factor is None else summary.r_factor
        return cls(
            data.row_count,
            Schema(encoding, encoding.terms),
            summary.effective_row_count,
            data.means,
            np.zeros_like(data.means),
            r_factor * summary.norms,
            summary.notes,
            summary=replace(summary, r_factor=None),
        )

    @classmethod
    def from_encoded_data(
        cls,
        table: EncodedData,
        rows: slice = slice(None),
        token: _core.CancellationToken | None = None,
    ) -> Statistics:
        values, response = table.values[rows], table.response[rows]
        weights = np.ones(len(response)) if table.weights is None else table.weights[rows]
        if len(response) == 0:
            zeros = np.zeros(values.shape[1] + 1)
            return cls(0, table.schema, 0, zeros, zeros, np.diag(zeros))
        origin = np.append(values[0], response[0]).astype(np.float64)
        reduced = _core.reduce_rows(
            _core.MatrixView(values), response, origin, weights, token or _core.CancellationToken()
        )
        return cls(
            len(response), table.schema, weights.sum(), origin, reduced.offset, reduced.r_factor
        )

    @property
    def row_count(self) -> int:
        return self.rows

    @property
    def effective_row_count(self) -> int:
        """Below `rows` if a correlation matrix did not match its z scores."""
        return self.summary.effective_row_count if self.summary else self.rows

    @property
    def flipped(self) -> list[Hashable]:
        """The columns whose signs disagreed with the correlation matrix, and were corrected."""
        return list(self.summary.flipped_columns) if self.summary else []

    @property
    def dropped(self) -> int:
        """The number of rows left out for missing values or zero weights."""
        return self.dropped_rows.incomplete_count + self.dropped_rows.zero_weight_count

    @property
    def column_moments(self) -> ColumnMoments:
        with np.errstate(all="ignore"):
            norms = self.summary.norms if self.summary else np.linalg.norm(self.r_factor, axis=0)
        return ColumnMoments(self.origin, self.mean_shift, norms)

    def select_columns(self, columns: IndexArray) -> Statistics:
        indices = np.append(columns, -1)
        r_factor = self.r_factor[:, indices]
        return replace(
            self,
            schema=self.schema.select_columns(columns),
            origin=self.origin[indices],
            mean_shift=self.mean_shift[indices],
            r_factor=_compute_r_factor(r_factor) if len(r_factor) else r_factor,
            summary=self.summary and self.summary.select_columns(columns),
        )

    def find_redundant_columns(self) -> tuple[IndexArray, list[Dependency]]:
        moments = self.column_moments
        constants = np.flatnonzero(moments.is_constant(self.total_weight)[:-1])
        terms = self.schema.terms
        return find_redundant_columns(terms, self.r_factor, constants, self.rows, moments.mean)

    def normalize_weights(self) -> Statistics:
        mean_weight = float(self.total_weight / self.rows)
        return replace(
            self,
            schema=replace(self.schema, mean_weight=mean_weight),
            total_weight=self.rows,
            r_factor=self.r_factor / np.sqrt(mean_weight),
        )

    def __add__(self, other: Statistics) -> Statistics:
        return merge_statistics(self, other) if isinstance(other, Statistics) else NotImplemented

    def __repr__(self) -> str:
        return f"Statistics of {self.rows:,} rows and {len(self.schema.terms.columns):,} columns"


def _compute_r_factor(rows: FloatArray, token: _core.CancellationToken | None = None) -> FloatArray:
    task = partial(_core.compute_r_factor, rows, token or _core.CancellationToken())
    return call_interruptibly(task, rows.size * rows.shape[1])


def merge_statistics(
    first: Statistics, second: Statistics, token: _core.CancellationToken | None = None
) -> Statistics:
    if first.summary or second.summary:
        raise InputError(
            "Statistics from z scores or cross-products cannot be added. Pool the inputs instead."
        )
    left, right = first.schema, second.schema
    if left is not right and not (
        left.terms.columns.equals(right.terms.columns)
        and left.encoding.levels == right.encoding.levels
        and (left.response, left.response_levels) == (right.response, right.response_levels)
    ):
        raise InputError(
            "Statistics can be added only if they have the same columns, levels and "
            "response, in the same order."
        )
    larger, smaller = sorted([first, second], key=lambda item: -item.total_weight)
    total_weight = larger.total_weight + smaller.total_weight
    fraction = smaller.total_weight / total_weight if total_weight else 0
    with np.errstate(all="ignore"):
        difference = (smaller.origin - larger.origin) + (smaller.mean_shift - larger.mean_shift)
        between = np.sqrt(larger.total_weight * fraction) * difference
        mean_shift = larger.mean_shift + fraction * difference
    return Statistics(
        first.rows + second.rows,
        left,
        total_weight,
        larger.origin,
        mean_shift,
        _compute_r_factor(np.vstack([larger.r_factor, smaller.r_factor, between]), token),
        tuple(dict.fromkeys(first.notes + second.notes)),
        first.dropped_rows + second.dropped_rows,
    )


def sum_statistics(partial_results: Iterable[Statistics], worker_pool: WorkerPool) -> Statistics:
    return reduce(partial(merge_statistics, token=worker_pool.cancellation_token), partial_results)


def reduce_table(table: EncodedData, worker_pool: WorkerPool) -> Statistics:
    row_count, column_count = table.values.shape
    block_count = max(1, row_count // max(8 * column_count, _BLOCK_VALUE_COUNT // column_count))
    blocks = make_slices(row_count, -(-row_count // block_count))
    task = partial(Statistics.from_encoded_data, table, token=worker_pool.cancellation_token)
    is_short = column_count <= _MAX_SHORT_TASK_COLUMN_COUNT
    map_blocks = worker_pool.map_blocks if is_short else worker_pool.map
    return sum_statistics(map_blocks(task, blocks, "Reducing"), worker_pool)
