"""A prior on the coefficients combined with a non-Gaussian likelihood."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from bmakit import _core
from bmakit._arrays import IndexArray, PickleFieldsMixin
from bmakit._data.design import Design
from bmakit._data.table import EncodedData
from bmakit._errors import InputError
from bmakit._execution.worker_pool import WorkerPool
from bmakit._glm.likelihood import Likelihood, build_likelihood, read_outcomes
from bmakit.families._base import NonGaussianFamily
from bmakit.priors import Prior
from bmakit.priors._base import RidgeSettings

# A logistic fit of ten columns.
_NANOSECONDS_PER_ROW, _NANOSECONDS_PER_FIT = 12, 2000
_SCALE_MIXTURE_COST = 12


@dataclass(frozen=True, eq=False)
class FamilyCapabilities(Prior):
    """What the model space and the searches need to know before the rows are processed."""

    base: Prior
    family: NonGaussianFamily
    row_count: int

    def __repr__(self) -> str:
        return repr(self.base)

    @property
    def has_shrinkage_factor(self) -> bool:  # type: ignore[override]
        return self.base.has_shrinkage_factor

    @property
    def can_shrink_to_zero(self) -> bool:  # type: ignore[override]
        return self.base.can_shrink_to_zero

    @property
    def allows_singular_models(self) -> bool:
        return self.base.allows_singular_models

    @property
    def has_per_model_evidence(self) -> bool:
        return True

    @property
    def nanoseconds_per_model(self) -> float:
        settings = self.base.build_family_settings(max(self.row_count, 3), 1)
        is_scale_mixture = isinstance(settings, RidgeSettings) and settings.inverse_df > 0
        cost = self.family.relative_cost * (_SCALE_MIXTURE_COST if is_scale_mixture else 1)
        return cost * (_NANOSECONDS_PER_FIT + _NANOSECONDS_PER_ROW * self.row_count)

    def get_max_column_count(self, row_count: int, column_count: int) -> int:
        max_count = self.base.get_max_column_count(row_count, column_count)
        # With more columns a continuous response is fitted exactly, and has no dispersion.
        return max_count if self.family.has_frequency_weights else min(max_count, row_count - 2)

    def build_core_prior(self, design: Design, candidate_count: int) -> _core.Prior:
        raise TypeError("FamilyCapabilities has no rows; use FamilyPrior.")


@dataclass(frozen=True, eq=False, repr=False)
class FamilyPrior(PickleFieldsMixin, FamilyCapabilities):
    """The design that goes with it is the surrogate, which only proposes and screens models."""

    likelihood: Likelihood
    candidate_count: int
    surrogate_ridge: float
    surrogate_degrees_of_freedom: float
    is_diluted: bool

    @cached_property
    def evidence(self) -> _core.FamilyEvidence:
        return build_evidence(self.likelihood, self.base, self.candidate_count)

    @property
    def log_bayes_factor_offset(self) -> float:
        return self.evidence.log_bayes_factor_offset

    def select_columns(self, columns: IndexArray) -> FamilyPrior:
        return replace(self, likelihood=self.likelihood.select_columns(columns))

    def get_unweighted_design(self, design: Design) -> Design:
        return self.likelihood.build_unweighted_design(design.names) if self.is_diluted else design

    def build_core_prior(self, design: Design, candidate_count: int) -> _core.Prior:
        return _core.SurrogatePrior(
            self.evidence,
            design.response_norm**2,
            self.surrogate_ridge,
            self.surrogate_degrees_of_freedom,
            self.get_unweighted_design(design).core if self.is_diluted else None,  # type: ignore[arg-type]
        )


def build_evidence(
    likelihood: Likelihood, prior: Prior, candidate_count: int
) -> _core.FamilyEvidence:
    """`prior` must have passed `require_compatible`."""
    settings = prior.build_family_settings(likelihood.observation_count, candidate_count)
    if isinstance(settings, RidgeSettings):
        return build_ridge_evidence(likelihood, settings)
    assert settings is not None
    precision_prior = likelihood.family.build_precision_prior(likelihood.outcomes, None)
    return _core.create_wald_evidence(
        likelihood.core, _core.PrecisionPrior(*precision_prior), settings
    )


def build_ridge_evidence(likelihood: Likelihood, settings: RidgeSettings) -> _core.FamilyEvidence:
    precision_prior = likelihood.family.build_precision_prior(
        likelihood.outcomes, (settings.a0, settings.b0)
    )
    return _core.create_ridge_evidence(
        likelihood.core,
        _core.PrecisionPrior(*precision_prior),
        settings.omega**2,
        settings.inverse_df,
    )


def compute_full_log_bayes_factor(
    table: EncodedData, family: NonGaussianFamily, prior: Prior, worker_pool: WorkerPool
) -> float:
    """Of the model with every column."""
    model = list(range(len(table.names)))
    capabilities = FamilyCapabilities(prior, family, table.row_count)
    outcomes, value = read_outcomes(table, family), -math.inf
    observation_count = round(outcomes.weights @ outcomes.trials)
    if len(model) <= capabilities.get_max_column_count(observation_count, len(model)):
        likelihood, _ = build_likelihood(table, family, outcomes, prior, worker_pool)
        evidence = build_evidence(likelihood, prior, len(model))
        value = evidence.create_evaluator().compute_log_bayes_factor(model)
        value += evidence.log_bayes_factor_offset
    if value == -math.inf:
        raise InputError(
            f"The {len(model):,} columns of X are too many, are linearly dependent or separate the "
            f"response, which family={family!r} with prior={prior!r} does not allow."
        )
    return value
