"""The Gaussian posterior at each node of a covariance, and quantiles of their mixture."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.optimize.elementwise import find_root
lazy from scipy.special import ndtri

from bmakit._arrays import FloatArray, IndexArray
from bmakit._covariance.error_model import ErrorModel, NuisanceFit
from bmakit._covariance.pooling import thin_node_sample
from bmakit._posterior.fit_state import FitState
from bmakit._posterior.gaussian_posterior import GaussianPosterior
from bmakit.search._model_sample import WeightedModelSample


@dataclass(frozen=True, eq=False)
class NodePosterior:
    """Only `parameters` and `model_sample` can be costly."""

    error_model: ErrorModel
    position: FloatArray
    probability: float
    mean: FloatArray  # of the coefficients, in the user's units
    inclusion: FloatArray | None  # by column; None if this is the only node
    build_state: Callable[[], FitState]  # of the whitened problem

    @cached_property
    def nuisance_fit(self) -> NuisanceFit:
        return self.error_model.solve_nuisance(self.position)

    @cached_property
    def center(self) -> FloatArray:
        """The generalised least-squares means of [X y]."""
        error_model = self.error_model
        return error_model.origin + error_model.nuisance.mean_row @ self.nuisance_fit.coefficients

    @property
    def intercept(self) -> float:
        return float(self.center[-1] - self.center[:-1] @ self.mean)

    @cached_property
    def parameters(self) -> GaussianPosterior:
        state, mean_row = self.build_state(), self.error_model.nuisance.mean_row
        standardization = replace(
            state.standardization,
            means=self.center[:-1],
            response_mean=float(self.center[-1]),
            response_norm=state.design.response_norm,
            total_weight=float(1 / (mean_row @ self.nuisance_fit.factor.solve(mean_row))),
        )
        state = replace(state, standardization=standardization, covariance=None)
        if self.inclusion is not None and state.model_sample is None:
            sample = GaussianPosterior(state, self.mean, self.intercept).model_sample
            state = replace(state, model_sample=thin_node_sample(sample, self.probability, True))
        return GaussianPosterior(state, self.mean, self.intercept)

    @property
    def model_sample(self) -> WeightedModelSample:
        return self.parameters.model_sample


def solve_mixture_quantiles(
    compute_cdf: Callable[[FloatArray], FloatArray],
    probabilities: FloatArray,
    component_quantiles: FloatArray,
) -> FloatArray:
    """The components' quantiles, along the first axis and NaN if absent, bracket the mixture's."""
    low, high = np.fmin.reduce(component_quantiles), np.fmax.reduce(component_quantiles)
    quantiles, indices = (low + high) / 2, np.flatnonzero(low < high)

    def compute_residuals(points: FloatArray, active: IndexArray) -> FloatArray:
        all_points = np.nan_to_num(quantiles)
        all_points.flat[active] = points
        cdf = np.clip(compute_cdf(all_points).flat[active], 1e-300, 1 - 1e-16)
        return ndtri(cdf) - ndtri(probabilities.flat[active])

    if len(indices):
        bracket = low.flat[indices], high.flat[indices]
        result = find_root(compute_residuals, bracket, args=(indices,), tolerances={"fatol": 1e-6})
        # Where the components nearly agree, rounding can leave the root just outside the bracket.
        quantiles.flat[indices[result.success]] = result.x[result.success]
    return quantiles
