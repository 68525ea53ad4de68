"""Compresses a lattice to the few nodes at which the models are searched.

A rule must reproduce the lattice's integrals of test functions: each model's conditional
probability, the coefficients' moments, and the moments of the covariance's parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import nnls

from bmakit._arrays import FloatArray
from bmakit._covariance.evidence import MixtureEvaluator, compute_log_sum
from bmakit._covariance.lattice import MIN_RELATIVE_PROBABILITY, build_lattice

_MAX_GAUSS_NODE_COUNT = 8
# Powers of the standardised parameters, scaled like the Taylor series of a smooth prediction.
_POWERS = np.arange(1, 7)
_POWER_SCALES = 0.3**_POWERS / np.cumprod(_POWERS)


@dataclass(frozen=True)
class QuadratureRule:
    """The evidence of a model is about the sum of exp(log_weights) times its evidence by node."""

    positions: FloatArray
    log_weights: FloatArray
    probabilities: FloatArray  # of the nodes, as far as they are known before the search


class Quadrature:
    """The joint posterior of the evaluator's models and the position, on a lattice."""

    def __init__(
        self,
        evaluator: MixtureEvaluator,
        seeds: Sequence[FloatArray],
        steps: FloatArray,
        tolerance: float,
    ) -> None:
        self.evaluator, self.tolerance = evaluator, tolerance
        self.lattice = build_lattice(evaluator, seeds, steps, tolerance)
        positions, probabilities = self.lattice.positions, self.lattice.probabilities
        log_joint = np.array([evaluator.compute_log_joint(position) for position in positions])
        self.log_masses = compute_log_sum(log_joint, 0) + np.log(self.lattice.steps).sum()
        """Of each model, with the position integrated out."""
        self.log_total = float(compute_log_sum(self.log_masses))
        self._model_probabilities = np.exp(self.log_masses - self.log_total)
        means, variances = self._compute_moments(positions)
        self._mean = probabilities @ means
        self._variance = probabilities @ (variances + (means - self._mean) ** 2) + 1e-300
        parameters = evaluator.structure.compute_parameters(positions)
        self._parameter_mean = probabilities @ parameters
        self._parameter_sd = np.sqrt(probabilities @ (parameters - self._parameter_mean) ** 2)
        self._power_means = probabilities @ self._compute_powers(positions)

    def _compute_moments(self, positions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Of the coefficients, given each position."""
        evaluations = [self.evaluator.evaluate(position) for position in positions]
        variances = np.nan_to_num([item.variance for item in evaluations], posinf=0)
        return np.array([item.mean for item in evaluations]), variances

    def _standardize_parameters(self, positions: FloatArray) -> FloatArray:
        parameters = self.evaluator.structure.compute_parameters(positions)
        return (parameters - self._parameter_mean) / self._parameter_sd

    def _compute_powers(self, positions: FloatArray) -> FloatArray:
        standardized = self._standardize_parameters(positions)
        powers = (_POWER_SCALES * standardized[:, :, None] ** _POWERS).reshape(len(positions), -1)
        product = 0.3 * standardized.prod(axis=1) * _POWER_SCALES[0]
        return np.column_stack([powers, product]) if standardized.shape[1] > 1 else powers

    def _compute_tests(self, positions: FloatArray) -> FloatArray:
        """A row for each position. The test functions integrate to zero."""
        log_joint = np.array([self.evaluator.compute_log_joint(position) for position in positions])
        conditional = np.exp(log_joint - compute_log_sum(log_joint, 1)[:, None])
        means, variances = self._compute_moments(positions)
        scale = max(int(np.count_nonzero(self._mean)), 1) ** -0.5
        deviations: FloatArray = (means - self._mean) / np.sqrt(self._variance)
        variance_ratios: FloatArray = (variances + 1e-300) / self._variance
        square_errors: FloatArray = variance_ratios + deviations**2 - 1
        model_scales: FloatArray = np.sqrt(self._model_probabilities + MIN_RELATIVE_PROBABILITY)
        model_errors: FloatArray = (conditional - self._model_probabilities) / model_scales
        power_errors: FloatArray = self._compute_powers(positions) - self._power_means
        return np.hstack(
            [model_errors, scale * deviations, scale / 2 * square_errors, power_errors]
        )

    def _compute_log_evidence(self, positions: FloatArray) -> FloatArray:
        evaluator = self.evaluator
        by_model = np.array([evaluator.evaluate(position).log_evidence for position in positions])
        return compute_log_sum(by_model + evaluator.mixture.log_factors, 1)

    def predict_probabilities(self, rule: QuadratureRule) -> FloatArray:
        log_masses = rule.log_weights + self._compute_log_evidence(rule.positions)
        return np.exp(log_masses - compute_log_sum(log_masses))

    def compute_error(self, rule: QuadratureRule) -> float:
        """About the root mean square of the relative errors of the models' probabilities."""
        errors = self.predict_probabilities(rule) @ self._compute_tests(rule.positions)
        return float(np.linalg.norm(errors))

    def _create_rule(self, positions: FloatArray, probabilities: FloatArray) -> QuadratureRule:
        probabilities = probabilities / probabilities.sum()
        log_weights = np.log(probabilities) + self.log_total - self._compute_log_evidence(positions)
        return QuadratureRule(positions, log_weights, probabilities)

    def compress(self, minimizes_nodes: bool) -> QuadratureRule:
        """With `minimizes_nodes`, Gauss rules are tried too, which cost further evaluations."""
        rule = self._select_lattice_points()
        if minimizes_nodes and rule.positions.shape[1] == 1:
            count = len(rule.positions)
            for node_count in range(max(count // 2, 2), min(count, _MAX_GAUSS_NODE_COUNT + 1)):
                gauss_rule = self._create_gauss_rule(node_count)
                if self.compute_error(gauss_rule) < self.tolerance:
                    return gauss_rule
        return rule

    def _select_lattice_points(self) -> QuadratureRule:
        """Greedy nonnegative least squares (empirical cubature; Hernández et al. 2017)."""
        lattice = self.lattice
        tests = self._compute_tests(lattice.positions)
        tests = np.column_stack([np.ones(len(tests)), tests])
        target, selected = np.eye(1, tests.shape[1])[0], np.zeros(1, int)
        selected[0] = np.argmin(np.linalg.norm(tests, axis=1))
        norms = np.linalg.norm(tests, axis=1)
        for _ in range(2 * len(tests)):
            weights, error = nnls(tests[selected].T, target)
            selected, weights = selected[weights > 0], weights[weights > 0]
            scores = tests @ (target - weights @ tests[selected]) / norms
            scores[selected] = 0
            if error < self.tolerance or scores.max() <= 0:
                break
            selected = np.append(selected, scores.argmax())
        for point in selected[np.argsort(weights)]:
            if len(others := selected[selected != point]):
                other_weights, error = nnls(tests[others].T, target)
                if error < self.tolerance:
                    selected, weights = others[other_weights > 0], other_weights[other_weights > 0]
        order = np.argsort(selected)
        return self._create_rule(lattice.positions[selected[order]], weights[order])

    def _create_gauss_rule(self, node_count: int) -> QuadratureRule:
        """Golub and Welsch's method, for the lattice's distribution of the parameter."""
        positions = self.lattice.positions
        standardized = self._standardize_parameters(positions)[:, 0]
        roots = np.sqrt(self.lattice.probabilities)[:, None]
        basis = np.linalg.qr(roots * np.vander(standardized, node_count, increasing=True))[0]
        nodes, vectors = np.linalg.eigh(basis.T @ (standardized[:, None] * basis))
        fine = np.linspace(positions[0], positions[-1], 1 << 12)
        node_positions = np.interp(nodes, self._standardize_parameters(fine)[:, 0], fine[:, 0])
        return self._create_rule(node_positions[:, None], vectors[0] ** 2)
