"""The predictive distribution of a fit with a covariance or controls."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import sparse

from bmakit._arrays import FloatArray
from bmakit._core import Functional
from bmakit._covariance.evidence import compute_log_sum
from bmakit._covariance.structures import NewRows
from bmakit._data.prediction_data import PredictionData
from bmakit._posterior.covariance_nodes import NodePosterior, solve_mixture_quantiles
from bmakit._posterior.distribution import Estimates
from bmakit._posterior.gaussian_predictive import GaussianPredictive
from bmakit._posterior.parameter_posterior import ParameterPosterior
from bmakit._posterior.resampling import PREDICTION_TOLERANCE
from bmakit._posterior.student_mixture import CombinationProvider


class _NodePredictive:
    """A new row is its own linear predictor, plus `persistence` times its group's last error."""

    def __init__(
        self,
        node: NodePosterior,
        values: FloatArray,
        nuisance_rows: Any,
        rows: NewRows,
        with_noise: bool,
    ) -> None:
        self.node, self._values, self._rows, self._with_noise = node, values, rows, with_noise
        error_model = node.error_model
        self._persistence, self._error_variance = error_model.structure.predict_errors(
            node.position, rows
        )
        if error_model.last_nuisance_rows:
            last_rows = error_model.last_nuisance_rows.matrix[rows.known_groups]
            nuisance_rows = nuisance_rows - sparse.diags_array(self._persistence) @ last_rows
        self._nuisance_rows = nuisance_rows

    def compute_center(self, combination: FloatArray) -> FloatArray:
        """What the fitted rows predict for a combination of [X y], apart from the coefficients."""
        error_model = self.node.error_model
        center = self._nuisance_rows @ (self.node.nuisance_fit.coefficients @ combination)
        if error_model.last_rows is not None:
            center += (
                self._persistence * (error_model.last_rows @ combination)[self._rows.known_groups]
            )
        return center + error_model.origin @ combination

    @cached_property
    def response_center(self) -> FloatArray:
        return self.compute_center(np.append(0 * self.node.mean, 1))

    @property
    def scale(self) -> float:
        return self.node.parameters.state.standardization.response_norm

    @cached_property
    def _variance(self) -> FloatArray:
        leverage = self.node.nuisance_fit.factor.compute_quadratic_forms(self._nuisance_rows)
        return leverage + self._with_noise * self._error_variance

    @cached_property
    def get_combinations(self) -> CombinationProvider:
        """Its set-up is done here, and not by each worker thread."""
        error_model, parameters, variance = (
            self.node.error_model,
            self.node.parameters,
            self._variance,
        )
        scaling, used_columns = parameters.state.standardization, parameters.restricted.used_columns
        columns = np.arange(len(scaling.means)) if scaling.term_basis else used_columns
        coefficients = np.ascontiguousarray(self.node.nuisance_fit.coefficients[:, columns])
        to_working = scaling.coefficient_map[columns][:, used_columns] / scaling.response_norm
        values, nuisance_rows = self._values, self._nuisance_rows
        persistence, groups = self._persistence, self._rows.known_groups

        def get_combinations(block: slice) -> tuple[FloatArray, FloatArray]:
            rows = values[block][:, columns] - error_model.origin[columns]
            rows -= nuisance_rows[block] @ coefficients
            if error_model.last_rows is not None:
                rows -= persistence[block, None] * error_model.last_rows[groups[block]][:, columns]
            return rows @ to_working, variance[block]

        return get_combinations

    def evaluate(self, functional: Functional, points: FloatArray, tolerance: float) -> Estimates:
        """The points, unless probabilities, and the results are in the user's units."""
        center, scale = self.response_center[:, None], self.scale
        if functional != Functional.QUANTILE:
            points = (points - center) / scale
        mixture = self.node.parameters.mixture
        values, errors = mixture.evaluate_predictive(
            functional, self.get_combinations, points, tolerance, self.node.probability
        )
        if functional == Functional.CDF:
            return values, errors
        if functional == Functional.LOG_DENSITY:
            return values - math.log(scale), errors
        if functional == Functional.QUANTILE:
            return center + scale * values, scale * errors
        factor = scale ** (2 if functional == Functional.MEAN_SQUARED_DEVIATION else 1)
        return factor * values, factor * errors

    def sample(self, count: int, random: np.random.Generator) -> FloatArray:
        node, rows = self.node, self.get_combinations(slice(None))[0]
        draws = node.parameters.mixture.draw_parameters(count, random)
        values = (self._nuisance_rows @ node.nuisance_fit.factor.sample(count, random)).T
        if self._with_noise:
            values += node.error_model.structure.sample_errors(
                node.position, self._rows, count, random
            )
        values *= draws.sigma[:, None]
        values += draws.models.to_sparse(rows.shape[1], draws.coefficients) @ rows.T
        return self.response_center + self.scale * values


class CovariancePredictive(GaussianPredictive):
    """A mixture over the nodes. Its standardised units are the user's."""

    def __init__(
        self,
        parameters: ParameterPosterior,
        nodes: Sequence[NodePosterior],
        rows: PredictionData,
        with_noise: bool,
    ) -> None:
        super().__init__(parameters, lambda: nodes[0].parameters.mixture, rows, with_noise)
        error_model, row_count = nodes[0].error_model, len(rows.values)
        weights = np.ones(row_count) if rows.weights is None else rows.weights
        new_rows = error_model.structure.read_new_rows(rows.row_variables, weights)
        nuisance_rows = error_model.nuisance.encode(rows.row_variables, row_count)
        self._nodes = [
            _NodePredictive(node, rows.values, nuisance_rows, new_rows, with_noise)
            for node in nodes
        ]
        self._probabilities = np.array([node.probability for node in nodes])
        self._scale = 1
        self.mean = self.mean - parameters.intercept
        for item in self._nodes:
            self.mean += item.node.probability * item.compute_center(np.append(-item.node.mean, 1))

    @cached_property
    def _center(self) -> FloatArray:
        return np.zeros(len(self.mean))

    def _evaluate_functional(
        self, functional: Functional, points: FloatArray, tolerance: float = PREDICTION_TOLERANCE
    ) -> Estimates:
        values, errors = np.stack(
            [node.evaluate(functional, points, tolerance) for node in self._nodes], 1
        )
        weights = self._probabilities[:, None, None]
        if functional == Functional.LOG_DENSITY:
            result = compute_log_sum(values + np.log(weights), 0)
            weights = weights * np.exp(values - np.maximum(result, -1e300))
        elif functional == Functional.QUANTILE:
            result = solve_mixture_quantiles(
                lambda y: self._evaluate_functional(Functional.CDF, y, tolerance)[0],
                points,
                values,
            )
        else:
            result = np.sum(weights * values, axis=0)
        return result, np.linalg.norm(weights * errors, axis=0)

    def _estimate_log_density(self, points: FloatArray) -> Estimates:
        """Exact given each model, even under Laplace evidence."""
        return self._evaluate_functional(Functional.LOG_DENSITY, points)

    def _sample_values(self, count: int, random: np.random.Generator) -> FloatArray:
        counts = random.multinomial(count, self._probabilities)
        parts = [
            node.sample(n, random)
            for node, n in zip(self._nodes, counts.tolist(), strict=True)
            if n
        ]
        return random.permutation(np.concatenate(parts))
