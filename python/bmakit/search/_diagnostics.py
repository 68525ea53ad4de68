"""Monte Carlo error and convergence statistics. Batch means have shape (chains, batches, columns)."""

import numpy as np

from bmakit._arrays import FloatArray


def estimate_standard_error(batch_means: FloatArray, fractional_batch_count: float) -> FloatArray:
    """Return the standard error of the pooled mean, for chains of `fractional_batch_count` batches.

    Autocovariances are summed in pairs, over the initial monotone positive sequence (Geyer 1992).
    The between-chain variance is added at every lag.
    """
    chain_count, batch_count, column_count = batch_means.shape
    chain_means = batch_means.mean(axis=1, keepdims=True)
    deviations = batch_means - chain_means

    def compute_autocovariance(lag: int) -> FloatArray:
        products = np.einsum("cbj,cbj->j", deviations[:, lag:], deviations[:, : batch_count - lag])
        return products / (chain_count * batch_count)

    if chain_count > 1:
        between_variance = chain_means[:, 0].var(axis=0, ddof=1)
    else:
        between_variance = compute_autocovariance(0) / (batch_count - 1)
    variance = compute_autocovariance(0) + between_variance
    asymptotic_variance = -variance
    pair_sums = np.full(column_count, np.inf)
    active_columns = np.arange(column_count)
    for lag in range(0, batch_count - 1, 2):
        within_sums = compute_autocovariance(lag) + compute_autocovariance(lag + 1)
        pair_sums = np.minimum(within_sums + 2 * between_variance[active_columns], pair_sums)
        if not (is_positive := pair_sums > 0).all():
            pair_sums = pair_sums[is_positive]
            active_columns = active_columns[is_positive]
            deviations = deviations[:, :, is_positive]
        if len(active_columns) == 0:
            break
        asymptotic_variance[active_columns] += 2 * pair_sums
    total_batch_count = chain_count * fractional_batch_count
    return np.sqrt(np.maximum(asymptotic_variance, variance / 2) / total_batch_count)


def compute_split_rhat(batch_means: FloatArray) -> FloatArray:
    """Compare the half-chains' inclusion probabilities p with the indicator's variance p(1 - p)."""
    half_length = batch_means.shape[1] // 2
    half_means = np.concatenate(
        [batch_means[:, :half_length].mean(axis=1), batch_means[:, -half_length:].mean(axis=1)]
    )
    within_variance = np.maximum((half_means * (1 - half_means)).mean(axis=0), 1e-12)
    return np.sqrt(1 + half_means.var(axis=0, ddof=1) / within_variance)


def estimate_log_normalizing_constant(
    log_posteriors: FloatArray, visit_counts: FloatArray, draw_counts: FloatArray
) -> float:
    """Estimate the log normalizing constant from the top models, by capture-recapture.

    `visit_counts` has one column for the even rounds and one for the odd rounds, whose lengths are
    `draw_counts`. A model is listed only if it was visited, which biases its own count upward. The
    models captured in one half are therefore compared with their visit counts in the other.
    """
    max_log_posterior = log_posteriors.max()
    weights = np.exp(log_posteriors - max_log_posterior)
    if draw_counts.min() < 0.2 * draw_counts.max():  # stopped during the first two rounds
        visited_fraction = visit_counts.sum() / draw_counts.sum()
        return float(max_log_posterior + np.log(weights.sum() / visited_fraction))
    is_visited = visit_counts > 0
    recapture_count = max(visit_counts[is_visited.all(axis=1)].sum(), 1)
    total_weight = weights @ is_visited @ draw_counts[::-1] / recapture_count
    return float(max_log_posterior + np.log(max(total_weight, weights.sum())))


def compute_correlation(first: FloatArray, second: FloatArray) -> float:
    """Return Pearson's correlation, or NaN if either array is constant."""
    first, second = first - first.mean(), second - second.mean()
    scale = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / scale) if scale > 0 else np.nan
