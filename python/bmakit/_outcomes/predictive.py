"""The predictive distribution of a non-Gaussian fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy.linalg import hadamard

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, make_slices
from bmakit._execution.worker_pool import WorkerPool
from bmakit._outcomes.normal_mixtures import NormalMixtures
from bmakit._outcomes.parameter_mixture import ParameterMixture
from bmakit._outcomes.row_distributions import (
    BinaryDistributions,
    MeanDistributions,
    ResponseDistributions,
    RowDistributions,
)
from bmakit._posterior.distribution import Distribution, Estimates
from bmakit.families._links import Link
from bmakit.families._noise import Noise

_BLOCK_VALUE_COUNT = 1 << 18
_MAX_BLOCK_ROW_COUNT = 2048
_MAX_UNMERGED_COUNT = 8
# In SDs of the predictor. Noise smooths the mixture, so wider bins suffice with it.
_BIN_WIDTH, _NOISY_BIN_WIDTH = 0.4, 1.0
# In widths of the noise, for predictors that are much narrower than it.
_RELATIVE_BIN_WIDTH = 0.25
_DISPERSION_NODES, _DISPERSION_WEIGHTS = np.array([-1, 0, 1]) * 3**0.5, np.array([1, 4, 1]) / 6


@dataclass(frozen=True, eq=False)
class NewRows:
    values: NDArray[Any]
    predictor_means: FloatArray  # from the whole posterior, with the offset
    trials: FloatArray
    precision_factors: FloatArray  # which multiply the working precision


@dataclass(frozen=True, eq=False, repr=False)
class FamilyPredictive(Distribution):
    """Of the response or, without `noise`, of the inverse link.

    The predictor's mixture is shifted to its known mean, which removes most of the error of the
    model sample. The standard errors are from balanced repeated replication.
    """

    mixture: ParameterMixture
    weights: FloatArray  # of the mixture's components
    rows: NewRows
    link: Link
    noise: Noise | None
    threads: int | None

    @property
    def is_discrete(self) -> bool:
        return self.noise is not None and self.noise.is_discrete

    def _project_rows(self, block: slice) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Return the working rows, their shifts, and their means and SDs by component."""
        working_rows = self.mixture.build_working_rows(self.rows.values[block])
        means, sds = self.mixture.project_rows(working_rows)
        shifts = self.rows.predictor_means[block] - means @ self.weights
        return working_rows, shifts, means + shifts[:, None], sds

    def _build_distributions(self, block: slice) -> RowDistributions:
        predictors = NormalMixtures.from_dense(self.weights, *self._project_rows(block)[2:])
        trials, noise = self.rows.trials[block], self.noise
        is_binary = noise is not None and noise.is_bounded_by_size and (trials == 1).all()
        moments = []  # of the dispersion, which stays finite where the precision does not
        if noise and self.mixture.likelihood.family.has_precision:
            t = self.mixture.log_precision
            moments = [
                np.tile(np.exp((power * t.sds) ** 2 / 2 - power * t.means), len(trials))
                for power in (1, 2)
            ]
        if len(self.weights) > _MAX_UNMERGED_COUNT:
            widths = np.full(len(trials), _BIN_WIDTH)
            if noise and not is_binary:
                sizes = trials
                if moments:
                    sizes = self.rows.precision_factors[block] / predictors.average_values(
                        moments[0]
                    )
                means, sds = predictors.moments
                noise_widths = noise.locate_likelihood(trials * self.link.invert(means), sizes)[1]
                widths = np.fmax(_RELATIVE_BIN_WIDTH * noise_widths / sds, _NOISY_BIN_WIDTH)
            predictors, moments = predictors.merge_components(widths, *moments)
        if noise is None:
            return MeanDistributions(predictors, self.link, trials)
        sizes = trials[predictors.owners]
        if moments:
            predictors, dispersions = _expand_dispersion(predictors, *moments)
            sizes = self.rows.precision_factors[block][predictors.owners] / dispersions
        distribution_class = BinaryDistributions if is_binary else ResponseDistributions
        return distribution_class(predictors, self.link, trials, noise, sizes)

    @property
    def _blocks(self) -> list[slice]:
        row_count, column_count = self.rows.values.shape
        step = _BLOCK_VALUE_COUNT // max(len(self.weights), column_count // 16)
        return make_slices(row_count, min(max(step, 32), _MAX_BLOCK_ROW_COUNT))

    def _map_blocks(
        self, function: Callable[[RowDistributions, slice], FloatArray], column_count: int
    ) -> FloatArray:
        @np.errstate(all="ignore")
        def evaluate_block(block: slice) -> FloatArray:
            return function(self._build_distributions(block), block)

        result, blocks = np.empty((len(self.rows.values), column_count)), self._blocks
        with WorkerPool(self.threads) as worker_pool:
            parts = worker_pool.map_blocks(evaluate_block, blocks, None)
            for block, values in zip(blocks, parts, strict=True):
                result[block] = values.reshape(result[block].shape)
        return result

    def _compute_moment(self, index: int) -> FloatArray:
        return self._map_blocks(lambda distributions, _: distributions.moments[index], 1)[:, 0]

    @cached_property
    def mean(self) -> FloatArray:  # type: ignore[override]
        return replace(self, noise=None).mean if self.noise else self._compute_moment(0)

    @cached_property
    def sd(self) -> FloatArray:
        return self._compute_moment(1)

    def _evaluate_points(
        self,
        select_method: Callable[[RowDistributions], Callable[[IndexArray, FloatArray], FloatArray]],
        points: FloatArray,
    ) -> Estimates:
        """The errors are NaN, since the `_se` methods compute them only on request."""

        def evaluate(distributions: RowDistributions, block: slice) -> FloatArray:
            rows = np.repeat(np.arange(len(points[block])), points.shape[1])
            return select_method(distributions)(rows, points[block].ravel())

        return self._map_blocks(evaluate, points.shape[1]), np.full(points.shape, np.nan)

    def _estimate_cdf(self, points: FloatArray) -> Estimates:
        return self._evaluate_points(lambda rows: rows.compute_cdf, points)

    def _estimate_log_density(self, points: FloatArray) -> Estimates:
        return self._evaluate_points(lambda rows: rows.compute_log_density, points)

    def _estimate_quantiles(self, probabilities: FloatArray) -> Estimates:
        return self._evaluate_points(lambda rows: rows.compute_quantiles, probabilities)

    def _estimate_crps(self, points: FloatArray) -> Estimates:
        return self._evaluate_points(lambda rows: rows.compute_crps, points)

    def _estimate_error(self, evaluate: Callable[[Distribution], FloatArray]) -> FloatArray:
        sample, models, estimate = self.mixture.sample, self.mixture.model_indices, evaluate(self)
        variance = np.zeros(estimate.shape)
        if sample.weight_se.any():
            # Fay's method: half of each perturbation keeps the weights positive.
            relative_errors = (sample.weight_se / sample.weights)[models] / 2
            for signs in hadamard(_core.REPLICATE_GROUP_COUNT)[1:]:
                weights = self.weights * (
                    1 + signs[sample.replicate_groups[models]] * relative_errors
                )
                values = evaluate(replace(self, weights=weights / weights.sum()))
                is_changed = values != estimate
                variance[is_changed] += (values[is_changed] - estimate[is_changed]) ** 2
        return 2 * np.sqrt(variance / (_core.REPLICATE_GROUP_COUNT - 1))

    def cdf_se(self, y: ArrayLike) -> FloatArray:
        return self._estimate_error(lambda distribution: distribution.cdf(y))

    def log_density_se(self, y: ArrayLike) -> FloatArray:
        return self._estimate_error(lambda distribution: distribution.log_density(y))

    def interval_se(self, level: float = 0.95) -> FloatArray:
        return self._estimate_error(lambda distribution: distribution.interval(level))

    @np.errstate(over="ignore")
    def _sample_values(self, count: int, random: np.random.Generator) -> FloatArray:
        draws, rows = self.mixture.draw_parameters(count, random), self.rows
        precisions = np.exp(draws[:, -1:].toarray())
        result = np.empty((count, len(rows.values)))
        for block in self._blocks:
            working_rows, shifts, *_ = self._project_rows(block)
            means = self.link.invert(draws @ working_rows.T + shifts)
            if self.noise is None:
                result[:, block] = rows.trials[block] * means
            else:
                sizes = rows.trials[block] * rows.precision_factors[block] * precisions
                result[:, block] = self.noise.sample_values(means, sizes, random)
        return result


def _expand_dispersion(
    predictors: NormalMixtures, means: FloatArray, mean_squares: FloatArray
) -> tuple[NormalMixtures, FloatArray]:
    """Repeat each component at the quadrature nodes of a lognormal with these moments."""
    log_sds = np.sqrt(np.fmax(np.log(mean_squares / means**2), 0))
    nodes = np.exp(log_sds[:, None] * _DISPERSION_NODES)
    dispersions = nodes * (means / (nodes @ _DISPERSION_WEIGHTS))[:, None]
    expanded = NormalMixtures(
        np.repeat(predictors.owners, len(_DISPERSION_NODES)),
        np.outer(predictors.weights, _DISPERSION_WEIGHTS).ravel(),
        np.repeat(predictors.means, len(_DISPERSION_NODES)),
        np.repeat(predictors.sds, len(_DISPERSION_NODES)),
    )
    return expanded, dispersions.ravel()
