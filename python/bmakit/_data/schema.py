"""Everything that is needed to read more rows as the rows of a fit were read."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from bmakit._arrays import FloatArray, IndexArray
from bmakit._data import frames
from bmakit._data.encoding import ColumnEncoding, Encoding
from bmakit._data.formula import Formula
from bmakit._data.levels import Levels
from bmakit._data.response import encode_response, evaluate_response, select_response_columns
from bmakit._data.term_basis import Dependency
from bmakit._data.terms import Terms
from bmakit._errors import InputError


@dataclass(frozen=True, eq=False)
class Schema:
    encoding: Encoding
    terms: Terms
    response: Hashable | Formula | None = None  # None if y was passed as an array
    weights: Hashable | None = None  # the name of their column
    response_levels: Levels | None = None  # of a response with two values; the second is the event
    response_state: dict[str, Any] = field(default_factory=dict)  # of transforms such as center
    mean_weight: float = 1  # all weights are divided by it
    row_variables: dict[str, tuple[Hashable, ...]] = field(default_factory=dict)  # column names
    encoded_columns: IndexArray | None = None  # those of the encoding's that `terms` has
    dependencies: tuple[Dependency, ...] = ()  # which made the others redundant
    response_label: str | None = None  # the name of y, if it was a named Series
    weights_label: str | None = None  # their column or Series name; "" if unnamed; None if absent
    required_terms: frozenset[Hashable] = frozenset()  # named in the formula; used only in fitting

    @property
    def regressors(self) -> list[Hashable]:
        """The input columns that the terms are computed from."""
        return list(self.encoding.variables)

    @property
    def response_name(self) -> str:
        if isinstance(self.response, Formula):
            return self.response.response[0][0][0]
        return (self.response_label or "y") if self.response is None else str(self.response)

    def encode(self, frame: pd.DataFrame) -> NDArray[Any]:
        values = self.encoding.encode(frame)
        for dependency in self.dependencies:
            dependency.require_satisfied(values)
        if self.encoded_columns is None:
            return values
        return frames.take_columns(values, self.encoded_columns)

    def read_response(self, frame: pd.DataFrame, source: object = None) -> FloatArray:
        if self.response is None:
            raise InputError("y is missing: pass the response as the second argument.")
        columns = select_response_columns(self.response, frame, source)
        column = evaluate_response(self.response, columns, deepcopy(self.response_state))
        return encode_response(column, self.response_levels)

    def select_columns(self, columns: IndexArray) -> Schema:
        schema, encoding = replace(self, terms=self.terms.select_columns(columns)), self.encoding
        if isinstance(encoding, ColumnEncoding) and not encoding.levels:
            selected = encoding.selected_columns[columns]
            return replace(schema, encoding=replace(encoding, selected_columns=selected))
        previous = self.encoded_columns
        return replace(schema, encoded_columns=columns if previous is None else previous[columns])
