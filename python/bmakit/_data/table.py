"""The one input path: source, typed columns, column roles, row filter, encoding."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmakit._arrays import AnySeries, BoolArray, FloatArray, IndexArray, Labels
from bmakit._data import frames
from bmakit._data.arguments import DataArguments, load_source
from bmakit._data.column_subset import ColumnSubset
from bmakit._data.encoding import ColumnEncoding, Encoding, FormulaEncoding
from bmakit._data.levels import Levels, find_levels
from bmakit._data.response import (
    encode_response,
    evaluate_response,
    find_response_levels,
    read_response_array,
    select_response_columns,
)
from bmakit._data.roles import ValueCounter, find_constant_columns
from bmakit._data.rows import DroppedRows, filter_rows
from bmakit._data.schema import Schema
from bmakit._data.sparse_matrix import SparseMatrix, is_large_sparse
from bmakit._data.structure_columns import select_structure_columns
from bmakit._data.term_basis import Dependency, find_redundant_columns
from bmakit._data.variables import ModelVariables, require_not_constant, select_variables
from bmakit._errors import InputError, format_list

MIN_ROW_COUNT = 3
_DATE_TYPES = ("datetime64", "datetime", "date", "period")


@dataclass(frozen=True, eq=False)
class EncodedData:
    """`values` may be the user's own array, and is never written."""

    schema: Schema
    values: NDArray[Any]  # or a SparseMatrix, or a ColumnSubset
    response: FloatArray
    weights: FloatArray | None = None
    fixed_effect_labels: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    row_variables: Mapping[str, Any] = field(default_factory=dict)  # see RowVariable for the types
    label_columns: pd.DataFrame | None = None  # row labels, and all date columns, if any
    # The first rows of the columns that may label groups or time. `select_rows` drops both fields.
    structure_columns: Mapping[Hashable, AnySeries] | None = None
    is_input_row_used: BoolArray | None = None  # None if no row was dropped

    @property
    def row_count(self) -> int:
        return len(self.response)

    @property
    def names(self) -> Labels:
        return self.schema.terms.columns

    def select_columns(self, columns: IndexArray) -> EncodedData:
        values = frames.take_columns(self.values, columns)
        return replace(self, schema=self.schema.select_columns(columns), values=values)

    def select_rows(self, rows: IndexArray) -> EncodedData:
        def select(values: Any) -> Any:
            return None if values is None else getattr(values, "iloc", values)[rows]

        values: Any = self.values
        selected: Any = (
            values.select_rows(rows) if isinstance(values, SparseMatrix) else values[rows]
        )
        return replace(
            self,
            values=selected,
            response=self.response[rows],
            weights=select(self.weights),
            fixed_effect_labels=select(self.fixed_effect_labels),
            row_variables={name: select(values) for name, values in self.row_variables.items()},
            label_columns=select(self.label_columns),
            structure_columns=None,
            is_input_row_used=None,
        )

    def find_redundant_columns(self) -> tuple[IndexArray, list[Dependency]]:
        constants = find_constant_columns(
            lambda rows, columns: self.values[rows, columns],
            self.row_count,
            np.arange(len(self.names)),
        )
        return find_redundant_columns(self.schema.terms, self.values, constants, self.row_count)

    def normalize_weights(self) -> EncodedData:
        if self.weights is None:
            return self
        schema = replace(self.schema, mean_weight=float(self.weights.mean()))
        return replace(self, schema=schema, weights=self.weights / schema.mean_weight)


def read_table(arguments: DataArguments) -> EncodedData:
    """Read all rows into memory."""
    if is_large_sparse(arguments.X):
        table, dropped_rows = _encode_sparse_rows(arguments)
    elif isinstance(arguments.X, np.memmap) and arguments.missing == "raise":
        table, dropped_rows = _encode_mapped_rows(arguments)
    else:
        table, dropped_rows = encode_rows(arguments, min_row_count=MIN_ROW_COUNT)
    return finalize_data(replace(table, notes=table.notes + dropped_rows.notes))


def _encode_mapped_rows(arguments: DataArguments) -> tuple[EncodedData, DroppedRows]:
    """Leave out the constant columns without copying the others."""
    table, dropped_rows = encode_rows(arguments, has_all_rows=False, min_row_count=MIN_ROW_COUNT)
    if len(constants := table.find_redundant_columns()[0]):
        columns = np.delete(np.arange(len(table.names)), constants)
        values: Any = ColumnSubset(table.values, columns)
        table = replace(table, schema=table.schema.select_columns(columns), values=values)
    return table, dropped_rows


