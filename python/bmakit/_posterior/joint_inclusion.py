"""Probabilities of events that involve several terms."""

from typing import Any, NamedTuple

import numpy as np

from bmakit._arrays import FloatArray, IndexArray
from bmakit._data.terms import Terms
from bmakit._errors import require_choice
from bmakit.search._model_sample import WeightedModelSample

_MIN_CELL_DRAWS = 3


class Estimate(NamedTuple):
    value: float
    se: float


def build_indicator_matrix(sample: WeightedModelSample, terms: Terms) -> Any:
    """Return a sparse matrix with a row for each model, and a column for each term."""
    return terms.convert_to_terms(sample.models).to_sparse(len(terms))


def compute_contingency_tables(
    sample: WeightedModelSample, terms: Terms, selected: IndexArray
) -> list[FloatArray]:
    """For each pair: the probabilities of both, the first only, the second only, and neither."""
    included = build_indicator_matrix(sample, terms)[:, selected].toarray()
    excluded, weights = 1 - included, sample.weights[:, None]
    first_only = (weights * included).T @ excluded
    both, neither = (weights * included).T @ included, (weights * excluded).T @ excluded
    return [both, first_only, first_only.T, neither]


def compute_jointness(
    sample: WeightedModelSample, terms: Terms, selected: IndexArray, measure: str
) -> FloatArray:
    require_choice("measure", measure, "doppelhofer-weeks", "ley-steel", "ley-steel-odds")
    both, first, second, neither = cells = compute_contingency_tables(sample, terms, selected)
    with np.errstate(all="ignore"):
        if measure == "doppelhofer-weeks":
            values = np.log(both) + np.log(neither) - np.log(first) - np.log(second)
            support = np.min(cells, axis=0)
        else:
            values = both / (first + second + (both if measure == "ley-steel" else 0))
            support = first + second + both
    if sample.weight_se.any():
        # A ratio of very small counts is dominated by Monte Carlo error.
        typical_weight = np.median(sample.weights[sample.weight_se > 0])
        values[support < _MIN_CELL_DRAWS * typical_weight] = np.nan
    np.fill_diagonal(values, np.nan)
    return values


def estimate_event_probability(
    sample: WeightedModelSample, terms: Terms, all_of: object, any_of: object, none_of: object
) -> Estimate:
    indicators = build_indicator_matrix(sample, terms)
    is_in_event = np.ones(len(sample.weights), bool)
    for argument, names in (("all_of", all_of), ("any_of", any_of), ("none_of", none_of)):
        if names is not None:
            selected = np.unique(terms.find_indices(names, argument))
            counts = indicators[:, selected].sum(axis=1)
            if argument == "all_of":
                is_in_event &= counts == len(selected)
            else:
                is_in_event &= (counts > 0) == (argument == "any_of")
    return Estimate(*sample.estimate_mean(is_in_event.astype(float)))
