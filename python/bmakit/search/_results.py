"""The output of a search."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray, FloatSeries, IndexArray, RaggedArray
from bmakit.search._model_sample import Trace, WeightedModelSample


@dataclass(frozen=True, eq=False)
class TopModels:
    """The most probable models, in descending order. `probability` is of the whole posterior."""

    columns: RaggedArray
    log_bf: FloatArray
    log_prior: FloatArray
    probability: FloatArray

    @classmethod
    def from_core(
        cls,
        model_list: _core.ModelList,
        log_normalizing_constant: float,
        probability: FloatArray | None = None,
    ) -> TopModels:
        return cls.create_sorted(
            RaggedArray.from_core(model_list.models),
            model_list.log_bayes_factors,
            model_list.log_priors,
            log_normalizing_constant,
            probability,
        )

    @classmethod
    def create_sorted(
        cls,
        columns: RaggedArray,
        log_bf: FloatArray,
        log_prior: FloatArray,
        log_normalizing_constant: float,
        probability: FloatArray | None = None,
    ) -> TopModels:
        sort_key = log_bf + log_prior if probability is None else probability
        if probability is None:
            probability = np.exp(np.minimum(sort_key - log_normalizing_constant, 0))
        order = np.argsort(-sort_key, kind="stable")
        return cls(columns, log_bf, log_prior, probability).take(order)

    def __len__(self) -> int:
        return len(self.log_bf)

    @property
    def log_posterior(self) -> FloatArray:
        """Not normalised."""
        return self.log_bf + self.log_prior

    def take(self, indices: IndexArray) -> TopModels:
        return TopModels(
            self.columns.take(indices),
            self.log_bf[indices],
            self.log_prior[indices],
            self.probability[indices],
        )

    def truncate(self, max_count: int) -> TopModels:
        return self.take(np.arange(min(max_count, len(self))))


@dataclass(frozen=True, eq=False)
class Sampling:
    """Diagnostics of the chains."""

    chains: int
    draws: int
    """Proposals in each chain, after burn-in."""
    acceptance: FloatSeries
    """The fraction of proposals accepted, by move."""
    rhat: FloatSeries
    """Split R-hat of each term's inclusion indicator."""
    converged: bool
    distinct_models: int
    distinct_is_exact: bool
    """False if the hash table filled up, and `distinct_models` is an estimate."""
    visit_correlation: float
    """Between the top models' visit counts and analytic probabilities; NaN if one is constant."""


class Moments(Protocol):
    """Those of `_core.PosteriorMoments`, or of a mixture of searches."""

    @property
    def log_weight(self) -> float: ...
    @property
    def inclusion(self) -> FloatArray: ...
    @property
    def mean(self) -> FloatArray: ...
    @property
    def variance(self) -> FloatArray: ...
    @property
    def shrinkage(self) -> float: ...
    @property
    def variance_factor(self) -> float: ...
    @property
    def gradient_statistic(self) -> float: ...
    @property
    def intercept(self) -> float: ...


@dataclass(frozen=True)
class SearchResult:
    """Moments are in standardised units."""

    moments: Moments
    size_distribution: FloatArray  # of the number of free terms
    top_models: TopModels
    # Of evidence times prior; NaN if the probabilities are not proportional to that product.
    log_normalizing_constant: float
    pip_se: FloatArray  # by term
    sampling: Sampling | None = None
    traces: tuple[Trace, ...] = ()
    model_sample: WeightedModelSample | None = None
    notes: tuple[str, ...] = ()
    warning: str = ""
    omitted_mass: float = 0


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C, with the partial result if there is one."""

    def __init__(self, search_result: SearchResult | None) -> None:
        self.search_result = search_result
