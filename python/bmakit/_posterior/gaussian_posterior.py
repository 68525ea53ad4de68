"""The parameter posterior of a Gaussian linear fit."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import sparse

from bmakit._arrays import FloatArray, IndexArray, RaggedArray
from bmakit._core import Functional
from bmakit._data.prediction_data import PredictionData
from bmakit._posterior.distribution import Distribution
from bmakit._posterior.gaussian_predictive import GaussianPredictive
from bmakit._posterior.parameter_posterior import Draws, Marginal, ParameterPosterior
from bmakit._posterior.sigma import Sigma
from bmakit._posterior.student_mixture import StudentMixture


class GaussianPosterior(ParameterPosterior):
    @cached_property
    def mixture(self) -> StudentMixture:
        sample = replace(self.model_sample, models=self.restricted.models)
        return StudentMixture(self.restricted.spec, sample, self.state.threads)

    @cached_property
    def _sampled_inclusion(self) -> FloatArray:
        models = self.model_sample.models
        weights = self.model_sample.weights[models.row_indices]
        return np.bincount(models.values, weights, len(self.mean)).astype(float)

    @cached_property
    def _combinations(self) -> Any:
        """Row j gives coefficient j, divided by its scale, from the sampled working coefficients."""
        basis, scales = self.state.standardization.term_basis, self.state.standardization.scales
        matrix = sparse.eye_array(len(self.mean), format="csr")
        if basis:
            matrix = (scales[:, None] * basis.matrix / scales).tocsr()
        return matrix[:, self.restricted.used_columns]

    def _evaluate_by_column(
        self, functional: Functional, columns: IndexArray, points: FloatArray
    ) -> FloatArray:
        combinations = self._combinations[columns]
        is_sampled = abs(combinations) @ self._sampled_inclusion[self.restricted.used_columns] > 0
        combinations = combinations[is_sampled]

        def get_combinations(block: slice) -> tuple[FloatArray, FloatArray]:
            rows = combinations[block].toarray()
            return rows, np.zeros(len(rows))

        values = np.full(points.shape, np.nan)
        values[is_sampled] = self.mixture.evaluate_functional(
            functional, get_combinations, points[is_sampled]
        )[0]
        return values

    def compute_marginals(
        self, function: Marginal, columns: IndexArray, points: FloatArray
    ) -> FloatArray:
        scales = self.state.standardization.coefficient_scales[columns, None]
        if function is Marginal.QUANTILE:
            return self._evaluate_by_column(Functional.QUANTILE, columns, points) * scales
        if function is Marginal.CDF:
            return self._evaluate_by_column(Functional.CDF, columns, points / scales)
        log_density = self._evaluate_by_column(Functional.LOG_DENSITY, columns, points / scales)
        return np.exp(log_density) / scales

    def compute_nonzero_probability(self, columns: IndexArray, pip: FloatArray) -> FloatArray:
        if self.state.standardization.term_basis:
            # Without strong heredity, an interaction can make an excluded parent's coefficient nonzero.
            models = self.restricted.models.to_sparse(len(self.restricted.used_columns))
            is_nonzero = models @ abs(self._combinations[columns]).T > 0
            excess = self.model_sample.weights @ is_nonzero - self._sampled_inclusion[columns]
            return np.minimum(pip + np.where(excess > 1e-12, excess, 0), 1)
        if not self.state.prior.can_shrink_to_zero:
            return pip
        nonzero = self._evaluate_by_column(
            Functional.NONZERO_PROBABILITY, columns, np.ones((len(columns), 1))
        )
        return pip * np.fmin(
            nonzero[:, 0] / np.maximum(self._sampled_inclusion[columns], 1e-300), 1
        )

    def compute_sd(self, columns: IndexArray, pip: FloatArray) -> FloatArray:
        """From the model sample. The result is NaN where no sampled model has the coefficient."""
        probability = np.maximum(self.compute_nonzero_probability(columns, pip), 1e-300)
        scales = self.state.standardization.coefficient_scales[columns]
        mean_if_nonzero = self.mean[columns] / probability / scales
        variance_if_nonzero = self._evaluate_by_column(
            Functional.MEAN_SQUARED_DEVIATION, columns, mean_if_nonzero[:, None]
        )[:, 0]
        with np.errstate(over="ignore"):
            variance = probability * (variance_if_nonzero + (1 - probability) * mean_if_nonzero**2)
        return np.sqrt(variance) * scales

    def sample_parameters(self, count: int, random: np.random.Generator) -> Draws:
        scaling, draws = self.state.standardization, self.mixture.draw_parameters(count, random)
        models = draws.models.relabel(self.restricted.used_columns)
        coefficients = draws.coefficients * scaling.coefficient_scales[models.values]
        if scaling.term_basis:
            mapped = models.to_sparse(len(self.mean), coefficients) @ scaling.term_basis.matrix.T
            models, coefficients = RaggedArray(mapped.indices, mapped.indptr[1:]), mapped.data
        sigma = draws.sigma * scaling.response_norm
        intercept = (
            scaling.response_mean
            - models.to_sparse(len(self.mean), coefficients) @ scaling.means
            + sigma * random.standard_normal(count) / math.sqrt(scaling.total_weight)
        )
        return Draws(self.tabulate_draws(models, coefficients), intercept, sigma)

    def compute_predictive(self, rows: PredictionData, with_noise: bool = True) -> Distribution:
        return GaussianPredictive(self, lambda: self.mixture, rows, with_noise)

    def compute_sigma(self) -> Sigma:
        core = self.mixture.core
        variance_scales = core.variance_scales * self.state.standardization.response_norm**2
        return Sigma(variance_scales, core.weights, core.degrees_of_freedom)
