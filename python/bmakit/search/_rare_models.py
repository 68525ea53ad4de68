"""Posterior variances that depend on models too improbable for the chains to sample.

Beside a near-exact subtotal, a model of probability 1e-4 can hold most of a coefficient's variance.
Each sampled model is therefore averaged with its images under the jumps that lead to such models,
with exact weights. An image that several sampled models reach is shared by the balance heuristic
(Veach and Guibas 1995), so the estimate is unbiased whether or not the chains visit the images.
"""

import math
from collections import Counter

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray, RaggedArray
from bmakit.search._chains import ChainRunner
from bmakit.search._context import SearchContext
from bmakit.search._mode_finder import ModeCatalog, RareJump
from bmakit.search._results import SearchResult

type Model = frozenset[int]

_MAX_JUMP_COUNT = 40
_MAX_IMAGE_COUNT = 4096
_MAX_SAMPLE_SIZE = 1024
_FREQUENT_VISIT_COUNT = 4


def correct_variances(
    runner: ChainRunner,
    result: SearchResult,
    catalog: ModeCatalog,
    structure: _core.CorrelationStructure,
    tolerance: float,
) -> None:
    """Replace, in `result.moments`, the variances whose relative error may exceed `tolerance`."""
    context, mode = runner.context, frozenset(catalog.modes[0].columns)
    # One chance visit to a rare model inflates the variance of only one chain.
    variance = np.min([_core.pool_moments([chain]).variance for chain in runner.chains], axis=0)
    effective_draws = len(runner.chains) * runner.draws / runner.conditional_interval / 4

    def compute_contributions(jump: RareJump) -> FloatArray:
        shifts = np.array(jump.squared_shifts)
        return jump.probability * shifts / np.maximum(variance[jump.columns], 1e-300)

    flip_frequencies = np.array(result.moments.inclusion)
    flip_frequencies[list(mode)] = 1 - flip_frequencies[list(mode)]

    def estimate_probability(jump: RareJump, column: int) -> float:
        """Of a state whose full conditionals show the effect of `jump` on `column`."""
        if column not in jump.flips:
            return jump.probability
        others = [flip for flip in jump.flips if flip != column]
        return max(jump.probability, float(flip_frequencies[others].prod()))

    # Errors add linearly over the jumps that the chains miss, and in quadrature over the others.
    missed, squared_errors, frequent = np.zeros((3, len(variance)))
    for jump in catalog.rare_jumps:
        # The full conditionals already average over the removal of one column.
        if len(jump.flips) == 1 and jump.flips[0] in mode:
            continue
        for column, contribution in zip(jump.columns, compute_contributions(jump), strict=True):
            visit_count = estimate_probability(jump, column) * effective_draws
            if visit_count <= 1:
                missed[column] += contribution
            else:
                squared_errors[column] += contribution**2 / visit_count
            if visit_count >= _FREQUENT_VISIT_COUNT:
                frequent[column] += contribution
    # A jump's probability is relative to the mode, so in a diffuse posterior it is too high. The
    # frequent jumps are part of `variance`, and their true contributions sum to at most one.
    relative_errors = (missed + np.sqrt(squared_errors)) / np.maximum(frequent, 1)
    columns = set(np.flatnonzero(relative_errors > tolerance).tolist())
    if context.problem.is_ridge_mixture and context.spec.core_prior.degrees_of_freedom < math.inf:
        # Rare values of the prior's scale dominate the variance of barely identified coefficients.
        is_collinear = np.array(structure.is_collinear)
        is_probable = result.moments.inclusion[: len(is_collinear)] > 0.1
        columns.update(np.flatnonzero(is_collinear & is_probable).tolist())
    if not columns:
        return
    jumps = sorted(catalog.rare_jumps, key=lambda jump: -compute_contributions(jump).max())
    flips = [frozenset(jump.flips) for jump in jumps[:_MAX_JUMP_COUNT]]
    models = RaggedArray.concatenate([trace.models for trace in result.traces])
    sample_size = min(_MAX_SAMPLE_SIZE, len(models))
    sampled = Counter(frozenset(models[i * len(models) // sample_size]) for i in range(sample_size))
    if (image_count := len(sampled) * (1 + len(flips))) > _MAX_IMAGE_COUNT:
        sampled = Counter(list(sampled.elements())[:: math.ceil(image_count / _MAX_IMAGE_COUNT)])
    smoothed = context.worker_pool.call(
        lambda: _average_over_images(context, sampled, mode, flips), None
    )
    assert isinstance(result.moments, _core.PosteriorMoments)
    for column in columns:
        result.moments.set_variance(column, smoothed.variance[column])


def _average_over_images(
    context: SearchContext, sampled: Counter[Model], mode: Model, jumps: list[Model]
) -> _core.PosteriorMoments:
    """A jump applies to the models that agree with `mode` on its columns."""
    patterns = [(flips, flips & mode, flips - mode) for flips in jumps]
    images = dict.fromkeys(sampled) | dict.fromkeys(
        model ^ flips
        for model in sampled
        for flips, before, _ in patterns
        if model & flips == before
    )
    sources = {
        image: [image, *(image ^ flips for flips, _, after in patterns if image & flips == after)]
        for image in images
    }
    models = list(dict.fromkeys(source for group in sources.values() for source in group))
    models = [m for m in models if context.problem.compute_log_prior(sorted(m)) > -math.inf]

    def evaluate_models(models: list[Model], log_factors: list[float]) -> _core.EvaluatedModels:
        columns = RaggedArray.from_lists(map(sorted, models))
        return _core.EvaluatedModels(context.problem, columns.core, log_factors)

    evaluated = evaluate_models(models, [-math.inf] * len(models))  # skips the moments
    log_posteriors = dict(
        zip(models, evaluated.log_bayes_factors + evaluated.log_priors, strict=True)
    )
    allowed = [image for image in images if log_posteriors.get(image, -math.inf) > -math.inf]
    log_factors = [
        math.log(sum(sampled[source] for source in sources[image]))
        - np.logaddexp.reduce([log_posteriors.get(source, -math.inf) for source in sources[image]])
        for image in allowed
    ]
    return evaluate_models(allowed, np.array(log_factors).tolist()).moments
