"""Priors over models.

A prior applies to the main effects, then to the two-way interactions that those allow, and so on.
Where a size limit excludes models, it is renormalised.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bmakit._arrays import FloatArray, FloatSeries, IndexArray, Labels
from bmakit._errors import InputError, format_list, require_instance, require_number

__all__ = [
    "Bernoulli",
    "BetaBinomial",
    "ByOrder",
    "BySize",
    "Dilution",
    "LossBased",
    "ModelPrior",
    "Poisson",
    "Uniform",
]


class ModelPrior(ABC):
    """The mass of a model with k of K terms is the product of the first k inclusion factors, the
    first K - k exclusion factors, and the odds of each of its terms.
    """

    is_diluted: ClassVar[bool] = False

    def get_max_size(self, term_count: int) -> int:
        """Return the largest size with positive probability among `term_count` terms."""
        return term_count

    def get_prior_for_order(self, order: int) -> ModelPrior:
        """Return the prior on the terms of this order of interaction. Main effects have order 1."""
        return self

    @abstractmethod
    def compute_log_inclusion_factors(self, counts: FloatArray) -> FloatArray | float:
        """Return the log factor for one more included term, after `counts` = 0, 1, ... of them."""

    def compute_log_exclusion_factors(self, counts: FloatArray) -> FloatArray | float:
        """Return the log factor for one more excluded term, after `counts` = 0, 1, ... of them."""
        return 0

    def compute_log_normalizers(self, max_term_count: int) -> FloatArray:
        """Return the log total mass of the subsets of 0, 1, ... terms that have odds of 1."""
        return math.log(2) * np.arange(max_term_count + 1, dtype=float)

    def compute_log_odds(self, names: Labels, free: IndexArray) -> FloatArray:
        """Return the log factors of the terms with the indices `free`."""
        return np.zeros(len(free))

    def compute_log_prior_by_size(self, term_count: int, max_size: int) -> FloatArray:
        log_ratios = np.zeros(max_size + 1)
        sizes = np.arange(max_size, dtype=float)
        log_ratios[1:] = self.compute_log_inclusion_factors(sizes)
        log_ratios[1:] -= self.compute_log_exclusion_factors(term_count - 1 - sizes)
        return np.cumsum(log_ratios)


@dataclass(frozen=True)
class Uniform(ModelPrior):
    """Every subset of the terms is equally likely."""

    def compute_log_inclusion_factors(self, counts: FloatArray) -> float:
        return 0


@dataclass(frozen=True)
class Bernoulli(ModelPrior):
    """Terms enter independently. `p` is one probability, or one per term, in order or by name.

    Forced terms may be omitted.
    """

    p: float | Sequence[float] | FloatArray | Mapping[Hashable, float] | FloatSeries = 0.5
    _names: tuple[Hashable, ...] | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        provided: Any = self.p
        if isinstance(provided, Mapping | pd.Series):
            object.__setattr__(self, "_names", tuple(provided.keys()))
            provided = [probability for _, probability in provided.items()]
        is_per_term = isinstance(provided, list | tuple) or np.ndim(provided) == 1
        for probability in provided if is_per_term else [provided]:
            require_number("p", probability, 0, 1)
        if is_per_term:
            object.__setattr__(self, "p", tuple(map(float, provided)))

    def compute_log_inclusion_factors(self, counts: FloatArray) -> float:
        return 0

    def compute_log_odds(self, names: Labels, free: IndexArray) -> FloatArray:
        p = np.asarray(self.p, float)
        if self._names is not None:
            indices = {name: index for index, name in enumerate(self._names)}
            if unmatched := (indices.keys() - set(names)) | (set(names[free]) - indices.keys()):
                raise InputError(
                    f"p and X must name the same terms, but only one has {format_list(unmatched)}."
                )
            p = p[[indices[name] for name in names[free]]]
        elif p.ndim == 1 and len(p) == len(names):
            p = p[free]
        if p.ndim == 1 and len(p) != len(free):
            raise InputError(f"p has {len(p):,} probabilities, but there are {len(names):,} terms.")
        return np.full(len(free), np.log(p) - np.log1p(-p))


@dataclass(frozen=True)
class BetaBinomial(ModelPrior):
    """Terms enter with one probability, which is Beta(a, b). The mean size is K·a / (a + b)."""

    a: float = 1
    b: float = 1

    def __post_init__(self) -> None:
        require_number("a", self.a, 0)
        require_number("b", self.b, 0)

    def compute_log_inclusion_factors(self, counts: FloatArray) -> FloatArray:
        return np.log(self.a + counts)

    def compute_log_exclusion_factors(self, counts: FloatArray) -> FloatArray:
        return np.log(self.b + counts)

    def compute_log_normalizers(self, max_term_count: int) -> FloatArray:
        log_factors = np.log(self.a + self.b + np.arange(max_term_count))
        return np.cumulative_sum(log_factors, include_initial=True)


@dataclass(frozen=True)
class LossBased(ModelPrior):
    """A model with k terms has mass proportional to exp(-c·k)."""

    c: float = 1

    def __post_init__(self) -> None:
        require_number("c", self.c, below=1e6)
        if self.c < 0:
            raise InputError(f"c, the loss per term, must not be negative; got {self.c!r}.")

    def compute_log_inclusion_factors(self, counts: FloatArray) -> float:
        return -self.c

    def compute_log_normalizers(self, max_term_count: int) -> FloatArray:
        return math.log1p(math.exp(-self.c)) * np.arange(max_term_count + 1, dtype=float)


class _SizeDistribution(ModelPrior):
    """The inclusion factor after k terms is (k + 1) P(size k + 1) / P(size k)."""

    def compute_log_exclusion_factors(self, counts: FloatArray) -> FloatArray:
        return np.log(counts + 1)

    def compute_log_normalizers(self, max_term_count: int) -> FloatArray:
        counts = np.arange(max_term_count, dtype=float)
        log_ratios = self.compute_log_inclusion_factors(counts) - np.log(counts + 1)
        log_factorials = np.cumulative_sum(np.log(counts + 1), include_initial=True)
        log_probabilities = np.cumulative_sum(log_ratios, include_initial=True)
        return np.asarray(log_factorials + np.logaddexp.accumulate(log_probabilities))


@dataclass(frozen=True)
class Poisson(_SizeDistribution):
    """The size is Poisson, truncated at K, and models of one size are equally likely."""

    rate: float = 1

    def __post_init__(self) -> None:
        require_number("rate", self.rate, 0)

    def compute_log_inclusion_factors(self, counts: FloatArray) -> float:
        return math.log(self.rate)


@dataclass(frozen=True)
class BySize(_SizeDistribution):
    """Size k has probability proportional to `probabilities[k]`, shared equally by its models.

    Sizes beyond the last positive entry have probability zero.
    """

    probabilities: Sequence[float] | FloatArray | FloatSeries

    def __post_init__(self) -> None:
        provided: Any = self.probabilities
        if not (isinstance(provided, list | tuple) or np.ndim(provided) == 1) or not len(provided):
            raise InputError(
                f"probabilities must list one number per model size from 0, not {provided!r}."
            )
        values = list(provided)
        while len(values) > 1 and isinstance(values[-1], Real) and values[-1] == 0:
            values.pop()
        # A zero below the largest size would disconnect the model space for the samplers.
        for size, probability in enumerate(values):
            require_number(f"probabilities[{size}]", probability, 0)
        object.__setattr__(self, "probabilities", tuple(map(float, values)))

    def get_max_size(self, term_count: int) -> int:
        return min(term_count, len(self.probabilities) - 1)

    def compute_log_inclusion_factors(self, counts: FloatArray) -> FloatArray:
        log_ratios = np.append(np.diff(np.log(self.probabilities)), np.full(len(counts), -np.inf))
        return np.asarray(log_ratios[: len(counts)] + np.log(counts + 1))

    def compute_log_odds(self, names: Labels, free: IndexArray) -> FloatArray:
        if (max_size := len(self.probabilities) - 1) > len(names):
            raise InputError(
                f"probabilities covers sizes 0 to {max_size:,}, but there are {len(names):,} terms."
            )
        return super().compute_log_odds(names, free)


class _CompositePrior(ModelPrior):
    """Only the results of `get_prior_for_order` have factors."""

    def compute_log_inclusion_factors(self, counts: FloatArray) -> FloatArray | float:
        raise TypeError(f"Call get_prior_for_order on {self!r} first.")


@dataclass(frozen=True)
class ByOrder(_CompositePrior):
    """One prior for main effects, one for two-way interactions, ... The last covers higher orders."""

    priors: Sequence[ModelPrior]

    def __post_init__(self) -> None:
        if not isinstance(self.priors, list | tuple) or not self.priors:
            raise InputError(f"priors must list one model prior per order, not {self.priors!r}.")
        for prior in self.priors:
            require_instance("Each of priors", prior, ModelPrior)
            if isinstance(prior, _CompositePrior):
                raise InputError(f"priors must not contain a ByOrder or a Dilution; got {prior!r}.")
        object.__setattr__(self, "priors", tuple(self.priors))

    def get_prior_for_order(self, order: int) -> ModelPrior:
        return self.priors[min(order, len(self.priors)) - 1]


@dataclass(frozen=True)
class Dilution(_CompositePrior):
    """`base` times the determinant of the model's correlation matrix (George 2010)."""

    base: ModelPrior = Uniform()
    is_diluted = True

    def __post_init__(self) -> None:
        require_instance("base", self.base, ModelPrior)
        if self.base.is_diluted:
            raise InputError("base must not be a Dilution.")

    def get_prior_for_order(self, order: int) -> ModelPrior:
        return self.base.get_prior_for_order(order)
