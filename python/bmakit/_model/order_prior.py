"""The model prior by order of interaction, for the terms that the lower orders allow."""

from dataclasses import dataclass, replace

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray
from bmakit.model_priors import ModelPrior


@dataclass(frozen=True, eq=False)
class OrderFactors:
    """With k of A allowed terms, the log factor is included[k] + excluded[A - k] - normalizer[A]."""

    included: FloatArray
    excluded: FloatArray
    normalizer: FloatArray

    @classmethod
    def from_model_prior(cls, model_prior: ModelPrior, term_count: int) -> OrderFactors:
        counts = np.arange(term_count, dtype=float)
        included, excluded = np.zeros((2, term_count + 1))
        included[1:] = model_prior.compute_log_inclusion_factors(counts)
        excluded[1:] = model_prior.compute_log_exclusion_factors(counts)
        normalizer = model_prior.compute_log_normalizers(term_count)
        return cls(included.cumsum(), excluded.cumsum(), normalizer)

    @property
    def core(self) -> _core.OrderFactors:
        return _core.OrderFactors(self.included, self.excluded, self.normalizer)

    def compute_log_factors(
        self, included_counts: IndexArray, allowed_counts: IndexArray | int
    ) -> FloatArray:
        log_factors: FloatArray = (
            self.included[included_counts]
            + self.excluded[allowed_counts - included_counts]
            - self.normalizer[allowed_counts]
        )
        return log_factors


@dataclass(frozen=True, eq=False)
class OrderPrior:
    term_orders: IndexArray  # by free term: an index into `factors`
    factors: list[OrderFactors]

    @classmethod
    def from_model_prior(cls, model_prior: ModelPrior, orders: IndexArray) -> OrderPrior:
        """`orders` has the order of interaction of each free term."""
        distinct, term_orders, counts = np.unique(orders, return_inverse=True, return_counts=True)
        factors = [
            OrderFactors.from_model_prior(model_prior.get_prior_for_order(order), count)
            for order, count in zip(distinct.tolist(), counts.tolist(), strict=True)
        ]
        return cls(term_orders, factors)

    def select_terms(self, indices: IndexArray) -> OrderPrior:
        return replace(self, term_orders=self.term_orders[indices])
