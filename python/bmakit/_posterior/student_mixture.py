"""The Student t mixture of a Gaussian fit's model sample, in standardised units."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, RaggedArray, make_slices
from bmakit._execution.worker_pool import WorkerPool
from bmakit._model.problem import ProblemSpec
from bmakit._posterior.distribution import Estimates
from bmakit._posterior.resampling import compute_resample_size
from bmakit.search._model_sample import WeightedModelSample

_MIN_BLOCK_SIZE = 128
_MAX_EXACT_LAPLACE_MODELS = 4096
_LAPLACE_SUBSAMPLE_SIZE = 256
# Points times components in one call, beyond which the components are resampled within a tolerance.
_MAX_EXACT_EVALUATION_COUNT = 1 << 20
# Rows times components, beyond which they are resampled further, down to `_MIN_COMPONENT_COUNT`.
_MAX_EVALUATION_COUNT = 1 << 26
_MIN_COMPONENT_COUNT = 1024
_MIN_CAPACITY = 128
_TAIL_SENSITIVE_FUNCTIONALS = {
    _core.Functional.LOG_DENSITY,
    _core.Functional.MEAN_SQUARED_DEVIATION,
}

# For a block of quantities x'β + error: their x, and the error's variance divided by σ².
type CombinationProvider = Callable[[slice], tuple[FloatArray, FloatArray]]


@dataclass(frozen=True)
class StandardizedDraws:
    sigma: FloatArray
    models: RaggedArray
    coefficients: FloatArray  # aligned with `models.values`


class StudentMixture:
    """The models of `sample` index the columns of `spec`."""

    def __init__(self, spec: ProblemSpec, sample: WeightedModelSample, threads: int | None) -> None:
        self.spec, self.sample, self._threads = spec, sample, threads
        self._reduced_cores: dict[int, _core.StudentMixture] = {}

    @cached_property
    def min_degrees_of_freedom(self) -> float:
        return float(self.core.degrees_of_freedom.min())

    @cached_property
    def core(self) -> _core.StudentMixture:
        return self._create_core()

    def _create_core(self, **options: int) -> _core.StudentMixture:
        # The core keeps few components of large models, so most of them need no factorisation.
        model_count = max(int(2**26 / (self.sample.models.lengths.mean() + 2) ** 2), 128)
        sample = self.sample
        if len(sample.weights) > model_count:
            sample = sample.resample(model_count, np.random.default_rng(0)).normalize()
        with WorkerPool(self._threads) as pool:
            problem = self.spec.create_problem(pool.cancellation_token)
            create = partial(_core.StudentMixture, problem, sample.core, 0, **options)
            return pool.call(create, None)

    def _evaluate_in_blocks(
        self,
        evaluate: Callable[
            [_core.LinearCombinations, FloatArray, _core.CancellationToken], _core.Estimates
        ],
        get_combinations: CombinationProvider,
        points: FloatArray,
    ) -> Estimates:
        values, errors = np.empty((2, *points.shape))
        # Large enough to amortise a task, and small enough to balance the threads.
        cost_per_row = len(self.sample.weights) + self.spec.design.column_count
        block_size = max(_MIN_BLOCK_SIZE, min((1 << 20) // cost_per_row, 1 << 14))
        blocks = make_slices(len(points), block_size)
        with WorkerPool(self._threads) as pool:

            def evaluate_block(block: slice) -> _core.Estimates:
                combinations = _core.LinearCombinations(*get_combinations(block))
                return evaluate(combinations, points[block], pool.cancellation_token)

            for block, result in zip(blocks, pool.map(evaluate_block, blocks, None), strict=True):
                values[block], errors[block] = result.values, result.standard_errors
        return values, errors

    def evaluate_functional(
        self,
        functional: _core.Functional,
        get_combinations: CombinationProvider,
        points: FloatArray,
    ) -> Estimates:
        evaluate = partial(self.core.evaluate_functional, functional)
        return self._evaluate_in_blocks(evaluate, get_combinations, points)

    def _choose_capacity(self, points: FloatArray, tolerance: float, weight: float) -> int:
        """The result is a power of two, so that calls share their resampled components."""
        count = max(
            compute_resample_size(self.core.weights, tolerance / math.sqrt(weight)),
            int(weight * _MAX_EXACT_EVALUATION_COUNT) >> points.size.bit_length(),
            _MIN_CAPACITY,
        )
        max_count = max(_MAX_EVALUATION_COUNT >> len(points).bit_length(), _MIN_COMPONENT_COUNT)
        return min(1 << (count - 1).bit_length(), max_count)

    def evaluate_predictive(
        self,
        functional: _core.Functional,
        get_combinations: CombinationProvider,
        points: FloatArray,
        tolerance: float,
        weight: float = 1,
    ) -> Estimates:
        """For many rows, this uses fewer components, and the standard errors include that.

        Log densities and variances can depend on rare components, so they use all.

        Args:
            tolerance: See `compute_resample_size`.
            weight: That of this mixture within a larger one.
        """
        capacity = self._choose_capacity(points, tolerance, weight)
        if functional in _TAIL_SENSITIVE_FUNCTIONALS or len(self.core.weights) < 1.5 * capacity:
            return self.evaluate_functional(functional, get_combinations, points)
        if capacity not in self._reduced_cores:
            self._reduced_cores[capacity] = self._create_core(capacity=capacity)
        evaluate = partial(self._reduced_cores[capacity].evaluate_functional, functional)
        return self._evaluate_in_blocks(evaluate, get_combinations, points)

    def compute_laplace_log_density(
        self, get_combinations: CombinationProvider, points: FloatArray
    ) -> Estimates:
        """It is costly but close to the exact density, so a subsample estimates their ratio."""
        is_sampled = self.sample.weight_se.any()
        max_count = _LAPLACE_SUBSAMPLE_SIZE if is_sampled else _MAX_EXACT_LAPLACE_MODELS
        if len(self.sample.models) <= max_count:
            sample = self.sample.core
            return self._evaluate_in_blocks(
                lambda combinations, block_points, token: _core.compute_laplace_log_density(
                    self.spec.create_problem(token), sample, combinations, block_points
                ),
                get_combinations,
                points,
            )
        subsample = self.sample.resample(_LAPLACE_SUBSAMPLE_SIZE, np.random.default_rng(0))
        reduced = StudentMixture(self.spec, subsample.normalize(), self._threads)
        laplace, laplace_se = reduced.compute_laplace_log_density(get_combinations, points)
        (reduced_exact, reduced_se), (exact, exact_se) = (
            mixture.evaluate_functional(_core.Functional.LOG_DENSITY, get_combinations, points)
            for mixture in (reduced, self)
        )
        log_ratio = laplace - reduced_exact
        ratio_se = np.abs(laplace_se - reduced_se) + laplace_se * np.abs(log_ratio)
        return exact + log_ratio, np.hypot(exact_se, ratio_se)

    def draw_sigma_factors(
        self, model_indices: IndexArray, random: np.random.Generator
    ) -> FloatArray:
        """Draw the ratios of σ to the root of its component's variance scale."""
        sizes = self.sample.models.lengths[model_indices]
        degrees_of_freedom = self.spec.core_prior.get_degrees_of_freedom_at(sizes)
        if np.isinf(degrees_of_freedom).all():
            return np.ones(len(sizes))
        return np.sqrt(degrees_of_freedom / random.chisquare(degrees_of_freedom))

    def draw_given_models(
        self,
        model_indices: IndexArray,
        uniforms: FloatArray,
        sigma_factors: FloatArray,
        random: np.random.Generator,
        cancellation_token: _core.CancellationToken,
    ) -> StandardizedDraws:
        """`uniforms` select each model's component. It is fastest with both in ascending order."""
        models = self.sample.models.take(model_indices)
        sigma, coefficients = _core.draw_parameters(
            self.spec.create_problem(cancellation_token),
            self.sample.core,
            model_indices,
            uniforms,
            sigma_factors,
            random.standard_normal(len(models.values)),
        )
        return StandardizedDraws(sigma, models, coefficients)

    def draw_parameters(self, count: int, random: np.random.Generator) -> StandardizedDraws:
        model_indices = random.choice(len(self.sample.models), count, p=self.sample.weights)
        uniforms = random.random(count)
        order = np.lexsort([uniforms, model_indices])
        sigma_factors = self.draw_sigma_factors(model_indices[order], random)
        arguments = (model_indices[order], uniforms[order], sigma_factors, random)
        with WorkerPool(self._threads) as pool:
            draws = pool.call(
                partial(self.draw_given_models, *arguments, pool.cancellation_token), None
            )
        inverse_order = np.argsort(order)
        positions = replace(draws.models, values=np.arange(len(draws.coefficients)))
        return StandardizedDraws(
            draws.sigma[inverse_order],
            draws.models.take(inverse_order),
            draws.coefficients[positions.take(inverse_order).values],
        )
