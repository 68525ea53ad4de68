"""Finds z scores whose signs are reversed relative to the correlation matrix.

A reversed sign is equivalent to large effects that cancel, on a column and its neighbours. The two
explanations are compared by their marginal likelihoods in the column's neighbourhood.
"""

import math

import numpy as np

from bmakit._arrays import BoolArray, FloatArray, IndexArray
from bmakit._summary_statistics.correlation_matrix import CorrelationMatrix
from bmakit._summary_statistics.regression import Contrasts

_MAX_ROUND_COUNT = 20
_MAX_LEAD_COUNT = 10
MIN_NUGGET = 0.003
_MIN_LOG_RATIO = 4  # of the likelihood without effects, for a column to be tested


class SignTest:
    """`nugget` is a variance that is added to each z score, for the error of the matrix."""

    def __init__(
        self, matrix: CorrelationMatrix, z: FloatArray, nugget: float, lead_columns: list[int]
    ) -> None:
        self._matrix, self._z, self._nugget = matrix, z.copy(), max(nugget, MIN_NUGGET)
        self._lead_columns = lead_columns[:_MAX_LEAD_COUNT]
        # An effect may be several times the largest marginal one.
        self._effect_variance = (3 * max(np.abs(z).max(), 3)) ** 2
        self._effect_cost = math.log(max(len(z), 100)) + math.log(self._effect_variance) / 2

    def find_reversed_columns(
        self, contrasts: Contrasts, min_z: float, is_strict: bool
    ) -> tuple[BoolArray, list[int]]:
        """Return which to reverse, and the others for which a reversal is as plausible as not.

        If `is_strict`, a reversal must explain more than one ordinary effect would.
        """
        suspect_threshold = self._effect_cost - 2
        threshold = suspect_threshold + 4 * is_strict
        z = self._z
        variances = np.maximum(contrasts.variances, 0) + self._nugget * contrasts.squared_norms
        is_reversed = np.zeros(len(z), bool)
        rejected: dict[int, float] = {}
        for _ in range(_MAX_ROUND_COUNT):
            residuals = contrasts.apply(z)
            log_ratios = (residuals**2 - (residuals - 2 * z) ** 2) / (2 * variances)
            candidates = np.flatnonzero((log_ratios > _MIN_LOG_RATIO) & (np.abs(z) >= min_z))
            is_changed, is_unsettled = np.zeros((2, len(z)), bool)
            for column in candidates[np.argsort(-log_ratios[candidates], kind="stable")].tolist():
                if column in rejected:
                    continue
                # A stronger candidate may be the cause of this residual, so it is settled first.
                if is_unsettled[contrasts.columns[column]].any():
                    is_unsettled[column] = True
                elif (log_odds := self._compute_log_odds(column)) > threshold:
                    z[column] *= -1
                    is_changed[column] = is_unsettled[column] = True
                else:
                    rejected[column] = log_odds
            if not is_changed.any():
                break
            is_reversed ^= is_changed
            is_stale = is_changed[contrasts.columns].any(axis=1)
            rejected = {column: odds for column, odds in rejected.items() if not is_stale[column]}
        return is_reversed, [j for j in sorted(rejected) if rejected[j] > suspect_threshold]

    def _compute_log_odds(self, column: int) -> float:
        neighbours = self._matrix.neighbours[column]
        columns: IndexArray = np.union1d(neighbours[neighbours >= 0], [column, *self._lead_columns])
        eigenvalues, eigenvectors = np.linalg.eigh(self._matrix.get_submatrices(columns))
        eigenvalues = np.maximum(eigenvalues, 0)
        # The nugget is noise: an effect moves z only by the matrix itself.
        variances = eigenvalues + self._nugget
        design = (eigenvalues / np.sqrt(variances))[:, None] * eigenvectors.T
        z = self._z[columns]
        original, reversed_ = (
            self._compute_log_likelihood(design, values @ eigenvectors / np.sqrt(variances))
            for values in (z, np.where(columns == column, -z, z))
        )
        return reversed_ - original

    def _compute_log_likelihood(self, design: FloatArray, response: FloatArray) -> float:
        """With the prior, for the best model on a path of backward elimination."""
        precision = design.T @ design + np.eye(len(design)) / self._effect_variance
        inverse, products = np.linalg.inv(precision), response @ design
        coefficients = inverse @ products
        score = (coefficients @ products - np.linalg.slogdet(precision)[1]) / 2
        score -= len(design) * self._effect_cost
        best_score, is_removed = score, np.zeros(len(design), bool)
        for _ in range(len(design)):
            variances = np.where(is_removed, 1, inverse.diagonal())
            losses = np.where(is_removed, np.inf, coefficients**2 / variances + np.log(variances))
            index = losses.argmin()
            score += self._effect_cost - losses[index] / 2
            best_score, is_removed[index] = max(best_score, score), True
            multipliers = inverse[index] / variances[index]
            coefficients = coefficients - multipliers * coefficients[index]
            inverse = inverse - multipliers[:, None] * inverse[index]
        return float(best_score - response @ response / 2)
