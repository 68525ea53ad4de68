"""Reduces data that need not fit in memory, one chunk at a time."""

import operator
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
lazy from dask.delayed import delayed

from bmakit import _core
from bmakit._arrays import make_slices
from bmakit._data import frames
from bmakit._data.arguments import DataArguments, load_source
from bmakit._data.encoding import FormulaEncoding
from bmakit._data.finite_values import require_finite
from bmakit._data.roles import ValueCounts
from bmakit._data.schema import Schema
from bmakit._data.statistics import MAX_REDUCED_COLUMN_COUNT, Statistics, sum_statistics
from bmakit._data.table import encode_rows
from bmakit._errors import InputError, format_list
from bmakit._execution.worker_pool import WorkerPool
from bmakit._files.parquet import is_large_parquet, read_parquet_chunks

# An iterator can be read only once, so its roles and levels come from this many leading values.
_BUFFERED_VALUE_COUNT = 1 << 21
# Counting stops here: such a column is a row label, or a factor with too many levels.
_MAX_COUNTED_DISTINCT_VALUES = 1 << 20

# Returns the chunks of the named columns.
type _ColumnReader = Callable[[list[Hashable]], Iterable[object]]


def is_dask_frame(source: object) -> bool:
    return type(source).__module__.startswith("dask") and hasattr(source, "columns")


def is_chunked(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return is_large_parquet(Path(source), MAX_REDUCED_COLUMN_COUNT)
    return isinstance(source, Iterator) or is_dask_frame(source)


def accumulate(
    data: object,
    response: str,
    *,
    weights: str | None = None,
    missing: Literal["raise", "drop"] = "raise",
    threads: int | None = None,
    progress: bool = True,
) -> Statistics:
    """Reduce rows to their sufficient statistics, which `fit` accepts in place of X and y.

    Args:
        data: A file path, a Dask frame, a frame, or any iterable of frames.
        response: A formula; or the name of the response, with all other columns as candidates.
        weights: The name of a column of precision weights.
        missing, threads, progress: As in `fit`.
    """
    return reduce_chunks(data, response, weights, missing, WorkerPool(threads, progress), False)


def reduce_chunks(
    data: object,
    response: object,
    weights: object,
    missing: str,
    worker_pool: WorkerPool,
    is_whole_dataset: bool,
) -> Statistics:
    """Unless `is_whole_dataset`, constant columns are kept, since more rows may be added."""
    if not isinstance(response, str) or not isinstance(weights, str | None):
        raise InputError("With data in chunks, the response and the weights must be given by name.")
    with worker_pool:
        first, chunks, chunk_count, read_columns = _open_chunks(data)
        is_formula = "~" in response and response not in first.columns
        X, y, frame = (response, None, first) if is_formula else (first, response, None)
        arguments = DataArguments(X, y, frame, weights, missing=missing)
        count_values = partial(_count_values, read_columns or (lambda _: [first]))
        has_all_rows = is_whole_dataset and read_columns is not None
        table, _ = encode_rows(arguments, None, count_values, has_all_rows)
        _require_reducible(table.schema)
        reduce_chunk = partial(_reduce_chunk, arguments.replace_source(()), table.schema)
        if is_dask_frame(data):
            statistics = _reduce_partitions(reduce_chunk, chunks)
        else:
            task = partial(reduce_chunk, token=worker_pool.cancellation_token)
            partial_results = worker_pool.map(task, chunks, "Reducing", count=chunk_count)
            statistics = sum_statistics(partial_results, worker_pool)
    return replace(statistics, notes=table.notes)


def _open_chunks(
    source: Any,
) -> tuple[pd.DataFrame, Iterable[object], int | None, _ColumnReader | None]:
    """Return the leading rows, all chunks, their number, and a reader if they can be reread."""
    if is_dask_frame(source):
        first = source.partitions[0].map_partitions(pd.DataFrame.head, 1000).compute()
        return (
            first,
            source.to_delayed(),
            source.npartitions,
            lambda names: (partition.compute() for partition in source[names].partitions),
        )
    if isinstance(source, str | os.PathLike) and is_chunked(source):
        chunks, chunk_count = read_parquet_chunks(source)
        first = frames.convert_to_frame(next(chunks), "data")
        return (
            first,
            chain([first], chunks),
            chunk_count,
            lambda names: read_parquet_chunks(source, list(map(str, names)))[0],
        )
    source = load_source(source)
    is_table = isinstance(source, dict) or hasattr(source, "columns")
    chunks = iter(source if isinstance(source, Iterable) and not is_table else [source])
    buffered, value_count = [], 0
    while value_count < _BUFFERED_VALUE_COUNT and (chunk := next(chunks, None)) is not None:
        buffered.append(frames.convert_to_frame(chunk, "data"))
        value_count += buffered[-1].size
    if not buffered:
        raise InputError("The data have no rows.")
    first = pd.concat(buffered, ignore_index=True)
    first.attrs = getattr(source, "attrs", {})
    if value_count < _BUFFERED_VALUE_COUNT:
        return first, [first], 1, lambda _: [first]
    return first, chain([first], chunks), None, None


def _count_values(
    read_columns: _ColumnReader, names: list[Hashable]
) -> dict[Hashable, ValueCounts]:
    totals: dict[Hashable, ValueCounts] = {}
    for chunk in read_columns(names) if names else ():
        frame = frames.convert_to_frame(chunk, "data")
        for name in names:
            counts = ValueCounts.from_column(frame[name])
            totals[name] = totals[name] + counts if name in totals else counts
        names = [name for name in names if len(totals[name].counts) < _MAX_COUNTED_DISTINCT_VALUES]
        if not names:
            break
    return totals


def _require_reducible(schema: Schema) -> None:
    encoding = schema.encoding
    state = encoding.transform_state if isinstance(encoding, FormulaEncoding) else {}
    if stateful := [*state, *schema.response_state]:
        raise InputError(
            f"{format_list(stateful)} would need all rows at once. Compute it as a column first."
        )
    if len(schema.terms.columns) > MAX_REDUCED_COLUMN_COUNT:
        raise InputError(
            f"Data in chunks can have {MAX_REDUCED_COLUMN_COUNT:,} columns, dummies included; these "
            f"have {len(schema.terms.columns):,}. Pass wider data as a memory-mapped array."
        )


def _reduce_chunk(
    arguments: DataArguments,
    schema: Schema,
    chunk: object,
    token: _core.CancellationToken | None = None,
) -> Statistics:
    table, dropped_rows = encode_rows(arguments.replace_source(chunk), schema)
    statistics = Statistics.from_encoded_data(table, token=token)
    if not np.isfinite(statistics.mean_shift).all():
        require_finite(
            np.column_stack([table.values, table.response]),
            [*table.names, schema.response_name],
            "There may be more in later chunks. Pass missing='drop'.",
        )
    return replace(statistics, dropped_rows=dropped_rows)


def _reduce_partitions(
    reduce_chunk: Callable[[object], Statistics], partitions: Iterable[object]
) -> Statistics:
    tasks = list(map(delayed(reduce_chunk), partitions))
    while len(tasks) > 1:
        tasks = [
            delayed(reduce)(operator.add, tasks[group]) for group in make_slices(len(tasks), 8)
        ]
    statistics: Statistics = tasks[0].compute()
    return statistics
