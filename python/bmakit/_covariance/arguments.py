"""The arguments `covariance` and `controls` of `fit`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bmakit._data.rows import RowVariable
from bmakit._errors import InputError, require_instance
from bmakit.covariances import Covariance, RandomIntercept, SamplingVariance

type CovarianceArgument = Covariance | Sequence[Covariance] | None


@dataclass(frozen=True, eq=False)
class Trends:
    """For `controls`: an intercept and a slope on `time` for each group, under a flat prior.

    Each argument is an array or the name of a column. `time` holds any numbers, or dates.
    """

    time: object
    groups: object

    def __post_init__(self) -> None:
        if self.time is None or self.groups is None:
            raise InputError("Trends needs both time and groups, as arrays or column names.")


def get_trend_variable_names(index: int) -> tuple[str, str]:
    suffix = f"_{index + 1}" if index else ""
    return f"trend_time{suffix}", f"trend_groups{suffix}"


@dataclass(frozen=True)
class ErrorArguments:
    """It is false if neither argument was passed."""

    row_variables: dict[str, RowVariable]
    covariance_label: str  # empty for independent errors

    @classmethod
    def parse(cls, covariance: object = None, controls: object = None) -> ErrorArguments:
        parts = _parse_covariance(covariance)
        variables = {
            name: item for part in parts for name, item in part.get_row_variables().items()
        }
        variables |= _parse_controls(controls)
        return cls(
            {name: item for name, item in variables.items() if item.source is not None},
            " + ".join(map(repr, parts)),
        )

    def __bool__(self) -> bool:
        return bool(self.row_variables)

    def describe(self) -> str:
        return f"covariance={self.covariance_label}" if self.covariance_label else "controls"


def _parse_covariance(covariance: object) -> list[Covariance]:
    if covariance is None:
        return []
    parts: list[Any] = list(covariance) if isinstance(covariance, list | tuple) else [covariance]
    for part in parts:
        require_instance("covariance", part, Covariance)
    is_three_level = len(parts) == 2 and {*map(type, parts)} == {RandomIntercept, SamplingVariance}
    if len(parts) > 1 and not is_three_level:
        raise InputError(
            f"covariance cannot combine {' with '.join(map(repr, parts))}. The only combination "
            "is one RandomIntercept with one SamplingVariance."
        )
    return parts


def _parse_controls(controls: object) -> dict[str, RowVariable]:
    if isinstance(controls, Trends):
        controls = [controls]
    variables = {}
    if isinstance(controls, list | tuple):
        for index, trends in enumerate(item for item in controls if isinstance(item, Trends)):
            time_name, groups_name = get_trend_variable_names(index)
            variables[time_name] = RowVariable(trends.time, "label")
            variables[groups_name] = RowVariable(trends.groups, "label")
        controls = [item for item in controls if not isinstance(item, Trends)] or None
    return variables | {"controls": RowVariable(controls, "columns")}
