"""Selects the columns that the default sampler sweeps many times for each sweep of all columns."""

import math
from typing import NamedTuple

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray
from bmakit._data.design import Design
from bmakit._data.gram_design import GramDesign
from bmakit.search._chains import ChainRunner

_MIN_TERM_COUNT = 200
_MIN_SIZE = 16
# The set has the columns above each of these probabilities, up to the size beside it.
_SIZE_LIMITS = ((0.01, 512), (0.0005, 64))
# If a column this probable would be left out, the set cannot speed up the slowest estimates.
_MAX_OMITTED_PIP = 0.05
# Scans soon need every row of the Gram matrix. These limit its memory and its multiplications.
_MAX_SCANNED_COLUMN_COUNT, _MAX_GRAM_COST = 5700, 4e9
_MAX_SEARCH_SWEEP_COUNT = 1600  # in each chain


class WorkingSet(NamedTuple):
    """The fields of `_core.WorkingSetSettings`."""

    columns: list[int]
    pips: list[float]
    slot_count: int
    sweep_count: int
    replace_count: int
    scan_interval: int


def supports_working_set(runner: ChainRunner) -> bool:
    term_count = runner.context.spec.model_space.free_term_count
    return runner.context.problem.supports_working_set and term_count >= _MIN_TERM_COUNT


def select_working_set(
    runner: ChainRunner, term_pips: FloatArray, previous: WorkingSet | None
) -> WorkingSet | None:
    """Return `previous` if no small set holds the probable columns."""
    spec = runner.context.spec
    members, free = spec.model_space.terms.members, spec.model_space.constraints.free
    terms = free[members.lengths[free] == 1]
    if len(terms) < _MIN_TERM_COUNT:
        return None
    columns, pips = members.first_values[terms], term_pips[terms]
    # Replace moves reveal the substitutes of a column long before the chains have visited them.
    weights = np.sum([chain.replacement_weights for chain in runner.chains], axis=0)[columns]
    scores = np.maximum(pips, weights * pips.sum() / max(weights.sum(), 1))
    order = np.argsort(-scores, kind="stable")
    size = max(min(int((scores > bound).sum()), limit) for bound, limit in _SIZE_LIMITS)
    size = min(max(size, _MIN_SIZE), len(terms) // 4)
    if scores[order[size]] > _MAX_OMITTED_PIP:
        return previous
    selected = order[:size]
    other_column_count = max(float(term_pips @ members.lengths - pips[selected].sum()), 0)
    # The counts balance the times of the set's sweeps, the scans, and the sweeps of all columns.
    size_ratio = len(terms) / size
    return WorkingSet(
        columns[selected].tolist(),
        pips[selected].tolist(),
        slot_count=round(other_column_count + 3 * other_column_count**0.5) + 2,
        sweep_count=previous.sweep_count if previous else round(min(max(size_ratio, 32), 64)),
        replace_count=round(min(max(0.6 * float(pips.sum()), 1), 8)),
        scan_interval=round(min(max(size_ratio / 16, 2), 16)) if _is_scannable(spec.design) else 0,
    )


def _is_scannable(design: Design) -> bool:
    if design.stores_gram or isinstance(design, GramDesign):
        return True
    cost = len(design.response) * design.column_count**2
    return design.column_count <= _MAX_SCANNED_COLUMN_COUNT and cost <= _MAX_GRAM_COST


def search_larger_models(
    runner: ChainRunner, working_set: WorkingSet, mean_term_count: float
) -> list[_core.ModelList]:
    """Search for modes that arise by chance, for as long as the design makes them likely."""
    context, design = runner.context, runner.context.spec.design
    # The largest squared correlation that one of the columns has with the residuals by chance.
    chance_fit = 2 * math.log(design.column_count) / design.row_count
    sweep_count = round(_MAX_SEARCH_SWEEP_COUNT * min(chance_fit / 0.15, 1) ** 2)
    if not working_set.scan_interval:
        sweep_count //= 8
    if sweep_count < 40:
        return []
    settings = _core.WorkingSetSettings(
        *working_set._replace(sweep_count=sweep_count, replace_count=2)
    )
    seeds = np.random.default_rng([context.seed, 1]).integers(2**63, size=len(runner.chains))
    return list(
        context.worker_pool.map(
            lambda start: _core.search_larger_models(
                context.problem, settings, *start[0], mean_term_count, start[1]
            ),
            list(zip(runner.get_states(), seeds.tolist(), strict=True)),
            None,
        )
    )
