"""Builds the weighted least-squares problem that approximates the likelihood near a good model."""

import math
from dataclasses import replace

import numpy as np

from bmakit import _core
from bmakit._data.column_statistics import compute_column_statistics
from bmakit._data.design import Design, build_design
from bmakit._data.table import EncodedData
from bmakit._execution.worker_pool import WorkerPool
from bmakit._glm.family_prior import FamilyPrior, build_ridge_evidence
from bmakit._glm.likelihood import Likelihood
from bmakit._model.space import ModelSpace
from bmakit.priors import Prior
from bmakit.priors._base import RidgeSettings

_MAX_PASS_COUNT = 20
_MAX_REJECTION_COUNT = 8  # consecutive ones, in a pass
_MAX_FULL_COLUMN_COUNT = 200
_MAX_REFERENCE_SIZE = 300
_MIN_RELATIVE_WEIGHT = 1e-8


def build_surrogate(
    table: EncodedData,
    likelihood: Likelihood,
    prior: Prior,
    model_space: ModelSpace,
    candidate_count: int,
    worker_pool: WorkerPool,
) -> tuple[Design, FamilyPrior]:
    family = likelihood.family
    settings = prior.build_family_settings(likelihood.observation_count, candidate_count)
    # The reference fit is under a normal prior, so that it exists under separation.
    normal = RidgeSettings(2 * family.default_omega, 0, 0.01, 0.001)
    if isinstance(settings, RidgeSettings):
        omega = max(settings.omega, normal.omega) if settings.inverse_df else settings.omega
        normal = replace(settings, omega=omega, inverse_df=0)
    search = _ReferenceSearch(table, likelihood, normal, worker_pool)
    fit = search.find_reference(
        model_space.terms.get_columns(model_space.constraints.minimal_model)
    )

    design, units = build_design(search.build_working_table(fit), worker_pool)
    factors = units.centered_norms / likelihood.scales
    design = replace(
        design,
        column_scales=design.column_scales * factors,
        norms=design.norms * factors,
        response_cross_products=design.response_cross_products * factors,
    )
    ridge = 0.0
    if isinstance(settings, RidgeSettings):
        # The mean of the t prior's mixing precision, given the reference coefficients.
        coefficients = fit.mode[family.has_intercept : len(fit.mode) - family.has_precision]
        ridge = (1 + settings.inverse_df * len(coefficients)) / (
            settings.omega**2 + settings.inverse_df * coefficients @ coefficients
        )
    degrees_of_freedom = 0.0
    if not family.has_frequency_weights:
        degrees_of_freedom = float(np.sum(fit.scores**2 / fit.weights))
    return design, FamilyPrior(
        prior,
        family,
        table.row_count,
        likelihood,
        candidate_count,
        ridge,
        degrees_of_freedom,
        model_space.is_diluted,
    )


class _ReferenceSearch:
    """Forward selection of columns by exact evidence, in the order of their score statistics."""

    def __init__(
        self,
        table: EncodedData,
        likelihood: Likelihood,
        settings: RidgeSettings,
        worker_pool: WorkerPool,
    ) -> None:
        self._table, self._likelihood, self._worker_pool = table, likelihood, worker_pool
        self._column_count = len(likelihood.means)
        self._evidence = build_ridge_evidence(likelihood, settings)
        self._evaluator = self._evidence.create_evaluator()

    def find_reference(self, required: list[int]) -> _core.Linearization:
        model = max(required, self._select_from_full_model(required), key=self._compute_score)
        score = self._compute_score(model)
        max_size = min(_MAX_REFERENCE_SIZE, self._table.row_count // 3)
        for _ in range(_MAX_PASS_COUNT):
            size, rejection_count = len(model), 0
            for column in self._rank_columns(model):
                if rejection_count == _MAX_REJECTION_COUNT or len(model) >= max_size:
                    break
                rejection_count += 1
                if (new_score := self._compute_score([*model, column])) > score:
                    model, score, rejection_count = [*model, column], new_score, 0
            if len(model) == size:
                break
        return self._linearize(model)

    def build_working_table(self, fit: _core.Linearization, has_fit: bool = True) -> EncodedData:
        """The working response or, without `has_fit`, its residuals."""
        weights = np.maximum(fit.weights, _MIN_RELATIVE_WEIGHT * fit.weights.mean())
        response = has_fit * fit.predictors + fit.scores / weights
        if np.ptp(response) < 1e-9 * (1 + np.abs(response).max()):
            response = np.linspace(0, 1e-9, len(response))  # a design needs a response that varies
        return replace(
            self._table,
            values=self._likelihood.values,
            response=self._likelihood.restore_row_order(response),
            weights=self._likelihood.restore_row_order(weights),
        )

    def _linearize(self, model: list[int]) -> _core.Linearization:
        return self._worker_pool.call(
            lambda: _core.Linearization(self._evidence, self._evaluator, model), None
        )

    def _compute_score(self, model: list[int]) -> float:
        """Half the usual multiplicity penalty, since typical models are larger than the best."""
        size = min(len(model), self._column_count // 2)
        penalty = 0.5 * math.log(math.comb(self._column_count, size))
        return self._evaluator.compute_log_bayes_factor(model) - penalty

    def _select_from_full_model(self, required: list[int]) -> list[int]:
        """This finds columns that matter only together."""
        count = self._column_count
        if count > min(_MAX_FULL_COLUMN_COUNT, self._table.row_count // 3):
            return required
        fit, first = self._linearize(list(range(count))), self._likelihood.family.has_intercept
        squared_z = (fit.mode**2 / fit.variances)[first : first + count]
        return sorted({*required, *np.flatnonzero(squared_z > 4 + math.log(count)).tolist()})

    def _rank_columns(self, model: list[int]) -> list[int]:
        residuals = self.build_working_table(self._linearize(model), has_fit=False)
        correlation = compute_column_statistics(residuals, self._worker_pool).correlation
        order = np.argsort(-np.abs(correlation), kind="stable")
        return order[~np.isin(order, model)][: 2 * _MAX_REFERENCE_SIZE].tolist()
