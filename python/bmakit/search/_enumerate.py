"""The exact search, and the estimate of its run time."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bmakit import _core
from bmakit._errors import InputError, require_number
from bmakit._model.space import ModelSpace
from bmakit.priors import Prior
from bmakit.search._base import MAX_LISTED_MODELS, Search
from bmakit.search._context import SearchContext
from bmakit.search._enumerator import STRICT_TOLERANCE, Enumerator
from bmakit.search._results import SearchResult

_MAX_DEFAULT_ENUMERATION_SECONDS = 4
# Shorter enumerations do not repay pilot chains, or a model sample that may never be used.
_MAX_SHORT_ENUMERATION_SECONDS = 0.2
_BLOCK_TERM_COUNT = 10
_ROOT_SECONDS_PER_CUBED_COLUMN = 4e-10
_GRID_NODE_COUNT = 30
_SECONDS_BY_UNIT = {"years": 31_557_600, "days": 86_400, "hours": 3600}


@dataclass(frozen=True)
class Enumerate(Search):
    """Sums over every model, and lists the `keep` most probable.

    With a `tolerance`, it prunes models whose total posterior probability is provably below that
    value. It raises InputError if the estimated time on one typical core exceeds `max_hours`.
    """

    keep: int = 1000
    max_hours: float = 1
    tolerance: float = 0
    extendable_settings = ("max_hours",)

    def __post_init__(self) -> None:
        self._normalize_count("keep", 1, MAX_LISTED_MODELS)
        require_number("max_hours", self.max_hours, 0, 1e5)
        if self.tolerance != 0:
            require_number("tolerance", self.tolerance, 0, 0.5)

    def validate(self, prior: Prior, model_space: ModelSpace) -> None:
        if not self._needs_visit_estimate(prior, model_space):
            self._validate_run_time(model_space, _estimate_log10_seconds(prior, model_space))
        if self.tolerance > STRICT_TOLERANCE and not _is_tree_eligible(prior, model_space):
            raise InputError(
                f"tolerance={self.tolerance:g} needs a pruning bound, and there is no bound under "
                "Laplace evidence or for terms with this many columns. Use tolerance=0."
            )

    def run(self, context: SearchContext) -> SearchResult:
        prior, model_space = context.spec.prior, context.spec.model_space
        log10_unpruned_seconds = _estimate_log10_seconds(prior, model_space)
        draws_model_sample = (
            context.keeps_model_sample
            and log10_unpruned_seconds > math.log10(_MAX_SHORT_ENUMERATION_SECONDS)
            and not _count_large_terms(model_space)
            and model_space.compute_log10_model_count() > math.log10(self.keep)
        )
        # The seed is fixed, since all results of an enumeration are deterministic.
        enumerator = Enumerator(
            context, self.keep, self.tolerance, 0 if draws_model_sample else None
        )
        may_exceed_limit = log10_unpruned_seconds > math.log10(3600 * self.max_hours)
        if may_exceed_limit and self._needs_visit_estimate(prior, model_space):
            log10_visit_count = math.log10(1 + enumerator.estimate_visit_count())
            log10_seconds = _estimate_log10_seconds(prior, model_space, log10_visit_count)
            self._validate_run_time(model_space, log10_seconds)
        return enumerator.run()

    def create_pilot(self, term_count: int) -> Search:
        return replace(self, keep=256)

    def _needs_visit_estimate(self, prior: Prior, model_space: ModelSpace) -> bool:
        """With pruning, the run time can only be estimated by sampling paths of the tree."""
        is_pruned = self.tolerance > 0 or len(model_space.constraints.heredity_constraints) > 0
        return (
            is_pruned
            and prior.supports_deep_pruning
            and _is_tree_eligible(prior, model_space)
            and 24 < model_space.free_term_count <= _core.MAX_ENUMERATED_TERM_COUNT
        )

    def _validate_run_time(self, model_space: ModelSpace, log10_seconds: float) -> None:
        if log10_seconds > math.log10(3600 * self.max_hours):
            raise InputError(
                f"Enumerating 2^{model_space.free_term_count} models would take about "
                f"{_format_duration(log10_seconds)} on one core, and max_hours is "
                f"{self.max_hours:g}. Omit `search` to sample instead, screen the columns first, "
                "or increase tolerance."
            )


def should_enumerate(prior: Prior, model_space: ModelSpace) -> bool:
    log10_seconds = _estimate_log10_seconds(prior, model_space)
    return log10_seconds < math.log10(_MAX_DEFAULT_ENUMERATION_SECONDS)


def choose_default_tolerance(prior: Prior, model_space: ModelSpace) -> float:
    is_pruned = (
        prior.supports_deep_pruning
        and _is_tree_eligible(prior, model_space)
        and not _count_large_terms(model_space)  # they would slow the pilot chains
        and _estimate_log10_seconds(prior, model_space) > math.log10(_MAX_SHORT_ENUMERATION_SECONDS)
    )
    return STRICT_TOLERANCE if is_pruned else 0


def _is_tree_eligible(prior: Prior, model_space: ModelSpace) -> bool:
    column_counts = model_space.constraints.free_members.lengths.tolist()
    return _core.is_tree_eligible(column_counts, prior.has_per_model_evidence)


def _count_large_terms(model_space: ModelSpace) -> int:
    return _core.count_large_terms(model_space.constraints.free_members.lengths.tolist())


def _estimate_log10_seconds(
    prior: Prior, model_space: ModelSpace, log10_visit_count: float | None = None
) -> float:
    """The costs are nominal, so that the default search does not depend on the machine."""
    term_count, nanoseconds = model_space.free_term_count, prior.nanoseconds_per_model
    log10_subset_count = term_count * math.log10(2)
    if term_count > _core.MAX_ENUMERATED_TERM_COUNT:
        log10_visit_count = log10_subset_count
    elif not _is_tree_eligible(prior, model_space):
        log10_visit_count = model_space.compute_log10_model_count()
        nanoseconds = max(nanoseconds, 100) * (1 + (len(model_space.terms.columns) / 30) ** 3)
    else:
        nanoseconds *= _estimate_multi_column_factor(prior, model_space)
        if log10_visit_count is None:
            log10_visit_count = log10_subset_count
            if prior.supports_deep_pruning:
                log10_block_count = model_space.compute_log10_model_count(
                    term_count - _BLOCK_TERM_COUNT
                )
                log10_visit_count = min(
                    log10_subset_count, log10_block_count + _BLOCK_TERM_COUNT * math.log10(2)
                )
        tree_seconds = 10**log10_visit_count * nanoseconds * 1e-9
        return math.log10(tree_seconds + _estimate_large_term_seconds(prior, model_space))
    return log10_visit_count + math.log10(nanoseconds) - 9


def _estimate_large_term_seconds(prior: Prior, model_space: ModelSpace) -> float:
    """Each subset of the large terms factorises its own largest model."""
    if not (large_term_count := _count_large_terms(model_space)):
        return 0
    large = np.sort(model_space.constraints.free_members.lengths)[-large_term_count:]
    is_excluded = np.arange(2**large_term_count)[:, None] >> np.arange(large_term_count) & 1
    column_counts = len(model_space.terms.columns) - (is_excluded @ large).astype(float)
    node_count = 1 if prior.supports_deep_pruning else _GRID_NODE_COUNT
    return node_count * _ROOT_SECONDS_PER_CUBED_COLUMN * float(np.sum(column_counts**3))


def _estimate_multi_column_factor(prior: Prior, model_space: ModelSpace) -> float:
    """Sweeping a term costs its column count times the squared count of the columns below it in
    the tree, at least once per chunk.
    """
    column_counts = np.sort(model_space.constraints.free_members.lengths).astype(float)
    column_counts = column_counts[: len(column_counts) - _count_large_terms(model_space)]
    chunk_depth = 20 if prior.supports_deep_pruning else 16
    sweeps_per_model = 0.5 ** np.minimum(np.arange(1, len(column_counts) + 1), chunk_depth)
    costs = column_counts * np.cumsum(column_counts) ** 2 * sweeps_per_model
    return 6 + float(costs[column_counts > 1].sum()) / 6


def _format_duration(log10_seconds: float) -> str:
    unit = next(
        (unit for unit, length in _SECONDS_BY_UNIT.items() if log10_seconds >= math.log10(length)),
        "seconds",
    )
    exponent = log10_seconds - math.log10(_SECONDS_BY_UNIT.get(unit, 1))
    return f"10^{exponent:.0f} {unit}" if exponent > 6 else f"{10**exponent:,.1f} {unit}"
