"""Binary responses, and counts of successes."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray
from bmakit._errors import InputError, require_choice
from bmakit.families._base import NonGaussianFamily, Outcomes, is_count
from bmakit.families._links import ComplementaryLogLog, Logit, ProbabilityLink, Probit
from bmakit.families._noise import BinomialNoise, Noise


@dataclass(frozen=True)
class Binomial(NonGaussianFamily):
    """A two-valued response or, with `trials`, a count of successes."""

    link: Literal["logit", "probit", "cloglog"] = "logit"
    row_variables = ("offset", "trials")

    def __post_init__(self) -> None:
        require_choice("link", self.link, "logit", "probit", "cloglog")

    @property
    def default_omega(self) -> float:
        """The logistic distribution's SD is 1.8, where the normal's is 1."""
        return 1.0 if self.link == "logit" else 0.5

    @property
    def relative_cost(self) -> float:
        return 1 if self.link == "logit" else 2

    @property
    def link_function(self) -> ProbabilityLink:
        return {"logit": Logit(), "probit": Probit(), "cloglog": ComplementaryLogLog()}[self.link]

    @property
    def noise(self) -> Noise:
        return BinomialNoise(self.link_function)

    def encode_response(self, response: FloatArray, event_value: float | None) -> FloatArray:
        return response if event_value is None else (response == event_value).astype(float)

    def validate_outcomes(self, outcomes: Outcomes) -> None:
        successes, trials = outcomes.response, outcomes.trials
        self._require_all(is_count(trials) & (trials > 0), trials, "positive integers as trials")
        self._require_all(
            is_count(successes) & (successes <= trials),
            successes,
            "a response with two values, or one that counts the successes in `trials`",
        )
        if not successes.any() or (successes == trials).all():
            raise InputError(f"family={self!r} requires both successes and failures.")

    def build_core_family(self, outcomes: Outcomes) -> _core.Family:
        link = _core.Link[self.link.upper()]
        return _core.create_binomial(
            link, outcomes.response.tolist(), outcomes.trials.tolist(), outcomes.weights.tolist()
        )

    def estimate_null_parameters(self, outcomes: Outcomes) -> list[float]:
        weights = outcomes.weights
        rate = min(weights @ outcomes.response / (weights @ outcomes.trials), 1 - 1e-15)
        predictor = {
            "logit": math.log(rate / (1 - rate)),
            "probit": NormalDist().inv_cdf(rate),
            "cloglog": math.log(-math.log1p(-rate)),
        }[self.link]
        return [predictor - np.average(outcomes.offset, weights=weights * outcomes.trials)]
