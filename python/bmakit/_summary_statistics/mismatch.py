"""Estimates how far a correlation matrix is from that of the z scores' sample, and allows for it.

The matrix of another sample has two kinds of error. It misstates how much of an effect reaches the
other columns, which inflates the variance of every conditional z score by a common factor; a
smaller effective row count undoes that. And it has near-dependencies that the sample lacks, which
shrinking its correlations removes. Marginal correlations with y keep their order.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from bmakit._arrays import FloatArray
from bmakit._summary_statistics.correlation_matrix import CorrelationMatrix
from bmakit._summary_statistics.regression import Contrasts, ForwardSelection

# A variance below this is the rounding error of single precision.
_ROUNDING_VARIANCE = 1e-5
_MIN_SHRINKAGE, _MAX_SHRINKAGE = 1e-4, 0.9
_MIN_QUANTILE_COUNT = 20
_MAX_LEAD_COUNT = 50
_MIN_LEAD_PIVOT = 0.1
_MIN_RSS = 0.1
_MIN_PANEL_ROW_COUNT = 200
_TAIL_PROBABILITY = 0.1
# Shrinkage s leaves the fraction s of an effect's chi-square unexplained in its near-duplicates.
_MAX_LEAKED_CHI_SQUARE = 8
_CLEAR_CHI_SQUARE = 30
_MIN_PANEL_INFLATION, _PANEL_SHRINKAGE = 1.5, 0.03
WEAK_COLUMN_SHRINKAGE = 0.2
_MIN_INCREASE_Z = 3


def select_lead_columns(
    matrix: CorrelationMatrix, correlations: FloatArray, row_count: int
) -> ForwardSelection:
    """Select the clear effects.

    A column is passed over if it is collinear with them, or if it would be stronger than the
    strongest marginal effect, as a column with a flipped sign often is.
    """
    selection = ForwardSelection(matrix, correlations)
    threshold, max_correlation = 2 * math.log(len(matrix)) + 6, np.abs(correlations).max()
    while len(selection.selected) < _MAX_LEAD_COUNT:
        gains = selection.compute_gains(_MIN_LEAD_PIVOT)
        gains[np.abs(selection.products) > 1.3 * max_correlation * selection.pivots] = 0
        gains[gains > selection.rss] = 0
        # The error of a small panel grows with the effects so far, and must not be selected.
        variance = selection.rss / row_count + (1 - selection.rss) / _MIN_PANEL_ROW_COUNT
        if gains.max() < threshold * variance:
            break
        selection.add_column(int(gains.argmax()))
    return selection


def _compute_chi_square_quantile(tail_probability: float) -> float:
    return NormalDist().inv_cdf(tail_probability / 2) ** 2


@dataclass(frozen=True)
class Adjustment:
    shrinkage: FloatArray  # entry (a, b) is multiplied by √((1 - shrinkage[a])(1 - shrinkage[b]))
    variance_inflation: float
    max_size: int

    def apply(
        self, matrix: CorrelationMatrix, correlations: FloatArray
    ) -> tuple[CorrelationMatrix, FloatArray]:
        common_factor = 1 - self.shrinkage.min()
        return matrix.rescale(np.sqrt(1 - self.shrinkage)), correlations * common_factor


class MismatchEstimator:
    """Compares each z score with its prediction from its neighbours and the lead columns."""

    def __init__(
        self,
        matrix: CorrelationMatrix,
        correlations: FloatArray,
        row_count: int,
        leads: ForwardSelection,
        marginal: MismatchEstimator | None = None,
    ) -> None:
        """`marginal` is the estimator without lead columns."""
        self._matrix, self._correlations, self.leads = matrix, correlations, leads
        self._row_count = row_count
        scale = math.sqrt(row_count / max(leads.rss, _MIN_RSS))
        self.z, residual_z = scale * correlations, scale * leads.products
        self.contrasts = contrasts = Contrasts.from_matrix(matrix, leads.factor)
        self._residuals = np.abs(contrasts.apply(residual_z))
        self._squared_norms = contrasts.squared_norms
        self.negative_variance = contrasts.negative_variance
        self._sensitivities = np.linalg.norm(contrasts.covariances, axis=1)  # to local effects
        # Many small effects add variance too. The residual z scores bound it, and so do the marginal
        # ones, which no error of the matrix reaches.
        quantile = _compute_chi_square_quantile(_TAIL_PROBABILITY)
        marginal_variance = np.quantile(self.z**2, 1 - _TAIL_PROBABILITY) / quantile
        self.effect_variance = float(
            max(min(np.mean(residual_z**2) - 1, 2 * marginal_variance - 2), 0)
        )
        noise = np.maximum(contrasts.variances, 0) + _ROUNDING_VARIANCE * self._squared_norms
        self.squared_errors: FloatArray = (self._residuals / scale) ** 2 / noise
        # With the sample's own matrix, allowing for the lead columns can only reduce the errors.
        self.misstates_leads = False
        if marginal is not None and leads.selected:
            errors = np.log1p(scale**2 * np.array([self.squared_errors, marginal.squared_errors]))
            # Next to a lead column, the marginal error is its effect.
            is_near = np.isin(contrasts.columns[:, :3], leads.selected).any(axis=1)
            increases = np.clip(errors[0] - errors[1], -2, 2)[~is_near]
            self.misstates_leads = bool(
                increases.sum() > _MIN_INCREASE_Z * np.linalg.norm(increases)
            )
        effects = self.effect_variance * self._sensitivities**2 * (not self.misstates_leads)
        # Tests use that bound. Estimates divide it by the LD score, which independent effects imply.
        local = matrix.get_entries(contrasts.columns[:, :1], contrasts.columns)
        ld_score = np.mean(np.sum(local**2 * (contrasts.weights != 0), axis=1))
        self._max_variances, self._variances = noise + effects, noise + effects / ld_score
        self._max_residual_z = np.abs(residual_z)[contrasts.columns].max(axis=1)

    @property
    def is_impossible(self) -> bool:
        """Whether no sample has these correlations, even to single precision."""
        return self.negative_variance > _ROUNDING_VARIANCE

    @property
    def is_improbable(self) -> bool:
        """Whether the residuals are too large for noise, and for effects of a plausible size."""
        max_effect = 3 * max(np.abs(self.z).max(), 3)
        excess = self._residuals - max_effect * self._sensitivities
        has_outlier = bool((excess > 5.5 * np.sqrt(self._max_variances)).any())
        return has_outlier or self.misstates_leads or self._is_overdispersed()

    def _is_overdispersed(self) -> bool:
        chi_squares = self._residuals**2 / self._max_variances
        expected_count = _TAIL_PROBABILITY * len(chi_squares)
        # Neighbouring residuals are correlated, so the margin is wider than a binomial one.
        margin = 6 * math.sqrt(expected_count) + 5
        return bool(
            np.sum(chi_squares > _compute_chi_square_quantile(_TAIL_PROBABILITY))
            > expected_count + margin
        )

    def estimate_dispersion(self, tail_probability: float) -> tuple[float, float]:
        """Return the variance inflation and the shrinkage that match the residuals' upper tail."""
        level, quantile = 1 - tail_probability, _compute_chi_square_quantile(tail_probability)
        squares, variances, norms = self._residuals**2, self._variances, self._squared_norms
        is_tight = variances < 0.01 * norms
        inflation, shrinkage = 1.0, max(1.2 * self.negative_variance, _MIN_SHRINKAGE)
        if (~is_tight).sum() >= _MIN_QUANTILE_COUNT:
            chi_squares = (squares / (variances + self.negative_variance * norms))[~is_tight]
            inflation = max(float(np.quantile(chi_squares, level)) / quantile, 1)
        if is_tight.sum() >= _MIN_QUANTILE_COUNT:
            needed = (squares / (inflation * quantile) - variances) / norms
            shrinkage = max(shrinkage, float(np.quantile(needed[is_tight], level)))
        return inflation, shrinkage

    def estimate_adjustment(self, has_common_error: bool) -> Adjustment:
        """Without `has_common_error`, only outlying columns are shrunk noticeably."""
        inflation, common = 1.0, _MIN_SHRINKAGE
        if has_common_error:
            inflation, common = self.estimate_dispersion(_TAIL_PROBABILITY)
        if inflation > _MIN_PANEL_INFLATION:
            # A panel also lacks rare haplotypes, and so has false dependencies among distant
            # columns, which no neighbourhood shows. Shrink as far as the leak safely allows.
            max_safe = inflation * _MAX_LEAKED_CHI_SQUARE / (2 * max((self.z**2).max(), 1))
            common = max(common, min(max_safe, _PANEL_SHRINKAGE))
        # A further effect is about as large as the z scores that the lead columns leave.
        excess = np.maximum(self._residuals - 2 * self._max_residual_z * self._sensitivities, 0)
        own = excess**2 / (6 * inflation) - self._variances
        # A flipped sign of a small z score can escape every neighbourhood, and yet contradict a
        # dependency among distant columns. Such columns leak little, so they are shrunk further.
        max_safe_own = _MAX_LEAKED_CHI_SQUARE / (2 * np.maximum(self.z**2, 1))
        own = np.maximum(own, np.minimum(max_safe_own, WEAK_COLUMN_SHRINKAGE))
        max_size = 10 + 2 * len(self.leads.selected)
        while True:
            shrinkage = np.minimum(np.maximum(own, common), _MAX_SHRINKAGE)
            leaked = (shrinkage * self.z**2).max() / _MAX_LEAKED_CHI_SQUARE
            adjustment = Adjustment(shrinkage, float(max(inflation, leaked)), max_size)
            if common >= _MAX_SHRINKAGE or self._is_definite(adjustment):
                break
            common *= 1.5
        # If the inflation hides even the strongest effect, models of one column lose nothing, and
        # their evidence does not depend on the matrix.
        max_chi_square = self._row_count * (self._correlations**2).max()
        if adjustment.variance_inflation > max(max_chi_square / _CLEAR_CHI_SQUARE, 2):
            return replace(adjustment, variance_inflation=1, max_size=1)
        return adjustment

    def _is_definite(self, adjustment: Adjustment) -> bool:
        """Whether every model on and next to the greedy path has positive residual variances.

        Shrinking a valid matrix by s leaves each of them above s.
        """
        selection = ForwardSelection(*adjustment.apply(self._matrix, self._correlations))
        min_variance = adjustment.shrinkage.min() / 2
        for _ in range(min(adjustment.max_size, len(self._matrix))):
            gains = selection.compute_gains(min_variance)
            if np.delete(selection.pivots, selection.selected).min() < min_variance:
                return False
            if gains.max() == 0:
                break
            selection.add_column(int(gains.argmax()))
            if selection.rss < min_variance:
                return False
        return True
