"""The distributions of a block of new rows, from the mixtures of their linear predictors."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
lazy from scipy.optimize import elementwise
lazy from scipy.special import logsumexp, ndtr, ndtri

from bmakit._arrays import BoolArray, FloatArray, IndexArray
from bmakit._outcomes.normal_mixtures import NormalMixtures, invert_cdf
from bmakit.families._links import Link
from bmakit.families._noise import Noise

# Gauss-Hermite rules, each for predictors whose SD is up to this ratio to the width of the noise.
_MAX_WIDTH_RATIOS = [0.12, 0.35, 1]
_RULES = [(nodes, weights / weights.sum()) for nodes, weights in map(hermegauss, [3, 5, 10])]
# The trapezoid rule in asinh(x) also covers skewed and heavy-tailed integrands.
_DENSITY_STEP = 0.25
_DENSITY_GRID = np.arange(-4, 4.1, _DENSITY_STEP)
_CRPS_NODES = np.sinh(np.linspace(-4, 4, 49))
_CRPS_CENTRAL_NODE_COUNT = 32
_MIN_CRPS_TAIL = 1e-10  # below it, rounding error would be integrated over huge widths


class RowDistributions(ABC):
    """Methods take the indices of rows, and one point for each index."""

    is_discrete = False

    def __init__(self, predictors: NormalMixtures, link: Link, trials: FloatArray) -> None:
        self._predictors, self._link, self._trials = predictors, link, trials

    @cached_property
    def _component_moments(self) -> tuple[FloatArray, FloatArray]:
        return self._link.compute_moments(self._predictors.means, self._predictors.sds)

    @cached_property
    def moments(self) -> tuple[FloatArray, FloatArray]:
        """The mean and the SD."""
        mean, sd = self._predictors.combine_moments(*self._component_moments)
        return self._trials * mean, self._trials * sd

    @property
    def _spreads(self) -> FloatArray:
        """The approximate SD on the scale of the predictor."""
        return self._predictors.moments[1]

    def _invert_link(self, rows: IndexArray, predictors: FloatArray) -> FloatArray:
        return np.minimum(self._trials[rows] * self._link.invert(predictors), 1e300)

    @abstractmethod
    def compute_cdf(self, rows: IndexArray, points: FloatArray) -> FloatArray: ...

    @abstractmethod
    def compute_log_density(self, rows: IndexArray, points: FloatArray) -> FloatArray: ...

    @abstractmethod
    def compute_quantiles(self, rows: IndexArray, probabilities: FloatArray) -> FloatArray: ...

    def compute_crps(self, rows: IndexArray, points: FloatArray) -> FloatArray:
        """Integrate (F(x) - [x ≥ y])² over a grid that includes y."""
        y, centers = points[:, None], self._predictors.moments[0][rows, None]
        grid = self._invert_link(rows[:, None], centers + self._spreads[rows, None] * _CRPS_NODES)
        # Under the log link those nodes are too sparse in the right tail.
        low, high = (self.compute_quantiles(rows, np.full(len(rows), p)) for p in (0.01, 0.99))
        grid = np.c_[grid, np.linspace(low, high, _CRPS_CENTRAL_NODE_COUNT).T]
        if self.is_discrete:
            grid = np.c_[
                np.round(grid), np.floor(y), np.ceil(y), np.tile(np.arange(-1, 8), y.shape)
            ]
        grid = np.sort(np.c_[grid, y], axis=1)
        is_new = np.diff(grid, prepend=-np.inf) > 0
        values = self.compute_cdf(rows[np.nonzero(is_new)[0]], grid[is_new])
        values[values > 1 - _MIN_CRPS_TAIL] = 1
        cdf = values[np.cumsum(is_new) - 1].reshape(grid.shape)
        is_above, widths = grid[:, :-1] >= y, np.diff(grid)
        left, right = cdf[:, :-1] - is_above, cdf[:, 1:] - is_above
        # F is linear between nodes. For counts it is a staircase, whose last step is at the right.
        steps = np.maximum(widths, 1) if self.is_discrete else np.inf
        change = (right - left) * (1 - 1 / steps)
        squares = left**2 + left * change + change * (right - left) * (2 - 1 / steps) / 6
        return np.sum(widths * squares, axis=1)


class MeanDistributions(RowDistributions):
    """Of the inverse link of the predictor, times the number of trials."""

    def compute_cdf(self, rows: IndexArray, points: FloatArray) -> FloatArray:
        return self._predictors.compute_cdf(rows, self._link.apply(points / self._trials[rows]))

    def compute_log_density(self, rows: IndexArray, points: FloatArray) -> FloatArray:
        predictors = self._link.apply(points / self._trials[rows])
        log_slopes = self._link.compute_log_slope(predictors) + np.log(self._trials[rows])
        values = self._predictors.compute_log_density(rows, predictors) - log_slopes
        return np.where(np.isfinite(predictors), values, -np.inf)

    def compute_quantiles(self, rows: IndexArray, probabilities: FloatArray) -> FloatArray:
        return self._invert_link(rows, self._predictors.compute_quantiles(rows, probabilities))


class ResponseDistributions(RowDistributions):
    """`sizes` has each component's `size` for `noise`."""

    def __init__(
        self,
        predictors: NormalMixtures,
        link: Link,
        trials: FloatArray,
        noise: Noise,
        sizes: FloatArray,
    ) -> None:
        super().__init__(predictors, link, trials)
        self._noise, self._sizes, self.is_discrete = noise, sizes, noise.is_discrete
        self._maxima = trials if noise.is_bounded_by_size else np.full(len(trials), np.inf)

    @cached_property
    def moments(self) -> tuple[FloatArray, FloatArray]:
        (means, variances), trials = self._component_moments, self._trials[self._predictors.owners]
        noise = self._noise.compute_variance(means, means**2 + variances, self._sizes)
        return self._predictors.combine_moments(trials * means, trials**2 * variances + noise)

    @cached_property
    def _spreads(self) -> FloatArray:
        predictors = self._predictors
        typical = self._invert_link(predictors.owners, predictors.means)
        widths = self._noise.locate_likelihood(typical, self._sizes)[1]
        return np.hypot(predictors.moments[1], np.exp(predictors.average_values(np.log(widths))))

    def _integrate_cdf(self, components: IndexArray, y: FloatArray) -> FloatArray:
        """Integrate over the narrower of the predictor and the noise, so the integrand is smooth."""
        noise, predictors = self._noise, self._predictors
        columns = np.c_[
            y, predictors.means[components], predictors.sds[components], self._sizes[components]
        ]
        ratios = np.nan_to_num(columns[:, 2] / noise.locate_likelihood(y, columns[:, 3])[1], nan=1)
        rule_indices, result = np.searchsorted(_MAX_WIDTH_RATIOS, ratios), np.empty(len(y))
        for index, (nodes, weights) in enumerate(_RULES):
            is_selected = rule_indices == index
            y, means, sds, sizes = columns[is_selected].T[:, :, None]
            result[is_selected] = noise.compute_cdf(y, means + sds * nodes, sizes) @ weights
        is_wide, (nodes, weights) = rule_indices == len(_RULES), _RULES[-1]
        y, means, sds, sizes = columns[is_wide].T[:, :, None]
        thresholds = noise.solve_predictor(y, ndtr(nodes), sizes)
        result[is_wide] = ndtr((thresholds - means) / sds) @ weights
        return result

    def _compute_smooth_cdf(self, rows: IndexArray, points: FloatArray) -> FloatArray:
        result = (points >= self._maxima[rows]).astype(float)
        inside = np.flatnonzero((points >= self._noise.minimum) & (result == 0))
        result[inside] = self._predictors.average_function(
            self._integrate_cdf, rows[inside], points[inside]
        )
        return np.minimum(result, 1)

    def compute_cdf(self, rows: IndexArray, points: FloatArray) -> FloatArray:
        return self._compute_smooth_cdf(rows, np.floor(points) if self.is_discrete else points)

    def _integrate_density(self, components: IndexArray, y: FloatArray) -> FloatArray:
        """Center the nodes at the integrand's mode, which can be far from the predictor's."""
        noise, sizes = self._noise, self._sizes[components]
        means, sds = self._predictors.means[components], self._predictors.sds[components]
        centers, widths = noise.locate_likelihood(y, sizes)
        gains = (sds / np.hypot(sds, widths)) ** 2
        # These two are in SDs of the predictor.
        starts, steps = gains * (centers - means) / sds, widths / np.hypot(sds, widths)

        def compute_cost(x: FloatArray, problems: IndexArray) -> FloatArray:
            i = problems.astype(int)
            z = starts[i] + steps[i] * x
            return z**2 / 2 - noise.compute_log_density(y[i], means[i] + sds[i] * z, sizes[i])

        problems = np.arange(len(y))
        bracket = elementwise.bracket_minimum(
            compute_cost, 0.0, xl0=-1.0, xr0=1.0, args=(problems,)
        ).bracket
        modes = elementwise.find_minimum(
            compute_cost, bracket, args=(problems,), tolerances={"xatol": 0.02}
        ).x
        modes = np.where(np.isfinite(modes), modes, bracket[1])[:, None]
        costs = compute_cost(modes + np.array([-0.25, 0, 0.25]), problems[:, None])
        scales = np.fmax(16 * np.diff(costs, 2), steps[:, None] ** 2) ** -0.5
        costs = compute_cost(modes + scales * np.sinh(_DENSITY_GRID), problems[:, None])
        jacobians = _DENSITY_STEP * steps[:, None] * scales * np.cosh(_DENSITY_GRID)
        return logsumexp(np.log(jacobians) - costs, axis=1) - math.log(2 * math.pi) / 2

    def _is_possible(self, rows: IndexArray, points: FloatArray) -> BoolArray:
        is_inside = (points >= self._noise.minimum) & (points <= self._maxima[rows])
        return is_inside & (points == np.floor(points)) if self.is_discrete else is_inside

    def compute_log_density(self, rows: IndexArray, points: FloatArray) -> FloatArray:
        result, is_possible = np.full(len(rows), -np.inf), self._is_possible(rows, points)
        result[is_possible] = self._predictors.average_function(
            self._integrate_density, rows[is_possible], points[is_possible], is_log=True
        )
        return result

    def compute_quantiles(self, rows: IndexArray, probabilities: FloatArray) -> FloatArray:
        def compute_cdf_at_predictors(indices: IndexArray, predictors: FloatArray) -> FloatArray:
            return self._compute_smooth_cdf(indices, self._invert_link(indices, predictors))

        spreads, result = self._spreads[rows], np.zeros(len(rows))
        guesses = self._predictors.moments[0][rows] + spreads * ndtri(probabilities)
        is_open = np.ones(len(rows), bool)
        if self.is_discrete:
            is_open = self.compute_cdf(rows, result) < probabilities
        if not is_open.any():
            return result
        rows, probabilities = rows[is_open], probabilities[is_open]
        arguments = (rows, probabilities, guesses[is_open], spreads[is_open] / 4, 1e-6)
        roots = self._invert_link(rows, invert_cdf(compute_cdf_at_predictors, *arguments))
        if self.is_discrete:
            roots = np.round(roots)
            roots += self.compute_cdf(rows, roots) < probabilities
        result[is_open] = roots
        return result


class BinaryDistributions(ResponseDistributions):
    """With one trial, the mean determines the distribution."""

    def compute_cdf(self, rows: IndexArray, points: FloatArray) -> FloatArray:
        return np.select([points < 0, points < 1], [0, 1 - self.moments[0][rows]], 1)

    def compute_log_density(self, rows: IndexArray, points: FloatArray) -> FloatArray:
        probabilities = np.where(points == 1, self.moments[0][rows], 1 - self.moments[0][rows])
        result = np.log(probabilities)
        # The mean has no relative accuracy in its far tails.
        is_extreme = ~(probabilities > 1e-3) | ~self._is_possible(rows, points)
        result[is_extreme] = super().compute_log_density(rows[is_extreme], points[is_extreme])
        return result

    def compute_quantiles(self, rows: IndexArray, probabilities: FloatArray) -> FloatArray:
        return (1 - self.moments[0][rows] < probabilities).astype(float)

    def compute_crps(self, rows: IndexArray, points: FloatArray) -> FloatArray:
        mean = self.moments[0][rows]
        return mean * np.abs(1 - points) + (1 - mean) * np.abs(points) - mean * (1 - mean)
