"""The components that `fit` uses where the caller passes none."""

import math

import numpy as np

from bmakit._errors import require_instance
from bmakit._model.constraints import ModelConstraints
from bmakit._model.space import ModelSpace
from bmakit.families._base import Family, NonGaussianFamily
from bmakit.model_priors import BetaBinomial, ByOrder, ModelPrior
from bmakit.priors import NonConjugateNormal, Prior, ZellnerSiow
from bmakit.search import Adaptive, Enumerate, Search
from bmakit.search._enumerate import choose_default_tolerance, should_enumerate


def resolve_prior(
    prior: Prior | None, search: Search | None, family: Family | None = None
) -> Prior:
    if prior is None and isinstance(family, NonGaussianFamily):
        return NonConjugateNormal(family.default_omega)
    if prior is None:
        return NonConjugateNormal() if search and search.requires_slab else ZellnerSiow()
    require_instance("prior", prior, Prior)
    return prior


def choose_model_prior(
    row_count: int, constraints: ModelConstraints, screened_out_count: int
) -> ModelPrior:
    """Return BetaBinomial(1, b) for each order of interaction, whatever the higher orders.

    With few residual degrees of freedom, large models often fit noise well by chance, so `b` rises
    from 1 to the number of terms as the full model approaches saturation.
    """
    orders, column_counts = constraints.free_orders, constraints.free_members.lengths
    forced_column_count = len(constraints.terms.columns) - int(column_counts.sum())
    priors = []
    for order in range(1, orders.max(initial=1) + 1):
        column_count = int(column_counts[orders <= order].sum()) + screened_out_count
        term_count = int(np.count_nonzero(orders == order)) + screened_out_count
        residual_degrees_of_freedom = max(row_count - 1 - forced_column_count - column_count, 1)
        b = math.ceil(3 * column_count / residual_degrees_of_freedom)
        priors.append(BetaBinomial(1, max(1, min(b, term_count))))
    return ByOrder(priors) if len(set(priors)) > 1 else priors[0]


def choose_search(prior: Prior, model_space: ModelSpace) -> Search:
    if not should_enumerate(prior, model_space):
        return Adaptive()
    return Enumerate(tolerance=choose_default_tolerance(prior, model_space))
