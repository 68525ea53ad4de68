"""Converts any in-memory source to a pandas frame of typed columns, and finds columns by name."""

from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import narwhals
lazy import pyarrow as arrow

from bmakit._arrays import FloatArray, IndexArray, Labels, make_slices
from bmakit._data.sparse_matrix import SparseMatrix, is_sparse, make_dense
from bmakit._errors import InputError, format_list

NUMERIC_KINDS = "biuf"
# The most values that one NumPy call handles, so that the interpreter can run signal handlers.
BLOCK_VALUE_COUNT = 1 << 24
_CORE_DTYPES = [np.dtype(dtype) for dtype in (np.float64, np.float32, np.int8, np.uint8)]
_NUMERIC_OBJECT_TYPES = {
    *("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
}


def make_labels(names: Iterable[Hashable]) -> Labels:
    return pd.Index(list(names), tupleize_cols=False)


def make_default_labels(count: int) -> Labels:
    return make_labels(f"x{j}" for j in range(count))


def is_array(data: object) -> bool:
    return isinstance(data, np.ndarray | list | tuple) or is_sparse(data)


def convert_to_frame(data: Any, argument: str) -> pd.DataFrame:
    """Return a frame with unique column names. Unnamed columns are x0, x1, and so on."""
    if isinstance(data, pd.DataFrame):
        frame = data
    elif isinstance(data, pd.Series):
        frame = data.to_frame("x0" if data.name is None else data.name)
    elif isinstance(data, dict):
        try:
            frame = pd.DataFrame(data)
        except ValueError as error:
            raise InputError(f"The columns of {argument} must have equal lengths.") from error
    elif is_array(data) or (frame := _convert_frame(data)) is None:  # type: ignore[assignment]
        array = convert_to_matrix(data, argument)
        frame = pd.DataFrame(array, columns=make_default_labels(array.shape[1]), copy=False)
        if array.dtype != object:
            return frame
    frame = frame.copy(deep=False)
    frame.columns = frame.columns.to_flat_index().rename(None)
    frame.attrs = {}  # pandas would deep-copy them in every operation
    require_unique_names(frame.columns)
    for index in find_nonnumeric_columns(frame):
        column = frame.iloc[:, index]
        if column.dtype == object and pd.api.types.infer_dtype(column) in _NUMERIC_OBJECT_TYPES:
            frame.isetitem(index, column.to_numpy(np.float64, na_value=np.nan))
    return frame


def _convert_frame(data: Any) -> pd.DataFrame | None:
    """Convert a Polars, Arrow or similar frame or series. Return None for any other type."""
    if type(data).__module__.startswith("pyarrow") and hasattr(data, "schema"):
        data = arrow.table(data)  # narwhals accepts neither a record batch nor a reader
    native = narwhals.from_native(data, allow_series=True, pass_through=True)
    if isinstance(native, narwhals.LazyFrame):
        native = native.collect()
    if isinstance(native, narwhals.Series):
        native = native.rename(native.name or "x0").to_frame()
    if not isinstance(native, narwhals.DataFrame):
        return None
    dtypes = native.schema
    if wide := [name for name in dtypes if dtypes[name] in (narwhals.Int128, narwhals.UInt128)]:
        native = native.with_columns(narwhals.col(wide).cast(narwhals.Float64))
    frame: pd.DataFrame = native.to_pandas()
    if native.implementation.is_polars():
        # Unlike an Enum, a Polars Categorical has no declared order.
        for name in (name for name in dtypes if dtypes[name] == narwhals.Categorical):
            frame[name] = frame[name].cat.reorder_categories(sorted(frame[name].cat.categories))
    return frame


def convert_to_matrix(data: Any, argument: str) -> NDArray[Any]:
    data = make_dense(data) if is_sparse(data) else data
    try:
        array = np.asanyarray(data)
    except ValueError as error:
        raise InputError(f"The rows of {argument} differ in length.") from error
    if array.ndim not in (1, 2) or array.dtype.names:
        raise InputError(
            f"{argument} must be a data frame, a file path, or an array with one or two "
            f"dimensions; got {type(data).__name__} of shape {array.shape}."
        )
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(float), np.nan)
    return np.asarray(array[:, None] if array.ndim == 1 else array)


def convert_to_vector(data: object, argument: str) -> FloatArray:
    vector: Any = data
    is_vector = (isinstance(data, pd.Series) or type(data) is np.ndarray) and vector.ndim == 1
    if is_vector and isinstance(vector.dtype, np.dtype) and vector.dtype.kind in NUMERIC_KINDS:
        return np.ascontiguousarray(vector, np.float64)
    frame = convert_to_frame(data, argument)
    if frame.shape[1] != 1:
        raise InputError(f"{argument} must be one column, but it has {frame.shape[1]}.")
    values = convert_to_numbers(frame.set_axis([argument], axis=1))
    return np.ascontiguousarray(values[:, 0], np.float64)


