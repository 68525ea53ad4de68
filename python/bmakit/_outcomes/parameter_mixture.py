"""The joint posterior of a non-Gaussian fit's parameters, as a mixture of normal distributions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

from bmakit._arrays import FloatArray, IndexArray, make_slices
from bmakit._glm.components import compute_components
from bmakit._glm.family_prior import FamilyPrior
from bmakit._outcomes.covariance_correction import correct_logistic_factors
from bmakit._outcomes.normal_mixtures import NormalMixtures
from bmakit._posterior.fit_state import FitState
from bmakit.search._model_sample import WeightedModelSample

_BLOCK_VALUE_COUNT = 1 << 20
_MAX_CORRECTION_COST = 1 << 27  # rows times squared parameters, over the corrected components
# With g = 0 a coefficient is exactly zero, and its factor is below this.
_MIN_FACTOR = 1e-100
# Without overdispersion, maximum likelihood has θ near infinity and a meaningless Hessian.
_MAX_LOG_PRECISION_SD = 1.5


@dataclass(frozen=True, eq=False)
class _Block:
    """Consecutive components with the same number of parameters."""

    components: slice
    parameters: IndexArray  # (components, parameters)
    means: FloatArray
    factors: FloatArray


class ParameterMixture:
    """The parameters are the working coefficients of the used columns, the intercept, and the log
    precision. The last two are zero in a family that lacks them.
    """

    def __init__(self, state: FitState, sample: WeightedModelSample) -> None:
        restricted, self._scaling = state.restrict_to_models(sample.models), state.standardization
        assert isinstance(restricted.spec.prior, FamilyPrior)
        self.sample, self.likelihood = sample, restricted.spec.prior.likelihood
        self._loadings = self._scaling.coefficient_map[:, restricted.used_columns].tocsr()
        self._column_count = count = len(restricted.used_columns)
        components = compute_components(restricted.spec.prior, restricted.models, state.threads)
        self._blocks: list[_Block] = []
        order: list[int] = []
        for indices, columns, means, factors in components.iterate_by_size():
            before, after = int(components.has_intercept), int(components.has_precision)
            parameters = np.pad(
                columns, [(0, 0), (before, after)], constant_values=(count, count + 1)
            )
            factors[np.abs(factors) < _MIN_FACTOR] = 0
            if after:
                sds = np.linalg.norm(factors[:, -1], axis=1, keepdims=True)
                factors[:, -1] *= np.minimum(_MAX_LOG_PRECISION_SD / sds, 1)
            positions = slice(len(order), len(order) + len(indices))
            self._blocks.append(_Block(positions, parameters, means, factors))
            order += indices.tolist()
        self.model_indices = components.model_indices[order]
        weights = np.maximum(components.weights[order] * sample.weights[self.model_indices], 1e-300)
        self.weights: FloatArray = weights / weights.sum()

    def correct_logistic_covariances(self) -> None:
        """In place, for the most probable components that the cost limit allows."""
        likelihood, costs = self.likelihood, np.empty(len(self.weights))
        for block in self._blocks:
            costs[block.components] = len(likelihood.values) * block.factors[0].size
        order = np.argsort(-self.weights, kind="stable")
        is_selected = (np.cumsum(costs[order]) <= _MAX_CORRECTION_COST)[np.argsort(order)]
        columns = np.ones((self._column_count + 1, len(likelihood.values)))
        columns[:-1] = ((likelihood.values - likelihood.means) / likelihood.scales).T
        for block in self._blocks:
            selected = np.flatnonzero(is_selected[block.components])
            step = 1 + (1 << 16) // (len(likelihood.values) * block.means.shape[1])
            for part in make_slices(len(selected), step):
                indices = selected[part]
                block.factors[indices] = correct_logistic_factors(
                    columns[block.parameters[indices]],
                    likelihood.outcomes,
                    block.means[indices],
                    block.factors[indices],
                )

    @cached_property
    def log_precision(self) -> NormalMixtures:
        selector = np.eye(1, self._column_count + 2, self._column_count + 1)
        return NormalMixtures.from_dense(self.weights, *self.project_rows(selector))

    def build_working_rows(self, values: NDArray[Any]) -> FloatArray:
        """Their product with the parameters is the predictor, less its origin and the offset."""
        columns = np.flatnonzero(np.diff(self._loadings.indptr))
        rows = (values[:, columns] - self._scaling.means[columns]) @ self._loadings[columns]
        return np.c_[rows, np.tile([self._scaling.response_norm, 0], (len(rows), 1))]

    def project_rows(self, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The mean and the SD of each row's product with the parameters, in each component."""
        means, variances = np.empty((2, len(self.weights), len(rows)))
        by_parameter = np.ascontiguousarray(rows.T)
        for block in self._blocks:
            step = 1 + (1 << 16) // (len(rows) * block.means.shape[1] + 1)
            for part in make_slices(len(block.means), step):
                selected = by_parameter[block.parameters[part]]
                means[block.components][part] = (block.means[part, None] @ selected)[:, 0]
                spreads = block.factors[part].mT @ selected
                variances[block.components][part] = np.einsum("mpr,mpr->mr", spreads, spreads)
        return means.T.copy(), np.sqrt(np.maximum(variances.T, _MIN_FACTOR**2), order="C")

    @cached_property
    def coefficients(self) -> tuple[FloatArray, NormalMixtures]:
        """The probability that each of the user's coefficients is nonzero and, for those where that
        is positive, its distribution if it is.
        """
        scales = self._scaling.coefficient_scales
        loadings = (sparse.diags_array(1 / scales) @ self._loadings).T.tocsr()
        loadings.resize((self._column_count + 2, len(scales)))
        parts = []
        for block in self._blocks:
            count, size = block.means.shape
            spreads = self._scatter_values(
                np.repeat(block.parameters, size, axis=0),
                block.factors.mT.reshape(count * size, size),
            )
            summation = sparse.kron(sparse.eye_array(count), np.ones((1, size)), format="csr")
            variances = (summation @ (spreads @ loadings).power(2)).tocoo()
            if variances.nnz:
                means = self._scatter_values(block.parameters, block.means) @ loadings
                weights = self.weights[block.components][variances.row]
                parts.append((variances.col, weights, means[variances.coords], variances.data))
        empty = (np.zeros(0, int), *np.zeros((3, 0)))
        columns, weights, means, variances = map(np.concatenate, zip(empty, *parts, strict=True))
        probabilities = np.bincount(columns, weights, len(scales)).astype(float)
        order = np.argsort(columns, kind="stable")
        return probabilities, NormalMixtures(
            (np.cumsum(probabilities > 0) - 1)[columns[order]],
            (weights / probabilities[columns])[order],
            (means * scales[columns])[order],
            (np.sqrt(variances) * scales[columns])[order],
        )

    def _scatter_values(self, parameters: IndexArray, values: FloatArray) -> Any:
        """Return a sparse matrix with a column for each parameter."""
        offsets = np.arange(len(values) + 1) * values.shape[1]
        shape = (len(values), self._column_count + 2)
        return sparse.csr_array((values.ravel(), parameters.ravel(), offsets), shape, copy=True)

    def _draw_given_components(
        self, components: IndexArray, random: np.random.Generator
    ) -> tuple[Any, Any]:
        """`components` are sorted. Return their means, and random deviations from them."""
        means, deviations = [], []
        for block in self._blocks:
            start, stop = np.searchsorted(
                components, [block.components.start, block.components.stop]
            )
            chosen = components[start:stop] - block.components.start
            for part in make_slices(
                len(chosen), 1 + _BLOCK_VALUE_COUNT // (block.factors[0].size + 1)
            ):
                parameters, factors = block.parameters[chosen[part]], block.factors[chosen[part]]
                normals = random.standard_normal(parameters.shape)
                means.append(self._scatter_values(parameters, block.means[chosen[part]]))
                deviations.append(self._scatter_values(parameters, np.matvec(factors, normals)))
        return sparse.vstack(means, format="csr"), sparse.vstack(deviations, format="csr")

    def draw_parameters(self, count: int, random: np.random.Generator) -> Any:
        """Return a sparse matrix with an independent draw in each row."""
        components = np.sort(random.choice(len(self.weights), count, p=self.weights))
        means, deviations = self._draw_given_components(components, random)
        return (means + deviations)[random.permutation(count)]

    def draw_balanced_parameters(self, pair_count: int) -> Any:
        """For averages: a reproducible systematic sample of components, with antithetic draws."""
        uniforms = (np.arange(pair_count) + 0.5) / pair_count
        components = np.searchsorted(np.cumsum(self.weights), uniforms)
        means, deviations = self._draw_given_components(components, np.random.default_rng(0))
        return sparse.vstack([means + deviations, means - deviations], format="csr")

    def convert_draws(self, draws: Any) -> tuple[Any, FloatArray, FloatArray]:
        """Return the user's coefficients as a sparse matrix, the intercept and the log precision."""
        scaling, (intercept, log_precision) = self._scaling, draws[:, -2:].toarray().T
        coefficients = draws[:, :-2] @ self._loadings.T
        intercept = scaling.response_mean + scaling.response_norm * intercept
        return coefficients, intercept - coefficients @ scaling.means, log_precision
