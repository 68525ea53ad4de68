"""Meng and Wong's (1996) bridge sampling estimate of one model's Bayes factor."""

import math
from typing import Any, Protocol, runtime_checkable

import numpy as np
lazy from scipy.special import expit

from bmakit import _core
from bmakit._arrays import FloatArray, RaggedArray
from bmakit._data.design import Design
from bmakit._model.problem import ProblemSpec
from bmakit._posterior.student_mixture import StudentMixture
from bmakit.priors import Prior
from bmakit.search._model_sample import WeightedModelSample

_ITERATION_COUNT = 20


@runtime_checkable
class HasStudentSlab(Protocol):
    """A multivariate t or normal prior independent of σ², with exact or Laplace `evidence`."""

    def get_core_settings(self, design: Design) -> tuple[float, float, float, float]: ...

    def __replace__(self, /, **changes: Any) -> Prior: ...


def estimate_log_bayes_factor(
    spec: ProblemSpec,
    model: list[int],
    draw_count: int,
    random: np.random.Generator,
    cancellation_token: _core.CancellationToken,
) -> float:
    """Bridge `draw_count` posterior draws of the coefficients and as many from a normal proposal."""
    size = len(model)
    if size == 0:
        return 0
    # The proposal is fitted to separate draws, because reusing them would bias the estimate.
    total_count = 2 * draw_count + 20 * size
    sample = WeightedModelSample.from_probabilities(RaggedArray.from_lists([model]), np.ones(1))
    mixture = StudentMixture(spec, sample, 1)
    sigma_factors = mixture.draw_sigma_factors(np.zeros(total_count, int), random)
    uniforms = np.sort(random.random(total_count))
    draws = mixture.draw_given_models(
        np.zeros(total_count, int), uniforms, sigma_factors, random, cancellation_token
    )
    posterior_draws, training_draws = np.split(
        random.permutation(draws.coefficients.reshape(total_count, size)), [draw_count]
    )
    center = training_draws.mean(axis=0)
    r_factor = _core.compute_r_factor((training_draws - center) / math.sqrt(len(training_draws)))
    whitened_posterior_draws = (posterior_draws - center) @ np.linalg.inv(r_factor)
    whitened = np.vstack([whitened_posterior_draws, random.standard_normal((draw_count, size))])
    log_proposal = (
        -0.5 * (whitened**2).sum(axis=1)
        - np.log(np.abs(r_factor.diagonal())).sum()
        - size / 2 * math.log(2 * math.pi)
    )
    log_ratios = _compute_log_joint(spec, model, center + whitened @ r_factor) - log_proposal
    posterior_log_ratios, proposal_log_ratios = np.split(log_ratios, 2)
    estimate = float(np.median(log_ratios))
    for _ in range(_ITERATION_COUNT):
        numerator = expit(proposal_log_ratios - estimate).mean()
        denominator = expit(estimate - posterior_log_ratios).mean()
        estimate += math.log(numerator / denominator)
    return estimate


def _compute_log_joint(spec: ProblemSpec, model: list[int], coefficients: FloatArray) -> FloatArray:
    """Log prior density plus log likelihood ratio against the null model, with σ integrated out."""
    assert isinstance(spec.prior, HasStudentSlab)
    design = spec.design
    degrees_of_freedom, inverse_df, prior_variance, b0 = spec.prior.get_core_settings(design)
    r_factor = _core.compute_r_factor(_core.factorize_model(design.core, model))
    relative_rss = ((r_factor[:, -1] - coefficients @ r_factor[:, :-1].T) ** 2).sum(axis=1)
    log_prior = compute_student_log_density(coefficients, inverse_df, prior_variance)
    return log_prior - degrees_of_freedom / 2 * np.log((relative_rss + b0) / (1 + b0))


def compute_student_log_density(
    points: FloatArray, inverse_df: float, variance: float
) -> FloatArray:
    """Of a spherical multivariate t with this squared scale, at each row of `points`."""
    size = points.shape[1]
    squared_norms = (points**2).sum(axis=1) / variance
    log_kernel = -squared_norms / 2
    if inverse_df > 0:
        half_df = 0.5 / inverse_df
        log_kernel = (
            math.lgamma(half_df + size / 2)
            - math.lgamma(half_df)
            - size / 2 * math.log(half_df)
            - (half_df + size / 2) * np.log1p(squared_norms * inverse_df)
        )
    return log_kernel - size / 2 * math.log(2 * math.pi * variance)
