"""The distribution of one response, given its linear predictor."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
lazy from scipy import special

from bmakit._arrays import FloatArray
from bmakit.families._links import ProbabilityLink, compute_bounded_exp

_MAX_SAMPLED_RATE = 1e18  # NumPy's limit


class Noise(ABC):
    """Arguments broadcast. `size` is the number of trials, or else the precision.

    For counts, the distribution function is continued smoothly between the integers.
    """

    is_discrete = True
    minimum = 0.0
    is_bounded_by_size = False

    @abstractmethod
    def compute_cdf(self, y: FloatArray, predictor: FloatArray, size: FloatArray) -> FloatArray: ...

    @abstractmethod
    def solve_predictor(self, y: FloatArray, cdf: FloatArray, size: FloatArray) -> FloatArray:
        """Invert `compute_cdf` in its predictor."""

    @abstractmethod
    def compute_log_density(
        self, y: FloatArray, predictor: FloatArray, size: FloatArray
    ) -> FloatArray: ...

    @abstractmethod
    def locate_likelihood(self, y: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The approximate center and width of the likelihood of the predictor."""

    @abstractmethod
    def compute_variance(
        self, mean: FloatArray, mean_square: FloatArray, size: FloatArray
    ) -> FloatArray:
        """Its expectation, from the first two moments of the inverse link."""

    @abstractmethod
    def sample_values(
        self, mean: FloatArray, size: FloatArray, random: np.random.Generator
    ) -> FloatArray:
        """`mean` is the inverse link."""


@dataclass(frozen=True)
class BinomialNoise(Noise):
    link: ProbabilityLink
    is_bounded_by_size = True

    def compute_cdf(self, y: FloatArray, predictor: FloatArray, size: FloatArray) -> FloatArray:
        return 1 - special.betainc(y + 1, size - y, self.link.invert(predictor))

    def solve_predictor(self, y: FloatArray, cdf: FloatArray, size: FloatArray) -> FloatArray:
        return self.link.apply(special.betaincinv(y + 1, size - y, 1 - cdf))

    def compute_log_density(
        self, y: FloatArray, predictor: FloatArray, size: FloatArray
    ) -> FloatArray:
        log_success, log_failure = self.link.compute_log_probabilities(predictor)
        log_choices = -np.log1p(size) - special.betaln(y + 1, size - y + 1)
        return log_choices + y * log_success + (size - y) * log_failure

    def locate_likelihood(self, y: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray]:
        rate = (y + 0.5) / (size + 1)
        center = self.link.apply(rate)
        sd = np.sqrt(rate * (1 - rate) / (size + 1))
        return center, sd / np.exp(self.link.compute_log_slope(center))

    def compute_variance(
        self, mean: FloatArray, mean_square: FloatArray, size: FloatArray
    ) -> FloatArray:
        return size * np.maximum(mean - mean_square, 0)

    def sample_values(
        self, mean: FloatArray, size: FloatArray, random: np.random.Generator
    ) -> FloatArray:
        return random.binomial(size.astype(np.int64), mean).astype(float)


class PoissonNoise(Noise):
    def compute_cdf(self, y: FloatArray, predictor: FloatArray, size: FloatArray) -> FloatArray:
        return special.gammaincc(y + 1, np.exp(predictor))

    def solve_predictor(self, y: FloatArray, cdf: FloatArray, size: FloatArray) -> FloatArray:
        return np.log(special.gammainccinv(y + 1, cdf))

    def compute_log_density(
        self, y: FloatArray, predictor: FloatArray, size: FloatArray
    ) -> FloatArray:
        positive = np.maximum(y, 1)
        value = _compute_log_gamma_density(predictor - np.log(positive), positive)
        return np.where(y > 0, value - np.log(positive), -compute_bounded_exp(predictor))

    def locate_likelihood(self, y: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray]:
        return np.log(y + 0.5), _estimate_log_gamma_sd(y + 1)

    def compute_variance(
        self, mean: FloatArray, mean_square: FloatArray, size: FloatArray
    ) -> FloatArray:
        return mean

    def sample_values(
        self, mean: FloatArray, size: FloatArray, random: np.random.Generator
    ) -> FloatArray:
        counts = random.poisson(np.minimum(mean, _MAX_SAMPLED_RATE))
        return np.where(mean < _MAX_SAMPLED_RATE, counts, mean)


