"""Decides which columns of a table the model uses, and in which roles."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import chain

import pandas as pd

from bmakit._arrays import Labels
from bmakit._data import frames
from bmakit._data.arguments import DataArguments
from bmakit._data.expressions import analyze_expression
from bmakit._data.formula import (
    Formula,
    get_variables,
    is_column,
    parse_formula,
    parse_sum_of_names,
)
from bmakit._data.roles import ColumnRoles, ValueCounter, assign_roles
from bmakit._errors import InputError, format_list


@dataclass(frozen=True)
class ModelVariables:
    response: Hashable | Formula | None  # None if y is an array
    formula: Formula | None  # None if each column is a term
    candidates: Labels  # the columns that the terms read, with row labels and constants
    named: frozenset[Hashable]  # the candidates that the formula names, as opposed to a dot
    roles: ColumnRoles

    @property
    def regressors(self) -> Labels:
        if self.formula:
            indices = frames.find_name_indices(
                get_variables(self.formula.terms), self.candidates, ""
            )
            return self.candidates[indices]
        return frames.drop_names(self.candidates, self.roles.row_labels + self.roles.constants)


def select_variables(
    arguments: DataArguments,
    frame: pd.DataFrame,
    reserved_columns: list[Hashable],
    count_values: ValueCounter | None,
    has_all_rows: bool,
) -> ModelVariables:
    """`reserved_columns` hold row variables. The last two arguments are those of `assign_roles`."""
    variables = _parse_arguments(arguments, frame.columns, reserved_columns)
    formula, candidates = variables.formula, variables.candidates
    declared_factors = [
        name
        for text, method in set(chain.from_iterable(formula.terms if formula else ()))
        if method == "python"
        for name in analyze_expression(text).categorical_variables
    ]
    roles = assign_roles(
        frames.select_columns(frame, candidates),
        {
            candidates[index]
            for index in frames.find_name_indices(declared_factors, candidates, "in the data")
        },
        arguments.missing == "drop",
        count_values,
        has_all_rows,
    )
    require_not_constant([name for name in roles.constants if name in variables.named])
    if formula and (unused := set(map(str, roles.row_labels + roles.constants))):
        terms = tuple(term for term in formula.terms if unused.isdisjoint(get_variables([term])))
        formula = replace(formula, terms=terms)
    return replace(variables, formula=formula, roles=roles)


def require_not_constant(constant_names: list[Hashable]) -> None:
    if constant_names:
        raise InputError(
            f"Column {format_list(constant_names)} is constant. Remove it from the formula: every "
            "model has an intercept."
        )


def _parse_arguments(
    arguments: DataArguments, columns: Labels, reserved_columns: list[Hashable]
) -> ModelVariables:
    def find_columns(names: list[str], location: str = "in the data") -> Labels:
        return columns[frames.find_name_indices(names, columns, location)]

    text, available = arguments.formula, frames.drop_names(columns, reserved_columns)
    response: Hashable | Formula | None = None
    formula, names, named = None, None, set()
    if text is None:
        if isinstance(arguments.y, str):
            [response] = find_columns([arguments.y], "a column of X")
    elif parsed := parse_sum_of_names(text):
        [response], names = find_columns([parsed[0]]), parsed[1]
        named = set(names or ())
    else:
        formula, named = parse_formula(text, available.map(str).tolist())
        response, names = Formula(formula.response, ()), get_variables(formula.terms)
        if is_column(formula.response[0]):
            [response] = find_columns(get_variables(formula.response))
        if all(map(is_column, formula.terms[1:])):
            formula = None
    if names is None:
        candidates = frames.drop_names(available, [] if response is None else [response])
    else:
        candidates = find_columns(names)
    named_columns = frozenset(name for name in (candidates if named else ()) if str(name) in named)
    return ModelVariables(response, formula, candidates, named_columns, ColumnRoles())
