"""Integrates given models over the covariance, wherever their own posteriors lie.

The nodes of a fit suit its probable models. An improbable one can favour a distant parameter.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray, RaggedArray
from bmakit._covariance.error_model import Whitener
from bmakit._covariance.evidence import MixtureEvaluator, ModelMixture, compute_log_sum
from bmakit._covariance.lattice import Mode, build_lattice, find_mode
from bmakit._covariance.quadrature import Quadrature
from bmakit._covariance.state import CovarianceState, Node
from bmakit._model.problem import ProblemSpec
from bmakit.search._model_sample import WeightedModelSample
from bmakit.search._results import TopModels

_TOLERANCE = 1e-5
# For a model that shares the lattice of another.
_SHARED_TOLERANCE = 1e-4


class IntegratedModel(NamedTuple):
    """The moments are by column of the fit, in its working units."""

    log_evidence: float  # less the fit's `log_reference`
    mean: FloatArray
    variance: FloatArray
    shrinkage: float
    covariance: CovarianceState


class ModelIntegrator:
    def __init__(self, covariance: CovarianceState, spec: ProblemSpec) -> None:
        self._covariance, self._spec = covariance, spec
        self.whitener = Whitener(covariance.error_model, spec.design)

    def create_evaluator(self, models: RaggedArray) -> MixtureEvaluator:
        mixture = ModelMixture(models, np.zeros(len(models)))
        return MixtureEvaluator(self.whitener, self._spec, mixture, _core.CancellationToken())

    def _find_mode(self, evaluator: MixtureEvaluator) -> Mode | None:
        """None for a singular model."""
        start = self._covariance.nodes[self._covariance.probabilities.argmax()].position
        if evaluator.compute_log_density(start) == -np.inf:
            return None
        return find_mode(evaluator.compute_log_density, start)

    def compute_log_evidence(self, models: RaggedArray) -> FloatArray:
        """Less the fit's `log_reference`."""
        log_evidence, pending = np.full(len(models), -np.inf), np.arange(len(models))
        while len(pending):
            first = self.create_evaluator(models.take(pending[:1]))
            is_done = pending == pending[0]
            if mode := self._find_mode(first):
                lattice = build_lattice(first, [mode.position], mode.steps, _TOLERANCE)
                evaluator = self.create_evaluator(models.take(pending))
                log_joint = np.array([evaluator.compute_log_joint(x) for x in lattice.positions])
                log_sums = np.maximum(compute_log_sum(log_joint, 0), -1e300)
                shares = np.exp(log_joint - log_sums).T
                is_edge = lattice.probabilities < _TOLERANCE * lattice.probabilities.max()
                errors = np.maximum(shares @ is_edge, lattice.estimate_aliasing(shares).max(axis=1))
                is_done |= errors < _SHARED_TOLERANCE
                log_evidence[pending[is_done]] = log_sums[is_done] + np.log(lattice.steps).sum()
            pending = pending[~is_done]
        return log_evidence - self._covariance.log_reference

    def integrate_model(self, columns: list[int]) -> IntegratedModel:
        models, covariance = RaggedArray.from_lists([columns]), self._covariance
        evaluator, column_count = self.create_evaluator(models), self._spec.design.column_count
        if (mode := self._find_mode(evaluator)) is None:
            return IntegratedModel(
                -np.inf, np.zeros(column_count), np.zeros(column_count), 0, covariance
            )
        quadrature = Quadrature(evaluator, [mode.position], mode.steps, _TOLERANCE / 10)
        rule = quadrature.compress(minimizes_nodes=False)
        evaluations = [evaluator.evaluate(position) for position in rule.positions]
        means, variances = np.zeros((2, len(evaluations), column_count))
        means[:, evaluator.columns] = [item.mean for item in evaluations]
        variances[:, evaluator.columns] = [item.variance for item in evaluations]
        one, inclusion = np.ones(1), np.isin(np.arange(column_count), columns).astype(float)
        top, sample = (
            TopModels(models, 0 * one, 0 * one, one),
            WeightedModelSample.from_probabilities(models, one),
        )
        nodes = tuple(
            Node(position, float(probability), inclusion, node_mean, top, sample)
            for position, probability, node_mean in zip(
                rule.positions, rule.probabilities, means, strict=True
            )
        )
        mean = rule.probabilities @ means
        return IntegratedModel(
            quadrature.log_total - covariance.log_reference,
            mean,
            rule.probabilities @ (variances + (means - mean) ** 2),
            rule.probabilities @ [item.shrinkage for item in evaluations],
            replace(covariance, nodes=nodes, lattice=quadrature.lattice, mixture=evaluator.mixture),
        )
