"""The g prior, its mixtures, and the information criteria that approximate evidence."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, get_args

import numpy as np

from bmakit import _core
from bmakit._arrays import BoolArray
from bmakit._data.collinearity import AliasedColumns, find_singular_columns
from bmakit._data.design import Design
from bmakit._errors import (
    InputError,
    format_list,
    require_choice,
    require_count,
    require_number,
)
from bmakit.priors._base import Evidence, Prior


@dataclass(frozen=True)
class ProblemDimensions:
    """The dimensions of the problem that a g prior may depend on."""

    row_count: int
    candidate_count: int | None
    max_size: int = 0  # the largest model to tabulate
    full_model: tuple[int, float] | None = None  # its size and 1 - R²


def require_nonsingular(design: Design, model: list[int], prior: Prior) -> _core.ModelFit:
    prefix = f"{prior!r} needs the model with all {len(model):,} columns, which"
    if len(model) > design.row_count - 2:
        raise InputError(f"{prefix} takes {len(model) + 2:,} rows; there are {design.row_count:,}.")
    fit = design.fit_least_squares(model)
    singular_names = design.names[model][find_singular_columns(design, model, fit)]
    if len(singular_names):
        raise InputError(f"{prefix} is singular. Drop one of {format_list(singular_names)}.")
    return fit


class GFamily(Prior):
    """Priors under which a model's evidence depends only on its size and R².

    The core floors 1 - R² at `MIN_RSS`. Where g adapts to the data, each column beyond a minimal exact
    model then has posterior odds of about 1e-12, which is the limit as the residuals tend to zero.
    """

    allows_singular_models = False
    has_shrinkage_factor = True

    def log_bayes_factor(self, n: int, k: int, unexplained: float) -> float:
        """Against the null model, for `n` rows, `k` columns and 1 - R² = `unexplained`."""
        n = require_count("n", n, 3)
        k = require_count("k", k, 1, n - 2)
        require_number("unexplained", unexplained, _core.MIN_RSS / 10, math.nextafter(1, 2))
        return float(
            self.build_g_prior(ProblemDimensions(n, None)).log_bayes_factor_at(k, unexplained)
        )

    @property
    def nanoseconds_per_model(self) -> float:
        return 5

    def get_max_column_count(self, row_count: int, column_count: int) -> int:
        return min(column_count, row_count - 2)

    def find_infinite_variances(
        self, row_count: int, aliased: AliasedColumns
    ) -> tuple[BoolArray, str] | None:
        if row_count > 3 or self.reports_standard_errors:
            return None
        reason = "with three rows, the coefficients are Student t with 2 degrees of freedom"
        return np.ones_like(aliased.is_aliased), reason

    def build_core_prior(self, design: Design, candidate_count: int) -> _core.GPrior:
        return self.build_g_prior(
            ProblemDimensions(
                design.row_count,
                candidate_count,
                self.get_max_column_count(design.row_count, design.column_count),
            )
        )

    def compute_exact_fit_log_bf(self, design: Design, candidate_count: int, size: int) -> float:
        core_prior = self.build_core_prior(design, candidate_count)
        return float(core_prior.log_bayes_factor_at(size, _core.MIN_RSS))

    @abstractmethod
    def build_g_prior(self, dimensions: ProblemDimensions) -> _core.GPrior: ...


class _FixedShrinkage(GFamily):
    @property
    def nanoseconds_per_model(self) -> float:
        return 2.5


# The capitalised spellings are those of the R package BMS.
type GRule = Literal["unit", "ric", "benchmark", "UIP", "RIC", "BRIC", "HQ"]


@dataclass(frozen=True)
class G(_FixedShrinkage):
    """Zellner's g prior.

    `g` is a number, "unit" or "UIP" (n), "ric" or "RIC" (K²), "benchmark" or "BRIC" (the larger of
    n and K²), or "HQ" (Hannan-Quinn, (log n)³).
    """

    g: float | GRule = "benchmark"

    def __post_init__(self) -> None:
        if isinstance(self.g, str):
            require_choice("g, unless a number,", self.g, *get_args(GRule.__value__))
        else:
            require_number("g", self.g, 0, 1e100)

    def build_family_settings(
        self, observation_count: float, candidate_count: int
    ) -> _core.WaldSettings:
        g = self._compute_g(observation_count, candidate_count)
        return _core.WaldSettings(_core.WaldKind.FIXED_G, g)

    def build_g_prior(self, dimensions: ProblemDimensions) -> _core.GPrior:
        g = self._compute_g(dimensions.row_count, dimensions.candidate_count)
        return _core.create_fixed_g(dimensions.row_count, g)

    def _compute_g(self, row_count: float, candidate_count: int | None) -> float:
        if not isinstance(self.g, str):
            return self.g
        if self.g in ("unit", "UIP"):
            return row_count
        if self.g == "HQ":
            return math.log(row_count) ** 3
        if candidate_count is None:
            raise InputError(
                f"{self!r} depends on the number of candidate columns K, which is not known here. "
                "Give g as a number, or use G('unit')."
            )
        min_g = row_count if self.g in ("benchmark", "BRIC") else 0
        return max(min_g, candidate_count**2)


@dataclass(frozen=True)
class _InformationCriterion(_FixedShrinkage):
    # False only in fits saved in format 1, whose t distributions have n - 1 degrees of freedom.
    uses_residual_df: bool = field(default=True, init=False, repr=False, compare=False)
    reports_standard_errors = True

    @property
    def allows_exact_fit(self) -> bool:
        return False


@dataclass(frozen=True)
class AIC(_InformationCriterion):
    """Weights exp(-AIC / 2), with the estimates and t distributions of least squares."""

    def build_family_settings(
        self, observation_count: float, candidate_count: int
    ) -> _core.WaldSettings:
        return _core.WaldSettings(_core.WaldKind.CRITERION, 1)

    def build_g_prior(self, dimensions: ProblemDimensions) -> _core.GPrior:
        return _core.create_information_criterion(dimensions.row_count, 1, self.uses_residual_df)


@dataclass(frozen=True)
class BIC(_InformationCriterion):
    """Weights exp(-BIC / 2), with the estimates and t distributions of least squares."""

    def build_family_settings(
        self, observation_count: float, candidate_count: int
    ) -> _core.WaldSettings:
        return _core.WaldSettings(_core.WaldKind.CRITERION, math.log(observation_count) / 2)

    def build_g_prior(self, dimensions: ProblemDimensions) -> _core.GPrior:
        return _core.create_information_criterion(
            dimensions.row_count, math.log(dimensions.row_count) / 2, self.uses_residual_df
        )


@dataclass(frozen=True)
class EmpiricalBayes(GFamily):
    """The g that maximises each model's evidence ("local"), or their weighted sum ("global")."""

    scope: Literal["local", "global"] = "local"
    can_shrink_to_zero = True

    def __post_init__(self) -> None:
        require_choice("scope", self.scope, "local", "global")

    @property
    def allows_exact_fit(self) -> bool:
        return self.scope == "local"

    @property
    def requires_global_g(self) -> bool:
        return self.scope == "global"

    @property
    def nanoseconds_per_model(self) -> float:
        return 20 if self.scope == "global" else 5

    def build_family_settings(
        self, observation_count: float, candidate_count: int
    ) -> _core.WaldSettings:
        return _core.WaldSettings(_core.WaldKind.LOCAL_EMPIRICAL_BAYES)

    def build_g_prior(self, dimensions: ProblemDimensions) -> _core.GPrior:
        # For one model against the null the two agree, and the global search starts from the local.
        return _core.create_local_empirical_bayes(dimensions.row_count)


