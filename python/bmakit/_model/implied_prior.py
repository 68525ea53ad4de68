"""Prior inclusion probabilities and model sizes, without a search of the model space."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import expit, gammaln, softmax

from bmakit._arrays import BoolArray, FloatArray, IndexArray
from bmakit._model.order_prior import OrderFactors, OrderPrior
from bmakit._model.space import ModelSpace

# Limits on the models that are listed or simulated, and on models times terms.
_MAX_MODEL_COUNT = 1 << 16
_MAX_INDICATOR_COUNT = 1 << 23
_MIN_EFFECTIVE_SAMPLE_SIZE = 200


@dataclass(frozen=True)
class ImpliedPrior:
    pip: FloatArray  # by term
    size_distribution: FloatArray  # of the number of free terms


def compute_implied_prior(model_space: ModelSpace) -> ImpliedPrior | None:
    """Return None if only a search of the model space can determine it."""
    constraints, term_count = model_space.constraints, model_space.free_term_count
    limits_columns = (
        model_space.max_column_count < len(model_space.terms.columns)
        and (constraints.free_members.lengths > 1).any()
    )
    if model_space.is_diluted:
        return None
    if model_space.order_prior:
        return _PriorSample(model_space, model_space.order_prior, bool(limits_columns)).summarize()
    if len(constraints.heredity_constraints) or limits_columns:
        return None
    pip = np.ones(len(model_space.terms))
    if term_count and np.ptp(model_space.log_odds) == 0:
        sizes = np.arange(model_space.max_free_size + 1)
        size_distribution = softmax(
            model_space.log_prior_by_size
            + sizes * model_space.log_odds[0]
            + _compute_log_binomials(term_count, sizes)
        )
        pip[constraints.free] = size_distribution @ sizes / term_count
        return ImpliedPrior(pip, size_distribution)
    if model_space.log_prior_by_size.any():
        return None
    pip[constraints.free] = expit(model_space.log_odds)
    size_distribution = np.eye(1, model_space.max_free_size + 1)[0]
    for probability in pip[constraints.free]:
        size_distribution = np.convolve(size_distribution, [1 - probability, probability])[:-1]
    return ImpliedPrior(pip, size_distribution) if size_distribution.sum() > 1 - 1e-9 else None


def _compute_log_binomials(count: int, sizes: IndexArray) -> FloatArray:
    return np.asarray(gammaln(count + 1) - gammaln(sizes + 1) - gammaln(count - sizes + 1))


def _compute_size_probabilities(factors: OrderFactors, count: int, log_odds: float) -> FloatArray:
    """Return the distribution of the number included among `count` exchangeable terms."""
    sizes = np.arange(count + 1)
    log_masses = factors.compute_log_factors(sizes, count) + sizes * log_odds
    return np.asarray(softmax(log_masses + _compute_log_binomials(count, sizes)))


class _PriorSample:
    """Weighted models, extended one order at a time.

    All models are listed while they are few, and simulated after that. The last order is summed in
    closed form where its terms are exchangeable.
    """

    def __init__(self, model_space: ModelSpace, prior: OrderPrior, limits_columns: bool) -> None:
        self._model_space, self._prior, self._limits_columns = model_space, prior, limits_columns
        self._constraints = model_space.constraints
        term_count = len(model_space.terms)
        self._max_model_count = max(1024, min(_MAX_MODEL_COUNT, _MAX_INDICATOR_COUNT // term_count))
        self._random = np.random.default_rng(0)
        self._is_simulated = False
        self._weights = np.ones(1)
        # Each term's probability given the lower orders has less error than its simulated indicator.
        self._expected_inclusion = np.full(term_count, np.nan)
        self._is_included = np.isin(np.arange(term_count), self._constraints.forced)[:, None]

    def summarize(self) -> ImpliedPrior | None:
        constraints, free = self._constraints, self._constraints.free
        last_order = self._prior.term_orders.max(initial=0)
        for order, factors in enumerate(self._prior.factors[: last_order + 1]):
            is_in_order = self._prior.term_orders == order
            terms, log_odds = free[is_in_order], self._model_space.log_odds[is_in_order]
            if len(terms) == 0:
                continue
            has_closed_form = (
                np.ptp(log_odds) == 0
                and not self._limits_columns
                and len(constraints.minimal_model) == len(constraints.forced)
            )
            if order == last_order and has_closed_form:
                return self._sum_last_order(terms, factors, log_odds[0])
            if len(self._weights) << len(terms) <= self._max_model_count:
                self._list_subsets(terms, factors, log_odds)
            else:
                self._draw_subsets(terms, factors, log_odds)
        forced = constraints.forced
        column_counts = self._model_space.terms.members.lengths @ self._is_included
        sizes = self._is_included[free].sum(axis=0)
        is_valid = (
            (sizes <= self._model_space.max_free_size)
            & (column_counts <= self._model_space.max_column_count)
            & self._find_allowed(forced).all(axis=0)
        )
        weights = self._weights * is_valid
        size_masses = np.bincount(sizes, weights, self._model_space.max_free_size + 1)
        return self._normalize(weights, self._is_included @ weights, size_masses.astype(float))

    def _find_allowed(self, terms: IndexArray) -> BoolArray:
        """Return whether each model has the parents of each of `terms`, by term and model."""
        heredity_constraints = self._constraints.heredity_constraints
        is_allowed = np.ones((len(terms), len(self._weights)), bool)
        for index in np.flatnonzero(np.isin(heredity_constraints.first_values, terms)).tolist():
            child, *parents = heredity_constraints[index]
            is_allowed[np.searchsorted(terms, child)] &= self._is_included[parents].any(axis=0)
        return is_allowed

    def _list_subsets(self, terms: IndexArray, factors: OrderFactors, log_odds: FloatArray) -> None:
        subsets = np.arange(1 << len(terms)) >> np.arange(len(terms))[:, None] & 1
        is_allowed = self._find_allowed(terms)
        models, choices = np.nonzero(~is_allowed.T @ subsets == 0)
        subsets, is_allowed = subsets[:, choices], is_allowed[:, models]
        log_probabilities = (
            factors.compute_log_factors(subsets.sum(axis=0), is_allowed.sum(axis=0))
            + log_odds @ subsets
            + (np.log(2) - np.logaddexp(0, log_odds)) @ is_allowed
        )
        self._weights = self._weights[models] * np.exp(log_probabilities)
        self._is_included = self._is_included[:, models]
        self._is_included[terms] = subsets
        self._expected_inclusion[terms] = subsets @ self._weights / self._weights.sum()

    def _compute_inclusion_given_lower_orders(
        self, terms: IndexArray, factors: OrderFactors, log_odds: FloatArray
    ) -> FloatArray:
        is_allowed = self._find_allowed(terms)
        if np.ptp(log_odds) > 0:
            return np.asarray(is_allowed * expit(log_odds)[:, None])
        counts, count_indices = np.unique(is_allowed.sum(axis=0), return_inverse=True)
        mean_sizes = [
            _compute_size_probabilities(factors, count, log_odds[0]) @ np.arange(count + 1)
            for count in counts.tolist()
        ]
        return np.asarray(is_allowed * (mean_sizes / np.maximum(counts, 1))[count_indices])

    def _draw_subsets(self, terms: IndexArray, factors: OrderFactors, log_odds: FloatArray) -> None:
        model_count = self._max_model_count
        probabilities = self._weights / self._weights.sum()
        self._expected_inclusion[terms] = (
            self._compute_inclusion_given_lower_orders(terms, factors, log_odds) @ probabilities
        )
        if not self._is_simulated:
            models = self._random.choice(len(probabilities), model_count, p=probabilities)
            self._is_included, self._weights = self._is_included[:, models], np.ones(model_count)
            self._is_simulated = True
        is_allowed = self._find_allowed(terms)
        if np.ptp(log_odds) > 0:
            is_drawn = self._random.random(is_allowed.shape) < expit(log_odds)[:, None]
            self._is_included[terms] = is_allowed & is_drawn
            return
        remaining_counts, sizes = is_allowed.sum(axis=0), np.zeros(model_count, int)
        for count in np.unique(remaining_counts).tolist():
            has_count = remaining_counts == count
            probabilities = _compute_size_probabilities(factors, count, log_odds[0])
            sizes[has_count] = self._random.choice(count + 1, has_count.sum(), p=probabilities)
        # Selection sampling draws a uniform subset of each size.
        for term, is_term_allowed in zip(terms, is_allowed, strict=True):
            is_drawn = is_term_allowed & (
                self._random.random(model_count) * remaining_counts < sizes
            )
            self._is_included[term] = is_drawn
            sizes -= is_drawn
            remaining_counts -= is_term_allowed

    def _sum_last_order(
        self, terms: IndexArray, factors: OrderFactors, log_odds: float
    ) -> ImpliedPrior | None:
        max_size = self._model_space.max_free_size
        is_allowed = self._find_allowed(terms)
        allowed_counts = is_allowed.sum(axis=0)
        sizes = self._is_included[self._constraints.free].sum(axis=0)
        weights, weights_per_term = np.zeros((2, len(sizes)))
        size_masses = np.zeros(self._model_space.free_term_count + 1)
        for count in np.unique(allowed_counts).tolist():
            models = np.flatnonzero((allowed_counts == count) & (sizes <= max_size))
            probabilities = _compute_size_probabilities(factors, count, log_odds)
            max_added = np.minimum(max_size - sizes[models], count)
            fractions = np.arange(count + 1) / max(count, 1)
            model_weights = self._weights[models]
            weights[models] = model_weights * probabilities.cumsum()[max_added]
            weights_per_term[models] = (
                model_weights * (probabilities * fractions).cumsum()[max_added]
            )
            masses = np.convolve(np.bincount(sizes[models], model_weights, 1), probabilities)
            size_masses[: len(masses)] += masses
        inclusion_masses = self._is_included @ weights
        inclusion_masses[terms] = is_allowed @ weights_per_term
        return self._normalize(weights, inclusion_masses, size_masses)

    def _normalize(
        self, weights: FloatArray, inclusion_masses: FloatArray, size_masses: FloatArray
    ) -> ImpliedPrior | None:
        """Return None if the constraints rejected nearly all simulated models."""
        total = weights.sum()
        if total == 0 or (
            self._is_simulated and total < _MIN_EFFECTIVE_SAMPLE_SIZE * weights.max()
        ):
            return None
        pip = np.minimum(inclusion_masses / total, 1)
        if np.allclose(weights, self._weights, rtol=1e-9, atol=0):  # no model was rejected
            pip = np.where(np.isnan(self._expected_inclusion), pip, self._expected_inclusion)
        pip[self._constraints.forced] = 1
        return ImpliedPrior(pip, size_masses[: self._model_space.max_free_size + 1] / total)
