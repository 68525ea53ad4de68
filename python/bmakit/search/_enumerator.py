"""Sums over every model and, under a ridge mixture, over a quadrature grid in log λ."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bmakit import _core
from bmakit._arrays import IndexArray, RaggedArray
from bmakit._execution.interrupts import call_interruptibly
from bmakit._model.problem import RemoteProblem
from bmakit.search._chain_config import ChainConfig
from bmakit.search._context import SearchContext
from bmakit.search._fixed_length import run_fixed_length
from bmakit.search._model_sample import MAX_MODEL_SAMPLE_SIZE, WeightedModelSample
from bmakit.search._results import SearchResult, TopModels

# The grid is extended until each boundary node contributes less than this fraction of each sum.
_GRID_TAIL_TOLERANCE = 2e-8
_MAX_NEW_NODE_COUNT = 64
_MAX_REMOTE_TASK_COUNT = 256
_SAMPLE_ENTRY_COUNT, _MIN_SAMPLE_SIZE = 1 << 28, 512
# Up to this tolerance, pruning also preserves the list of top models and the variances.
STRICT_TOLERANCE = 1e-10
_LOG_POSTERIOR_MARGIN = 1e-3  # covers the rounding errors of the chains


@dataclass(frozen=True)
class _EnumerationConfig:
    """The settings of one pass over the models, in a form that can be pickled."""

    model_capacity: int
    term_order: list[int]
    first_mask: int = 0
    log_pruning_tolerance: float = -math.inf
    min_listed_log_posterior: float | None = None
    sample_seed: int | None = None  # None for no model sample
    sample_size: int = 0
    grid_arguments: tuple[float, list[int], float] | None = None

    def create_enumeration(self, problem: _core.Problem) -> _core.Enumeration:
        settings = _core.EnumerationSettings(
            self.model_capacity,
            self.term_order,
            self.first_mask,
            self.log_pruning_tolerance,
            self.min_listed_log_posterior,
            0 if self.sample_seed is None else self.sample_size + 1,
            self.sample_seed or 0,
            _core.RidgeGrid(*self.grid_arguments) if self.grid_arguments else None,
        )
        return _core.Enumeration(problem, settings)


class Enumerator:
    """May prune subtrees whose total posterior probability is provably below `tolerance`."""

    def __init__(
        self,
        context: SearchContext,
        model_capacity: int,
        tolerance: float = 0,
        sample_seed: int | None = None,
    ) -> None:
        self._context = context
        self._pass_count = 0
        self._log_pruned_mass = -math.inf
        constraints = context.spec.model_space.constraints
        first_columns, pilot = constraints.free_members.first_values, None
        if tolerance > 0 and len(first_columns) and _core.Enumeration.uses_tree(context.problem):
            pilot = _run_pilot_chains(context)
        pip = pilot.moments.inclusion[first_columns] if pilot else np.zeros(len(first_columns))
        is_child = np.isin(constraints.free, constraints.heredity_constraints.first_values)
        term_order = np.lexsort([pip, ~is_child, constraints.free_members.lengths]).tolist()
        self._config = _EnumerationConfig(
            model_capacity,
            term_order,
            sample_seed=sample_seed,
            sample_size=_choose_sample_size(context),
        )
        if pilot:
            self._enable_pruning(tolerance, pilot.top_models, first_columns[term_order])

    def _enable_pruning(
        self, tolerance: float, pilot_models: TopModels, column_by_bit: IndexArray
    ) -> None:
        bits = np.flatnonzero(np.isin(column_by_bit, pilot_models.columns[0])).tolist()
        self._config = replace(self._config, first_mask=sum(1 << bit for bit in bits))
        log_tolerance = np.logaddexp.reduce(pilot_models.log_posterior) + math.log(tolerance)
        if self._context.problem.is_ridge_mixture:
            # It can take several passes, each with half of the remaining tolerance.
            log_tolerance -= math.log(2)
        elif tolerance <= STRICT_TOLERANCE:
            bound = self._compute_listing_bound(pilot_models) - _LOG_POSTERIOR_MARGIN
            self._config = replace(self._config, min_listed_log_posterior=bound)
        self._config = replace(self._config, log_pruning_tolerance=float(log_tolerance))

    def _compute_listing_bound(self, pilot_models: TopModels) -> float:
        """Return a lower bound on the log posterior of the last model to be listed."""
        config, problem = replace(self._config, sample_seed=None), self._context.problem
        if len(pilot_models) >= config.model_capacity:
            return float(np.sort(pilot_models.log_posterior)[-config.model_capacity])
        return self._context.worker_pool.call(
            lambda: config.create_enumeration(problem).run_chunk(0).threshold, None
        )

    def estimate_visit_count(self) -> float:
        enumeration = self._config.create_enumeration(self._context.problem)
        return self._context.worker_pool.call(enumeration.estimate_visit_count, "Planning")

    def run(self) -> SearchResult:
        moments, enumeration = self._compute_moments()
        if self._context.problem.is_ridge_mixture:
            model_list = self._context.worker_pool.call(enumeration.get_top_models, None)
        else:
            model_list = enumeration.get_top_models()
        return SearchResult(
            moments,
            moments.size_probabilities,
            TopModels.from_core(model_list, moments.log_weight),
            moments.log_weight,
            np.zeros(len(self._context.spec.model_space.terms)),
            model_sample=None
            if self._config.sample_seed is None
            else _build_model_sample(enumeration, moments.log_weight, self._config.sample_size),
            omitted_mass=math.exp(self._log_pruned_mass - moments.log_weight),
        )

    def _compute_moments(self) -> tuple[_core.PosteriorMoments, _core.Enumeration]:
        """Also return the pass that holds the top models."""
        problem = self._context.problem
        if not (problem.is_ridge_mixture and _core.Enumeration.uses_tree(problem)):
            enumeration = self._run_pass(self._config)
            return enumeration.total.moments[0], enumeration
        grid = self._context.worker_pool.call(lambda: _core.RidgeGrid.estimate_grid(problem), None)

        def run_grid_pass(indices: list[int], config: _EnumerationConfig) -> _core.Enumeration:
            arguments = (grid.step, indices, grid.log_negligible_weight)
            return self._run_pass(replace(config, grid_arguments=arguments))

        moments_only = replace(self._config, model_capacity=1, sample_seed=None)
        enumeration = run_grid_pass(grid.indices, self._config)
        nodes = dict(zip(grid.indices, enumeration.total.moments, strict=True))
        initial_total = total = _merge_moments(nodes.values())
        while new_indices := _find_missing_nodes(self._context, nodes, total):
            new_nodes = run_grid_pass(new_indices, moments_only).total.moments
            nodes.update(zip(new_indices, new_nodes, strict=True))
            total = _merge_moments(nodes.values())
        max_missing_mass = 1e-3 if self._config.sample_seed is None else 1e-7
        if total.log_weight - initial_total.log_weight > max_missing_mass:
            # The initial grid missed enough mass to have ranked the models incorrectly.
            enumeration = run_grid_pass(sorted(nodes), self._config)
        return total, enumeration

    def _run_pass(self, config: _EnumerationConfig) -> _core.Enumeration:
        context, checkpoint_key = self._context, f"pass {self._pass_count}"
        log_tolerance = config.log_pruning_tolerance - self._pass_count * math.log(2)
        config = replace(config, log_pruning_tolerance=log_tolerance)
        self._pass_count += 1
        # The roots of the tree factorise the full model.
        root_count = len(config.grid_arguments[1]) if config.grid_arguments else 1
        enumeration = call_interruptibly(
            partial(config.create_enumeration, context.problem),
            root_count * context.spec.design.values.size * context.spec.design.column_count,
        )
        store = context.checkpoint_store
        if state := store.get(checkpoint_key):
            enumeration.merge_partial_result(_restore_partial_result(enumeration, state))
        store.register_state_provider(checkpoint_key, lambda: enumeration.total.save())
        for partial_result in self._run_remaining_chunks(enumeration, config):
            enumeration.merge_partial_result(partial_result)
            store.write_if_due()
        self._log_pruned_mass = np.logaddexp(
            self._log_pruned_mass, enumeration.total.log_pruned_mass
        )
        return enumeration

    def _run_remaining_chunks(
        self, enumeration: _core.Enumeration, config: _EnumerationConfig
    ) -> Iterator[_core.PartialEnumeration]:
        worker_pool = self._context.worker_pool
        chunks = range(enumeration.total.chunk_count, enumeration.chunk_count)
        if worker_pool.executor is None:
            yield from worker_pool.map(enumeration.run_chunk, chunks, "Enumerating")
            return
        task_size = max(1, enumeration.chunk_count // _MAX_REMOTE_TASK_COUNT)
        tasks = [chunks[start : start + task_size] for start in range(0, len(chunks), task_size)]
        run_task = partial(_run_remote_chunks, RemoteProblem(self._context.spec), config)
        for states in worker_pool.map(run_task, tasks, "Enumerating", remote=True):
            yield from (_restore_partial_result(enumeration, state) for state in states)


def _run_remote_chunks(
    remote_problem: RemoteProblem, config: _EnumerationConfig, chunks: range
) -> list[bytes]:
    enumeration = config.create_enumeration(remote_problem.get_problem())
    states = []
    for chunk in chunks:
        partial_result = enumeration.run_chunk(chunk)
        # Merging raises the top-model threshold for the next chunk.
        enumeration.merge_partial_result(partial_result)
        states.append(partial_result.save())
    return states


def _restore_partial_result(
    enumeration: _core.Enumeration, state: bytes
) -> _core.PartialEnumeration:
    partial_result = enumeration.create_partial_result()
    partial_result.restore(state)
    return partial_result


def _run_pilot_chains(context: SearchContext) -> SearchResult:
    draw_count = 1000 * context.spec.model_space.free_term_count
    return run_fixed_length(
        replace(context, seed=0).create_pilot_context(0),
        lambda: ChainConfig(4, 8192, draw_count, in_order=True),
        draw_count,
        draw_count // 4,
    )


def _choose_sample_size(context: SearchContext) -> int:
    """Predictions factorise every sampled model, which is slow where a term has many columns."""
    column_counts = context.spec.model_space.constraints.free_members.lengths
    size = max(_SAMPLE_ENTRY_COUNT // int(column_counts.max(initial=1)) ** 2, _MIN_SAMPLE_SIZE)
    return min(size, MAX_MODEL_SAMPLE_SIZE)


def _build_model_sample(
    enumeration: _core.Enumeration, log_total: float, size: int
) -> WeightedModelSample:
    """Return every model, or a priority sample if they exceed `size`."""
    model_list, min_log_priority = enumeration.get_sample()
    weights = np.exp(model_list.log_bayes_factors + model_list.log_priors - log_total)
    threshold = 0.0
    if len(weights) > size:
        # The model with the lowest priority only sets the threshold.
        threshold = math.exp(min_log_priority - log_total)
        weights[-1] = 0
    models = RaggedArray.from_core(model_list.models)
    sample = WeightedModelSample.from_probabilities(models, weights)
    if threshold > 0:
        sample = sample.apply_threshold(sample.weights > 0, threshold)
    return sample.normalize()


def _merge_moments(moments: Iterable[_core.PosteriorMoments]) -> _core.PosteriorMoments:
    first, *others = moments
    total = _core.PosteriorMoments(first)
    for other in others:
        total.merge(other)
    return total


def _find_missing_nodes(
    context: SearchContext, nodes: dict[int, _core.PosteriorMoments], total: _core.PosteriorMoments
) -> list[int]:
    """Return the grid indices to add beyond each boundary node that is not negligible."""
    has_variance = total.variance[: context.spec.design.column_count] > 0
    is_finite = False if context.has_finite_variance is None else context.has_finite_variance
    columns = np.flatnonzero(has_variance & is_finite)

    def compute_contribution(node: _core.PosteriorMoments) -> float:
        """A small λ can have little weight, yet dominate the variance of collinear columns."""
        variance_ratio = np.max(node.variance[columns] / total.variance[columns], initial=1)
        return float(np.exp(node.log_weight - total.log_weight) * variance_ratio)

    indices: set[int] = set()
    for index, node in nodes.items():
        for direction in (-1, 1):
            if index + direction in nodes:
                continue
            contribution = compute_contribution(node)
            if contribution < _GRID_TAIL_TOLERANCE:
                continue
            inner_contribution = compute_contribution(nodes.get(index - direction, node))
            decay_rate = max(np.log(max(inner_contribution, contribution) / contribution), 0.25)
            step_count = int(np.log(contribution / _GRID_TAIL_TOLERANCE) / decay_rate) + 1
            steps = range(1, min(step_count, _MAX_NEW_NODE_COUNT) + 1)
            indices.update(index + direction * step for step in steps)
    return sorted(indices - nodes.keys())
