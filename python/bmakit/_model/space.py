"""The prior mass of the allowed models, in the form that the core uses."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bmakit import _core
from bmakit._arrays import (
    FloatArray,
    IndexArray,
    Labels,
    PickleFieldsMixin,
)
from bmakit._data.terms import Terms
from bmakit._errors import InputError
from bmakit._model.constraints import ModelConstraints
from bmakit._model.order_prior import OrderPrior
from bmakit.model_priors import ModelPrior


@dataclass(frozen=True, eq=False)
class ModelSpace(PickleFieldsMixin):
    constraints: ModelConstraints
    log_prior_by_size: FloatArray  # the log mass for each allowed number of free terms
    log_odds: FloatArray  # of each free term
    max_column_count: int
    is_diluted: bool = False
    order_prior: OrderPrior | None = None  # with it, `log_prior_by_size` only limits the size

    @classmethod
    def from_model_prior(
        cls,
        constraints: ModelConstraints,
        model_prior: ModelPrior,
        max_column_count: int,
        unscreened: Labels | None = None,
    ) -> ModelSpace:
        """After screening, the model prior still covers the `unscreened` terms."""
        terms = constraints.terms
        required_columns = terms.get_columns(constraints.minimal_model)
        if len(required_columns) > max_column_count:
            raise InputError(
                f"Every model has {len(required_columns):,} forced columns, but this prior allows "
                f"n - 2 = {max_column_count:,}. Force fewer, or use a ridge prior."
            )
        max_free_column_count = max_column_count - len(terms.get_columns(constraints.forced))
        max_free_size = int(
            np.sum(np.cumsum(np.sort(constraints.free_members.lengths)) <= max_free_column_count)
        )
        if constraints.max_size is not None:
            max_free_size = min(max_free_size, constraints.max_size - len(constraints.forced))
        names, indices = terms.names, constraints.free
        term_count, orders = len(constraints.free), constraints.free_orders
        if unscreened is not None:
            term_count += len(unscreened) - len(terms.columns)
            names = unscreened
            indices = names.get_indexer(terms.columns[constraints.free_members.first_values])
        elif terms.input_names is not None:
            names = terms.input_names
            indices = names.get_indexer(terms.names[constraints.free])
        distinct_orders, log_odds = np.unique(orders).tolist() or [1], np.zeros(len(orders))
        for order in distinct_orders:
            prior = model_prior.get_prior_for_order(order)
            log_odds[orders == order] = prior.compute_log_odds(names, indices)[orders == order]
        order_prior, log_prior_by_size = None, np.zeros(max_free_size + 1)
        if len(distinct_orders) > 1:
            order_prior = OrderPrior.from_model_prior(model_prior, orders)
        else:
            max_free_size = min(max_free_size, prior.get_max_size(term_count))
            log_prior_by_size = prior.compute_log_prior_by_size(term_count, max_free_size)
        model_space = cls(
            constraints,
            log_prior_by_size,
            log_odds,
            max_column_count,
            model_prior.is_diluted,
            order_prior,
        )
        required_count = len(constraints.minimal_model) - len(constraints.forced)
        if required_count and model_space.core.compute_log_mass(required_columns) == -math.inf:
            raise InputError(
                f"The forced interactions require {required_count:,} more terms under heredity, and "
                f"{model_prior!r} gives that size probability zero."
            )
        return model_space

    def select_columns(self, columns: IndexArray) -> ModelSpace:
        """Drop the other columns and any emptied terms. The remaining terms keep their factors."""
        constraints, new_indices = self.constraints.select_columns(columns)
        selected = np.flatnonzero(new_indices[self.constraints.free] >= 0)
        return ModelSpace(
            constraints,
            self.log_prior_by_size[: len(constraints.free) + 1],
            self.log_odds[selected],
            min(self.max_column_count, len(columns)),
            self.is_diluted,
            self.order_prior.select_terms(selected) if self.order_prior else None,
        )

    @classmethod
    def create_uniform(cls, names: Labels) -> ModelSpace:
        return cls(
            ModelConstraints.from_columns(names),
            np.zeros(len(names) + 1),
            np.zeros(len(names)),
            len(names),
        )

    @cached_property
    def core(self) -> _core.ModelPrior:
        constraints, terms = self.constraints, self.terms
        order_prior = self.order_prior or OrderPrior(np.zeros(0, int), [])
        return _core.ModelPrior(
            constraints.free_members.core,
            terms.get_columns(constraints.forced),
            terms.get_columns(constraints.minimal_model),
            replace(
                constraints.heredity_constraints,
                values=terms.members.first_values[constraints.heredity_constraints.values],
            ).core,
            self.log_prior_by_size,
            self.log_odds,
            self.max_column_count,
            self.is_diluted,
            order_prior.term_orders,
            [factors.core for factors in order_prior.factors],
        )

    @property
    def terms(self) -> Terms:
        return self.constraints.terms

    @property
    def free_term_count(self) -> int:
        return len(self.log_odds)

    @property
    def max_free_size(self) -> int:
        """The maximum number of free terms in a model."""
        return len(self.log_prior_by_size) - 1

    @property
    def is_constrained(self) -> bool:
        constraints = self.constraints
        return bool(
            len(constraints.forced)
            or len(constraints.heredity_constraints)
            or constraints.max_size is not None
            or self.is_diluted
            or self.order_prior
        )

    def describe_prior(self) -> list[object]:
        """Return plain values that determine every model's prior mass."""
        arrays = (self.constraints.free_members, self.constraints.heredity_constraints)
        values = [self.log_prior_by_size, self.log_odds, self.is_diluted, *map(vars, arrays)]
        if self.order_prior:
            values += [self.order_prior.term_orders, *map(vars, self.order_prior.factors)]
        return values

    def compute_exchangeability_keys(self) -> FloatArray:
        """Return one key per column, equal for columns that are exchangeable under the prior."""
        constraints = self.constraints
        keys = 1e9 + np.arange(len(self.terms.columns), dtype=float)
        members = constraints.free_members
        is_unconstrained = (members.lengths == 1) & ~np.isin(
            constraints.free, constraints.heredity_constraints.values
        )
        # Log odds are below 1,000 in magnitude.
        free_keys = self.log_odds + 2000 * (constraints.free_orders - 1)
        keys[members.first_values[is_unconstrained]] = free_keys[is_unconstrained]
        return keys

    def estimate_log_prior_odds(self, column_count: int) -> float:
        """Of the models that just reach `column_count` columns, against the smallest model.

        One model, of the terms of the lowest orders, stands for all with as many terms.
        """
        constraints = self.constraints
        minimal = self.terms.get_columns(constraints.minimal_model)
        optional = np.flatnonzero(~np.isin(constraints.free, constraints.minimal_model))
        optional = optional[np.argsort(constraints.free_orders[optional], kind="stable")]
        totals = len(minimal) + np.cumsum(constraints.free_members.lengths[optional])
        size = int(np.searchsorted(totals, column_count)) + 1
        if size > len(optional):
            return -math.inf
        chosen, orders = optional[:size], constraints.free_orders[optional]
        candidates = optional[orders <= orders[size - 1]]
        model = self.terms.get_columns(
            np.union1d(constraints.minimal_model, constraints.free[chosen])
        )
        return float(
            self.core.compute_log_mass(model)
            - self.core.compute_log_mass(minimal)
            + size * (self.log_odds[candidates].mean() - self.log_odds[chosen].mean())
            + math.log(math.comb(len(candidates), size))
        )

    def compute_log10_model_count(self, term_count: int | None = None) -> float:
        """Return log10 of the number of subsets of `term_count` terms within the size limit."""
        term_count = self.free_term_count if term_count is None else max(term_count, 0)
        if self.max_free_size >= term_count or term_count > 1000:
            return term_count * math.log10(2)
        return math.log10(
            sum(math.comb(term_count, size) for size in range(self.max_free_size + 1))
        )
