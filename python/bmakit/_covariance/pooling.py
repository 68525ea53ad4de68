"""Combines the searches at the nodes of a quadrature rule into one result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, RaggedArray
from bmakit._covariance.bridge import estimate_log_constants
from bmakit._covariance.evidence import MixtureEvaluator, ModelMixture, compute_log_sum, hash_models
from bmakit._covariance.quadrature import QuadratureRule
from bmakit._covariance.state import Node
from bmakit.search._model_sample import MAX_MODEL_SAMPLE_SIZE, Trace, WeightedModelSample
from bmakit.search._results import Sampling, SearchResult, TopModels

type EvaluatorFactory = Callable[[ModelMixture], MixtureEvaluator]

_BRIDGE_DRAW_COUNTS = (512, 2048, 8192, 32768)
# The errors of the nodes' weights may be this fraction of the searches' own errors.
_BRIDGE_ERROR_FRACTION = 0.5
_NEGLIGIBLE_SE = 5e-4
_MIN_NODE_SAMPLE_SIZE = {"exact": 4096, "sampled": 512}
_REPRESENTATIVE_COUNT = 96
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class PooledMoments:
    log_weight: float
    inclusion: FloatArray
    mean: FloatArray
    variance: FloatArray
    shrinkage: float
    variance_factor: float
    gradient_statistic: float
    intercept: float = 0  # of the centred columns


def thin_node_sample(
    sample: WeightedModelSample, probability: float, is_exact: bool
) -> WeightedModelSample:
    """Together the nodes keep about as many models as one search."""
    total = MAX_MODEL_SAMPLE_SIZE if is_exact else MAX_MODEL_SAMPLE_SIZE // 4
    count = max(int(probability * total), _MIN_NODE_SAMPLE_SIZE["exact" if is_exact else "sampled"])
    return sample.resample(count, np.random.default_rng(0)).normalize()


def _draw_evenly(result: SearchResult, count: int) -> tuple[RaggedArray, IndexArray]:
    """Return about `count` equally weighted models, and their replicate groups."""
    if result.traces:
        models = RaggedArray.concatenate([trace.models for trace in result.traces])
        indices = np.linspace(0, len(models) - 1, min(count, len(models))).astype(int)
        return models.take(indices), indices * _core.REPLICATE_GROUP_COUNT // len(models)
    sample = result.model_sample
    assert sample is not None
    random = np.random.default_rng(0)
    indices = random.choice(len(sample.weights), count, p=sample.weights)
    return sample.models.take(indices), random.integers(_core.REPLICATE_GROUP_COUNT, size=count)


class NodePool:
    """`log_null_evidence` and `response_scales` are by node, as `results` are."""

    def __init__(
        self,
        rule: QuadratureRule,
        results: Sequence[SearchResult],
        log_null_evidence: FloatArray,
        response_scales: FloatArray,
        first_columns: IndexArray,
        create_evaluator: EvaluatorFactory,
    ) -> None:
        self._rule, self._results, self._scales = rule, results, response_scales
        self._log_null_evidence, self._create_evaluator = log_null_evidence, create_evaluator
        self._inclusion = np.array([result.moments.inclusion for result in results])
        self._pip = self._inclusion[:, first_columns]
        self.is_exact = not any(result.traces or result.model_sample for result in results)
        self.representatives: ModelMixture | None = None
        """A subsample of the models, if they were sampled, whose masses add up to about one."""
        self._weight_se = np.zeros(len(first_columns))
        self._set_log_constants(log_null_evidence + [r.log_normalizing_constant for r in results])
        if not self.is_exact:
            self._bridge_nodes()

    def _set_log_constants(self, log_constants: FloatArray) -> None:
        log_masses = self._rule.log_weights + log_constants
        self.log_total = float(compute_log_sum(log_masses))
        self._log_constants, self.probabilities = log_constants, np.exp(log_masses - self.log_total)

    def _compute_search_se(self) -> FloatArray:
        return np.sqrt(self.probabilities**2 @ [result.pip_se**2 for result in self._results])

    def _evaluate_at_nodes(self, models: RaggedArray) -> FloatArray:
        evaluator = self._create_evaluator(ModelMixture(models, np.zeros(len(models))))
        return np.array(
            [evaluator.evaluate(position).log_evidence for position in self._rule.positions]
        )

    def _bridge_nodes(self) -> None:
        # A search's own constant is the listed models' total, over their share of its draws.
        coverage = np.array([min(r.top_models.probability.sum(), 1) for r in self._results])
        precisions = 0.01 + 200 * coverage**2 / (1.001 - coverage)
        own_constants = self._log_constants
        for count in _BRIDGE_DRAW_COUNTS:
            shares = (self.probabilities + 1 / len(self._results)) / 2
            parts = [
                _draw_evenly(r, int(count * s) + 16)
                for r, s in zip(self._results, shares, strict=True)
            ]
            draws = RaggedArray.concatenate([models for models, _ in parts])
            nodes = np.repeat(np.arange(len(parts)), [len(models) for models, _ in parts])
            groups = (
                np.concatenate([groups for _, groups in parts])
                + nodes * _core.REPLICATE_GROUP_COUNT
            )
            _, first, inverse = np.unique(
                hash_models(draws), return_index=True, return_inverse=True
            )
            log_evidence = self._evaluate_at_nodes(draws.take(first))
            bridge = estimate_log_constants(
                log_evidence[:, inverse], nodes, groups, own_constants, precisions
            )
            self._set_log_constants(bridge.log_constants)
            gradients = self.probabilities[:, None] * (self._pip - self.probabilities @ self._pip)
            self._weight_se = np.sqrt(
                np.abs(np.sum(gradients * (bridge.covariance @ gradients), axis=0))
            )
            acceptable = max(
                _BRIDGE_ERROR_FRACTION * self._compute_search_se().max(), _NEGLIGIBLE_SE
            )
            if self._weight_se.max() < acceptable:
                break
        log_integrals = compute_log_sum(log_evidence + self._rule.log_weights[:, None], 0)
        weights = np.bincount(
            inverse, np.exp(bridge.log_factors + log_integrals[inverse] - self.log_total)
        )
        sample = WeightedModelSample.from_probabilities(
            RaggedArray.from_singletons(len(first)), weights
        )
        sample = sample.resample(_REPRESENTATIVE_COUNT, np.random.default_rng(0))
        selected = sample.models.values
        log_factors = np.log(sample.weights) - log_integrals[selected]
        self.representatives = ModelMixture(draws.take(first[selected]), log_factors)

    def _pool_moments(self) -> PooledMoments:
        moments, probabilities = [result.moments for result in self._results], self.probabilities
        means = self._scales[:, None] * [item.mean for item in moments]
        variances = self._scales[:, None] ** 2 * [item.variance for item in moments]
        mean = probabilities @ means
        return PooledMoments(
            self.log_total,
            probabilities @ self._inclusion,
            mean,
            probabilities @ (variances + (means - mean) ** 2),
            probabilities @ [item.shrinkage for item in moments],
            probabilities @ (self._scales**2 * [item.variance_factor for item in moments]),
            probabilities @ [item.gradient_statistic for item in moments],
        )

    def _pool_top_models(self, log_reference: float) -> TopModels:
        """`log_bf` is the log evidence less `log_reference`."""
        lists = [result.top_models for result in self._results]
        listed = RaggedArray.concatenate([top.columns for top in lists])
        nodes = np.repeat(np.arange(len(lists)), [len(top) for top in lists])
        _, first, inverse = np.unique(hash_models(listed), return_index=True, return_inverse=True)
        log_evidence = np.full((len(lists), len(first)), -np.inf)
        log_evidence[nodes, inverse] = np.concatenate([top.log_bf for top in lists])
        log_evidence += self._log_null_evidence[:, None]
        log_priors = np.concatenate([top.log_prior for top in lists])[first]
        log_weights, count = self._rule.log_weights[:, None], max(map(len, lists))
        lower_bounds = compute_log_sum(log_evidence + log_weights, 0) + log_priors
        best = np.argsort(-lower_bounds, kind="stable")[: count + count // 4 + 16]
        for node, position in enumerate(self._rule.positions):
            if len(missing := best[log_evidence[node, best] == -np.inf]):
                mixture = ModelMixture(listed.take(first[missing]), np.zeros(len(missing)))
                log_evidence[node, missing] = (
                    self._create_evaluator(mixture).evaluate(position).log_evidence
                )
        log_bf = compute_log_sum(log_evidence[:, best] + log_weights, 0) - log_reference
        # The listed models cannot hold more than the whole posterior.
        log_total = max(
            self.log_total - log_reference, float(compute_log_sum(log_bf + log_priors[best]))
        )
        return TopModels.create_sorted(
            listed.take(first[best]), log_bf, log_priors[best], log_total
        ).truncate(count)

    def _pool_traces(self, log_reference: float, draw_count: int) -> tuple[Trace, ...]:
        """Each chain takes its draws from the nodes in proportion to their probabilities."""
        pooled: list[Trace] = []
        log_offsets = self._log_null_evidence - log_reference
        for traces in zip(*(result.traces for result in self._results), strict=True):
            lengths = np.array([len(trace.models) for trace in traces])
            draws = np.arange(length := int(lengths[self.probabilities.argmax()]))
            uniforms = (draws + len(pooled) * length) * _GOLDEN_RATIO % 1
            nodes = np.searchsorted(np.cumsum(self.probabilities)[:-1], uniforms)
            indices = (np.cumsum(lengths) - lengths)[nodes] + draws * lengths[nodes] // length
            pooled.append(
                Trace(
                    RaggedArray.concatenate([trace.models for trace in traces]).take(indices),
                    np.concatenate([trace.hashes for trace in traces])[indices],
                    np.concatenate([t.log_posteriors for t in traces])[indices]
                    + log_offsets[nodes],
                    max(draw_count // length, 1),
                )
            )
        return tuple(pooled)

    def _pool_sampling(self, max_se: float, pip_se: FloatArray) -> Sampling | None:
        parts = [result.sampling for result in self._results if result.sampling]
        if len(parts) < len(self._results):
            return None
        weights = self.probabilities
        relevant = [part for part, weight in zip(parts, weights, strict=True) if weight > 1e-3]
        moves = list(dict.fromkeys(move for part in parts for move in part.acceptance.index))
        rates = np.array([[part.acceptance.get(move, np.nan) for move in moves] for part in parts])
        acceptance = weights @ np.nan_to_num(rates) / np.maximum(weights @ ~np.isnan(rates), 1e-300)
        main = parts[weights.argmax()]
        return replace(
            main,
            draws=sum(part.draws for part in parts),
            acceptance=pd.Series(acceptance, moves),
            rhat=pd.Series(
                np.max([part.rhat for part in relevant], axis=0), main.rhat.index, name="rhat"
            ),
            converged=all(part.converged for part in relevant) and bool(pip_se.max() <= max_se),
            distinct_models=max(part.distinct_models for part in parts),
            distinct_is_exact=False,
        )

    @property
    def log_reference(self) -> float:
        """Evidence is relative to the null model's at the most probable node."""
        return float(self._log_null_evidence[self.probabilities.argmax()])

    def build_result(self, max_se: float) -> SearchResult:
        results, probabilities = self._results, self.probabilities
        log_reference = self.log_reference
        pip_se = np.hypot(self._compute_search_se(), self._weight_se)
        sampling = self._pool_sampling(max_se, pip_se)
        sizes = np.zeros((len(results), max(len(result.size_distribution) for result in results)))
        for row, result in zip(sizes, results, strict=True):
            row[: len(result.size_distribution)] = result.size_distribution
        relevant = [results[i] for i in np.argsort(-probabilities) if probabilities[i] > 1e-3]
        flagged = next((result for result in relevant if result.notes), relevant[0])
        notes, warning = flagged.notes, flagged.warning
        if sampling and not sampling.converged and not notes:
            warning = (
                f"The largest pip_se is {pip_se.max():.4f}, because the models depend strongly on "
                "the covariance's parameter. Run the chains for longer, or enumerate."
            )
            notes = (warning,)
        return SearchResult(
            self._pool_moments(),
            probabilities @ sizes,
            self._pool_top_models(log_reference),
            self.log_total - log_reference,
            pip_se,
            sampling,
            self._pool_traces(log_reference, sampling.draws) if sampling else (),
            notes=notes,
            warning=warning,
            omitted_mass=float(probabilities @ [result.omitted_mass for result in results]),
        )

    def build_nodes(self, column_count: int) -> tuple[Node, ...]:
        nodes = []
        for index, result in enumerate(self._results):
            probability, sample = float(self.probabilities[index]), result.model_sample
            if result.traces:
                sample = WeightedModelSample.from_traces(result.traces)
            nodes.append(
                Node(
                    self._rule.positions[index],
                    probability,
                    self._inclusion[index, :column_count],
                    result.moments.mean[:column_count] * self._scales[index],
                    result.top_models.truncate(1) if sample else result.top_models,
                    sample and thin_node_sample(sample, probability, is_exact=False),
                )
            )
        return tuple(node for node in nodes if node.probability > 0)
