"""Bayesian adaptive sampling: models are drawn without replacement."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray, RaggedArray
from bmakit.search._adaptive import Adaptive
from bmakit.search._base import MAX_LISTED_MODELS, Search
from bmakit.search._context import SearchContext
from bmakit.search._enumerator import Enumerator
from bmakit.search._model_sample import MAX_MODEL_SAMPLE_SIZE, WeightedModelSample
from bmakit.search._results import SearchResult, TopModels

_BATCH_SIZE = 1 << 14
# The proposal is flattened once it needs more attempts than this per new model.
_MAX_ATTEMPTS_PER_MODEL = 8
# Bounds memory. It is below the threshold of the final priority sample.
_PRELIMINARY_WEIGHT_THRESHOLD = 1 / (8 * MAX_MODEL_SAMPLE_SIZE)


@dataclass(frozen=True)
class BAS(Search):
    """Draws `models` distinct models, including each term with its estimated inclusion probability.

    Horvitz-Thompson weights in the last round account for the models that were not drawn. If
    `models` is at least the size of the model space, the result is exact.
    """

    models: int = 1_000_000
    keep: int = 1000
    is_resumable = False

    def __post_init__(self) -> None:
        self._normalize_count("models", 2, 2**30)
        self._normalize_count("keep", 1, MAX_LISTED_MODELS // 16)

    def run(self, context: SearchContext) -> SearchResult:
        model_space = context.spec.model_space
        if (
            model_space.free_term_count <= _core.MAX_ENUMERATED_TERM_COUNT
            and model_space.compute_log10_model_count() <= math.log10(self.models) + 1e-9
        ):
            return Enumerator(context, self.keep).run()
        return _BASSampler(context, self.models, self.keep).run()

    def create_pilot(self, term_count: int) -> Search:
        return replace(self, models=min(self.models, 1 << 16), keep=256)


class _BASSampler:
    """Models from the adaptation rounds have exact weights. The last round has a fixed proposal,
    and estimates the remaining mass without bias (Horvitz and Thompson; Clyde and Ghosh 2012).
    """

    def __init__(self, context: SearchContext, model_count: int, top_model_count: int) -> None:
        self._context = context
        self._model_count = model_count
        self._top_model_count = top_model_count
        self._constraints = context.spec.model_space.constraints
        self._first_columns = self._constraints.terms.members.first_values
        self._random = np.random.default_rng(context.seed)
        self._sampler = _core.WithoutReplacementSampler(
            context.problem,
            self._constraints.sort_topologically().tolist(),
            model_count,
            context.seed % 2**64,
        )
        self._pilot = Adaptive(0.03, keep=1).run(context.create_pilot_context(1))
        self._drawn_count = 0
        self._flattening_fraction = 0.0
        self._moments: _core.PosteriorMoments | None = None
        self._top_models = TopModels(RaggedArray.from_lists([]), *np.zeros((3, 0)))
        self._model_samples: list[WeightedModelSample] = []
        # Sums of weight_se ** 2: over all models, and over the models that include each column.
        self._weight_variance = 0.0
        self._weight_variance_by_column = np.zeros(context.spec.design.column_count)

    def run(self) -> SearchResult:
        for count in self._generate_round_sizes():
            batches = self._draw_batches(count)
            self._accumulate_batches(batches, is_last_round=False)
            if sum(batch.attempt_count for batch in batches) > _MAX_ATTEMPTS_PER_MODEL * count:
                self._flattening_fraction = min(1, 2 * self._flattening_fraction + 0.1)
        batches = self._draw_batches(self._model_count - self._drawn_count)
        self._accumulate_batches(batches, is_last_round=True)
        if self._moments is None or len(self._top_models) == 0:
            return self._pilot
        return self._build_result(self._moments)

    def _generate_round_sizes(self) -> Iterator[int]:
        """Adaptation rounds double in size, until half of the models are drawn."""
        limit = self._model_count // 2
        count = max(1, min(self._model_count // 16, 1024))
        while self._drawn_count + count <= limit:
            yield count
            count = max(1, min(self._drawn_count, limit - self._drawn_count))

    def _compute_proposal_probabilities(self) -> FloatArray:
        """Interpolate the pilot's PIPs and those of the drawn models, by the mass drawn so far."""
        pip = self._pilot.moments.inclusion[self._first_columns]
        if self._moments:
            log_drawn_mass = self._moments.log_weight - self._pilot.log_normalizing_constant
            drawn_pip = self._moments.inclusion[self._first_columns]
            pip = pip + math.exp(min(log_drawn_mass, 0)) * (drawn_pip - pip)
        pip_given_parents = pip.copy()
        heredity_constraints = self._constraints.heredity_constraints
        for index in range(len(heredity_constraints)):
            child, *parents = heredity_constraints[index]
            parent_probability = min(pip[parents].sum() + 1e-300, 1)
            pip_given_parents[child] = max(
                pip_given_parents[child], pip[child] / parent_probability
            )
        model_space = self._context.spec.model_space
        min_probability = min(0.025, 0.25 / model_space.free_term_count)
        probabilities = np.clip(pip_given_parents[self._constraints.free], min_probability, 0.975)
        flat_probability = min(0.5, (model_space.max_free_size + 0.1) / model_space.free_term_count)
        return probabilities + self._flattening_fraction * (flat_probability - probabilities)

    def _draw_batches(self, model_count: int) -> list[_core.SampleBatch]:
        probabilities = self._compute_proposal_probabilities().tolist()

        def draw_batch(start: int) -> _core.SampleBatch:
            size = min(_BATCH_SIZE, model_count - start)
            max_attempt_count = 8 * _MAX_ATTEMPTS_PER_MODEL * size + 4096
            return self._sampler.draw_models(probabilities, size, max_attempt_count)

        batches = self._context.worker_pool.call(
            lambda: [draw_batch(start) for start in range(0, model_count, _BATCH_SIZE)], None
        )
        self._drawn_count += model_count
        return batches

    def _accumulate_batches(self, batches: list[_core.SampleBatch], is_last_round: bool) -> None:
        problem, worker_pool = self._context.problem, self._context.worker_pool
        attempt_count = sum(batch.attempt_count for batch in batches)

        def evaluate_batch(batch: _core.SampleBatch) -> tuple[_core.EvaluatedModels, FloatArray]:
            probabilities = np.ones(len(batch.log_sampling_probabilities))
            if is_last_round:
                per_attempt = np.exp(np.clip(batch.log_sampling_probabilities, -600, -1e-15))
                probabilities = -np.expm1(attempt_count * np.log1p(-per_attempt))
            evaluated = _core.EvaluatedModels(problem, batch.models, -np.log(probabilities))
            return evaluated, probabilities

        results = worker_pool.map(evaluate_batch, batches, None)
        for batch, (evaluated, sampling_probabilities) in zip(batches, results, strict=True):
            worker_pool.progress_bar.update("Sampling", self._drawn_count / self._model_count)
            if self._moments is None:
                self._moments = _core.PosteriorMoments(evaluated.moments)
            else:
                self._moments.merge(evaluated.moments)
            models = RaggedArray.from_core(batch.models)
            log_bf, log_prior = evaluated.log_bayes_factors, evaluated.log_priors
            self._update_top_models(models, log_bf, log_prior)
            self._record_weights(models, log_bf + log_prior, sampling_probabilities)

    def _update_top_models(
        self, models: RaggedArray, log_bf: FloatArray, log_prior: FloatArray
    ) -> None:
        top_models = self._top_models
        is_full = len(top_models) == self._top_model_count
        min_log_posterior = top_models.log_posterior[-1] if is_full else -np.inf
        selected = np.flatnonzero(log_bf + log_prior > min_log_posterior)
        self._top_models = TopModels.create_sorted(
            RaggedArray.concatenate([top_models.columns, models.take(selected)]),
            np.append(top_models.log_bf, log_bf[selected]),
            np.append(top_models.log_prior, log_prior[selected]),
            log_normalizing_constant=0,
        ).truncate(self._top_model_count)

    def _record_weights(
        self, models: RaggedArray, log_posteriors: FloatArray, sampling_probabilities: FloatArray
    ) -> None:
        log_weights = (
            log_posteriors - self._pilot.log_normalizing_constant - np.log(sampling_probabilities)
        )
        weights = np.exp(np.minimum(log_weights, 300))
        variances = weights**2 * (1 - sampling_probabilities)
        if variances.any():
            self._weight_variance += variances.sum()
            self._weight_variance_by_column += np.bincount(
                models.values,
                np.repeat(variances, models.lengths),
                len(self._weight_variance_by_column),
            )
        is_sampled = self._random.random(len(weights)) * _PRELIMINARY_WEIGHT_THRESHOLD < weights
        subsample = WeightedModelSample.from_sampling_probabilities(
            models,
            weights * is_sampled,
            sampling_probabilities,
            self._random.integers(_core.REPLICATE_GROUP_COUNT, size=len(weights)),
        )
        self._model_samples.append(
            subsample.apply_threshold(is_sampled[is_sampled], _PRELIMINARY_WEIGHT_THRESHOLD)
        )

    def _build_result(self, moments: _core.PosteriorMoments) -> SearchResult:
        total_weight = math.exp(moments.log_weight - self._pilot.log_normalizing_constant)
        pip = moments.inclusion[self._first_columns]
        included_variance = self._weight_variance_by_column[self._first_columns]
        excluded_variance = self._weight_variance - included_variance
        pip_variance = included_variance * (1 - pip) ** 2 + excluded_variance * pip**2
        pip_se = np.sqrt(np.maximum(pip_variance, 0)) / total_weight

        samples = self._model_samples
        model_sample = WeightedModelSample(
            RaggedArray.concatenate([sample.models for sample in samples]),
            np.concatenate([sample.weights for sample in samples]) / total_weight,
            np.concatenate([sample.weight_se for sample in samples]) / total_weight,
            np.concatenate([sample.replicate_groups for sample in samples]),
        )
        columns = self._top_models.columns
        column_order = np.lexsort([columns.values, columns.row_indices])
        top_models = TopModels.create_sorted(
            replace(columns, values=columns.values[column_order]),
            self._top_models.log_bf,
            self._top_models.log_prior,
            moments.log_weight,
        )
        warning = self._compare_with_pilot(pip, pip_se)
        return SearchResult(
            moments,
            moments.size_probabilities,
            top_models,
            moments.log_weight,
            pip_se,
            model_sample=model_sample.resample(MAX_MODEL_SAMPLE_SIZE, self._random).normalize(),
            notes=(warning,) if warning else (),
            warning=warning,
        )

    def _compare_with_pilot(self, pip: FloatArray, pip_se: FloatArray) -> str:
        """Return a warning if `pip` disagrees with the pilot run, and otherwise ""."""
        pilot_pip = self._pilot.moments.inclusion[self._first_columns]
        excess_difference = np.abs(pip - pilot_pip) - 5 * np.hypot(pip_se, self._pilot.pip_se)
        if excess_difference.max() < 0.02:
            return ""
        index = int(excess_difference.argmax())
        return (
            "BAS has missed part of the posterior: the inclusion probability of "
            f"{self._constraints.terms.names[index]!r} is {pip[index]:.3f}, but "
            f"{pilot_pip[index]:.3f} in a pilot chain. Increase models={self._model_count}, "
            "or use Adaptive()."
        )