class NegativeBinomialNoise(PoissonNoise):
    def compute_cdf(self, y: FloatArray, predictor: FloatArray, size: FloatArray) -> FloatArray:
        # Use the tail whose argument is not rounded to 1.
        log_odds = predictor - np.log(size)
        is_low = log_odds < 0
        shapes = np.where(is_low, y + 1, size), np.where(is_low, size, y + 1)
        tail = special.betainc(*shapes, special.expit(-np.abs(log_odds)))
        return np.where(is_low, 1 - tail, tail)

    def solve_predictor(self, y: FloatArray, cdf: FloatArray, size: FloatArray) -> FloatArray:
        odds = special.betaincinv(y + 1, size, 1 - cdf) / special.betaincinv(size, y + 1, cdf)
        return np.log(size * odds)

    def compute_log_density(
        self, y: FloatArray, predictor: FloatArray, size: FloatArray
    ) -> FloatArray:
        log_odds = predictor - np.log(size)
        log_choices = -np.log(y + size) - special.betaln(size, y + 1)
        return log_choices + y * special.log_expit(log_odds) + size * special.log_expit(-log_odds)

    def locate_likelihood(self, y: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray]:
        center, width = super().locate_likelihood(y, size)
        return center, np.hypot(width, _estimate_log_gamma_sd(size))

    def compute_variance(
        self, mean: FloatArray, mean_square: FloatArray, size: FloatArray
    ) -> FloatArray:
        return mean + mean_square / size

    def sample_values(
        self, mean: FloatArray, size: FloatArray, random: np.random.Generator
    ) -> FloatArray:
        return super().sample_values(random.gamma(size, mean / size), size, random)


class GammaNoise(Noise):
    is_discrete = False
    minimum = math.ulp(0)

    def compute_cdf(self, y: FloatArray, predictor: FloatArray, size: FloatArray) -> FloatArray:
        return special.gammainc(size, size * np.exp(np.log(y) - predictor))

    def solve_predictor(self, y: FloatArray, cdf: FloatArray, size: FloatArray) -> FloatArray:
        return np.log(y) - np.log(special.gammaincinv(size, cdf) / size)

    def compute_log_density(
        self, y: FloatArray, predictor: FloatArray, size: FloatArray
    ) -> FloatArray:
        return _compute_log_gamma_density(np.log(y) - predictor, size) - np.log(y)

    def locate_likelihood(self, y: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray]:
        return np.log(y), _estimate_log_gamma_sd(size)

    def compute_variance(
        self, mean: FloatArray, mean_square: FloatArray, size: FloatArray
    ) -> FloatArray:
        return mean_square / size

    def sample_values(
        self, mean: FloatArray, size: FloatArray, random: np.random.Generator
    ) -> FloatArray:
        return random.gamma(size, mean / size)


@dataclass(frozen=True)
class StudentNoise(Noise):
    df: float
    is_discrete = False
    minimum = -math.inf

    def compute_cdf(self, y: FloatArray, predictor: FloatArray, size: FloatArray) -> FloatArray:
        return special.stdtr(self.df, (y - predictor) * np.sqrt(size))

    def solve_predictor(self, y: FloatArray, cdf: FloatArray, size: FloatArray) -> FloatArray:
        return y - special.stdtrit(self.df, cdf) / np.sqrt(size)

    def compute_log_density(
        self, y: FloatArray, predictor: FloatArray, size: FloatArray
    ) -> FloatArray:
        log_kernel = -(self.df + 1) / 2 * np.log1p(size * (y - predictor) ** 2 / self.df)
        return log_kernel + np.log(size / self.df) / 2 - special.betaln(self.df / 2, 0.5)

    def locate_likelihood(self, y: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray]:
        return y, 1 / np.sqrt(size)

    def compute_variance(
        self, mean: FloatArray, mean_square: FloatArray, size: FloatArray
    ) -> FloatArray:
        return (self.df / (self.df - 2) if self.df > 2 else math.inf) / size

    def sample_values(
        self, mean: FloatArray, size: FloatArray, random: np.random.Generator
    ) -> FloatArray:
        return mean + random.standard_t(self.df, mean.shape) / np.sqrt(size)


def _estimate_log_gamma_sd(shape: FloatArray) -> FloatArray:
    return np.sqrt(1 / shape + 0.5 / shape**2)


def _compute_log_gamma_density(x: FloatArray, shape: FloatArray) -> FloatArray:
    """Of the log of a gamma variable with mean 1. Stirling's series avoids cancellation."""
    log_maximum = np.where(
        shape > 1e4,
        np.log(shape / (2 * math.pi)) / 2 - 1 / (12 * shape),
        shape * (np.log(shape) - 1) - special.gammaln(shape),
    )
    return log_maximum + shape * (x - np.expm1(np.minimum(x, 600)))
