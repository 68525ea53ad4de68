"""The posterior of linear combinations of the coefficients and the intercept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from bmakit._arrays import FloatArray, Labels
from bmakit._core import Functional
from bmakit._data.finite_values import require_finite
from bmakit._data.frames import convert_to_numbers, find_name_indices
from bmakit._data.prediction_data import PredictionData
from bmakit._errors import InputError, require_choice, require_flag
from bmakit._posterior.covariance_nodes import solve_mixture_quantiles
from bmakit._posterior.covariance_posterior import CovariancePosterior
from bmakit._posterior.distribution import compute_tail_probabilities
from bmakit._posterior.gaussian_posterior import GaussianPosterior
from bmakit._posterior.parameter_posterior import ParameterPosterior

_DRAW_BLOCK_SIZE = 10_000
_DRAW_BLOCK_COUNT = 10


class _GaussianCombinations:
    """Functions of each combination, conditional on its being nonzero."""

    def __init__(self, parameters: GaussianPosterior, matrix: FloatArray, intercept: bool) -> None:
        scaling = parameters.state.standardization
        self._mixture, self._scale = parameters.mixture, scaling.response_norm
        self._center = intercept * scaling.response_mean
        rows = matrix - intercept * scaling.means
        # Unlike `coefficient_map`, this needs no SciPy, whose import would slow every printed table.
        rows = (rows @ scaling.term_basis.matrix if scaling.term_basis else rows) / scaling.scales
        self._rows = rows[:, parameters.restricted.used_columns]
        self._variances = np.full(len(rows), intercept / scaling.total_weight)
        ones = np.ones((len(rows), 1))
        self.nonzero_probability = np.nan_to_num(self._call(Functional.NONZERO_PROBABILITY, ones))

    def _call(self, functional: Functional, points: FloatArray) -> FloatArray:
        return self._mixture.evaluate_functional(
            functional, lambda block: (self._rows[block], self._variances[block]), points
        )[0]

    def compute_quantiles(self, probabilities: FloatArray) -> FloatArray:
        return self._center + self._scale * self._call(Functional.QUANTILE, probabilities)

    def compute_partial_mean(self, functional: Functional, points: FloatArray) -> FloatArray:
        """The CDF or the mean squared deviation, times the probability of being nonzero."""
        values = self._call(functional, (points - self._center) / self._scale)
        factor = 1 if functional == Functional.CDF else self._scale**2
        return factor * self.nonzero_probability * np.nan_to_num(values, posinf=np.inf)


@dataclass(frozen=True)
class _GaussianMixture:
    """The combinations at each node of a covariance."""

    parts: Sequence[tuple[float, _GaussianCombinations]]

    @classmethod
    def create(
        cls, parameters: ParameterPosterior, matrix: FloatArray, intercept: bool
    ) -> _GaussianMixture | None:
        """None if the errors are not Gaussian."""
        if isinstance(parameters, GaussianPosterior):
            nodes = [(1.0, parameters)]
        elif isinstance(parameters, CovariancePosterior):
            nodes = [(node.probability, node.parameters) for node in parameters.nodes]
        else:
            return None
        return cls([(p, _GaussianCombinations(node, matrix, intercept)) for p, node in nodes])

    @property
    def nonzero_probability(self) -> Any:
        total = sum(p * part.nonzero_probability for p, part in self.parts)
        return np.where(total > 1 - 1e-12, 1, total)

    def _sum(self, functional: Functional, points: FloatArray) -> Any:
        return sum(p * part.compute_partial_mean(functional, points) for p, part in self.parts)

    def compute_sd(self, mean: FloatArray) -> FloatArray:
        center = mean[:, None]
        variance = self._sum(Functional.MEAN_SQUARED_DEVIATION, center)
        return np.sqrt(variance + (1 - self.nonzero_probability) * center**2)[:, 0]

    def summarize(self, mean: FloatArray, tails: FloatArray) -> list[FloatArray]:
        nonzero = np.maximum(self.nonzero_probability, 1e-300)
        negative = self._sum(Functional.CDF, np.zeros((len(mean), 1)))
        # A bound is zero unless its tail probability falls within the negative or positive mass.
        is_negative, is_positive = tails < negative, tails > negative + (1 - nonzero)
        conditional = np.select(
            [is_negative, is_positive], [tails / nonzero, 1 - (1 - tails) / nonzero], 0.5
        )
        quantiles = solve_mixture_quantiles(
            lambda points: self._sum(Functional.CDF, points) / nonzero,
            conditional,
            np.array([part.compute_quantiles(conditional) for _, part in self.parts]),
        )
        bounds = np.where(is_negative | is_positive, quantiles, 0)
        positive = np.clip(nonzero - negative, 0, 1)
        return [self.compute_sd(mean), *bounds.T, positive[:, 0], 1 - nonzero[:, 0]]


def _sample_combinations(
    parameters: ParameterPosterior, matrix: FloatArray, intercept: bool
) -> FloatArray:
    """With shape (draws, combinations). The seed is fixed, so that a table is reproducible."""
    sample = partial(parameters.sample_parameters, _DRAW_BLOCK_SIZE, np.random.default_rng(0))
    blocks = []
    for draws in (sample() for _ in range(_DRAW_BLOCK_COUNT)):
        columns = parameters.state.columns.get_indexer(draws.slopes.columns)
        values = draws.slopes.to_numpy() @ matrix[:, columns].T
        blocks.append(values + draws.intercept[:, None] if intercept else values)
    return np.concatenate(blocks)


def compute_intercept_sd(parameters: ParameterPosterior) -> float:
    matrix = np.zeros((1, len(parameters.mean)))
    if mixture := _GaussianMixture.create(parameters, matrix, True):
        return float(mixture.compute_sd(np.array([parameters.intercept]))[0])
    return float(parameters.compute_link_predictive(PredictionData(matrix)).sd[0])


def _read_combinations(values: object, columns: Labels, defaults: FloatArray) -> pd.DataFrame:
    """Return a row for each combination, and a column for each column of the fit."""
    if isinstance(values, Mapping | pd.Series):
        name = getattr(values, "name", None)
        values = pd.DataFrame([dict(values)], ["combination" if name is None else name])
    if not isinstance(values, pd.DataFrame) or not len(values):
        raise InputError(
            "values must map columns to numbers, or be a data frame with a row for each "
            f"combination; got {type(values).__name__}."
        )
    indices = find_name_indices(values.columns, columns, "among the columns")
    if len(set(indices)) < len(indices):
        raise InputError("values names a column more than once.")
    matrix = np.tile(defaults, (len(values), 1))
    matrix[:, indices] = convert_to_numbers(values)
    require_finite(matrix, columns)
    return pd.DataFrame(matrix, values.index, columns)


def estimate_combinations(
    parameters: ParameterPosterior,
    values: object,
    intercept: bool,
    others: Literal["zero", "mean"],
    level: float,
) -> pd.DataFrame:
    require_flag("intercept", intercept)
    require_choice("others", others, "zero", "mean")
    state, tails = parameters.state, compute_tail_probabilities(level)
    if intercept and not state.family.has_intercept:
        raise InputError(
            f"intercept=True needs an intercept, and family={state.family!r} has none."
        )
    defaults = state.standardization.means * (others == "mean")
    frame = _read_combinations(values, state.columns, defaults)
    matrix = frame.to_numpy()
    mean = matrix @ parameters.mean + intercept * parameters.intercept
    if mixture := _GaussianMixture.create(parameters, matrix, intercept):
        statistics = mixture.summarize(mean, tails)
    else:
        draws = _sample_combinations(parameters, matrix, intercept)
        bounds = np.quantile(draws, tails, axis=0, method="inverted_cdf")
        statistics = [draws.std(axis=0), *bounds, (draws > 0).mean(0), (draws == 0).mean(0)]
    names = ["mean", "sd", "lower", "upper", "positive", "zero"]
    return pd.DataFrame(dict(zip(names, [mean, *statistics], strict=True)), frame.index)
