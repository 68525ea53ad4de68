"""Chooses between reading all rows and reducing them in chunks."""

import os
from dataclasses import replace
from typing import Any

from bmakit._data.arguments import DataArguments
from bmakit._data.statistics import Statistics
from bmakit._data.streams import is_chunked, is_dask_frame, reduce_chunks
from bmakit._data.table import (
    MIN_ROW_COUNT,
    EncodedData,
    finalize_data,
    read_table,
    require_min_row_count,
)
from bmakit._errors import InputError, format_list
from bmakit._execution.worker_pool import WorkerPool

# Both have `schema`, `row_count` and `notes`.
type FitData = EncodedData | Statistics


def read_fit_data(arguments: DataArguments, threads: int | None, progress: bool) -> FitData:
    if isinstance(arguments.X, Statistics):
        arguments.require_only_x("Statistics")
        return arguments.X if arguments.X.summary else _finalize_statistics(arguments.X)
    source = arguments.get_source()
    response: Any = arguments.formula or arguments.y
    unsupported = arguments.collect_row_variables().keys() - {"weights"}
    is_by_name = isinstance(response, str) and isinstance(arguments.weights, str | None)
    needs_all_rows = bool(unsupported) or not is_by_name
    if (needs_all_rows and isinstance(source, str | os.PathLike)) or not is_chunked(source):
        return read_table(arguments)
    if unsupported:
        raise InputError(
            f"{format_list(sorted(unsupported), quoted=False)} cannot be used with data in chunks. "
            "Read all rows into memory first."
        )
    if is_dask_frame(source) and hasattr(response, "to_delayed"):
        source, response = source.assign(_response=response), "_response"
    worker_pool = WorkerPool(threads, progress)
    return _finalize_statistics(
        reduce_chunks(source, response, arguments.weights, arguments.missing, worker_pool, True)
    )


def _finalize_statistics(statistics: Statistics) -> Statistics:
    notes = statistics.dropped_rows.notes
    require_min_row_count(statistics.rows, MIN_ROW_COUNT, notes)
    return finalize_data(replace(statistics, notes=statistics.notes + notes))
