"""The marginal distributions of the coefficients."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from scipy.special import ndtr, ndtri

from bmakit._arrays import FloatArray, FloatSeries, IndexArray
from bmakit._model.moments import compute_moments_given_inclusion
from bmakit._posterior.distribution import compute_tail_probabilities
from bmakit._posterior.parameter_posterior import Marginal, ParameterPosterior


class CoefficientMarginals:
    """Conditional on being nonzero. A coefficient in no sampled model is taken as normal."""

    def __init__(
        self, parameters: ParameterPosterior, summary: pd.DataFrame, columns: IndexArray
    ) -> None:
        self._parameters, self._columns = parameters, columns
        pip, mean, sd = summary[["pip", "mean", "sd"]].to_numpy()[columns].T
        self.nonzero_probability = parameters.compute_nonzero_probability(columns, pip)
        self.pip = np.maximum(pip, self.nonzero_probability)
        self.mean, variance = compute_moments_given_inclusion(self.pip, mean, sd**2)
        self.sd = np.sqrt(variance)

    def _evaluate(self, function: Marginal, points: FloatArray, normal: FloatArray) -> FloatArray:
        values = self._parameters.compute_marginals(function, self._columns, points)
        return np.where(np.isnan(values), normal, values)

    @np.errstate(all="ignore")
    def _standardize(self, points: FloatArray) -> FloatArray:
        return (points - self.mean[:, None]) / self.sd[:, None]

    def compute_cdf(self, points: FloatArray) -> FloatArray:
        return self._evaluate(Marginal.CDF, points, ndtr(self._standardize(points)))

    def compute_density(self, points: FloatArray) -> FloatArray:
        normal = np.exp(-(self._standardize(points) ** 2) / 2) / math.sqrt(2 * math.pi)
        return self._evaluate(Marginal.DENSITY, points, normal / self.sd[:, None])

    def compute_quantiles(self, probabilities: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            normal = self.mean[:, None] + self.sd[:, None] * ndtri(probabilities)
        return self._evaluate(Marginal.QUANTILE, probabilities, normal)


def build_coefficient_table(
    parameters: ParameterPosterior, summary: pd.DataFrame, level: float
) -> pd.DataFrame:
    tails = compute_tail_probabilities(level)
    marginals = CoefficientMarginals(parameters, summary, np.arange(len(summary)))
    nonzero = marginals.nonzero_probability[:, None]
    negative_fraction = np.nan_to_num(marginals.compute_cdf(np.zeros((len(summary), 1))))
    # A bound is zero unless its tail probability falls within the negative or the positive mass.
    is_negative = tails < nonzero * negative_fraction
    is_positive = tails > nonzero * negative_fraction + (1 - nonzero)
    is_nonzero = is_negative | is_positive
    columns = np.flatnonzero(is_nonzero.any(axis=1))
    conditional_tails = np.select(
        [is_negative[columns], is_positive[columns]],
        [tails / nonzero[columns], 1 - (1 - tails) / nonzero[columns]],
        0.5,
    )
    quantiles = CoefficientMarginals(parameters, summary, columns).compute_quantiles(
        conditional_tails
    )
    bounds = np.zeros((len(summary), 2))
    bounds[columns] = np.where(is_nonzero[columns], quantiles, 0)
    positive = ((1 - negative_fraction) * nonzero)[:, 0]
    return summary.assign(
        lower=bounds[:, 0],
        upper=bounds[:, 1],
        mean_if_included=marginals.mean,
        sd_if_included=marginals.sd,
        positive_if_included=positive / np.maximum(marginals.pip, 1e-300),
    )


def compute_coefficient_density(
    parameters: ParameterPosterior, summary: pd.DataFrame, column: IndexArray, x: ArrayLike | None
) -> FloatSeries:
    marginal = CoefficientMarginals(parameters, summary, column)
    [nonzero] = marginal.nonzero_probability
    if not nonzero > 0:
        return pd.Series(0.0, np.atleast_1d(np.asarray(0.0 if x is None else x, float)))
    if x is None:
        low, high = marginal.compute_quantiles(np.array([[1e-4, 1 - 1e-4]]))[0]
        x = np.linspace(low, high, 201)
    points = np.asarray(x, float).reshape(1, -1)
    return pd.Series(nonzero * marginal.compute_density(points)[0], points[0])
