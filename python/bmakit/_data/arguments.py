"""The arguments of `fit` that specify the data, and their source."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bmakit._data.rows import RowVariable
from bmakit._errors import InputError, require_choice
lazy from bmakit._files.read import read


@dataclass(frozen=True)
class DataArguments:
    X: object
    y: object = None
    data: object = None
    weights: object = None
    fixed_effects: object = None
    missing: str = "raise"
    row_variables: Mapping[str, RowVariable] = field(default_factory=dict)  # by argument name

    def require_only_x(self, type_name: str) -> None:
        has_others = self.y is not None or self.data is not None or self.collect_row_variables()
        if has_others or self.missing != "raise":
            others = "".join(f"{name}, " for name in self.row_variables)
            raise InputError(
                f"X of type {type_name} has its own rows and response. Omit y, data, weights, "
                f"{others}fixed_effects and missing."
            )

    @property
    def formula(self) -> str | None:
        """X, if it is a formula and not a path."""
        X = self.X
        if not isinstance(X, str):
            return None
        return X if self.data is not None or ("~" in X[1:] and not os.path.exists(X)) else None

    def get_source(self) -> Any:
        """Return the argument that holds the table: a frame, an array, a path or chunks."""
        require_choice("missing", self.missing, "raise", "drop")
        if self.formula is not None:
            if (self.data is None) == (self.y is None):
                raise InputError("A formula needs its frame as data=, and no y.")
            return self.y if self.data is None else self.data
        if self.data is not None:
            raise InputError(
                f"data requires X to be a formula string; got X of type {type(self.X).__name__}."
            )
        if self.y is None:
            raise InputError(
                "y is missing: pass the response as the second argument, or a formula and data=."
            )
        return self.X

    def replace_source(self, source: object) -> DataArguments:
        if self.formula is None:
            return replace(self, X=source)
        return replace(self, y=None, data=source)

    def collect_row_variables(self) -> dict[str, RowVariable]:
        """Return all that were passed, weights and fixed effects included."""
        variables = {
            "weights": RowVariable(self.weights),
            "fixed_effects": RowVariable(self.fixed_effects, "columns"),
            **self.row_variables,
        }
        return {
            name: variable
            for name, variable in variables.items()
            if variable.source is not None
            and not (isinstance(variable.source, list | tuple) and len(variable.source) == 0)
        }


def load_source(source: object, response: object = None) -> object:
    """Read `source` if it is a path."""
    if not isinstance(source, str | os.PathLike):
        return source
    return read(source, columns=[response] if isinstance(response, str) else [])
