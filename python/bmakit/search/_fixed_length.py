"""Runs chains for a given number of proposals."""

from collections.abc import Callable

from bmakit.search._chain_config import ChainConfig
from bmakit.search._chain_summary import ChainSummary, capture_partial_result
from bmakit.search._chains import ChainRunner
from bmakit.search._context import SearchContext
from bmakit.search._mode_finder import ModeCatalog, ModeFinder
from bmakit.search._results import SearchResult

_MAX_PIP_SE = 0.05


def run_fixed_length(
    context: SearchContext, create_config: Callable[[], ChainConfig], draws: int, burn: int
) -> SearchResult:
    """A run that extends a checkpoint keeps its first configuration and burn-in."""
    fields, first_burn = context.checkpoint_store.get_or_compute(
        "config", lambda: (vars(create_config()), burn)
    )
    runner = ChainRunner(context, ChainConfig(**fields))
    runner.expected_end = first_burn + draws
    with capture_partial_result(runner):
        runner.advance(first_burn)
        runner.start_recording()
        runner.advance(draws)
        summary = ChainSummary(runner)
        catalog, _ = ModeFinder(context).extend_catalog(ModeCatalog(), runner.get_states())
    return summary.build_result(
        summary.has_mixed(_MAX_PIP_SE), summary.find_missed_mode(catalog.modes)
    )
