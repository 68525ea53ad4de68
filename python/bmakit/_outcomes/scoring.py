"""The scores of held-out rows under a non-Gaussian family."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from bmakit._arrays import FloatArray
from bmakit._outcomes.ranking import compute_concordance_values, compute_partial_log_scores
from bmakit._posterior.distribution import SCORES, Distribution, score_rows
from bmakit.families._base import Family, NonGaussianFamily, Outcomes


def list_scores(family: Family, row_variables: Collection[str]) -> list[str]:
    if not isinstance(family, NonGaussianFamily):
        return SCORES
    if family.noise is None:
        return ["lps", "concordance"]
    is_binary = family.noise.is_bounded_by_size and "trials" not in row_variables
    return [*SCORES, "brier", "auc"] if is_binary else SCORES


def get_copy_counts(family: Family, weights: FloatArray | None) -> FloatArray | None:
    """The weights, if they count copies of the rows and so apply to the mean of a score."""
    return (
        weights if isinstance(family, NonGaussianFamily) and family.has_frequency_weights else None
    )


def score_outcomes(
    distribution: Distribution, outcomes: Outcomes, level: float, names: Sequence[str]
) -> dict[str, FloatArray]:
    y = outcomes.response
    rules: dict[str, Callable[[], FloatArray]] = {
        "brier": lambda: (y - distribution.mean) ** 2,
        "auc": lambda: compute_concordance_values(-y, y, distribution.mean, outcomes.weights),
    }
    scores = score_rows(distribution, y, level, [name for name in names if name not in rules])
    return {name: rules[name]() if name in rules else scores[name] for name in names}


def score_survival(
    risks: FloatArray, outcomes: Outcomes, names: Sequence[str]
) -> dict[str, FloatArray]:
    rules = {"lps": compute_partial_log_scores, "concordance": compute_concordance_values}
    risks = np.clip(risks, 1e-150, 1e150)
    return {
        name: rules[name](outcomes.response, outcomes.event, risks, outcomes.weights)
        for name in names
    }