def _encode_sparse_rows(arguments: DataArguments) -> tuple[EncodedData, DroppedRows]:
    """A dense column of row indices stands for X while the other arguments are read."""
    if isinstance(arguments.y, str):
        raise InputError("With a sparse X, y must be an array and not the name of a column.")
    values: Any = SparseMatrix.from_scipy(arguments.X)
    indices = np.arange(len(values)) + 0.5  # integers would be taken as row labels
    if arguments.missing == "drop":
        indices[values.find_incomplete_rows()] = np.nan
    table, dropped_rows = encode_rows(replace(arguments, X=indices), min_row_count=MIN_ROW_COUNT)
    if table.row_count < len(values):
        values = values.select_rows(table.values[:, 0].astype(int))
    names = frames.make_default_labels(values.shape[1])
    encoding = ColumnEncoding(names, names, {})
    schema = replace(table.schema, encoding=encoding, terms=encoding.terms)
    return replace(table, schema=schema, values=values), dropped_rows


def encode_rows(
    arguments: DataArguments,
    schema: Schema | None = None,
    count_values: ValueCounter | None = None,
    has_all_rows: bool = True,
    min_row_count: int = 0,
) -> tuple[EncodedData, DroppedRows]:
    """Encode a table or one chunk. Without `schema`, learn it from these rows.

    `count_values` and `has_all_rows` are those of `assign_roles`.
    """
    source = load_source(arguments.get_source(), arguments.y)
    frame = frames.convert_to_frame(source, "X" if arguments.formula is None else "data")
    row_variables = arguments.collect_row_variables()
    row_frames = {name: item.read(name, frame, source) for name, item in row_variables.items()}
    column_names = {
        name: tuple(row_frames[name].columns)
        for name, variable in row_variables.items()
        if variable.get_column_names(len(frame))
    }

    model: Schema | ModelVariables = schema or select_variables(
        arguments,
        frame,
        [name for names in column_names.values() for name in names],
        count_values,
        has_all_rows,
    )
    regressors = frames.select_columns(frame, model.regressors)
    if model.response is not None:
        responses = select_response_columns(model.response, frame, source)
    else:
        y, responses = arguments.y, read_response_array(arguments.y, source, len(frame))
        if isinstance(y, pd.Series) and y.name in frame.columns and frame[y.name].equals(y):
            raise InputError(f"X holds the response {y.name!r} too. Drop it from X.")

    is_selected, dropped_rows = filter_rows(
        len(frame),
        [regressors, responses, *row_frames.values()] if arguments.missing == "drop" else [],
        frames.convert_to_vector(row_frames["weights"], "weights")
        if "weights" in row_frames
        else None,
    )
    require_min_row_count(int(is_selected.sum()), min_row_count, dropped_rows.notes)
    rows = slice(None) if is_selected.all() else np.flatnonzero(is_selected)
    regressors, responses = regressors.iloc[rows], responses.iloc[rows]
    row_values = {
        name: variable.convert(name, row_frames[name].iloc[rows])
        for name, variable in row_variables.items()
    }
    weights, effects = row_values.pop("weights", None), row_values.pop("fixed_effects", None)
    if effects is not None and effects.shape[1] > 2:
        raise InputError(
            "At most two sets of fixed effects can be projected out. Pass any others as factors "
            "in always."
        )

    if isinstance(model, Schema):
        values, response = model.encode(regressors), model.read_response(responses)
        return EncodedData(model, values, response, weights, effects, (), row_values), dropped_rows

    schema, values = _fit_encoding(
        arguments, model, regressors, frame.columns, count_values is None
    )
    response_state: dict[str, Any] = {}
    column = evaluate_response(model.response, responses, response_state)
    schema = replace(
        schema,
        weights=column_names.pop("weights", [None])[0],
        response_levels=_find_response_levels(column, count_values),
        response_state=response_state,
        response_label=_get_series_name(arguments.y),
        weights_label=None if weights is None else _get_weights_label(arguments.weights),
        row_variables={name: column_names[name] for name in row_values if name in column_names},
    )
    table = EncodedData(
        schema,
        values,
        encode_response(column, schema.response_levels),
        weights,
        effects,
        (*getattr(source, "attrs", {}).get("notes", ()), *_describe_roles(model, schema)),
        row_values,
        _select_label_columns(frame, model.roles.row_labels, rows),
        {} if isinstance(source, np.ndarray) else select_structure_columns(frame, rows),
        None if isinstance(rows, slice) else is_selected,
    )
    return table, dropped_rows


def _get_series_name(values: object) -> str | None:
    return str(values.name) if isinstance(values, pd.Series) and values.name is not None else None


