"""The default sampler: systematic flips, and additional moves between the modes that it finds."""

from dataclasses import dataclass, replace
from typing import Any

from bmakit._errors import require_number
from bmakit.search._adaptation import (
    SEPARATED_RHAT,
    Adaptation,
    MoveAdapter,
    compute_discovered_probability,
)
from bmakit.search._base import MAX_CHAIN_COUNT, MAX_LISTED_MODELS, Search
from bmakit.search._chain_config import ChainConfig
from bmakit.search._chain_summary import ChainSummary, capture_partial_result
from bmakit.search._chains import ChainRunner
from bmakit.search._context import SearchContext
from bmakit.search._rare_models import correct_variances
from bmakit.search._results import SearchResult
from bmakit.search._working_set import supports_working_set

_PILOT_SWEEP_COUNT = 24
_MAX_WARM_UP_COUNT = 5
# A run that needs this many times more draws is worth an independence proposal.
_SLOW_VARIANCE_RATIO = 4


@dataclass(frozen=True)
class Adaptive(Search):
    """Samples until every `pip_se` is below `target_se`, every R-hat is below 1.01, and the chains
    account for every mode that it has found.

    It stops with a warning after `max_draws` proposals in each chain: by default 100,000 for each
    term, but from 100 to 500 million.
    """

    target_se: float = 0.005
    max_draws: int | None = None
    chains: int = 4
    keep: int = 1000
    extendable_settings = ("target_se", "max_draws")

    def __post_init__(self) -> None:
        require_number("target_se", self.target_se, 0, 1)
        if self.max_draws is not None:
            self._normalize_count("max_draws", 100)
        self._normalize_count("chains", 2, MAX_CHAIN_COUNT)
        self._normalize_count("keep", 1, MAX_LISTED_MODELS // 16)

    def run(self, context: SearchContext) -> SearchResult:
        term_count = context.spec.model_space.free_term_count
        max_draws = self.max_draws or min(max(100_000 * term_count, 10**8), 5 * 10**8)
        # Inclusion probabilities can converge in a few sweeps, but predictions need more models.
        sweep_count = round(min(max(1.25 / self.target_se, 32), 256))
        initial_draws = context.checkpoint_store.get_or_compute(
            "initial_draws", lambda: min(max(16_384, sweep_count * term_count), max_draws // 2)
        )
        config = ChainConfig(self.chains, self.keep, initial_draws, in_order=True)
        runner = ChainRunner(context, config)
        sampler = _AdaptiveSampler(runner, self.target_se, max_draws)
        with capture_partial_result(runner):
            sampler.warm_up(min(initial_draws // 5, max(4096, 16 * term_count)))
            sampler.sample(initial_draws)
            return sampler.build_result()

    def create_pilot(self, term_count: int) -> Search:
        return replace(self, target_se=min(2 * self.target_se, 0.5), keep=256)


class _AdaptiveSampler:
    _summary: ChainSummary  # as of the last decision

    def __init__(self, runner: ChainRunner, target_se: float, max_draws: int) -> None:
        self._runner, self._target_se, self._max_draws = runner, target_se, max_draws
        self._adapter = MoveAdapter(runner)
        self._pilot_draws = _PILOT_SWEEP_COUNT * runner.conditional_interval
        self._apply_adaptation(self._adapter.create_initial_adaptation().to_fields())

    def _apply_adaptation(self, fields: dict[str, Any]) -> None:
        self._adaptation = Adaptation.from_fields(fields)
        self._runner.set_adaptive_moves(lambda: self._adapter.create_moves(self._adaptation))
        self._runner.move_chains(self._adaptation.restarts)

    def warm_up(self, length: int) -> None:
        for _ in range(_MAX_WARM_UP_COUNT):
            self._runner.advance(length)
            self._apply_adaptation(
                self._runner.replay_or_compute_decision(
                    lambda: self._adapter.adapt(self._adaptation, None).to_fields()
                )
            )
            if not self._adaptation.has_new_mode:
                break

    def sample(self, draws: int) -> None:
        runner = self._runner
        runner.start_recording()
        if supports_working_set(runner) and draws >= 2 * self._pilot_draws:
            runner.advance(self._pilot_draws)
            if fields := runner.replay_or_compute_decision(lambda: self._plan_working_set(draws)):
                self._apply_adaptation(fields)
                runner.start_recording()
                draws = self._reduce_draws(draws, self._adaptation)
            else:
                draws -= self._pilot_draws
        runner.advance(draws)
        while step := runner.replay_or_compute_decision(self._plan_next_step):
            draws, is_restart, fields = step
            self._apply_adaptation(fields)
            if is_restart:
                runner.advance(draws // 5)
                runner.start_recording()
            runner.advance(draws)

    def _reduce_draws(self, draws: int, adaptation: Adaptation) -> int:
        """Return the draws that, with a working set, flip the other terms about as often."""
        assert adaptation.working_set
        return max(draws // (8 if adaptation.working_set.scan_interval else 2), self._pilot_draws)

    def _plan_working_set(self, draws: int) -> dict[str, Any]:
        """Return an adaptation with a working set, or nothing if `draws` should suffice."""
        runner, summary = self._runner, ChainSummary(self._runner)
        if (summary.pip_se.max() / self._target_se) ** 2 * runner.draws <= draws:
            return {}
        adaptation = self._adapter.adapt_working_set(
            replace(self._adaptation, restarts={}), summary
        )
        return adaptation.to_fields() if adaptation.working_set else {}

    def _plan_next_step(self) -> tuple[int, bool, dict[str, Any]] | None:
        """Return the further draws, whether recording restarts, and the adaptation; or None."""
        runner, adapter = self._runner, self._adapter
        summary = self._summary = ChainSummary(runner)
        recorded, remaining = runner.draws, self._max_draws - runner.clock
        if remaining <= 0:
            return None
        adaptation = adapter.adapt(self._adaptation, summary)
        has_mixed = summary.has_mixed(self._target_se)
        missed = summary.find_missed_mode(adaptation.catalog.modes) if has_mixed else None
        if missed and not adaptation.restarts:
            adaptation = adapter.restart_in_mode(adaptation, missed, summary.pip)
        is_separated = summary.rhat.max() > SEPARATED_RHAT
        discovered_probability = compute_discovered_probability(adaptation, summary)
        has_new_mode = adaptation.has_new_mode or discovered_probability > 2 * self._target_se
        is_restart = bool(has_new_mode or is_separated) and remaining > 2.4 * recorded
        if not is_restart:
            adaptation = replace(adaptation, restarts={})
            if has_mixed:
                self._adaptation = adaptation
                return None
        variance_ratio = float(summary.pip_se.max() / self._target_se) ** 2
        had_working_set = adaptation.working_set is not None
        is_slow = variance_ratio > _SLOW_VARIANCE_RATIO
        can_restart = remaining > 2.4 * max(recorded, self._pilot_draws)
        if had_working_set or (is_slow and can_restart and supports_working_set(runner)):
            adaptation = adapter.adapt_working_set(adaptation, summary)
        if is_slow and not adaptation.working_set:
            adaptation = adapter.extend_proposal(adaptation, summary)
        # A working set's errors fall faster than this predicts, while its proposal learns.
        max_growth = 1 if had_working_set and variance_ratio < 8 else 3
        growth = min(max(1.15 * variance_ratio - 1, 0.3), max_growth)
        if is_restart:
            growth = 2 if is_separated or missed else 1
        draws = int(recorded * growth) + 1
        if adaptation.working_set and not had_working_set:
            draws, is_restart = self._reduce_draws(recorded, adaptation), True
        runner.expected_end = runner.clock + min(remaining, int(recorded * (variance_ratio - 1)))
        return min(draws, remaining), is_restart, adaptation.to_fields()

    def build_result(self) -> SearchResult:
        summary, catalog = self._summary, self._adaptation.catalog
        result = summary.build_result(
            summary.has_mixed(self._target_se), summary.find_missed_mode(catalog.modes)
        )
        if catalog.modes:
            # At the default target_se, an SD may be out by 10%.
            tolerance = 40 * max(self._target_se, 0.005)
            structure = self._adapter.finder.structure
            correct_variances(self._runner, result, catalog, structure, tolerance)
        return replace(result, warning=" ".join(result.notes))