@dataclass(frozen=True)
class _HyperG(GFamily):
    a: float = 3
    evidence: Evidence = "exact"
    _hyperprior: ClassVar[_core.Hyperprior]

    def __post_init__(self) -> None:
        require_number("a", self.a, 2, 1e4)
        require_choice("evidence", self.evidence, "exact", "laplace")

    @property
    def _settings(self) -> _core.MixtureSettings:
        return _core.MixtureSettings(self._hyperprior, self.a, self.evidence == "laplace")

    def build_family_settings(
        self, observation_count: float, candidate_count: int
    ) -> _core.WaldSettings:
        return _core.WaldSettings(_core.WaldKind.MIXTURE, observation_count, self._settings)

    def build_g_prior(self, dimensions: ProblemDimensions) -> _core.GPrior:
        return _core.GMixture(dimensions.row_count, dimensions.max_size, self._settings)


@dataclass(frozen=True)
class HyperG(_HyperG):
    """g has density (a - 2)/2 · (1 + g)^(-a/2) (Liang et al. 2008)."""

    _hyperprior = _core.Hyperprior.HYPER_G


@dataclass(frozen=True)
class HyperGN(_HyperG):
    """g has density (a - 2)/(2n) · (1 + g/n)^(-a/2) (Liang et al. 2008)."""

    _hyperprior = _core.Hyperprior.HYPER_G_N


