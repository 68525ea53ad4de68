"""Markov chain Monte Carlo model composition, for a fixed number of proposals."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from bmakit import _core
from bmakit._errors import InputError
from bmakit.search._base import MAX_CHAIN_COUNT, MAX_LISTED_MODELS, Search
from bmakit.search._chain_config import ChainConfig
from bmakit.search._context import SearchContext
from bmakit.search._fixed_length import run_fixed_length
from bmakit.search._results import SearchResult

_MIN_GROUP_CORRELATION = 0.8


class FixedLengthSearch(Search):
    draws: int
    burn: int | None
    chains: int
    keep: int
    extendable_settings = ("draws", "burn")

    def __post_init__(self) -> None:
        self._normalize_count("draws", 10)
        if self.burn is None:
            object.__setattr__(self, "burn", self.draws // 10)
        self._normalize_count("burn", 0)
        self._normalize_count("chains", 1, MAX_CHAIN_COUNT)
        self._normalize_count("keep", 1, MAX_LISTED_MODELS // 16)


@dataclass(frozen=True)
class MC3(FixedLengthSearch):
    """Metropolis sampling of models, for a fixed number of proposals.

    Each chain makes `burn` proposals, by default a tenth of `draws`, and then records `draws`.
    `moves` holds the weights of single flips, group toggles and swaps. The `keep` most probable
    models are listed.
    """

    draws: int = 1_000_000
    burn: int | None = None
    chains: int = 4
    moves: tuple[float, float, float] = (1, 0, 0)
    keep: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        moves = tuple(self.moves) if hasattr(self.moves, "__iter__") else ()
        if len(moves) != 3 or not all(
            isinstance(weight, Real) and 0 <= float(weight) < math.inf for weight in moves
        ):
            raise InputError(
                "moves must be three weights (single, group, swap), finite and non-negative; got "
                f"{self.moves!r}."
            )
        if moves[0] == 0:
            raise InputError(
                f"moves={self.moves!r} needs a positive weight for single flips: the other moves "
                "cannot reach every model."
            )
        object.__setattr__(self, "moves", moves)

    def run(self, context: SearchContext) -> SearchResult:
        return run_fixed_length(
            context, lambda: self._create_config(context), self.draws, self.burn or 0
        )

    def create_pilot(self, term_count: int) -> Search:
        draw_count = max(max(self.draws, self.burn or 0) // 8, 100 * term_count)
        return replace(self, draws=draw_count, burn=draw_count // 2, keep=256)

    def _create_config(self, context: SearchContext) -> ChainConfig:
        _, group_probability, swap_probability = (
            float(weight / sum(self.moves)) for weight in self.moves
        )
        groups = find_correlated_groups(context) if group_probability > 0 else []
        # Without groups, single flips take that move's probability, as in the paper.
        return ChainConfig(
            self.chains,
            self.keep,
            self.draws,
            group_probability=group_probability if groups else 0,
            swap_probability=swap_probability,
            groups=groups,
        )


def find_correlated_groups(context: SearchContext) -> list[list[int]]:
    """For each correlated group that spans several free terms, return those terms' columns."""
    constraints, worker_pool = context.spec.model_space.constraints, context.worker_pool
    column_groups = worker_pool.call(
        lambda: _core.find_correlated_groups(
            context.spec.design.core, _MIN_GROUP_CORRELATION, worker_pool.cancellation_token
        ),
        "Grouping",
    )
    term_of_column = constraints.terms.term_of_column
    term_groups = (
        np.setdiff1d(term_of_column[columns], constraints.forced) for columns in column_groups
    )
    return [constraints.terms.get_columns(terms) for terms in term_groups if len(terms) > 1]
