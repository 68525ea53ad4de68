"""Recognises totals, means and other statistics by their values."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from bmakit._arrays import FloatArray, IndexArray
from bmakit._files.body import Body
from bmakit._files.cells import Cells

_TOTAL_LABEL = r"(grand |sub-? ?)?totals?|totals? .*|.* total|sum|summe|gesamt"
_STATISTIC_BY_LABEL: dict[str, Callable[[FloatArray], tuple[float, ...]]] = {
    _TOTAL_LABEL: lambda x: (x.sum(), x.mean()),
    r"mean|average|avg": lambda x: (x.mean(),),
    r"s\.?d|std?\.? ?(dev)?|standard deviation": lambda x: (x.std(), x.std(ddof=1)),
    r"median|[257][05]%": lambda x: tuple(np.percentile(x, [25, 50, 75])),
    r"min(imum)?": lambda x: (x.min(),),
    r"max(imum)?": lambda x: (x.max(),),
    r"count|obs|observations": lambda x: (len(x),),
}
_SUMMARY_LABEL = rf"(?i)^({'|'.join(_STATISTIC_BY_LABEL)})[.:]?$"
_MAX_COMPARED_COLUMN_COUNT = 20
_MAX_LABEL_COLUMN_COUNT = 3
_MAX_OUTER_ROW_COUNT = 12


def remove_summary_rows(
    body: Body, rows: IndexArray, values: FloatArray, notes: list[str]
) -> IndexArray:
    """Remove the rows whose values are statistics of other rows. `values` is for `body.cells`."""

    def iterate_columns(index: int, others: IndexArray) -> Iterator[tuple[float, FloatArray]]:
        """Yield the value in `rows[index]` and those in `others`, of each nonconstant column."""
        for matrix in (body.numbers, values):
            columns = np.flatnonzero(np.isfinite(matrix[rows[index]]))
            for column in columns[:_MAX_COMPARED_COLUMN_COUNT]:
                sample = matrix[:, column][others]
                if len(sample := sample[np.isfinite(sample)]) >= 2 and np.ptp(sample) > 0:
                    yield float(matrix[rows[index], column]), sample

    def is_labelled_sum(index: int, others: IndexArray) -> bool:
        """Half of the columns suffice, since a total row also has ratios."""
        matches = [_is_close(value, (x.sum(),), x) for value, x in iterate_columns(index, others)]
        return any(matches) and 2 * sum(matches) >= len(matches)

    def is_labelled_statistic(index: int, label: str, others: IndexArray) -> bool:
        statistic = next(f for key, f in _STATISTIC_BY_LABEL.items() if re.fullmatch(key, label))
        matches = [_is_close(value, statistic(x), x) for value, x in iterate_columns(index, others)]
        return any(matches) and 5 * sum(matches) >= 4 * len(matches)

    def is_unlabelled_sum(index: int, others: IndexArray) -> bool:
        """Each column must match, and in two the value must be far outside the others' range."""
        outlier_count = 0
        for value, sample in iterate_columns(index, others):
            if not _is_close(value, (sample.sum(),), sample):
                return False
            outlier_count += len(sample) >= 5 and abs(value) > 2 * float(np.abs(sample).max())
        return outlier_count >= 2

    labels, is_summary = _find_summary_labels(body.cells, rows), np.zeros(len(rows), bool)
    footer_start = len(rows)
    while footer_start - 1 in labels and len(rows) - footer_start < _MAX_OUTER_ROW_COUNT:
        footer_start -= 1
    # A subtotal covers the rows since the previous one. Where most do not, the label is a level.
    totals = [index for index, label in labels.items() if re.fullmatch(_TOTAL_LABEL, label)]
    matches = [
        is_labelled_sum(end, rows[start + 1 : end]) for start, end in pairwise([-1, *totals])
    ]
    is_summary[totals] = matches if 2 * sum(matches) >= len(matches) else False
    for index in [0] * (0 in labels) + list(range(footer_start, len(rows))):
        others = rows[:index][~is_summary[:index]] if index else rows[1:][~is_summary[1:]]
        is_summary[index] |= index in totals and is_labelled_sum(index, others)
        if list(labels.values()).count(labels[index]) == 1:
            is_summary[index] |= is_labelled_statistic(index, labels[index], others)
    if len(rows) > 2 and not is_summary.any():
        is_summary[[0, -1]] = is_unlabelled_sum(0, rows[1:]), is_unlabelled_sum(-1, rows[:-1])
    body.add_note(notes, "Left out as statistics of other rows", rows[is_summary])
    unmatched_rows = rows[footer_start:][~is_summary[footer_start:]]
    body.add_note(notes, "Kept, since the values do not summarise other rows", unmatched_rows)
    return rows[~is_summary]


def _find_summary_labels(cells: Cells, rows: IndexArray) -> dict[int, str]:
    """Return lowercase labels such as "total", by index into `rows`."""
    labels: dict[int, str] = {}
    for column in np.flatnonzero(cells.is_text.any(axis=0))[:_MAX_LABEL_COLUMN_COUNT]:
        indices = np.flatnonzero(cells.match(_SUMMARY_LABEL, np.s_[:, column])[rows])
        if 4 * len(indices) <= max(len(rows), 4 * _MAX_OUTER_ROW_COUNT):  # otherwise, a factor
            labels |= zip(
                indices.tolist(), cells.take_text(rows[indices], column).to_pylist(), strict=True
            )
    return {index: labels[index].lower().rstrip(".:") for index in sorted(labels)}


def _is_close(value: float, statistics: tuple[float, ...], sample: FloatArray) -> bool:
    """Compare at the precision to which `value` was rounded, unless that is too coarse to tell."""
    decimal_count = len(np.format_float_positional(value).partition(".")[2])
    rounding_error = 0.5 * 10.0**-decimal_count * (1 + np.sqrt(len(sample)))
    tolerance = min(rounding_error, 0.05 * sample.std()) + 1e-9 * abs(value)
    return any(abs(value - statistic) <= tolerance for statistic in statistics)
