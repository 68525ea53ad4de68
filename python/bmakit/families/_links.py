"""Link functions, which map the mean of the response to the linear predictor."""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
lazy from scipy import special

from bmakit._arrays import FloatArray

_NODES, _WEIGHTS = hermegauss(16)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_LATENT_STEP = 0.5
_LATENT_NODES = np.arange(-32, 32.1, _LATENT_STEP)


class Link(ABC):
    # What exp(coefficient) is, if it has a meaning.
    ratio_name: str | None = None

    @abstractmethod
    def apply(self, mean: FloatArray) -> FloatArray: ...

    @abstractmethod
    def invert(self, predictor: FloatArray) -> FloatArray: ...

    @abstractmethod
    def compute_log_slope(self, predictor: FloatArray) -> FloatArray:
        """The log of the derivative of `invert`."""

    def compute_slope(self, predictor: FloatArray) -> FloatArray:
        return np.exp(self.compute_log_slope(predictor))

    @abstractmethod
    def compute_moments(self, means: FloatArray, sds: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The mean and the variance of `invert` under each of a vector of normal distributions."""


class Identity(Link):
    def apply(self, mean: FloatArray) -> FloatArray:
        return mean

    def invert(self, predictor: FloatArray) -> FloatArray:
        return predictor

    def compute_log_slope(self, predictor: FloatArray) -> FloatArray:
        return np.zeros_like(predictor)

    def compute_moments(self, means: FloatArray, sds: FloatArray) -> tuple[FloatArray, FloatArray]:
        return means, sds**2


class Log(Link):
    def __init__(self, ratio_name: str) -> None:
        self.ratio_name = ratio_name

    def apply(self, mean: FloatArray) -> FloatArray:
        return np.log(np.maximum(mean, 0))

    def invert(self, predictor: FloatArray) -> FloatArray:
        return np.exp(predictor)

    def compute_log_slope(self, predictor: FloatArray) -> FloatArray:
        return predictor

    def compute_moments(self, means: FloatArray, sds: FloatArray) -> tuple[FloatArray, FloatArray]:
        mean = np.exp(means + sds**2 / 2)
        return mean, mean**2 * np.expm1(sds**2)


class ProbabilityLink(Link):
    """`invert` is the distribution function of a latent variable."""

    @abstractmethod
    def compute_log_probabilities(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Of a success, and of a failure."""

    def compute_moments(self, means: FloatArray, sds: FloatArray) -> tuple[FloatArray, FloatArray]:
        values = self.invert(means[:, None] + sds[:, None] * _NODES)
        mean = values @ _WEIGHTS
        variance = (values - mean[:, None]) ** 2 @ _WEIGHTS
        # Under a wide normal the integrand is nearly a step, so integrate by parts instead.
        wide = np.flatnonzero(sds > 1)
        exceedances = special.ndtr((means[wide, None] - _LATENT_NODES) / sds[wide, None])
        masses = _LATENT_STEP * np.exp(self.compute_log_slope(_LATENT_NODES))
        mean[wide] = exceedances @ masses
        variance[wide] = exceedances @ (2 * masses * self.invert(_LATENT_NODES)) - mean[wide] ** 2
        return np.minimum(mean, 1), np.maximum(variance, 0)


class Logit(ProbabilityLink):
    ratio_name = "odds_ratio"

    def apply(self, mean: FloatArray) -> FloatArray:
        return special.logit(np.clip(mean, 0, 1))

    def invert(self, predictor: FloatArray) -> FloatArray:
        return special.expit(predictor)

    def compute_log_slope(self, predictor: FloatArray) -> FloatArray:
        return np.add(*self.compute_log_probabilities(predictor))

    def compute_slope(self, predictor: FloatArray) -> FloatArray:
        odds = np.exp(-np.abs(predictor))
        return odds / (1 + odds) ** 2

    def compute_log_probabilities(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
        return special.log_expit(predictor), special.log_expit(-predictor)


class Probit(ProbabilityLink):
    def apply(self, mean: FloatArray) -> FloatArray:
        return special.ndtri(np.clip(mean, 0, 1))

    def invert(self, predictor: FloatArray) -> FloatArray:
        return special.ndtr(predictor)

    def compute_log_slope(self, predictor: FloatArray) -> FloatArray:
        return -(predictor**2 + math.log(2 * math.pi)) / 2

    def compute_log_probabilities(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
        return special.log_ndtr(predictor), special.log_ndtr(-predictor)


class ComplementaryLogLog(ProbabilityLink):
    ratio_name = "hazard_ratio"

    def apply(self, mean: FloatArray) -> FloatArray:
        return np.log(-np.log1p(-np.clip(mean, 0, 1)))

    def invert(self, predictor: FloatArray) -> FloatArray:
        return -np.expm1(-compute_bounded_exp(predictor))

    def compute_log_slope(self, predictor: FloatArray) -> FloatArray:
        return predictor - compute_bounded_exp(predictor)

    def compute_log_probabilities(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
        log_success = np.log(self.invert(np.maximum(predictor, -40)))
        return np.where(predictor < -40, predictor, log_success), -compute_bounded_exp(predictor)


def compute_bounded_exp(values: FloatArray) -> FloatArray:
    """Small enough that its product with a count is finite."""
    return np.exp(np.minimum(values, 600))
