"""The interface of priors on the coefficients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from bmakit import _core
from bmakit._arrays import BoolArray, IndexArray
from bmakit._data.collinearity import AliasedColumns, require_inexact_fit
from bmakit._data.design import Design

type Evidence = Literal["exact", "laplace"]


@dataclass(frozen=True)
class RidgeSettings:
    """A multivariate t prior on the coefficients, and an inverse gamma prior on any dispersion."""

    omega: float
    inverse_df: float
    a0: float
    b0: float


class Prior(ABC):
    """A prior on the coefficients. Other code reads these capabilities, never its type."""

    # Whether an enumeration can prune subtrees of any size, or only small ones.
    supports_deep_pruning: ClassVar[bool] = True
    # Whether the coefficients are independent given one scalar, as the Gibbs samplers need.
    has_slab: ClassVar[bool] = False
    # Whether the posterior mean is a factor g / (1 + g) times the least-squares estimate.
    has_shrinkage_factor: ClassVar[bool] = False
    # Whether an included coefficient can be exactly zero.
    can_shrink_to_zero: ClassVar[bool] = False
    # Whether a model's SDs are the standard errors of least squares, which are always finite.
    reports_standard_errors: ClassVar[bool] = False

    @property
    @abstractmethod
    def allows_singular_models(self) -> bool: ...

    @property
    def allows_exact_fit(self) -> bool:
        """Whether the posterior has a limit as a model's residuals tend to zero."""
        return True

    @property
    def requires_global_g(self) -> bool:
        """Whether g must be estimated over all models before the search."""
        return False

    @property
    def has_per_model_evidence(self) -> bool:
        """Whether the evidence has no closed form given the tableau."""
        return False

    @property
    def log_bayes_factor_offset(self) -> float:
        """A constant that the core's log Bayes factors omit."""
        return 0

    @property
    def is_standardized(self) -> bool:
        return True

    @property
    @abstractmethod
    def nanoseconds_per_model(self) -> float:
        """The nominal cost of enumeration on one core. It is fixed, so that defaults are too."""

    def get_max_column_count(self, row_count: int, column_count: int) -> int:
        return column_count

    def find_infinite_variances(
        self, row_count: int, aliased: AliasedColumns
    ) -> tuple[BoolArray, str] | None:
        """Return the columns whose posterior variance is infinite, and the reason."""
        return None

    def validate_model(self, design: Design, model: list[int]) -> None:
        """Raise InputError if `model` is an exact fit that this prior does not allow."""
        if not self.allows_exact_fit:
            require_inexact_fit(design, model, self)

    def compute_exact_fit_log_bf(self, design: Design, candidate_count: int, size: int) -> float:
        """For a model of `size` columns without residuals; -inf if that depends on the columns."""
        return float("-inf")

    def bind_design(self, design: Design) -> Prior:
        """Return this prior with any values that it takes from the full model."""
        return self

    def build_family_settings(
        self, observation_count: float, candidate_count: int
    ) -> RidgeSettings | _core.WaldSettings | None:
        """Return the form that this prior takes in a non-Gaussian family, if it has one."""
        return None

    def select_columns(self, columns: IndexArray) -> Prior:
        """Return this prior with a copy of those columns of any data that it holds."""
        return self

    def get_unweighted_design(self, design: Design) -> Design:
        """Return the design that defines the dilution prior."""
        return design

    @abstractmethod
    def build_core_prior(self, design: Design, candidate_count: int) -> _core.Prior:
        """`candidate_count` is the free columns of `design`, plus those that screening removed."""
