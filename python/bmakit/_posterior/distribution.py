"""The interface of predictive distributions, and scoring rules."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from bmakit._arrays import FloatArray
from bmakit._data.finite_values import require_finite
from bmakit._errors import InputError, require_count, require_number

SCORES = ["lps", "crps", "squared_error", "coverage"]

# Values and their standard errors, with a row for each new row and a column for each point.
type Estimates = tuple[FloatArray, FloatArray]


def compute_tail_probabilities(level: float) -> FloatArray:
    require_number("level", level, 0, 1)
    return np.array([1 - level, 1 + level]) / 2


class Distribution(ABC):
    """The posterior distribution of one quantity for each new row.

    Where the models are many, results other than a linear mean come from a weighted sample of them.
    Each method that ends in `_se` returns the standard error that this causes. An argument `y` is
    one value, one for each row, or a row of values for each.
    """

    mean: FloatArray

    @property
    def is_discrete(self) -> bool:
        """If so, the values are integers, and `log_density` is the log of a probability."""
        return False

    @property
    @abstractmethod
    def sd(self) -> FloatArray: ...

    @abstractmethod
    def _estimate_cdf(self, points: FloatArray) -> Estimates: ...

    @abstractmethod
    def _estimate_log_density(self, points: FloatArray) -> Estimates: ...

    @abstractmethod
    def _estimate_quantiles(self, probabilities: FloatArray) -> Estimates: ...

    @abstractmethod
    def _estimate_crps(self, points: FloatArray) -> Estimates: ...

    @abstractmethod
    def _sample_values(self, count: int, random: np.random.Generator) -> FloatArray: ...

    def _evaluate_at(self, estimate: Callable[[FloatArray], Estimates], y: ArrayLike) -> Estimates:
        provided = np.asarray(y, float)
        points = provided if provided.ndim == 2 else provided.reshape(-1, 1)
        row_count = len(self.mean)
        if provided.ndim > 2 or len(points) not in (1, row_count):
            raise InputError(f"There are {row_count:,} rows, but y has shape {provided.shape}.")
        require_finite(points.reshape(-1, 1), ["y"])
        values, errors = estimate(np.broadcast_to(points, (row_count, points.shape[1])))
        return (values, errors) if provided.ndim == 2 else (values[:, 0], errors[:, 0])

    def _evaluate_quantiles(self, probabilities: ArrayLike) -> Estimates:
        requested = np.asarray(probabilities, float)
        for probability in requested.flat:
            require_number("probability", probability, 0, 1)
        values, errors = self._estimate_quantiles(np.tile(requested.ravel(), (len(self.mean), 1)))
        shape = (len(self.mean), *requested.shape)
        return values.reshape(shape), errors.reshape(shape)

    def cdf(self, y: ArrayLike) -> FloatArray:
        return self._evaluate_at(self._estimate_cdf, y)[0]

    def cdf_se(self, y: ArrayLike) -> FloatArray:
        return self._evaluate_at(self._estimate_cdf, y)[1]

    def log_density(self, y: ArrayLike) -> FloatArray:
        """For a Gaussian response under Laplace evidence, this is the paper's eq. 17 or 19."""
        return self._evaluate_at(self._estimate_log_density, y)[0]

    def log_density_se(self, y: ArrayLike) -> FloatArray:
        return self._evaluate_at(self._estimate_log_density, y)[1]

    def quantile(self, probability: ArrayLike) -> FloatArray:
        return self._evaluate_quantiles(probability)[0]

    def interval(self, level: float = 0.95) -> FloatArray:
        """Equal-tailed, with shape (rows, 2)."""
        return self._evaluate_quantiles(compute_tail_probabilities(level))[0]

    def interval_se(self, level: float = 0.95) -> FloatArray:
        return self._evaluate_quantiles(compute_tail_probabilities(level))[1]

    def crps(self, y: ArrayLike) -> FloatArray:
        """The continuous ranked probability score, E|Y - y| - ∫F(1 - F). Lower is better."""
        return self._evaluate_at(self._estimate_crps, y)[0]

    def sample(self, draws: int = 1000, seed: int | None = None) -> FloatArray:
        """With shape (draws, rows). The rows of one draw share its model and parameters."""
        count = require_count("draws", draws, 1, 1e9)
        return self._sample_values(count, np.random.default_rng(seed))


def score_rows(
    distribution: Distribution, y: FloatArray, level: float, scores: Sequence[str]
) -> dict[str, FloatArray]:
    low, high = compute_tail_probabilities(level)

    def compute_coverage() -> FloatArray:
        cdf = distribution.cdf(y)
        below = distribution.cdf(y - 1) if distribution.is_discrete else cdf
        return 1.0 * ((cdf >= low) & (below <= high))

    scoring_rules: dict[str, Callable[[], FloatArray]] = {
        "lps": lambda: -distribution.log_density(y),
        "crps": lambda: distribution.crps(y),
        "squared_error": lambda: (y - distribution.mean) ** 2,
        "coverage": compute_coverage,
    }
    require_finite(y[:, None], ["y"])
    return {name: scoring_rules[name]() for name in scores}
