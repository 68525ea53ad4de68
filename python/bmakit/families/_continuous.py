"""Positive responses, and heavy-tailed errors."""

import math
from dataclasses import dataclass

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray
from bmakit._errors import InputError, require_number
from bmakit.families._base import NonGaussianFamily, Outcomes, PrecisionPrior
from bmakit.families._links import Identity, Link, Log
from bmakit.families._noise import GammaNoise, Noise, StudentNoise

_MAX_SD_OVER_MAD = 10


class _Continuous(NonGaussianFamily):
    has_precision = True
    has_frequency_weights = False

    def _compute_moments(self, outcomes: Outcomes) -> tuple[float, float]:
        """The mean and the variance of the response on the scale of the linear predictor."""
        values, weights = (
            self.link_function.apply(outcomes.response) - outcomes.offset,
            outcomes.weights,
        )
        mean = float(np.average(values, weights=weights))
        with np.errstate(over="ignore"):
            return mean, float(weights @ (values - mean) ** 2 / (len(values) - 1))

    def validate_outcomes(self, outcomes: Outcomes) -> None:
        mean, variance = self._compute_moments(outcomes)
        if not max(1e-14 * abs(mean), 1e-140) < math.sqrt(variance) < 1e140:
            raise InputError(
                f"family={self!r} requires a response that varies, on a scale within 1e±140."
            )

    def build_precision_prior(
        self, outcomes: Outcomes, variance_prior: tuple[float, float] | None
    ) -> PrecisionPrior:
        """The dispersion, in units of the response's variance, is InvGamma(a0/2, b0/2)."""
        a0, b0 = variance_prior or (0, 0)
        values = self.link_function.apply(outcomes.response) - outcomes.offset
        # One gross outlier must not put a floor under the scale.
        max_sd = _MAX_SD_OVER_MAD * float(np.median(np.abs(values - np.median(values))))
        variance = min(self._compute_moments(outcomes)[1], max_sd**2 or math.inf)
        return PrecisionPrior(a0 / 2, b0 / 2 * variance, 1)


@dataclass(frozen=True)
class Gamma(_Continuous):
    """A positive response with the log link. The log precision is the log of its shape."""

    parameter_name = "shape"

    @property
    def link_function(self) -> Link:
        return Log("mean_ratio")

    @property
    def noise(self) -> Noise:
        return GammaNoise()

    def validate_outcomes(self, outcomes: Outcomes) -> None:
        self._require_all(outcomes.response > 0, outcomes.response, "a positive response")
        super().validate_outcomes(outcomes)

    def build_core_family(self, outcomes: Outcomes) -> _core.Family:
        return _core.create_gamma(outcomes.response.tolist(), outcomes.weights.tolist())

    def estimate_null_parameters(self, outcomes: Outcomes) -> list[float]:
        log_ratios = np.log(outcomes.response * outcomes.weights) - outcomes.offset
        intercept = np.logaddexp.reduce(log_ratios) - math.log(outcomes.weights.sum())
        return [float(intercept), -math.log(min(self._compute_moments(outcomes)[1], 10))]


@dataclass(frozen=True)
class StudentT(_Continuous):
    """Student t errors, which downweight outliers. The log precision is -2 log of their scale."""

    df: float = 4
    parameter_name = "scale"

    def __post_init__(self) -> None:
        require_number("df", self.df, 0.5, 1e8)

    @property
    def relative_cost(self) -> float:
        return 4

    @property
    def link_function(self) -> Link:
        return Identity()

    @property
    def noise(self) -> Noise:
        return StudentNoise(self.df)

    def convert_log_precision(self, values: FloatArray, unit: float) -> FloatArray:
        return unit * np.exp(-values / 2)

    def validate_outcomes(self, outcomes: Outcomes) -> None:
        super().validate_outcomes(outcomes)
        counts = np.unique(outcomes.response - outcomes.offset, return_counts=True)[1]
        if counts.max() >= len(outcomes.response) * self.df / (self.df + 1):
            raise InputError(
                f"family={self!r} has an unbounded likelihood, since {counts.max():,} of "
                f"{len(outcomes.response):,} rows have the same response. Use a larger df."
            )

    def get_response_units(self, outcomes: Outcomes) -> tuple[float, float]:
        median = float(np.median(outcomes.response - outcomes.offset))
        return median, math.sqrt(self._compute_moments(outcomes)[1])

    def build_core_family(self, outcomes: Outcomes) -> _core.Family:
        return _core.create_student(self.df, outcomes.response.tolist(), outcomes.weights.tolist())

    def estimate_null_parameters(self, outcomes: Outcomes) -> list[float]:
        return [float(np.median(outcomes.response - outcomes.offset)), 0.5]
