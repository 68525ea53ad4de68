"""Finds where the joint posterior of the models and the covariance lies, with short chains.

The best model can depend on the parameter. So chains start at distant positions, and each best
model's own mode gets a chain in turn, until no new mode appears.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bmakit import _core
from bmakit._arrays import FloatArray, RaggedArray
from bmakit._covariance.bridge import estimate_log_constants
from bmakit._covariance.error_model import Whitener
from bmakit._covariance.evidence import MixtureEvaluator, ModelMixture, compute_log_sum, hash_models
from bmakit._covariance.lattice import Mode, find_mode
from bmakit._model.problem import ProblemSpec
from bmakit.search._chain_config import ChainConfig

# Logits of about -3, 0 and 3, by dimension of the position.
_STARTS = {1: [[0], [-2.5], [2.5]], 2: [[0, 0], [-2.5, -2.5], [-2.5, 2.5], [2.5, 0]]}
_MAX_MODE_COUNT = 12
_SWEEPS_PER_DRAW = 2
_MAX_FULL_START_COLUMN_COUNT = 200
# A mode this far below the best is negligible, even if it has far more models.
_LOG_RANGE = 50


@dataclass(frozen=True)
class Pilot:
    mixture: ModelMixture
    modes: list[Mode]  # the highest first


class PilotSearch:
    def __init__(
        self, whitener: Whitener, spec: ProblemSpec, token: _core.CancellationToken, draw_count: int
    ) -> None:
        """Each of two chains at a position supplies `draw_count` models."""
        self._draw_count = draw_count
        self._whitener, self._spec, self._token = whitener, spec, token
        self._random = np.random.default_rng(0)

    def _create_evaluator(self, models: RaggedArray) -> MixtureEvaluator:
        model_prior = self._spec.model_space.core
        log_priors = [model_prior.compute_log_mass(models[index]) for index in range(len(models))]
        mixture = ModelMixture(models, np.array(log_priors))
        return MixtureEvaluator(self._whitener, self._spec, mixture, self._token)

    def _sample_models(self, position: FloatArray) -> tuple[RaggedArray, tuple[int, ...]]:
        """Return the draws, and the best of them."""
        spec, data = self._spec, self._whitener.whiten(position)
        model_space, term_count = spec.model_space, spec.model_space.free_term_count
        if term_count == 0 or data is None:
            model = model_space.terms.get_columns(model_space.constraints.minimal_model)
            return RaggedArray.from_lists([model]), tuple(model)
        problem = self._whitener.build_problem(spec, data).create_problem(self._token)
        length = self._draw_count * _SWEEPS_PER_DRAW * max(term_count, 8)
        settings = ChainConfig(2, 1, length, True).create_core_settings(problem, term_count)
        # Columns that matter only together are found from the full model.
        max_count = min(spec.design.row_count // 1.5, _MAX_FULL_START_COLUMN_COUNT)
        traces = []
        for start in ([], list(range(term_count)) if spec.design.column_count <= max_count else []):
            chain = _core.Chain(problem, settings, int(self._random.integers(2**63)), start)
            chain.advance(length // 4)
            chain.start_recording()
            chain.advance(length)
            traces.append(chain.trace)
        models = RaggedArray.concatenate([RaggedArray.from_core(trace.models) for trace in traces])
        best = int(np.argmax(np.concatenate([trace.log_posteriors for trace in traces])))
        draws = np.linspace(0, len(models) - 1, 2 * self._draw_count).astype(int)
        return models.take(draws), tuple(sorted(models[best]))

    def _find_modes(self) -> list[tuple[Mode, RaggedArray]]:
        starts = np.array(_STARTS[self._whitener.structure.dimension], float)
        pending = [(self._sample_models(start)[1], start) for start in starts]
        found: list[tuple[Mode, RaggedArray]] = []
        visited = set()
        while pending and len(found) < _MAX_MODE_COUNT:
            model, start = pending.pop(0)
            if model in visited:
                continue
            visited.add(model)
            log_density = self._create_evaluator(
                RaggedArray.from_lists([model])
            ).compute_log_density
            origins = [(start, None), *((mode.position, mode.steps) for mode, _ in found)]
            mode = find_mode(log_density, *max(origins, key=lambda origin: log_density(origin[0])))
            if not any(other.is_near(mode.position) for other, _ in found):
                draws, best = self._sample_models(mode.position)
                found.append((mode, draws))
                pending.append((best, mode.position))
        return found

    def run(self) -> Pilot:
        found = self._find_modes()
        draws = RaggedArray.concatenate([models for _, models in found])
        _, first, inverse = np.unique(hash_models(draws), return_index=True, return_inverse=True)
        evaluator = self._create_evaluator(draws.take(first))
        positions = [mode.position for mode, _ in found]
        log_evidence = np.array(
            [evaluator.evaluate(position).log_evidence for position in positions]
        )
        # Good and Turing's estimate of the mass that each mode's draws cover.
        coverage = np.array([pd.Series(hash_models(m)).duplicated(False).mean() for _, m in found])
        bridge = estimate_log_constants(
            log_evidence[:, inverse],
            np.repeat(np.arange(len(found)), [len(models) for _, models in found]),
            np.zeros(len(draws), int),
            compute_log_sum(log_evidence + evaluator.mixture.log_factors, 1),
            0.1 + 10 * coverage**2 / (1.05 - coverage),
        )
        log_factors = bridge.log_factors[first] + np.log(np.bincount(inverse))
        log_priors = [
            self._whitener.structure.compute_log_prior(position) for position in positions
        ]
        heights = bridge.log_constants + log_priors
        order = [
            i
            for i in np.argsort(-heights, kind="stable")
            if heights[i] > heights.max() - _LOG_RANGE
        ]
        is_relevant = (log_evidence[order] + log_factors).max(axis=0) > -np.inf
        mixture = ModelMixture(evaluator.mixture.models, log_factors).take(
            np.flatnonzero(is_relevant)
        )
        return Pilot(mixture, [found[index][0] for index in order])
