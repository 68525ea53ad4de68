"""Importance sampling estimates of a non-Gaussian model's evidence."""

import math

import numpy as np
lazy from scipy.special import logsumexp

from bmakit._analysis.bridge_sampling import compute_student_log_density
from bmakit._arrays import RaggedArray
from bmakit._glm.components import compute_components
from bmakit._glm.family_prior import FamilyPrior
from bmakit.priors._base import RidgeSettings

_PROPOSAL_DF = 12


def estimate_log_evidence(
    prior: FamilyPrior, model: list[int], draw_count: int, random: np.random.Generator
) -> float:
    """Up to a constant that all models share. The proposal is a t, with antithetic draws."""
    likelihood, family = prior.likelihood, prior.family
    settings = prior.base.build_family_settings(likelihood.observation_count, prior.candidate_count)
    assert isinstance(settings, RidgeSettings)
    components = compute_components(prior, RaggedArray.from_lists([model]), 1)
    blocks = [block[2:] for block in components.iterate_by_size()]
    means, factors = map(np.concatenate, zip(*blocks, strict=True))
    center = components.weights @ means
    covariances = factors @ factors.mT + (means - center)[:, :, None] * (means - center)[:, None]
    factor = np.linalg.cholesky(np.tensordot(components.weights, covariances, 1))

    whitened = random.standard_normal((draw_count // 2, len(center)))
    whitened /= np.sqrt(random.chisquare(_PROPOSAL_DF, (len(whitened), 1)) / _PROPOSAL_DF)
    whitened = np.r_[whitened, -whitened]
    draws = center + whitened @ factor.T
    coefficients = draws[:, components.get_coefficient_slice(len(model))]
    log_weights = (
        np.array(likelihood.core.compute_log_likelihoods(model, draws))
        + compute_student_log_density(coefficients, settings.inverse_df, settings.omega**2)
        - compute_student_log_density(whitened, 1 / _PROPOSAL_DF, 1)
        + np.log(factor.diagonal()).sum()
    )
    if family.has_precision:
        slope, scale, power = family.build_precision_prior(
            likelihood.outcomes, (settings.a0, settings.b0)
        )
        log_weights += slope * draws[:, -1] - scale * np.exp(power * draws[:, -1])
    # The likelihood overflows only at draws whose weight is negligible.
    return float(logsumexp(log_weights[np.isfinite(log_weights)])) - math.log(len(draws))
