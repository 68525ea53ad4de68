"""Scores of the order of risks: the concordance, of which the AUC is a case, and Cox's likelihood."""

import numpy as np
lazy from scipy.stats import rankdata

from bmakit._arrays import FloatArray, IndexArray


def _compare_with_lower_levels(
    levels: IndexArray, ranks: IndexArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """For each row, the weight of the rows at lower levels, and of those with a higher rank too.

    Tied ranks count half. Each pair is counted at the highest bit in which its levels differ.
    """
    totals, higher = np.zeros((2, len(levels)))
    span = int(ranks.max()) + 1
    for bit in range(int(levels.max()).bit_length()):
        is_upper, starts = (levels >> bit) & 1 == 1, (levels >> (bit + 1)) * span
        keys = starts + ranks
        order = np.argsort(keys[~is_upper])
        sorted_keys, sums = keys[~is_upper][order], np.r_[0, np.cumsum(weights[~is_upper][order])]
        first, below, through, last = (
            sums[np.searchsorted(sorted_keys, bounds[is_upper])]
            for bounds in (starts, keys, keys + 1, starts + span)
        )
        totals[is_upper] += last - first
        higher[is_upper] += last - (below + through) / 2
    return totals, higher


def compute_concordance_values(
    times: FloatArray, events: FloatArray, risks: FloatArray, weights: FloatArray
) -> FloatArray:
    """By row: the weighted mean is Harrell's C, and the deviations are the rows' influence on it.

    They are NaN if no row outlasts an event.
    """
    if len(times) == 0:
        return np.zeros(0)
    # A row that is censored at the time of an event outlasts it.
    levels = 2 * rankdata(times, "dense").astype(np.int64) - (events > 0)
    ranks = rankdata(risks, "dense").astype(np.int64)
    earlier = _compare_with_lower_levels(levels, ranks, weights * events)
    later = _compare_with_lower_levels(levels.max() - levels, ranks.max() - ranks, weights)
    pairs, concordant = np.array(earlier) + events * np.array(later)
    if not (pair_total := weights @ pairs) > 0:
        return np.full(len(times), np.nan)
    concordance = weights @ concordant / pair_total
    return concordance + 2 * weights.sum() / pair_total * (concordant - concordance * pairs)


def compute_partial_log_scores(
    times: FloatArray, events: FloatArray, risks: FloatArray, weights: FloatArray
) -> FloatArray:
    """Minus each row's term of the log partial likelihood, with Breslow's ties."""
    order = np.argsort(times)
    totals = np.cumsum((weights * risks)[order][::-1])[::-1]
    return events * np.log(totals[np.searchsorted(times[order], times)] / risks)