@dataclass(frozen=True)
class ZellnerSiow(GFamily):
    """g ~ InvGamma(1/2, n/2). Models are compared with the null model, or with the full one."""

    evidence: Evidence = "exact"
    base: Literal["null", "full"] = "null"

    def __post_init__(self) -> None:
        require_choice("evidence", self.evidence, "exact", "laplace")
        require_choice("base", self.base, "null", "full")

    @property
    def allows_exact_fit(self) -> bool:
        return self.base == "null"

    def bind_design(self, design: Design) -> Prior:
        if self.base == "null":
            return self
        return FullModelReference(
            self,
            design.column_count,
            require_nonsingular(design, list(range(design.column_count)), self).rss,
        )

    @property
    def _settings(self) -> _core.MixtureSettings:
        return _core.MixtureSettings(
            _core.Hyperprior.ZELLNER_SIOW, use_laplace=self.evidence == "laplace"
        )

    def build_family_settings(
        self, observation_count: float, candidate_count: int
    ) -> _core.WaldSettings | None:
        if self.base == "full":
            return None
        return _core.WaldSettings(_core.WaldKind.MIXTURE, observation_count, self._settings)

    def build_g_prior(self, dimensions: ProblemDimensions) -> _core.GPrior:
        # Without `full_model`, the model is its own full model, and the two bases agree.
        if self.base == "full" and dimensions.full_model:
            return _core.FullBasedMixture(
                dimensions.row_count, *dimensions.full_model, self._settings
            )
        return _core.GMixture(dimensions.row_count, dimensions.max_size, self._settings)


@dataclass(frozen=True)
class Robust(GFamily):
    """g has density √c/2 · (1 + g)^(-3/2) above c - 1, c = (n + 1)/(k + 1) (Bayarri et al. 2012)."""

    @property
    def _settings(self) -> _core.MixtureSettings:
        return _core.MixtureSettings(_core.Hyperprior.ROBUST)

    def build_family_settings(
        self, observation_count: float, candidate_count: int
    ) -> _core.WaldSettings:
        return _core.WaldSettings(_core.WaldKind.MIXTURE, observation_count, self._settings)

    def build_g_prior(self, dimensions: ProblemDimensions) -> _core.GPrior:
        return _core.GMixture(dimensions.row_count, dimensions.max_size, self._settings)


@dataclass(frozen=True)
class FullModelReference(GFamily):
    prior: ZellnerSiow
    size: int
    relative_rss: float

    def build_g_prior(self, dimensions: ProblemDimensions) -> _core.GPrior:
        return self.prior.build_g_prior(
            replace(dimensions, full_model=(self.size, self.relative_rss))
        )


@dataclass(frozen=True)
class EstimatedG(_FixedShrinkage):
    """A g that may be zero. `with_gradient` adds the statistic that global empirical Bayes uses."""

    g: float
    with_gradient: bool = False
    can_shrink_to_zero = True

    def build_family_settings(
        self, observation_count: float, candidate_count: int
    ) -> _core.WaldSettings:
        return _core.WaldSettings(_core.WaldKind.FIXED_G, self.g)

    def build_g_prior(self, dimensions: ProblemDimensions) -> _core.GPrior:
        create_prior = _core.FixedGWithGradient if self.with_gradient else _core.create_fixed_g
        return create_prior(dimensions.row_count, self.g)
