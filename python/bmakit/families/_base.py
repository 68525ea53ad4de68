"""The interface of families."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from bmakit import _core
from bmakit._arrays import BoolArray, FloatArray, IndexArray
from bmakit._errors import InputError
from bmakit.families._links import Link
from bmakit.families._noise import Noise


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The response and its row variables. Those that were not passed have neutral values."""

    response: FloatArray
    weights: FloatArray
    offset: FloatArray
    trials: FloatArray
    event: FloatArray

    def select_rows(self, rows: IndexArray) -> Outcomes:
        return Outcomes(*(values[rows] for values in vars(self).values()))


class PrecisionPrior(NamedTuple):
    """The log density of the log precision t is slope · t - scale · exp(power · t)."""

    slope: float
    scale: float
    power: float


class Family(ABC):
    """A likelihood. Other code reads these capabilities, never its type."""

    # Which of the arguments offset, trials and event it accepts.
    row_variables: ClassVar[tuple[str, ...]] = ()
    has_intercept: ClassVar[bool] = True

    @property
    @abstractmethod
    def is_gaussian(self) -> bool:
        """If false, this is a `NonGaussianFamily`."""


@dataclass(frozen=True)
class Gaussian(Family):
    """Normal errors with a common variance."""

    @property
    def is_gaussian(self) -> bool:
        return True


class NonGaussianFamily(Family):
    """A model's parameters are the intercept, the coefficients and a log precision, in this order."""

    row_variables: ClassVar[tuple[str, ...]] = ("offset",)
    has_precision: ClassVar[bool] = False
    parameter_name: ClassVar[str] = ""  # of the result of `convert_log_precision`
    # Whether a weight counts copies of its row. If not, it multiplies the row's precision.
    has_frequency_weights: ClassVar[bool] = True

    @property
    def is_gaussian(self) -> bool:
        return False

    @property
    def default_omega(self) -> float:
        """The prior SD of the effect of one SD of a column on the linear predictor."""
        return 0.5

    @property
    def relative_cost(self) -> float:
        """The nominal time of one fit, relative to a logistic one."""
        return 2

    @property
    @abstractmethod
    def link_function(self) -> Link: ...

    @property
    @abstractmethod
    def noise(self) -> Noise | None:
        """The distribution of a new row's response; None under a partial likelihood."""

    def convert_log_precision(self, values: FloatArray, unit: float) -> FloatArray:
        """Return the parameter that is reported. `unit` is that of the linear predictor."""
        return np.exp(values)

    def encode_response(self, response: FloatArray, event_value: float | None) -> FloatArray:
        """`event_value` is the larger value of a two-valued response that has no `trials`."""
        return response

    @abstractmethod
    def validate_outcomes(self, outcomes: Outcomes) -> None:
        """Raise InputError for a response that is impossible, or that leaves nothing to explain."""

    def count_observations(self, outcomes: Outcomes) -> float:
        """The n of BIC and of the g priors."""
        return float(outcomes.weights @ outcomes.trials)

    def get_response_units(self, outcomes: Outcomes) -> tuple[float, float]:
        """The origin and the unit of the linear predictor in the core."""
        return 0, 1

    def sort_rows(self, outcomes: Outcomes) -> IndexArray | None:
        """The row order that the core requires, if any."""
        return None

    @abstractmethod
    def build_core_family(self, outcomes: Outcomes) -> _core.Family:
        """`outcomes` are sorted, and in the core's units, as they are for the methods below."""

    @abstractmethod
    def estimate_null_parameters(self, outcomes: Outcomes) -> list[float]:
        """Initial values for the model with no columns."""

    def build_precision_prior(
        self, outcomes: Outcomes, variance_prior: tuple[float, float] | None
    ) -> PrecisionPrior:
        """`variance_prior` is the coefficient prior's (a0, b0), or None for maximum likelihood."""
        return PrecisionPrior(0, 0, 1)

    def describe_lack_of_fit(self, outcomes: Outcomes, fit: _core.Linearization) -> list[str]:
        """Return notes on assumptions that the best model's fit contradicts."""
        return []

    def _require_all(self, is_valid: BoolArray, values: FloatArray, requirement: str) -> None:
        if len(invalid := np.flatnonzero(~is_valid)):
            raise InputError(
                f"family={self!r} requires {requirement}, but {len(invalid):,} rows violate that. "
                f"The first, at index {invalid[0]:,}, has {values[invalid[0]]:.15g}."
            )


def is_count(values: FloatArray) -> BoolArray:
    return (values >= 0) & (values <= 2.0**53) & (values == np.round(values))


def compute_log_rate(outcomes: Outcomes) -> float:
    """The intercept at which the total of exp(intercept + offset) is that of the response."""
    shift = outcomes.offset.max()
    exposure = outcomes.weights @ np.exp(outcomes.offset - shift)
    return float(np.log(outcomes.weights @ outcomes.response / exposure) - shift)
