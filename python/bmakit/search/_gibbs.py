"""Gibbs samplers whose state includes the coefficients."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bmakit import _core
from bmakit._errors import InputError, require_number
from bmakit._model.moments import compute_moments_given_inclusion
from bmakit._model.space import ModelSpace
from bmakit.priors import Prior
from bmakit.search._adaptive import Adaptive
from bmakit.search._chain_config import ChainConfig
from bmakit.search._context import SearchContext
from bmakit.search._fixed_length import run_fixed_length
from bmakit.search._mc3 import FixedLengthSearch
from bmakit.search._results import SearchResult


class _GibbsSettings(NamedTuple):
    spike_variance_ratio: float  # relative to the slab's variance
    pseudo_prior_means: list[float]
    pseudo_prior_sds: list[float]


@dataclass(frozen=True)
class _GibbsSearch(FixedLengthSearch):
    draws: int = 20_000
    burn: int | None = None
    chains: int = 4
    keep: int = 1000
    requires_slab = True

    def validate(self, prior: Prior, model_space: ModelSpace) -> None:
        name = type(self).__name__
        if not prior.has_slab:
            raise InputError(
                f"{name} requires coefficients that are independent given their scale; under "
                f"{prior!r} they are not. Use NonConjugateNormal, NonConjugateCauchy, StudentT or "
                "ConjugateRidge."
            )
        if prior.has_per_model_evidence:
            raise InputError(
                f"{name} samples the coefficients, so it has no evidence to approximate. "
                "Use evidence='exact'."
            )

    def run(self, context: SearchContext) -> SearchResult:
        term_count = context.spec.model_space.free_term_count
        draw_count, burn_count = self.draws * term_count, (self.burn or 0) * term_count

        def create_config() -> ChainConfig:
            settings = self._create_settings(context)
            return ChainConfig(self.chains, self.keep, draw_count, in_order=True, gibbs=settings)

        return run_fixed_length(context, create_config, draw_count, burn_count)

    def _create_settings(self, context: SearchContext) -> _GibbsSettings:
        return _GibbsSettings(0, [], [])


@dataclass(frozen=True)
class KuoMallick(_GibbsSearch):
    """Kuo and Mallick (1998): an excluded coefficient is drawn from its prior. A draw is a sweep."""


@dataclass(frozen=True)
class GVS(_GibbsSearch):
    """Gibbs variable selection (Dellaportas, Forster and Ntzoufras 2002). A draw is a sweep.

    An excluded coefficient has a normal pseudo-prior, with its moments given inclusion in a pilot
    run.
    """

    def _create_settings(self, context: SearchContext) -> _GibbsSettings:
        design = context.spec.design
        moments = Adaptive(0.05, keep=1).run(context.create_pilot_context(1)).moments
        columns = slice(design.column_count)
        pip = moments.inclusion[columns]
        means, variances = compute_moments_given_inclusion(
            pip, moments.mean[columns], moments.variance[columns]
        )
        means[pip <= 1e-100] = variances[pip <= 1e-100] = 0
        default_variances = max(moments.variance_factor, _core.MIN_RSS) / design.norms**2
        sds = np.sqrt(np.where(variances > 0, variances, default_variances))
        return _GibbsSettings(0, means.tolist(), sds.tolist())


@dataclass(frozen=True)
class SSVS(_GibbsSearch):
    """Stochastic search variable selection (George and McCulloch 1993). A draw is a sweep.

    An excluded coefficient is not zero, but has the prior's SD divided by `ratio`. The model
    probabilities therefore differ from those of the other searches, and converge to them as
    `ratio` grows.
    """

    ratio: float = 30

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("ratio", self.ratio, 1, 1e6)

    def run(self, context: SearchContext) -> SearchResult:
        result = super().run(context)
        note = (
            "SSVS computes model probabilities with a narrow normal spike instead of a point mass "
            "at zero. Estimates and predictions set excluded coefficients to zero."
        )
        return replace(result, notes=(*result.notes, note))

    def _create_settings(self, context: SearchContext) -> _GibbsSettings:
        return _GibbsSettings(float(self.ratio) ** -2, [], [])
