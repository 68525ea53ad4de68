"""The predictive distribution of a Gaussian linear fit."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import product

import numpy as np

from bmakit._arrays import FloatArray, make_slices
from bmakit._core import Functional
from bmakit._data.finite_values import require_finite
from bmakit._data.prediction_data import PredictionData
from bmakit._posterior.distribution import Distribution, Estimates
from bmakit._posterior.parameter_posterior import ParameterPosterior
from bmakit._posterior.resampling import PREDICTION_TOLERANCE
from bmakit._posterior.student_mixture import StudentMixture

_RELATIVE_TAIL_TOLERANCE = 0.04
# For ∫F(1 - F), which varies far less between components than F does.
_SPREAD_TOLERANCE = 0.02


def _compute_mean(parameters: ParameterPosterior, rows: PredictionData) -> FloatArray:
    values, coefficients = rows.values, parameters.mean
    with np.errstate(all="ignore"):
        if values.dtype == np.float64:
            mean = values @ coefficients
        else:
            mean = np.empty(len(values))
            for block in make_slices(len(values), max(1, (1 << 17) // len(coefficients))):
                mean[block] = values[block].astype(np.float64) @ coefficients
    if not np.isfinite(mean).all():
        require_finite(values, parameters.state.columns)
    fixed_effects = parameters.state.standardization.fixed_effects
    if fixed_effects and rows.fixed_effect_codes is not None:
        return mean + fixed_effects.compute_fitted(
            rows.fixed_effect_codes, lambda table: table[:, -1] - table[:, :-1] @ coefficients
        )
    return mean + parameters.intercept


class GaussianPredictive(Distribution):
    """`get_mixture` is called only when more than the mean is needed."""

    def __init__(
        self,
        parameters: ParameterPosterior,
        get_mixture: Callable[[], StudentMixture],
        rows: PredictionData,
        with_noise: bool,
    ) -> None:
        self._parameters, self._get_mixture = parameters, get_mixture
        self._rows, self._with_noise = rows, with_noise
        self._scaling = parameters.state.standardization
        self._scale = self._scaling.response_norm
        self.mean = _compute_mean(parameters, rows)

    @cached_property
    def _center(self) -> FloatArray:
        fixed_effects, codes = self._scaling.fixed_effects, self._rows.fixed_effect_codes
        if fixed_effects and codes is not None:
            return fixed_effects.compute_fitted(codes, lambda table: table[:, -1])
        return np.full(len(self.mean), self._scaling.response_mean)

    @cached_property
    def _row_variance(self) -> FloatArray:
        """Of the error and the fixed effects, divided by σ²."""
        rows, fixed_effects = self._rows, self._scaling.fixed_effects
        variance = np.zeros(len(self.mean))
        if self._with_noise:
            variance += 1 if rows.weights is None else 1 / rows.weights
        if fixed_effects and rows.fixed_effect_codes is not None:
            variance += fixed_effects.compute_leverage(rows.fixed_effect_codes)
        return variance

    @property
    def _intercept_variance(self) -> float:
        return 0 if self._scaling.fixed_effects else 1 / self._scaling.total_weight

    @cached_property
    def _mixture(self) -> StudentMixture:
        _ = self._row_variance  # cached here, or each worker thread would compute it
        return self._get_mixture()

    def _get_combinations(self, block: slice) -> tuple[FloatArray, FloatArray]:
        scaling, codes = self._scaling, self._rows.fixed_effect_codes
        used_columns = self._parameters.restricted.used_columns
        columns = np.arange(len(scaling.means)) if scaling.term_basis else used_columns
        center = scaling.means[columns]
        if scaling.fixed_effects and codes is not None:
            center = scaling.fixed_effects.compute_fitted(
                codes[:, block], lambda table: table[:, columns]
            )
        rows = self._rows.values[block, columns] - center
        if scaling.term_basis:
            rows = rows @ scaling.term_basis.matrix[:, used_columns]
        rows = rows / scaling.scales[used_columns]
        return rows, self._row_variance[block] + self._intercept_variance

    def _standardize(self, points: FloatArray) -> FloatArray:
        return (points - self._center[:, None]) / self._scale

    def _evaluate_functional(
        self, functional: Functional, points: FloatArray, tolerance: float = PREDICTION_TOLERANCE
    ) -> Estimates:
        return self._mixture.evaluate_predictive(
            functional, self._get_combinations, points, tolerance
        )

    @cached_property
    def sd(self) -> FloatArray:
        if self._mixture.min_degrees_of_freedom <= 2:
            return np.full(len(self.mean), np.inf)
        center = self._standardize(self.mean[:, None])
        variance = self._evaluate_functional(Functional.MEAN_SQUARED_DEVIATION, center)[0]
        return self._scale * np.sqrt(variance[:, 0])

    def _estimate_cdf(self, points: FloatArray) -> Estimates:
        return self._evaluate_functional(Functional.CDF, self._standardize(points))

    def _estimate_log_density(self, points: FloatArray) -> Estimates:
        points = self._standardize(points)
        if self._with_noise and self._parameters.state.prior.has_per_model_evidence:
            values, errors = self._mixture.compute_laplace_log_density(
                self._get_combinations, points
            )
        else:
            values, errors = self._evaluate_functional(Functional.LOG_DENSITY, points)
        return values - math.log(self._scale), errors

    def _estimate_quantiles(self, probabilities: FloatArray) -> Estimates:
        tail = float(np.minimum(probabilities, 1 - probabilities).min(initial=0.5))
        tolerance = min(PREDICTION_TOLERANCE, _RELATIVE_TAIL_TOLERANCE * tail)
        values, errors = self._evaluate_functional(Functional.QUANTILE, probabilities, tolerance)
        return self._center[:, None] + self._scale * values, self._scale * errors

    def _estimate_crps(self, points: FloatArray) -> Estimates:
        low, high = self.interval(0.6).T[:, :, None]
        if self._mixture.min_degrees_of_freedom <= 1:
            return self._integrate_crps(points, high - low)
        step, integral = 0.25, np.zeros(len(self.mean))
        # ∫F(1 - F) by the trapezoid rule in asinh y, extended until the tails are negligible.
        for start in range(0, 96, 4):
            nodes = np.outer(np.arange(start, start + 4) + 0.5, [-step, step]).ravel()
            grid = self._standardize((low + high + (high - low) * np.sinh(nodes)) / 2)
            cdf = self._evaluate_functional(Functional.CDF, grid, _SPREAD_TOLERANCE)[0]
            summands = cdf * (1 - cdf) * np.cosh(nodes) * step * (high - low) / 2
            integral += summands.sum(axis=1)
            if (summands[:, -2:].sum(axis=1) < 1e-7 * integral).all():
                break
        deviation, errors = self._evaluate_functional(
            Functional.MEAN_ABSOLUTE_DEVIATION, self._standardize(points)
        )
        return self._scale * deviation - integral[:, None], self._scale * errors

    def _integrate_crps(self, points: FloatArray, widths: FloatArray) -> Estimates:
        """Integrate the squared tails on each side of `points`, which needs no finite mean."""
        step = 1 / 32
        distances = widths * np.exp(np.arange(-12, 14, step))
        values, errors = np.zeros((2, *points.shape))
        for index, sign in product(range(points.shape[1]), (-1, 1)):
            cdf, cdf_se = self._estimate_cdf(points[:, index, None] + sign * distances)
            tails = cdf if sign < 0 else 1 - cdf
            values[:, index] += step * (tails**2 * distances).sum(axis=1)
            errors[:, index] += step * (2 * tails * cdf_se * distances).sum(axis=1)
        return values, errors

    def _sample_values(self, count: int, random: np.random.Generator) -> FloatArray:
        draws = self._mixture.draw_parameters(count, random)
        rows = self._get_combinations(slice(None))[0]
        values = random.standard_normal((count, len(self.mean))) * np.sqrt(self._row_variance)
        values += random.standard_normal((count, 1)) * math.sqrt(self._intercept_variance)
        values *= draws.sigma[:, None]
        values += draws.models.to_sparse(rows.shape[1], draws.coefficients) @ rows.T
        return self._center + self._scale * values
