"""Counts, with the log link."""

import math
from dataclasses import dataclass

import numpy as np

from bmakit import _core
from bmakit._errors import InputError
from bmakit.families._base import (
    NonGaussianFamily,
    Outcomes,
    PrecisionPrior,
    compute_log_rate,
    is_count,
)
from bmakit.families._links import Link, Log
from bmakit.families._noise import NegativeBinomialNoise, Noise, PoissonNoise

# Overdispersion is reported where it exceeds both: a variance ratio, and a z statistic.
_MIN_REPORTED_DISPERSION = 1.1
_MIN_REPORTED_Z = 3.5


class _Counts(NonGaussianFamily):
    @property
    def link_function(self) -> Link:
        return Log("rate_ratio")

    def validate_outcomes(self, outcomes: Outcomes) -> None:
        counts = outcomes.response
        self._require_all(is_count(counts), counts, "a response of integers from 0 to 2^53")
        if not counts.any():
            raise InputError(f"family={self!r} requires a count above zero, but all are zero.")


@dataclass(frozen=True)
class Poisson(_Counts):
    """Counts whose variance equals their mean."""

    @property
    def relative_cost(self) -> float:
        return 1

    @property
    def noise(self) -> Noise:
        return PoissonNoise()

    def build_core_family(self, outcomes: Outcomes) -> _core.Family:
        return _core.create_poisson(outcomes.response.tolist(), outcomes.weights.tolist())

    def estimate_null_parameters(self, outcomes: Outcomes) -> list[float]:
        return [compute_log_rate(outcomes)]

    def describe_lack_of_fit(self, outcomes: Outcomes, fit: _core.Linearization) -> list[str]:
        """Dean and Lawless's (1989) score test, which holds for small means too."""
        weights, counts = outcomes.weights, outcomes.response
        means = fit.weights / weights
        degrees_of_freedom = weights.sum() - len(fit.mode)
        squared_residuals = (counts - means) ** 2
        z = weights @ (squared_residuals - counts) / math.sqrt(2 * weights @ means**2)
        dispersion = weights @ (squared_residuals / means) / max(degrees_of_freedom, 1)
        if z < _MIN_REPORTED_Z or dispersion < _MIN_REPORTED_DISPERSION:
            return []
        return [
            f"The counts are overdispersed: in the best model their variance is {dispersion:.3g} "
            "times their mean, so these inclusion probabilities are too high and the intervals too "
            "narrow. Use family=families.NegativeBinomial()."
        ]


@dataclass(frozen=True)
class NegativeBinomial(_Counts):
    """Counts with variance μ + μ²/θ. The log precision is log θ, and is estimated in each model."""

    has_precision = True
    parameter_name = "theta"

    @property
    def noise(self) -> Noise:
        return NegativeBinomialNoise()

    def build_core_family(self, outcomes: Outcomes) -> _core.Family:
        return _core.create_negative_binomial(outcomes.response.tolist(), outcomes.weights.tolist())

    def estimate_null_parameters(self, outcomes: Outcomes) -> list[float]:
        intercept = compute_log_rate(outcomes)
        means = np.exp(intercept + outcomes.offset)
        excess = outcomes.weights @ ((outcomes.response - means) ** 2 - means)
        return [intercept, -math.log(np.clip(excess / (outcomes.weights @ means**2), 0.01, 100))]

    def build_precision_prior(
        self, outcomes: Outcomes, variance_prior: tuple[float, float] | None
    ) -> PrecisionPrior:
        if variance_prior is None:
            # Without overdispersion the maximum is at θ = ∞. This penalty keeps it finite.
            return PrecisionPrior(0, 1e-12 / max(outcomes.response.mean(), 1), 1)
        return PrecisionPrior(-0.5, 1, -0.5)  # 1/√θ is exponential with mean 1