def _get_weights_label(weights: object) -> str:
    return weights if isinstance(weights, str) else _get_series_name(weights) or ""


def require_min_row_count(row_count: int, minimum: int, notes: tuple[str, ...]) -> None:
    if row_count < minimum:
        message = f"At least {minimum} rows are needed, but there are {row_count}."
        raise InputError(" ".join([message, *notes]))


def _fit_encoding(
    arguments: DataArguments,
    model: ModelVariables,
    regressors: pd.DataFrame,
    input_columns: Labels,
    is_whole_table: bool,
) -> tuple[Schema, NDArray[Any]]:
    levels = {
        name: find_levels(regressors[name]) if is_whole_table else value_counts.levels
        for name, value_counts in model.roles.factors.items()
        if name in regressors.columns
    }
    encoding: Encoding
    if model.formula:
        encoding, terms, values = FormulaEncoding.fit(model.formula, regressors, levels)
        factors = [term[0] for term in model.formula.terms[1:] if len(term) == 1]
        named = set(map(str, model.named))
        required = frozenset(text for text, kind in factors if kind == "python" or text in named)
    else:
        encoding = ColumnEncoding(input_columns, regressors.columns, levels)
        values, required = encoding.encode(regressors), model.named  # type: ignore[assignment]
        terms = replace(encoding.terms, parents=None if arguments.formula is None else {})
    if constants := model.roles.constants:
        input_names = (
            terms.names.append(frames.make_labels(constants))
            if model.formula
            else model.candidates.drop(model.roles.row_labels)
        )
        terms = replace(terms, input_names=input_names)
    return Schema(encoding, terms, model.response, required_terms=required), values


def _find_response_levels(column: AnySeries, count_values: ValueCounter | None) -> Levels | None:
    if count_values is None:
        return find_response_levels(column)
    if column.dtype.kind in frames.NUMERIC_KINDS:
        return None  # counting would take another pass over all chunks
    return find_response_levels(count_values([column.name])[column.name].counts.index.to_series())


def _describe_roles(model: ModelVariables, schema: Schema) -> list[str]:
    notes = []
    if labels := model.roles.row_labels:
        notes.append(f"Taken as row labels, not as regressors: {format_list(labels)}.")
    if (levels := schema.response_levels) and any(isinstance(level, str) for level in levels):
        notes.append(f"The response is 1 for {levels[1]!r} and 0 for {levels[0]!r}.")
    return notes


def _select_label_columns(
    frame: pd.DataFrame, row_labels: list[Hashable], rows: IndexArray | slice
) -> pd.DataFrame | None:
    dates = [
        frame.columns[index]
        for index in frames.find_nonnumeric_columns(frame)
        if pd.api.types.infer_dtype(frame.iloc[:, index]) in _DATE_TYPES
    ]
    names = list(dict.fromkeys(row_labels + dates))
    return frames.select_columns(frame, names).iloc[rows] if names else None


class _ReducibleData(Protocol):
    @property
    def schema(self) -> Schema: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    def find_redundant_columns(self) -> tuple[IndexArray, list[Dependency]]: ...
    def select_columns(self, columns: IndexArray) -> Self: ...
    def normalize_weights(self) -> Self: ...


def finalize_data[Data: _ReducibleData](data: Data) -> Data:
    """Apply the steps that need all rows: omit redundant columns, and normalize the weights."""
    old_terms = data.schema.terms
    redundant, dependencies = data.find_redundant_columns()
    if len(redundant) or not old_terms.members.lengths.all():
        data = data.select_columns(np.delete(np.arange(len(old_terms.columns)), redundant))
    terms, notes = data.schema.terms, list(data.notes)
    if terms.input_names is not None:
        omitted = terms.input_names.difference(terms.names, sort=False)
        require_not_constant([name for name in omitted if name in data.schema.required_terms])
        notes.append(f"Left out as constant or redundant: {format_list(omitted)}.")
    if len(terms) == 0:
        message = "There are no terms to choose among: no numeric column and no factor varies."
        raise InputError(" ".join([message, *notes]))
    # An omitted term is absent from the model, so it imposes no condition on new rows.
    dependencies = [item for item in dependencies if item.term in terms.names]
    interactions = {old_terms.names[term] for term in old_terms.parents or ()}
    if columns := [item.columns[-1] for item in dependencies if item.term in interactions]:
        notes.append(
            "Left out as redundant within an interaction, as when a cell has no rows: "
            f"{format_list(old_terms.columns[sorted(columns)])}."
        )
    schema = replace(data.schema, dependencies=tuple(dependencies))
    return replace(data, schema=schema, notes=tuple(notes)).normalize_weights()  # type: ignore[type-var]
