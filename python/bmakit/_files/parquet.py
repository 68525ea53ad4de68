"""Reads a Parquet file or a partitioned directory, whole or in chunks of rows."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
lazy import pyarrow as arrow
lazy from pyarrow import dataset as arrow_dataset
lazy from pyarrow import parquet

from bmakit._errors import InputError
from bmakit._files import translate_read_errors

PARQUET_SUFFIXES = (".parquet", ".pq")
_CHUNK_VALUES = 1 << 21


def is_parquet(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in PARQUET_SUFFIXES or os.path.isdir(path)


def _open_dataset(path: str | os.PathLike[str]) -> tuple[Any, list[str]]:
    """Return the dataset and its column names, without those of an unnamed pandas index."""
    os.stat(path)  # Arrow's error for a missing file has no reason
    dataset = arrow_dataset.dataset(Path(path), format="parquet", partitioning="hive")
    if not dataset.files:
        raise InputError(f"The directory {os.fspath(path)!r} has no Parquet files.")
    return dataset, [name for name in dataset.schema.names if not name.startswith("__index_level_")]


def read_parquet(path: Path) -> pd.DataFrame:
    dataset, names = _open_dataset(path)
    # Without pandas metadata, a named index is an ordinary column, as in a CSV file.
    frame = dataset.to_table(names).to_pandas(ignore_metadata=True, date_as_object=False)
    for name in frame.select_dtypes(["datetime", "datetimetz"]):
        frame[name] = frame[name].dt.as_unit("us")
    return frame


def is_large_parquet(path: Path, max_column_count: int) -> bool:
    if not is_parquet(path):
        return False
    with translate_read_errors(path):
        dataset, names = _open_dataset(path)
        value_count = dataset.count_rows() * len(names)
    return bool(value_count > 16 * _CHUNK_VALUES and len(names) <= max_column_count)


def read_parquet_chunks(
    path: str | os.PathLike[str], columns: list[str] | None = None
) -> tuple[Iterator[Any], int]:
    """Return an iterator of Arrow tables with the columns that `read_parquet` gives, and its length."""
    with translate_read_errors(path):
        dataset, names = _open_dataset(path)
        names = names if columns is None else columns
        chunk_row_count = max(_CHUNK_VALUES // max(len(names), 1), 8 * len(names))
        fragments = list(dataset.get_fragments())
        chunk_count = sum(-(-fragment.count_rows() // chunk_row_count) for fragment in fragments)
    schema = arrow.schema([dataset.schema.field(name) for name in names])

    def generate_chunks() -> Iterator[Any]:
        # A dataset scanner would hold whole row groups in memory; ParquetFile streams them.
        with translate_read_errors(path):
            for fragment in fragments:
                keys = arrow_dataset.get_partition_keys(fragment.partition_expression)
                with parquet.ParquetFile(
                    fragment.path, buffer_size=1 << 20, pre_buffer=False
                ) as file:
                    for batch in file.iter_batches(chunk_row_count, columns=names):
                        stored = dict(zip(batch.schema.names, batch.columns, strict=True))
                        arrays = [
                            stored[name]
                            if name in stored
                            else arrow.repeat(keys.get(name), len(batch))
                            for name in names
                        ]
                        yield arrow.table(arrays, names).cast(schema)

    return generate_chunks(), chunk_count
