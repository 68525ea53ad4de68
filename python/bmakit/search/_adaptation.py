"""Chooses the default sampler's additional moves, and where its chains restart."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, RaggedArray
from bmakit.search._chain_summary import ChainSummary
from bmakit.search._chains import ChainRunner, ChainState
from bmakit.search._mode_finder import (
    COMPETITIVE_LOG_MASS,
    MIN_BARRIER,
    Columns,
    Mode,
    ModeCatalog,
    ModeFinder,
    Transition,
    create_transition,
)
from bmakit.search._results import TopModels
from bmakit.search._working_set import WorkingSet, search_larger_models, select_working_set

# Above this R-hat, chains are in different modes.
SEPARATED_RHAT = 1.1
_MAX_MODE_SEARCH_COUNT = 10
_MAX_PROPOSAL_MODELS = 8192
_MIN_KNOWN_PROBABILITY = 0.001
_MAX_TRANSITION_COUNT = 6


@dataclass(frozen=True)
class Adaptation:
    replace_interval: int
    transition_interval: int
    catalog: ModeCatalog = field(default_factory=ModeCatalog)
    mode_search_count: int = 0
    jumps: list[Columns] = field(default_factory=list)
    transitions: list[Transition] = field(default_factory=list)
    compared_modes: list[Columns] = field(default_factory=list)  # each is compared once
    # The independence proposal's models, as a ragged array, and their log posteriors.
    proposal: tuple[IndexArray, IndexArray, FloatArray] | None = None
    working_set: WorkingSet | None = None
    known_models: list[Columns] = field(default_factory=list)  # that working sets have visited
    restarts: dict[int, ChainState] = field(default_factory=dict)  # by chain
    # Whether the draws so far lacked a move that matters, and are therefore burn-in.
    has_new_mode: bool = False

    def to_fields(self) -> dict[str, Any]:
        return vars(self) | {"catalog": vars(self.catalog)}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Adaptation:
        working_set = fields["working_set"] and WorkingSet(*fields["working_set"])
        catalog = ModeCatalog.from_fields(fields["catalog"])
        return replace(cls(**fields), catalog=catalog, working_set=working_set)


class MoveAdapter:
    def __init__(self, runner: ChainRunner) -> None:
        self._runner, self._spec = runner, runner.context.spec
        self._sweep_length = runner.config.get_interval(self._spec.model_space.free_term_count, 1)
        self.finder = ModeFinder(runner.context)

    def create_initial_adaptation(self) -> Adaptation:
        return Adaptation(self._sweep_length, self._sweep_length)

    def create_moves(self, adaptation: Adaptation) -> _core.AdaptiveMoves:
        proposal = _core.IndependenceProposal()
        if adaptation.proposal:
            values, end_offsets, log_posteriors = adaptation.proposal
            models, problem = _core.RaggedArray(values, end_offsets), self._runner.context.problem
            proposal = _core.IndependenceProposal(problem, models, log_posteriors.tolist())
        members = self._spec.model_space.constraints.free_members
        transitions = [
            _core.ModeTransition(members.take(terms).core, first.tolist(), second.tolist())
            for terms, first, second in adaptation.transitions
        ]
        moves = _core.AdaptiveMoves(
            adaptation.replace_interval,
            self._sweep_length,
            RaggedArray.from_lists(adaptation.jumps).core,
            proposal,
            adaptation.transition_interval if transitions else 0,
            transitions,
        )
        if adaptation.working_set:
            moves.working_set = _core.WorkingSetSettings(*adaptation.working_set)
        return moves

    def adapt(self, previous: Adaptation, summary: ChainSummary | None) -> Adaptation:
        """`summary` is None during warm-up."""
        adaptation = replace(self._adapt_intervals(previous), restarts={}, has_new_mode=False)
        term_count = self._spec.model_space.free_term_count
        if previous.mode_search_count == _MAX_MODE_SEARCH_COUNT or term_count == 1:
            return adaptation
        is_separated = summary is not None and summary.rhat.max() > SEPARATED_RHAT
        catalog, chain_modes = self.finder.extend_catalog(
            previous.catalog, self._runner.get_states(), int(summary is None or is_separated)
        )
        adaptation = replace(
            adaptation, catalog=catalog, mode_search_count=previous.mode_search_count + 1
        )
        adaptation = self._connect_modes(self._select_jumps(adaptation), chain_modes, summary)
        if is_separated and not adaptation.restarts:
            return self._connect_chains(adaptation, chain_modes)
        return adaptation

    def _adapt_intervals(self, adaptation: Adaptation) -> Adaptation:
        """Both moves are costly, so their rates follow how often they achieve something."""
        proposed, accepted = self._runner.count_moves()
        size = max(len(chain.tableau.model) for chain in self._runner.chains)
        replace_rate = 0.5 * size * (accepted["escape"] + 0.5) / (proposed["escape"] + 2)
        transition_rate = 8 * (accepted["transition"] + 1) / (proposed["transition"] + 8)
        transition_rate = min(max(transition_rate, 0.1), 1)
        if self._runner.context.problem.is_ridge_mixture:
            # A transition then integrates over λ twice, at a cost that is cubic in the size.
            transition_rate /= min(max(size / 20, 1), 8)
        return replace(
            adaptation,
            replace_interval=max(1, round(self._sweep_length / min(max(replace_rate, 0.25), 4))),
            transition_interval=max(1, round(self._sweep_length / transition_rate)),
        )

    def _select_jumps(self, adaptation: Adaptation) -> Adaptation:
        """Prefer probable jumps over high barriers."""
        jumps = adaptation.catalog.jumps

        def compute_benefit(flips: Columns) -> float:
            log_ratio, barrier = jumps[flips]
            # From a jump's target, the same flips have the opposite ratio.
            return math.exp(-abs(log_ratio)) * min(barrier, 10)

        max_count = min(max(12, self._spec.model_space.free_term_count // 8), 256)
        useful = (flips for flips in jumps if compute_benefit(flips) > 5e-4)
        selected = sorted(useful, key=compute_benefit, reverse=True)[:max_count]
        has_new_mode = any(
            jumps[flips][1] > MIN_BARRIER and abs(jumps[flips][0]) < 4
            for flips in set(selected).difference(adaptation.jumps)
        )
        return replace(adaptation, jumps=selected, has_new_mode=has_new_mode)

    def _connect_modes(
        self, adaptation: Adaptation, chain_modes: list[Mode], summary: ChainSummary | None
    ) -> Adaptation:
        """Add transitions between the best mode and separated competitors, and restart in them.

        Chains that start in different modes make R-hat reveal a transition that fails to mix.
        """
        best, *others = adaptation.catalog.modes
        known = set(adaptation.compared_modes)
        if summary is None or best.columns not in known:
            others = list(dict.fromkeys(chain_modes + others))
        # The mass of a distant mode is less certain.
        competitors = [
            mode
            for mode in others
            if (distance := len(set(mode.columns) ^ set(best.columns)))
            and best.log_mass - mode.log_mass < COMPETITIVE_LOG_MASS + distance / 4
        ]
        is_new_best = best.columns not in known and best not in chain_modes
        transitions, separated = list(adaptation.transitions), []
        # The independence proposal of a working set connects the models that it has visited.
        connected = {}
        if summary and adaptation.working_set:
            connected = summary.list_probable_models(_MIN_KNOWN_PROBABILITY)
        is_new_best &= best.columns not in connected
        for mode in sorted(competitors, key=lambda mode: -mode.log_mass)[:_MAX_TRANSITION_COUNT]:
            flips = tuple(sorted(set(mode.columns) ^ set(best.columns)))
            # A mode that the recorded chains reached needs no help.
            is_reached = (
                summary is not None
                and not is_new_best
                and (mode in chain_modes or mode.columns in connected)
            )
            if is_reached or flips in adaptation.jumps or {mode.columns, best.columns} <= known:
                continue
            if self.finder.compute_barrier(best, mode) > MIN_BARRIER:
                separated.append(mode)
                probabilities = map(self.finder.compute_inclusion_probabilities, (best, mode))
                transitions.append(create_transition(*probabilities))
        restarts = {}
        if summary is None or is_new_best:
            restarts = {
                index: best.chain_state
                for index, mode in enumerate(chain_modes)
                if best.log_mass - mode.log_mass > COMPETITIVE_LOG_MASS and mode not in separated
            }
        unvisited = [
            mode
            for mode in ([best, *separated] if separated else [])
            if mode not in chain_modes
            and mode.columns not in connected
            and best.log_mass - mode.log_mass < 4
        ]
        # The chain in the best visited mode stays, unless that is dominated.
        order = sorted(range(len(chain_modes)), key=lambda index: chain_modes[index].log_mass)
        restarts |= {i: mode.chain_state for i, mode in zip(order[:-1], unvisited, strict=False)}
        if summary and len(restarts) < len(chain_modes) and not unvisited:
            restarts = {}
        return replace(
            adaptation,
            transitions=transitions[-_MAX_TRANSITION_COUNT:],
            compared_modes=sorted(known | {mode.columns for mode in [best, *competitors]}),
            restarts=restarts,
            has_new_mode=adaptation.has_new_mode or bool(restarts),
        )

    def _connect_chains(self, adaptation: Adaptation, chain_modes: list[Mode]) -> Adaptation:
        """For chains that disagree: add transitions between their own inclusion probabilities."""
        best = adaptation.catalog.modes[0]
        first_columns = self._spec.model_space.constraints.free_members.first_values
        pips = [_core.pool_moments([c]).inclusion[first_columns] for c in self._runner.chains]
        reference = max(range(len(pips)), key=lambda index: chain_modes[index].log_mass)
        distant = [i for i, pip in enumerate(pips) if np.abs(pip - pips[reference]).max() > 0.5]
        transitions = adaptation.transitions + [
            create_transition(pips[reference], pips[index]) for index in distant
        ]
        restarts = {
            index: best.chain_state
            for index in distant
            if best.log_mass - chain_modes[index].log_mass > 3 * COMPETITIVE_LOG_MASS
        }
        return replace(
            adaptation, transitions=transitions[-_MAX_TRANSITION_COUNT:], restarts=restarts
        )

    def restart_in_mode(self, adaptation: Adaptation, mode: Mode, pip: FloatArray) -> Adaptation:
        """Move every other chain to a mode that they missed. `pip` is theirs, by term."""
        transition = create_transition(
            pip[self._spec.model_space.constraints.free],
            self.finder.compute_inclusion_probabilities(mode),
        )
        return replace(
            adaptation,
            transitions=[*adaptation.transitions, transition][-_MAX_TRANSITION_COUNT:],
            restarts=dict.fromkeys(range(0, len(self._runner.chains), 2), mode.chain_state),
            has_new_mode=True,
        )

    def extend_proposal(self, adaptation: Adaptation, summary: ChainSummary) -> Adaptation:
        """Keep the top `_MAX_PROPOSAL_MODELS` models, including those recorded before a restart."""
        models, log_posteriors = summary.top_models.columns, summary.top_models.log_posterior
        if adaptation.proposal:
            values, end_offsets, earlier = adaptation.proposal
            models = RaggedArray.concatenate([models, RaggedArray(values, end_offsets)])
            log_posteriors = np.append(log_posteriors, earlier)
        distinct = np.array([*{(*models[index],): index for index in range(len(models))}.values()])
        order = np.argsort(-log_posteriors[distinct], kind="stable")[:_MAX_PROPOSAL_MODELS]
        models = models.take(distinct[order])
        proposal = (models.values, models.end_offsets, log_posteriors[distinct[order]])
        return replace(adaptation, proposal=proposal)

    def adapt_working_set(self, adaptation: Adaptation, summary: ChainSummary) -> Adaptation:
        """Select the set, if any suits. Its chains keep earlier proposals, and ignore repeats."""
        working_set = select_working_set(self._runner, summary.pip, adaptation.working_set)
        if working_set is None:
            return adaptation
        found = [summary.top_models]
        if adaptation.working_set is None:
            model_lists = search_larger_models(self._runner, working_set, summary.mean_term_count)
            found += [TopModels.from_core(models, 0) for models in model_lists]
        modes = adaptation.catalog.modes
        models = RaggedArray.concatenate(
            [
                *(top.columns for top in found),
                RaggedArray.from_lists(mode.columns for mode in modes),
            ]
        )
        log_posteriors = np.concatenate(
            [*(top.log_posterior for top in found), [mode.log_posterior for mode in modes]]
        )
        known = set(adaptation.known_models)
        if adaptation.working_set:
            known.update(summary.list_probable_models(_MIN_KNOWN_PROBABILITY))
        proposal = (models.values, models.end_offsets, log_posteriors)
        return replace(
            adaptation, working_set=working_set, proposal=proposal, known_models=sorted(known)
        )


def compute_discovered_probability(adaptation: Adaptation, summary: ChainSummary) -> float:
    """The probability of the models that earlier stages should have visited often, but missed."""
    if not adaptation.known_models:
        return 0
    probable = summary.list_probable_models(3 * _MIN_KNOWN_PROBABILITY)
    return sum(probable[model] for model in probable.keys() - adaptation.known_models)
