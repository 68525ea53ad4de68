"""Runs a set of chains in lockstep, resumably.

A search is a sequence of calls to `ChainRunner`. To resume, it makes the same calls again:
decisions are replayed from the checkpoint, and the others do nothing until they reach its position.
"""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bmakit import _core
from bmakit._errors import InputError
from bmakit._model.problem import RemoteProblem
from bmakit.search._chain_config import ChainConfig
from bmakit.search._context import SearchContext

_FIRST_SLICE = 1 << 15
_SECONDS_PER_SLICE = {"local": 0.3, "remote": 3.0}
_MAX_DENSE_START_COLUMNS = 200

# A model's columns, and a value of λ that suits it.
type ChainState = tuple[Sequence[int], float]


@dataclass
class _ResumableState:
    """It must not refer to the context, or a reference cycle would outlive the fit."""

    chains: list[_core.Chain]
    position: int = 0
    decisions: list[Any] = field(default_factory=list)

    def serialize(self) -> dict[str, Any]:
        return {
            "position": self.position,
            "decisions": list(self.decisions),
            "states": [chain.save() for chain in self.chains],
        }


def _advance_remotely(
    remote_problem: RemoteProblem, config: ChainConfig, proposal_count: int, state: bytes
) -> bytes:
    problem = remote_problem.get_problem()
    settings = config.create_core_settings(problem, remote_problem.spec.model_space.free_term_count)
    chain = _core.Chain(problem, settings, 0, [])
    chain.restore(state)
    chain.advance(proposal_count)
    return chain.save()


class ChainRunner:
    def __init__(self, context: SearchContext, config: ChainConfig) -> None:
        self.context, self.config = context, config
        term_count = context.spec.model_space.free_term_count
        self.settings = config.create_core_settings(context.problem, term_count)
        self.conditional_interval = config.get_conditional_interval(context.problem, term_count)
        self.clock = 0  # proposals requested so far; the chains are at `_state.position`
        self.expected_end = 1  # of the clock, for the progress bar
        self._remote_problem = RemoteProblem(context.spec) if context.worker_pool.executor else None
        self._decision_count = 0
        self._recording_start: int | None = None
        self._slice_length, self._is_in_slice = _FIRST_SLICE, False

        random = np.random.default_rng(context.seed)
        starts = [self._draw_start(index, random) for index in range(config.chain_count)]
        self.chains = list(
            context.worker_pool.map(
                lambda start: _core.Chain(context.problem, self.settings, *start),
                starts,
                "Starting",
            )
        )
        self._state = _ResumableState(self.chains)
        if saved := context.checkpoint_store.get("chains"):
            self._state = _ResumableState(self.chains, saved["position"], list(saved["decisions"]))
            for chain, state in zip(self.chains, saved["states"], strict=True):
                chain.restore(state)
        context.checkpoint_store.register_state_provider("chains", self._state.serialize)

    def _draw_start(self, index: int, random: np.random.Generator) -> tuple[int, list[int]]:
        """Return a seed and initial terms. Overdispersed starts let R-hat detect poor mixing."""
        design, term_count = self.context.spec.design, self.context.spec.model_space.free_term_count
        is_small = design.column_count <= min(design.row_count // 1.5, _MAX_DENSE_START_COLUMNS)
        max_size = term_count if is_small else 8
        size = [0, max_size, max_size // 2, max_size // 4][index % 4]
        size = min(size, term_count, design.row_count - 2)
        seed = int(random.integers(2**63))
        return seed, sorted(random.choice(term_count, size, replace=False).tolist())

    @property
    def draws(self) -> int:
        return 0 if self._recording_start is None else self.clock - self._recording_start

    @property
    def is_current(self) -> bool:
        """Whether every chain has made exactly `clock` proposals."""
        return self.clock == self._state.position and not self._is_in_slice

    def require_current(self) -> None:
        if self.clock < self._state.position:
            raise InputError(
                f"checkpoint={str(self.context.checkpoint_store.path)!r} is at proposal "
                f"{self._state.position:,}, beyond the {self.clock:,} requested. Request more "
                "draws, or use a new checkpoint path."
            )

    def replay_or_compute_decision[Decision](self, decide: Callable[[], Decision]) -> Decision:
        """A decision is plain data. None means stop, and is not stored, so a run can be extended."""
        decisions = self._state.decisions
        if self._decision_count == len(decisions):
            if (decision := decide()) is None:
                return decision
            decisions.append(decision)
        self._decision_count += 1
        return decisions[self._decision_count - 1]

    def start_recording(self) -> None:
        self._recording_start = self.clock
        if self.is_current:
            for chain in self.chains:
                chain.start_recording()

    def set_adaptive_moves(self, create_moves: Callable[[], _core.AdaptiveMoves]) -> None:
        if self.is_current:
            moves = create_moves()
            self._update_chains(
                self.clock, lambda chain: chain.set_adaptive_moves(moves), self.chains
            )

    def get_states(self) -> list[ChainState]:
        return [(sorted(chain.tableau.model), chain.tableau.ridge) for chain in self.chains]

    def move_chains(self, states: Mapping[int, ChainState]) -> None:
        """Restart some chains, by index. Recording must start again afterwards."""
        if not states:
            return
        self._recording_start = None
        if self.is_current:
            self._update_chains(
                self.clock, lambda i: self.chains[i].move_to(*states[i]), list(states)
            )

    def advance(self, proposal_count: int) -> None:
        """Run in slices, between which a checkpoint can be written. They do not affect the result."""
        end = self.clock + proposal_count
        self.clock = min(end, self._state.position)
        while self.clock < end:
            fraction = self.clock / max(self.expected_end, end)
            self.context.worker_pool.progress_bar.update("Sampling", fraction)
            count, start_time = min(self._slice_length, end - self.clock), time.monotonic()
            self._advance_slice(count)
            rate = count / (time.monotonic() - start_time + 1e-6)
            seconds = _SECONDS_PER_SLICE["remote" if self._remote_problem else "local"]
            self._slice_length = 1 + int(min(rate * seconds, 16 * self._slice_length))
            self.context.checkpoint_store.write_if_due()

    def _advance_slice(self, count: int) -> None:
        if self._remote_problem is None:
            self._update_chains(self.clock + count, lambda chain: chain.advance(count), self.chains)
            return
        task = partial(_advance_remotely, self._remote_problem, self.config, count)
        self._update_chains(self.clock + count, task, [c.save() for c in self.chains], remote=True)

    def _update_chains[Item](
        self, end: int, task: Callable[[Item], Any], items: list[Item], remote: bool = False
    ) -> None:
        """Ctrl-C is deferred, and the checkpoint keeps its last state, until all tasks finish."""
        worker_pool, checkpoint_store = self.context.worker_pool, self.context.checkpoint_store
        with worker_pool.interrupt_guard.defer_interrupt():
            self._is_in_slice = True
            checkpoint_store.register_state_provider("chains", None)
            results = list(worker_pool.map(task, items, None, remote=remote))
            if remote:
                for chain, state in zip(self.chains, results, strict=True):
                    chain.restore(state)
            self.clock = self._state.position = end
            checkpoint_store.register_state_provider("chains", self._state.serialize)
            self._is_in_slice = False

    def count_moves(self) -> tuple[Counter[str], Counter[str]]:
        """Return the numbers of proposals and of acceptances, by move."""
        proposed, accepted = Counter[str](), Counter[str]()
        for chain in self.chains:
            proposed.update(chain.proposed_by_move)
            accepted.update(chain.accepted_by_move)
        return proposed, accepted
