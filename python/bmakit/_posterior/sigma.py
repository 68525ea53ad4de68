"""The posterior of the error's standard deviation."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import brentq
lazy from scipy.special import gammaincc, gammaln, poch, sici

from bmakit._arrays import FloatArray
from bmakit._errors import require_number
from bmakit._posterior.distribution import compute_tail_probabilities


class Sigma:
    """The posterior of the error's SD, for a row of the fit's mean weight.

    σ² is a mixture of scaled inverse χ² distributions. With infinite degrees of freedom, the
    weights sample a smooth density on a uniform grid in log σ².
    """

    def __init__(
        self,
        variance_scales: FloatArray,
        weights: FloatArray,
        degrees_of_freedom: FloatArray | float,
    ) -> None:
        self._is_on_grid = bool(np.isinf(degrees_of_freedom).all())
        nodes, node_indices = np.unique(
            np.broadcast_arrays(variance_scales, degrees_of_freedom), axis=1, return_inverse=True
        )
        self._variances, self._half_degrees = nodes[0], nodes[1] / 2
        self._weights = np.bincount(node_indices, weights) / weights.sum()

    @cached_property
    def _grid_step(self) -> float:
        return float(np.diff(np.log(self._variances)).min())

    @cached_property
    def mean(self) -> float:
        half = self._half_degrees
        factor = 1 if self._is_on_grid else np.sqrt(half) * poch(half, -0.5)
        return float(self._weights @ (np.sqrt(self._variances) * factor))

    @property
    def sd(self) -> float:
        if self._half_degrees.min() <= 1:
            return math.inf
        second_moment = self._weights @ (self._variances / (1 - 1 / self._half_degrees))
        return math.sqrt(second_moment - self.mean**2)

    def _compute_log_ratios(self, sigma: ArrayLike) -> FloatArray:
        return 2 * np.log(np.maximum(sigma, 1e-150))[..., None] - np.log(self._variances)

    def cdf(self, sigma: ArrayLike) -> FloatArray:
        log_ratios, half = self._compute_log_ratios(sigma), self._half_degrees
        if self._is_on_grid:
            components = 0.5 + sici(np.pi * log_ratios / self._grid_step)[0] / np.pi
        else:
            components = gammaincc(half, half * np.exp(np.minimum(-log_ratios, 300)))
        return np.asarray(np.clip(components @ self._weights, 0, 1))

    def density(self, sigma: ArrayLike) -> FloatArray:
        log_ratios, half = self._compute_log_ratios(sigma), self._half_degrees
        if self._is_on_grid:
            components = np.sinc(log_ratios / self._grid_step) / self._grid_step
        else:
            exponent = np.log(half) - log_ratios - np.exp(np.minimum(-log_ratios, 300))
            components = np.exp(half * exponent - gammaln(half))
        return np.asarray(np.maximum(components @ self._weights, 0) * 2 / np.maximum(sigma, 1e-150))

    def quantile(self, probability: float) -> float:
        require_number("probability", probability, 0, 1)
        margin = 0 if self._is_on_grid else 20
        low, high = np.log(self._variances[[0, -1]]) / 2 + [-margin, margin]
        return math.exp(brentq(lambda t: float(self.cdf(math.exp(t))) - probability, low, high))

    def interval(self, level: float = 0.95) -> FloatArray:
        return np.array([self.quantile(tail) for tail in compute_tail_probabilities(level)])

    def __repr__(self) -> str:
        low, high = self.interval()
        return f"σ: mean {self.mean:.4g}, SD {self.sd:.3g}, 95% interval {low:.4g} to {high:.4g}"
