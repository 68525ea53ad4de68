"""The settings that all chains of a run share."""

from dataclasses import dataclass, field

from bmakit import _core
from bmakit._arrays import RaggedArray

_DISTINCT_HASH_COUNT = 1 << 18  # in each of up to eight chains; more chains share the same total
_BATCH_VALUE_COUNT = 1 << 20
_TRACED_MODEL_COUNT = 1 << 13


@dataclass(frozen=True)
class ChainConfig:
    """Plain data, which a checkpoint stores."""

    chain_count: int
    keep: int
    min_draws: int  # a lower bound on the number of recorded draws
    in_order: bool = False
    group_probability: float = 0
    swap_probability: float = 0
    groups: list[list[int]] = field(default_factory=list)
    gibbs: tuple[float, list[float], list[float]] | None = None  # the fields of GibbsSettings

    def get_round_length(self, term_count: int) -> int:
        """Capped, so that a long run that is stopped early has both even and odd rounds."""
        return min(-(-self.min_draws // 4), 256 * max(term_count, 16))

    def get_interval(self, term_count: int, sweep_count: int) -> int:
        return max(1, min(sweep_count * max(term_count, 16), self.min_draws // 32))

    def get_conditional_interval(self, problem: _core.Problem, term_count: int) -> int:
        """The full conditionals cost about one sweep of flips, or many with an evaluator."""
        sweep_count = (4 if self.in_order else 16) if problem.has_evaluator else 2 - self.in_order
        return self.get_interval(term_count, sweep_count)

    def create_core_settings(self, problem: _core.Problem, term_count: int) -> _core.ChainSettings:
        batch_count = min(max(_BATCH_VALUE_COUNT // (self.chain_count * term_count), 16), 128)
        ridge_interval = self.get_interval(term_count, 2)
        if self.gibbs:
            ridge_interval = min(term_count, self.get_interval(term_count, 1))
        return _core.ChainSettings(
            self.group_probability,
            self.swap_probability,
            RaggedArray.from_lists(self.groups).core,
            self.in_order,
            self.gibbs and _core.GibbsSettings(*self.gibbs),
            ridge_interval,
            self.get_conditional_interval(problem, term_count),
            self.get_round_length(term_count),
            _core.StatisticsCapacity(
                self.keep,
                _DISTINCT_HASH_COUNT * 8 // max(self.chain_count, 8),
                batch_count // 2 * 2,
                _TRACED_MODEL_COUNT // self.chain_count // 2 * 2,
            ),
        )
