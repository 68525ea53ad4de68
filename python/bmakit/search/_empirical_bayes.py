"""Finds the one g that maximises the prior-weighted sum of the evidence."""

import itertools
import math
from dataclasses import replace

import numpy as np

from bmakit import _core
from bmakit._data.design import Design
from bmakit.priors import Prior
from bmakit.priors._g import EstimatedG
from bmakit.search._base import Search
from bmakit.search._context import SearchContext
from bmakit.search._results import SearchResult, TopModels

# At g = 0 the evidence does not depend on the data, and its derivative cannot be estimated.
_MIN_G = 1e-6


def estimate_global_g(context: SearchContext, pilot: Search) -> float:
    """Solve for t = log(1 + g). The prior of `context` gives each model its local estimate."""
    design, stream_indices = context.spec.design, itertools.count(2)

    def run_pilot(prior: Prior) -> SearchResult:
        pilot_context = context.create_pilot_context(next(stream_indices))
        result = pilot.run(replace(pilot_context, spec=replace(context.spec, prior=prior)))
        context.spec.prior.validate_model(design, result.top_models.columns[0])
        return result

    local = run_pilot(context.spec.prior)
    is_exact, min_t = not local.pip_se.any(), math.log1p(_MIN_G)
    t = max(_find_initial_value(design, local.top_models), min_t)
    previous_t = previous_residual = None
    for _ in range(40 if is_exact else 8):
        g = math.expm1(t)
        moments = run_pilot(EstimatedG(g, with_gradient=True)).moments
        # The evidence is stationary where g is the local estimate for the posterior's mean model.
        relative_rss = ((1 + g) / moments.gradient_statistic - 1) / g
        local_t = _compute_log_f(design.row_count, float(moments.inclusion.sum()), relative_rss)
        residual, derivative = max(local_t, min_t - 0.1) - t, -1.0
        if is_exact and previous_t is not None and previous_residual is not None:
            derivative = min(max((residual - previous_residual) / (t - previous_t), -2), -0.01)
        previous_t, previous_residual = t, residual
        t = max(t - residual / derivative, min_t)
        if abs(t - previous_t) < (1e-7 if is_exact else 0.005):
            break
    if t == min_t or (
        is_exact and run_pilot(EstimatedG(0)).moments.log_weight > moments.log_weight
    ):
        return 0
    return math.expm1(t)


def _compute_log_f(row_count: int, size: float, relative_rss: float) -> float:
    """The log F statistic, which is log(1 + g) at the model's own empirical Bayes estimate."""
    if size <= 0 or relative_rss >= 1:
        return -math.inf
    return math.log((1 / max(relative_rss, _core.MIN_RSS) - 1) * (row_count - 1 - size) / size)


def _find_initial_value(design: Design, top_models: TopModels) -> float:
    """The sum can be multimodal, so each top model's own estimate is evaluated on all of them."""
    sizes = top_models.columns.lengths
    relative_rss = np.array(
        [design.fit_least_squares(top_models.columns[index]).rss for index in range(len(sizes))]
    )

    def compute_log_evidence(t: float) -> float:
        prior = _core.create_fixed_g(design.row_count, math.expm1(t))
        log_bf = prior.log_bayes_factor_at(sizes, relative_rss)
        return float(np.logaddexp.reduce(log_bf + top_models.log_prior))

    candidates = {
        round(_compute_log_f(design.row_count, size, rss), 2)
        for size, rss in zip(sizes.tolist(), relative_rss, strict=True)
    }
    return max(sorted(t for t in candidates if t > 0), key=compute_log_evidence, default=0)
