"""The correlation matrices R, as functions of an unconstrained position.

A parameter's logit is 2 sinh(position / 2). Its posterior then has double-exponential tails even
where it touches a bound, so that the trapezoid rule needs few points.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import expit, log_expit

from bmakit._arrays import FloatArray, IndexArray
from bmakit._covariance.time_axis import TimeAxis, are_whole, convert_time, find_previous_rows
from bmakit._data.levels import Levels, find_codes
from bmakit._errors import InputError


def _compute_logits(position: FloatArray) -> FloatArray:
    return 2 * np.sinh(position / 2)


@dataclass(frozen=True)
class Whitening:
    """A whitened row is the sum of the row's operands times its stratum's `coefficients`."""

    coefficients: FloatArray  # by operand and stratum
    log_determinant: float  # of R without the random intercepts, up to a constant
    group_variance: float = 0


@dataclass(frozen=True)
class NewRows:
    """What a covariance needs of the rows to predict."""

    known_groups: IndexArray  # the fit's codes, or -1
    groups: IndexArray  # codes among these rows
    weights: FloatArray
    values: FloatArray | None  # times, or relative sampling variances


@dataclass(frozen=True, eq=False)
class Structure(ABC):
    """Rows in one stratum are whitened alike."""

    group_levels: Levels | None
    strata: FloatArray
    stratum_counts: IndexArray | FloatArray

    @property
    @abstractmethod
    def parameter_names(self) -> list[str]: ...

    @property
    @abstractmethod
    def variable_names(self) -> list[str]:
        """The row variables that it uses."""

    @property
    @abstractmethod
    def dimension(self) -> int: ...

    @abstractmethod
    def compute_parameters(self, positions: FloatArray) -> FloatArray:
        """The last axes are the dimensions of `positions`, and the parameters of the result."""

    def compute_log_prior(self, position: FloatArray) -> float:
        """The log density of the position, for a uniform parameter."""
        logits = _compute_logits(position)
        return float(np.sum(log_expit(logits) + log_expit(-logits) + np.log(np.cosh(position / 2))))

    @abstractmethod
    def compute_whitening(self, position: FloatArray) -> Whitening: ...

    @abstractmethod
    def _read_values(self, variables: Mapping[str, Any]) -> FloatArray | None: ...

    def read_new_rows(self, variables: Mapping[str, Any], weights: FloatArray) -> NewRows:
        """Without labels, each row is a new group."""
        known = groups = np.zeros(len(weights), int)
        if self.group_levels is not None and "groups" in variables:
            known = find_codes(variables["groups"], self.group_levels)
            groups = pd.factorize(variables["groups"])[0]
        elif self.group_levels is not None:
            known, groups = known - 1, np.arange(len(weights))
        return NewRows(known, groups, weights, self._read_values(variables))

    @abstractmethod
    def predict_errors(self, position: FloatArray, rows: NewRows) -> tuple[FloatArray, FloatArray]:
        """Return each error's coefficient on its group's last error, and the remaining variance.

        A known group's random intercept is a nuisance coefficient, and no part of the error.
        """

    @abstractmethod
    def sample_errors(
        self, position: FloatArray, rows: NewRows, count: int, random: np.random.Generator
    ) -> FloatArray:
        """Draw that remainder jointly, for σ = 1, with shape (count, rows)."""


def compute_sampling_variances(standard_errors: FloatArray, scale: float) -> FloatArray:
    if invalid_count := np.sum(standard_errors <= 0):
        raise InputError(f"standard_errors must be positive, but {invalid_count:,} are not.")
    return (standard_errors / scale) ** 2


@dataclass(frozen=True, eq=False)
class VarianceComponents(Structure):
    """A random intercept, a sampling variance, both or neither. Strata are sampling variances."""

    standard_error_scale: float | None  # their root mean square

    @property
    def _is_present(self) -> list[bool]:
        return [self.group_levels is not None, self.standard_error_scale is not None]

    @property
    def dimension(self) -> int:
        return sum(self._is_present)

    @property
    def parameter_names(self) -> list[str]:
        return list(compress(["group_share", "sampling_share"], self._is_present))

    @property
    def variable_names(self) -> list[str]:
        return list(compress(["groups", "standard_errors"], self._is_present))

    def _compute_shares(self, positions: FloatArray) -> FloatArray:
        """Of the group, the sampling variance and the remainder, by stick breaking."""
        logits = np.full((*positions.shape[:-1], 2), -np.inf)
        logits[..., self._is_present] = _compute_logits(positions)
        shares = expit(logits[..., [0, 1, 1]] * [1, 1, -1])
        shares[..., 1:] *= expit(-logits[..., :1])
        return shares

    def compute_parameters(self, positions: FloatArray) -> FloatArray:
        return self._compute_shares(positions)[..., [*self._is_present, False]]

    def compute_log_prior(self, position: FloatArray) -> float:
        log_prior = super().compute_log_prior(position)
        if self.dimension == 2:
            log_prior += np.log(2) + log_expit(-_compute_logits(position)[0])
        return log_prior

    def compute_whitening(self, position: FloatArray) -> Whitening:
        group, sampling, remainder = self._compute_shares(position)
        variances = sampling * self.strata + remainder
        return Whitening(variances[None] ** -0.5, self.stratum_counts @ np.log(variances), group)

    def _read_values(self, variables: Mapping[str, Any]) -> FloatArray | None:
        if self.standard_error_scale is None or "standard_errors" not in variables:
            return None
        return compute_sampling_variances(variables["standard_errors"], self.standard_error_scale)

    def _compute_variances(
        self, position: FloatArray, rows: NewRows
    ) -> tuple[FloatArray, FloatArray]:
        group, sampling, remainder = self._compute_shares(position)
        row_variances = sampling * (1 if rows.values is None else rows.values) + remainder
        return group * (rows.known_groups < 0), row_variances / rows.weights

    def predict_errors(self, position: FloatArray, rows: NewRows) -> tuple[FloatArray, FloatArray]:
        return np.zeros(len(rows.weights)), np.add(*self._compute_variances(position, rows))

    def sample_errors(
        self, position: FloatArray, rows: NewRows, count: int, random: np.random.Generator
    ) -> FloatArray:
        group_sd, row_sd = np.sqrt(self._compute_variances(position, rows))
        by_group, by_row = random.standard_normal((2, count, len(rows.weights)))
        return by_group[:, rows.groups] * group_sd + by_row * row_sd


@dataclass(frozen=True, eq=False)
class Autoregression(Structure):
    """Strata are gaps in periods. A row's operands are its difference, and the previous row."""

    time_axis: TimeAxis
    is_signed: bool  # ρ can be negative only if the gaps are whole, and some are odd
    last_times: FloatArray  # by group
    last_weights: FloatArray

    @property
    def dimension(self) -> int:
        return 1

    @property
    def parameter_names(self) -> list[str]:
        return ["autocorrelation"]

    @property
    def variable_names(self) -> list[str]:
        return ["time"] if self.group_levels is None else ["time", "groups"]

    def compute_parameters(self, positions: FloatArray) -> FloatArray:
        logits = _compute_logits(positions)
        return np.tanh(logits / 2) if self.is_signed else expit(logits)

    @np.errstate(divide="ignore", invalid="ignore")
    def _compute_decay(
        self, position: FloatArray, gaps: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return 1 - ρ^gap and 1 - ρ^(2 gap), without cancellation near ρ = ±1."""
        [logit] = _compute_logits(position)
        log_modulus = np.log1p(-2 * expit(-abs(logit))) if self.is_signed else log_expit(logit)
        exponents = np.where(gaps > 0, gaps * log_modulus, 0)
        is_negative = (gaps % 2 == 1) & (self.is_signed and logit < 0)
        decay = np.where(is_negative, 1 + np.exp(exponents), -np.expm1(exponents))
        return decay, -np.expm1(2 * exponents)

    def compute_whitening(self, position: FloatArray) -> Whitening:
        decay, variances = self._compute_decay(position, self.strata)
        coefficients = np.stack([np.ones(len(decay)), decay]) / np.sqrt(variances)
        return Whitening(coefficients, self.stratum_counts @ np.log(variances))

    def _read_values(self, variables: Mapping[str, Any]) -> FloatArray | None:
        return convert_time(variables["time"], self.time_axis.unit) if "time" in variables else None

    def _count_periods(self, gaps: FloatArray) -> FloatArray:
        periods = self.time_axis.count_periods(gaps)
        if self.is_signed and not are_whole(periods):
            raise InputError(
                "The time of each new row must be a whole number of periods after the previous "
                f"row of its group. A period is {self.time_axis.describe_period()}."
            )
        return periods

    def _compute_horizons(self, rows: NewRows) -> FloatArray:
        """The time since the group's last fitted row. It is infinite unless a row follows that."""
        if rows.values is None:
            return np.full(len(rows.weights), np.inf)
        horizons = rows.values - self.last_times[rows.known_groups]
        return np.where((rows.known_groups >= 0) & (horizons > 0), horizons, np.inf)

    def predict_errors(self, position: FloatArray, rows: NewRows) -> tuple[FloatArray, FloatArray]:
        periods = self._count_periods(self._compute_horizons(rows))
        decay, variances = self._compute_decay(position, periods)
        scales = np.sqrt(self.last_weights[rows.known_groups] / rows.weights)
        return (1 - decay) * scales, variances / rows.weights

    def sample_errors(
        self, position: FloatArray, rows: NewRows, count: int, random: np.random.Generator
    ) -> FloatArray:
        errors = random.standard_normal((len(rows.weights), count))
        if rows.values is not None:
            horizons = self._compute_horizons(rows)
            series = 2 * rows.groups + np.isfinite(horizons)
            previous, gaps = find_previous_rows(series, rows.values)
            periods = self._count_periods(np.where(previous >= 0, gaps, horizons))
            decay, variances = self._compute_decay(position, periods)
            errors *= np.sqrt(variances)[:, None]
            for row in np.argsort(rows.values, kind="stable").tolist():
                if previous[row] >= 0:
                    errors[row] += (1 - decay[row]) * errors[previous[row]]
        return errors.T / np.sqrt(rows.weights)
