"""Detects repeated rows that let arbitrary columns of wide data fit the response exactly."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bmakit._arrays import make_slices
from bmakit._data.table import EncodedData
from bmakit._errors import InputError

_BLOCK_COLUMN_COUNT = 64
# In taller data, few distinct rows are a design with replicates, and an exact fit is a finding.
_MAX_ROWS_PER_COLUMN = 4


def count_distinct_rows(data: EncodedData, flat_variables: Sequence[Any]) -> int:
    """Compare the response first, and further columns only for the rows that are still tied."""
    rows, labels = np.arange(data.row_count), np.unique(data.response, return_inverse=True)[1]
    for values in flat_variables:
        hashes = pd.util.hash_pandas_object(pd.DataFrame(values), index=False).to_numpy()
        keys = np.column_stack([labels, hashes.view(np.int64)])
        labels = np.unique(keys, axis=0, return_inverse=True)[1]
    for block in make_slices(data.values.shape[1], _BLOCK_COLUMN_COUNT):
        is_tied = np.bincount(labels)[labels] > 1
        rows, labels = rows[is_tied], labels[is_tied]
        if not len(rows):
            break
        keys = np.column_stack([labels, data.values[rows, block]])
        labels = np.unique(keys, axis=0, return_inverse=True)[1]
    return data.row_count - len(rows) + len(np.unique(labels))


def require_no_interpolation(
    data: EncodedData,
    flat_variables: Sequence[Any],
    effective_row_count: int,
    compute_exact_fit_log_odds: Callable[[int], float],
) -> None:
    """Any d - 1 columns fit d distinct rows. Raise InputError if those models would dominate.

    Args:
        flat_variables: The values of the fixed effects and controls. A covariance is irrelevant,
            since whitening leaves residuals of zero unchanged.
        effective_row_count: The number of rows, less the degrees of freedom that those absorb.
        compute_exact_fit_log_odds: Of all models with a given number of columns, if they have no
            residuals, against the smallest model.
    """
    if effective_row_count > _MAX_ROWS_PER_COLUMN * data.values.shape[1]:
        return
    distinct_count = count_distinct_rows(data, flat_variables)
    size = effective_row_count - (data.row_count - distinct_count) - 1
    if distinct_count < data.row_count and size > 2 and compute_exact_fit_log_odds(size) > 0:
        raise InputError(
            f"Only {distinct_count:,} of the {data.row_count:,} rows are distinct, so any {size:,} "
            "columns fit the response exactly, and those models would take all the probability. "
            "Drop the repeated rows; for a bootstrap sample, pass their counts as weights."
        )