def convert_to_numbers(frame: pd.DataFrame) -> NDArray[Any]:
    """Return an array of a dtype that the core reads, without a copy where possible."""
    dtype, *other_dtypes = set(frame.dtypes.tolist()) or {np.dtype(float)}
    if not other_dtypes and isinstance(dtype, np.dtype) and dtype in (*_CORE_DTYPES, bool):
        array = frame.to_numpy()
        if array.flags.aligned:
            return array.view(np.uint8) if array.dtype == bool else array
    for index in find_nonnumeric_columns(frame):
        values = frame.iloc[:, index].dropna()
        invalid = values[pd.to_numeric(values.astype(str), errors="coerce").isna()]
        example = f", with values such as {str(invalid.iloc[0])!r}" if len(invalid) else ""
        raise InputError(
            f"Column {str(values.name)!r} must hold real numbers, but its type is "
            f"{values.dtype}{example}."
        )
    array = np.empty(frame.shape, order="F")
    for block in make_column_blocks(*frame.shape):
        array[:, block] = frame.iloc[:, block].to_numpy(np.float64, na_value=np.nan)
    return array


def make_column_blocks(row_count: int, column_count: int) -> list[slice]:
    return make_slices(column_count, max(1, BLOCK_VALUE_COUNT // max(row_count, 1)))


def find_nonnumeric_columns(frame: pd.DataFrame) -> list[int]:
    dtypes = frame.dtypes.tolist()
    nonnumeric = {dtype for dtype in set(dtypes) if dtype.kind not in NUMERIC_KINDS}
    return [j for j, dtype in enumerate(dtypes) if dtype in nonnumeric] if nonnumeric else []


def select_columns(frame: pd.DataFrame, names: Labels | list[Hashable]) -> pd.DataFrame:
    """Return the columns under exactly these names, as a view where they are evenly spaced."""
    if isinstance(names, pd.Index) and frame.columns.equals(names):
        return frame
    selected = frame.take(find_name_indices(names, frame.columns, "in the data"), axis=1)
    selected.columns = names if isinstance(names, pd.Index) else make_labels(names)
    return selected


def drop_names(names: Labels, dropped: list[Hashable]) -> Labels:
    return names[~names.isin(dropped)] if dropped else names


def select_columns_or_index(
    frame: pd.DataFrame, names: list[Hashable], location: str
) -> pd.DataFrame:
    """Return the named columns or index levels. `location` is that of `find_name_indices`."""
    if levels := [name for name in names if name in frame.index.names and name not in frame]:
        frame = frame.reset_index(levels)
    return frame.iloc[:, find_name_indices(names, frame.columns, location)]


def take_columns(values: Any, columns: IndexArray) -> Any:
    """`values` and the result are both arrays, or both of type `SparseMatrix`."""
    if isinstance(values, SparseMatrix):
        return values.select_columns(columns)
    selected = np.empty((len(values), len(columns)), values.dtype, order="F")
    for block in make_column_blocks(*selected.shape):
        selected[:, block] = values[:, columns[block]]
    return selected


def find_name_indices(requested: Iterable[Hashable], names: Labels, location: str) -> IndexArray:
    """Return the indices of `requested` in `names`. `location` completes "'x' is not ...".

    A name that is not found is matched by its text, so 2010 and "2010" are interchangeable.
    """
    if not isinstance(requested, pd.Index):
        if not (requested := list(requested)):
            return np.empty(0, int)
        is_simple = len(requested) < 8 and names.is_unique and names.dtype == "str"
        if is_simple and all(name in names for name in requested):
            return np.array(list(map(names.get_loc, requested)), int)  # faster than a new Index
        requested = make_labels(requested)
    indices = names.get_indexer(requested)
    if (indices < 0).any():
        by_text = {str(name): index for index, name in enumerate(names)}
        indices[indices < 0] = [by_text.get(str(name), -1) for name in requested[indices < 0]]
    if (indices >= 0).all():
        return indices
    absent = requested[indices < 0]
    spellings = {str(name).casefold(): name for name in names[:2000]}
    matches = [spellings[key] for key in get_close_matches(str(absent[0]).casefold(), spellings)]
    hint = (
        f"Did you mean {format_list(matches)}?"
        if matches
        else f"The choices are {format_list(names)}."
    )
    raise InputError(
        f"{format_list(absent)} {'is' if len(absent) == 1 else 'are'} not {location}. {hint}"
    )


def require_unique_names(names: Labels) -> None:
    if names.has_duplicates:
        duplicates = format_list(names[names.duplicated()].unique())
        raise InputError(f"Column names must be unique, but the data repeat {duplicates}.")


def read_aligned(value: object, argument: str, source: object, row_count: int) -> pd.DataFrame:
    """Convert an argument that has one row for each of the `row_count` rows of `source`."""
    frame = convert_to_frame(value, argument)
    if len(frame) != row_count:
        raise InputError(f"X has {row_count:,} rows but {argument} has {len(frame):,}.")
    indexed = pd.DataFrame | pd.Series
    if (
        isinstance(source, indexed)
        and isinstance(value, indexed)
        and not source.index.equals(value.index)
    ):
        raise InputError(
            f"X and {argument} have different indexes, so their rows may not match. Align them, "
            f"or pass {argument} as an array to pair rows by position."
        )
    return frame
