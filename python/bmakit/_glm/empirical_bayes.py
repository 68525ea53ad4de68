"""Finds the one g that maximises the prior-weighted sum of a family's evidence."""

import math
from dataclasses import replace

from bmakit._glm.family_prior import FamilyPrior
from bmakit.priors._g import EstimatedG
from bmakit.search import Search
from bmakit.search._context import SearchContext


def estimate_family_g(context: SearchContext, pilot: Search) -> float:
    """By EM: 1 + g is the posterior mean of the Wald statistic over that of the model size."""
    prior, g = context.spec.prior, math.inf
    assert isinstance(prior, FamilyPrior)
    for stream_index in range(2, 100):
        pilot_context = context.create_pilot_context(stream_index)
        result = pilot.run(replace(pilot_context, spec=replace(context.spec, prior=prior)))
        size, is_exact = result.moments.inclusion.sum(), not result.pip_se.any()
        previous, g = g, max(result.moments.gradient_statistic / max(size, 1e-300) - 1, 0)
        change = abs(math.log1p(g) - math.log1p(previous))
        if change < (1e-7 if is_exact else 0.005) or (stream_index > 8 and not is_exact):
            break
        prior = replace(prior, base=EstimatedG(g))
    return g
