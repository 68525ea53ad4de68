"""Proportional hazards."""

from dataclasses import dataclass

import numpy as np

from bmakit import _core
from bmakit._arrays import IndexArray
from bmakit._errors import InputError
from bmakit.families._base import NonGaussianFamily, Outcomes
from bmakit.families._links import Link, Log


@dataclass(frozen=True)
class Cox(NonGaussianFamily):
    """Cox's partial likelihood, with Efron's ties.

    The response is the time. `event` is 0 for a right-censored row; without it, none is censored.
    """

    row_variables = ("offset", "event")
    has_intercept = False

    @property
    def link_function(self) -> Link:
        return Log("hazard_ratio")

    @property
    def noise(self) -> None:
        return None

    def validate_outcomes(self, outcomes: Outcomes) -> None:
        times, event = outcomes.response, outcomes.event
        self._require_all(times >= 0, times, "times that are not negative")
        self._require_all((event == 0) | (event == 1), event, "an event of 0 (censored) or 1")
        if not event.any():
            raise InputError(f"family={self!r} requires an event, but all rows are censored.")
        if event[times == times.max()].all() and not event[times < times.max()].any():
            raise InputError(
                f"family={self!r} requires an event that some row outlasts, but all events are at "
                "the last time."
            )

    def count_observations(self, outcomes: Outcomes) -> float:
        return float(outcomes.weights @ outcomes.event)

    def sort_rows(self, outcomes: Outcomes) -> IndexArray:
        return np.lexsort([outcomes.event, -outcomes.response])

    def build_core_family(self, outcomes: Outcomes) -> _core.Family:
        return _core.create_cox(
            outcomes.response.tolist(), outcomes.event.tolist(), outcomes.weights.tolist()
        )

    def estimate_null_parameters(self, outcomes: Outcomes) -> list[float]:
        return []
