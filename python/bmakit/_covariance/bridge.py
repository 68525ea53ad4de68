"""Estimates the ratios of the nodes' normalising constants from samples of their models.

This is multistate bridge sampling (Shirts and Chodera 2008). Where the nodes' posteriors do not
overlap it has no information, so separate estimates of the constants enter as a normal prior.
"""

from dataclasses import dataclass

import numpy as np

from bmakit._arrays import FloatArray, IndexArray
from bmakit._covariance.evidence import compute_log_sum


@dataclass(frozen=True)
class BridgeEstimate:
    log_constants: FloatArray  # by node
    covariance: FloatArray  # of their errors, apart from a common shift
    log_factors: FloatArray  # by draw; times the evidence at any position, its importance weight


def estimate_log_constants(
    log_evidence: FloatArray,
    nodes: IndexArray,
    replicate_groups: IndexArray,
    prior_means: FloatArray,
    prior_precisions: FloatArray,
) -> BridgeEstimate:
    """`log_evidence` has a row for each node, and a column for each draw; `nodes` drew them."""
    counts = np.bincount(nodes)
    log_ratios = log_evidence + (np.log(counts) - prior_means)[:, None]
    shifts = log_ratios.max(axis=0)
    log_ratios -= shifts

    def compute_objective(corrections: FloatArray) -> tuple[float, FloatArray]:
        log_sums = compute_log_sum(log_ratios - corrections[:, None], 0)
        return (
            log_sums.sum() + counts @ corrections + prior_precisions @ corrections**2 / 2,
            log_sums,
        )

    corrections = np.zeros(len(counts))
    objective, log_sums = compute_objective(corrections)
    for _ in range(200):
        shares = np.exp(log_ratios - corrections[:, None] - log_sums)
        totals = shares.sum(axis=1)
        hessian = np.diag(totals + prior_precisions) - shares @ shares.T
        step = np.linalg.solve(hessian, totals - counts - prior_precisions * corrections)
        if np.abs(step).max() < 1e-5:
            break
        while (trial := compute_objective(corrections + step))[0] > objective + 1e-9:
            step /= 2
        corrections += step
        objective, log_sums = trial

    node_means = np.array([shares[:, nodes == node].mean(axis=1) for node in range(len(counts))])
    scores = np.zeros((replicate_groups.max() + 1, len(counts)))
    np.add.at(scores, replicate_groups, shares.T - node_means[nodes])
    inverse = np.linalg.inv(hessian)
    covariance = inverse @ (scores.T @ scores + np.diag(prior_precisions)) @ inverse
    return BridgeEstimate(prior_means + corrections, covariance, -(log_sums + shifts))
