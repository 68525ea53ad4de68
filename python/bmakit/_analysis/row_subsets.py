"""Prepares a fit of some of a table's rows."""

import numpy as np

from bmakit._arrays import IndexArray
from bmakit._data.table import EncodedData
from bmakit._defaults import resolve_prior
from bmakit._fit_runner import FitOptions, FitRunner
from bmakit._term_reduction import find_absorbed_columns


def create_subset_runner(subset: EncodedData, options: FitOptions) -> tuple[FitRunner, IndexArray]:
    """Also return the columns that it fits, since a rare level can be absent from `subset`."""
    prior = resolve_prior(options.prior, options.search, options.family)
    redundant = np.union1d(
        subset.find_redundant_columns()[0],
        find_absorbed_columns(subset, options.constraints, prior),
    )
    columns = np.delete(np.arange(len(subset.names)), redundant)
    if len(redundant):
        return FitRunner(subset.select_columns(columns), options, columns), columns
    return FitRunner(subset, options), columns
