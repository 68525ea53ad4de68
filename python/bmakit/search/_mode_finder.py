"""Finds posterior modes by several routes: from the chains, stepwise, and across dependencies."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray
from bmakit.search._chains import ChainState
from bmakit.search._context import SearchContext

type Columns = tuple[int, ...]

# Modes further below the best than this, in log mass, need no moves of their own.
COMPETITIVE_LOG_MASS = 12
# Chains cross a lower barrier than this, in log posterior, by single flips.
MIN_BARRIER = 6
_MAX_MODE_COUNT = 16
_MAX_ROUND_COUNT = 30
_MIN_PROBABILITY = 1e-4


class Mode(NamedTuple):
    columns: Columns
    ridge: float
    rss: float
    log_posterior: float
    log_mass: float  # an estimate, for the neighbourhood

    @property
    def chain_state(self) -> ChainState:
        return self.columns, self.ridge


class RareJump(NamedTuple):
    """Flips from the best mode that are improbable, but shift the coefficients of `columns` far."""

    flips: Columns
    probability: float
    columns: list[int]
    squared_shifts: list[float]


class Transition(NamedTuple):
    """The free terms on which two modes differ, and their inclusion probabilities in each."""

    terms: IndexArray
    first: FloatArray
    second: FloatArray


@dataclass(frozen=True)
class ModeCatalog:
    modes: list[Mode] = field(default_factory=list)  # by descending mass
    searched: list[Columns] = field(default_factory=list)
    jumps: dict[Columns, tuple[float, float]] = field(default_factory=dict)  # log ratio, barrier
    rare_jumps: list[RareJump] = field(default_factory=list)
    stepwise_log_mass: float = -math.inf  # of the mode from which stepwise selection last started

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> ModeCatalog:
        """A checkpoint stores named tuples as plain ones."""
        modes = [Mode(*mode) for mode in fields["modes"]]
        rare_jumps = [RareJump(*jump) for jump in fields["rare_jumps"]]
        return replace(cls(**fields), modes=modes, rare_jumps=rare_jumps)


class _Ascent:
    """A kernel that has moved to a local mode."""

    def __init__(self, problem: _core.Problem, start: ChainState) -> None:
        self.core = _core.GreedyAscent(problem, start[1])
        self.core_mode = mode = self.core.find_mode_from(start[0])
        self.mode = Mode(
            tuple(mode.columns), mode.ridge, mode.rss, mode.log_posterior, mode.log_mass
        )


class ModeFinder:
    """Each result depends only on the arguments, so that a resumed search repeats it."""

    def __init__(self, context: SearchContext) -> None:
        self._problem, self._pool = context.problem, context.worker_pool
        self._design = context.spec.design

    @cached_property
    def structure(self) -> _core.CorrelationStructure:
        token = self._pool.cancellation_token
        return self._pool.call(
            lambda: _core.CorrelationStructure(self._design.core, self._design.row_count, token),
            None,
        )

    def _ascend_from(self, starts: Iterable[ChainState]) -> list[_Ascent]:
        return list(self._pool.map(lambda start: _Ascent(self._problem, start), starts, None))

    def _find_stepwise_starts(self, mode: Mode) -> list[ChainState]:
        arguments = (self._problem, self.structure, mode.columns, mode.rss, self._design.row_count)
        candidates = self._pool.call(lambda: _core.find_stepwise_candidates(*arguments), None)
        return [(columns, mode.ridge) for columns in candidates if tuple(columns) != mode.columns]

    def extend_catalog(
        self, catalog: ModeCatalog, states: Sequence[ChainState], search_count: int = 1
    ) -> tuple[ModeCatalog, list[Mode]]:
        """Search until the best mode has no better neighbour. Also return each state's own mode.

        Besides the best mode, up to `search_count` new competitors are searched for jumps.
        """
        new_ascents = self._ascend_from(states)
        own_modes = [ascent.mode for ascent in new_ascents]
        modes = {mode.columns: mode for mode in catalog.modes}
        ascents: dict[Columns, _Ascent] = {}
        searched, jumps = list(catalog.searched), dict(catalog.jumps)
        rare_jumps, stepwise_log_mass = catalog.rare_jumps, catalog.stepwise_log_mass
        structure, row_count = self.structure, self._design.row_count
        for _ in range(_MAX_ROUND_COUNT):
            for ascent in new_ascents:
                ascents[ascent.mode.columns] = ascent
                modes.setdefault(ascent.mode.columns, ascent.mode)
            ranked = sorted(modes.values(), key=lambda mode: -mode.log_mass)
            best = ranked[0]
            if best.log_mass > stepwise_log_mass + COMPETITIVE_LOG_MASS:
                stepwise_log_mass = best.log_mass
                new_ascents = self._ascend_from(self._find_stepwise_starts(best))
                continue
            pending = [
                ascents[mode.columns]
                for mode in ranked
                if mode.columns in ascents
                and mode.columns not in searched
                and mode.log_mass > best.log_mass - COMPETITIVE_LOG_MASS
            ][: search_count + (best.columns not in searched)]
            search_count = 0
            if not pending:
                break
            results = self._pool.map(
                lambda ascent: _core.find_mode_jumps(
                    self._problem, structure, ascent.core, row_count
                ),
                pending,
                None,
            )
            starts: list[ChainState] = []
            for ascent, (mode_jumps, rare, targets) in zip(pending, results, strict=True):
                searched.append(ascent.mode.columns)
                jumps |= {tuple(jump.flips): (jump.log_ratio, jump.barrier) for jump in mode_jumps}
                starts += _list_improving_starts(ascent.mode, mode_jumps)
                starts += [(columns, ascent.mode.ridge) for columns in targets]
                if ascent.mode.columns == best.columns:
                    rare_jumps = [
                        RareJump(tuple(j.flips), j.probability, j.columns, j.squared_shifts)
                        for j in rare
                    ]
            new_ascents = self._ascend_from(starts)
        extended = ModeCatalog(
            ranked[:_MAX_MODE_COUNT], searched, jumps, rare_jumps, stepwise_log_mass
        )
        return extended, own_modes

    def compute_barrier(self, source: Mode, target: Mode) -> float:
        """The dip in log posterior on a greedy path between them, up to twice `MIN_BARRIER`."""
        log_ratio = target.log_posterior - source.log_posterior
        return self._pool.call(
            lambda: _Ascent(self._problem, source.chain_state).core.compute_barrier(
                target.columns, log_ratio, 2 * MIN_BARRIER
            ),
            None,
        )

    def compute_inclusion_probabilities(self, mode: Mode) -> FloatArray:
        [ascent] = self._ascend_from([mode.chain_state])
        return ascent.core_mode.inclusion_probabilities


def create_transition(first: FloatArray, second: FloatArray) -> Transition:
    """The arguments are inclusion probabilities by free term."""
    first, second = np.clip([first, second], _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    terms = np.flatnonzero(np.abs(first - second) > 0.2 / len(first))
    return Transition(terms, first[terms], second[terms])


def _list_improving_starts(mode: Mode, jumps: Sequence[_core.ModeJump]) -> list[ChainState]:
    """The best jump's target, and the mode with the additions of all jumps that improve it."""
    improving = sorted((j for j in jumps if j.log_ratio > 1), key=lambda jump: -jump.log_ratio)
    if not improving:
        return []
    best_target = set(mode.columns) ^ set(improving[0].flips)
    union = set(mode.columns).union(*(jump.flips for jump in improving if jump.log_ratio > 5))
    targets = [best_target] + [union] * (union > set(mode.columns) | best_target)
    return [(sorted(target), mode.ridge) for target in targets]
