"""Priors that shrink every coefficient on the same scale."""

import math
from abc import abstractmethod
from dataclasses import dataclass

from bmakit import _core
from bmakit._arrays import BoolArray
from bmakit._data.collinearity import AliasedColumns
from bmakit._data.design import Design
from bmakit._errors import (
    require_choice,
    require_flag,
    require_number,
)
from bmakit.priors._base import Evidence, Prior, RidgeSettings


class _Ridge(Prior):
    a0: float
    b0: float
    standardize: bool
    has_slab = True
    allows_singular_models = True

    def __post_init__(self) -> None:
        require_number("a0", self.a0, 0, 1e10)
        require_number("b0", self.b0, 1e-60, 1e60)
        require_flag("standardize", self.standardize)

    @property
    def is_standardized(self) -> bool:
        return bool(self.standardize)

    def _compute_squared_units(self, design: Design) -> tuple[float, float]:
        """Return the squared working units of a column and of y, in the prior's units."""
        if self.standardize:
            return design.row_count - 1, design.row_count - 1
        return 1, design.response_norm**2


@dataclass(frozen=True)
class ConjugateRidge(_Ridge):
    """Coefficients N(0, σ² / precision), σ² ~ InvGamma(a0, b0): the thesis's eq. 1.10 and 1.12."""

    precision: float = 1
    a0: float = 0.01
    b0: float = 0.001
    standardize: bool = True

    def __post_init__(self) -> None:
        require_number("precision", self.precision, 1e-60, 1e60)
        super().__post_init__()

    @property
    def nanoseconds_per_model(self) -> float:
        return 3.5

    def build_core_prior(self, design: Design, candidate_count: int) -> _core.Prior:
        column_unit, response_unit = self._compute_squared_units(design)
        degrees_of_freedom = design.row_count - 1 + 2 * self.a0
        return _core.ConjugateRidge(
            degrees_of_freedom, 2 * self.b0 / response_unit, self.precision / column_unit
        )


@dataclass(frozen=True)
class NonConjugatePrior(_Ridge):
    omega: float = 0.5
    a0: float = 0.01
    b0: float = 0.001
    standardize: bool = True
    evidence: Evidence = "exact"
    supports_deep_pruning = False

    def __post_init__(self) -> None:
        require_number("omega", self.omega, 1e-30, 1e30)
        require_choice("evidence", self.evidence, "exact", "laplace")
        super().__post_init__()

    @property
    @abstractmethod
    def _df(self) -> float: ...

    @property
    def has_per_model_evidence(self) -> bool:
        return self.evidence == "laplace"

    @property
    def nanoseconds_per_model(self) -> float:
        return 2000 if self.has_per_model_evidence else 150

    def find_infinite_variances(
        self, row_count: int, aliased: AliasedColumns
    ) -> tuple[BoolArray, str] | None:
        # Unidentified directions are t with df + rank degrees of freedom, so only rank one fails.
        if self._df > 1 or not aliased.is_aliased.any():
            return None
        return (
            aliased.is_aliased,
            "the coefficients of duplicate columns are not identified, and the prior has no variance",
        )

    def build_family_settings(
        self, observation_count: float, candidate_count: int
    ) -> RidgeSettings:
        return RidgeSettings(self.omega, 1 / self._df, self.a0, self.b0)

    def get_core_settings(self, design: Design) -> tuple[float, float, float, float]:
        """Return n - 1 + a0, 1 / df, and omega² and b0 in working units."""
        column_unit, response_unit = self._compute_squared_units(design)
        return (
            design.row_count - 1 + self.a0,
            1 / self._df,
            self.omega**2 * column_unit / response_unit,
            self.b0 / response_unit,
        )

    def build_core_prior(self, design: Design, candidate_count: int) -> _core.Prior:
        core_class = _core.LaplaceRidge if self.has_per_model_evidence else _core.StudentRidge
        return core_class(design.core, _core.StudentSettings(*self.get_core_settings(design)))


@dataclass(frozen=True)
class NonConjugateNormal(NonConjugatePrior):
    """Coefficients N(0, omega²), independent of σ² ~ InvGamma(a0/2, b0/2)."""

    _df = math.inf


@dataclass(frozen=True)
class NonConjugateCauchy(NonConjugatePrior):
    """Multivariate Cauchy coefficients of scale omega, independent of σ² ~ InvGamma(a0/2, b0/2)."""

    _df = 1


@dataclass(frozen=True)
class _DegreesOfFreedom:
    df: float


@dataclass(frozen=True)
class StudentT(NonConjugatePrior, _DegreesOfFreedom):
    """Multivariate t coefficients of scale omega, independent of σ² ~ InvGamma(a0/2, b0/2)."""

    def __post_init__(self) -> None:
        if self.df != math.inf:
            require_number("df", self.df, 0.2)
        super().__post_init__()

    @property
    def _df(self) -> float:
        return self.df
