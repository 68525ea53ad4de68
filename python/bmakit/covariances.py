"""Covariances of the errors, for `fit(covariance=...)`. Their parameters are integrated out.

Each argument is an array or the name of a column, and such a column is not a regressor.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields

from bmakit._data.rows import RowVariable
from bmakit._errors import InputError

__all__ = ["AR1", "Covariance", "RandomIntercept", "SamplingVariance"]


@dataclass(frozen=True, eq=False, repr=False)
class Covariance(ABC):
    """The errors are N(0, σ²R), and R depends on a parameter with a uniform prior."""

    def __post_init__(self) -> None:
        name = fields(self)[0].name
        if getattr(self, name) is None:
            raise InputError(
                f"{type(self).__name__} needs {name}, as an array or a column name; got None."
            )

    @abstractmethod
    def get_row_variables(self) -> dict[str, RowVariable]: ...

    def __repr__(self) -> str:
        arguments = (
            f"{name}={repr(value) if isinstance(value, str) else '<array>'}"
            for name, value in vars(self).items()
            if value is not None
        )
        return f"{type(self).__name__}({', '.join(arguments)})"


@dataclass(frozen=True, eq=False, repr=False)
class RandomIntercept(Covariance):
    """Errors in the same group have correlation ρ, with 0 < ρ < 1."""

    groups: object

    def get_row_variables(self) -> dict[str, RowVariable]:
        return {"groups": RowVariable(self.groups, "label")}


@dataclass(frozen=True, eq=False, repr=False)
class AR1(Covariance):
    """Errors in the same group have correlation ρ to the power of their gap in time; -1 < ρ < 1.

    `time` holds numbers or dates, in any order. Without `groups`, the rows are one series.
    """

    time: object
    groups: object = None

    def get_row_variables(self) -> dict[str, RowVariable]:
        return {
            "time": RowVariable(self.time, "label"),
            "groups": RowVariable(self.groups, "label"),
        }


@dataclass(frozen=True, eq=False, repr=False)
class SamplingVariance(Covariance):
    """A row's variance is σ²(ρ·se²/mean(se²) + 1 - ρ): from ordinary to weighted least squares."""

    standard_errors: object

    def get_row_variables(self) -> dict[str, RowVariable]:
        return {"standard_errors": RowVariable(self.standard_errors)}
