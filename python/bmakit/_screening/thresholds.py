"""The correlations at which a Bayes factor reaches a threshold (thesis, chapter 3)."""

import math
from collections.abc import Callable

from bmakit._errors import InputError, require_count, require_instance, require_number
from bmakit.priors import EmpiricalBayes, G, GFamily
from bmakit.priors._g import ProblemDimensions


class BayesFactorThreshold:
    """A column passes when its Bayes factor is above the threshold."""

    def __init__(
        self, prior: GFamily | None, threshold: float, row_count: int, candidate_count: int | None
    ) -> None:
        self.prior = G("unit") if prior is None else prior
        require_instance("prior", self.prior, GFamily)
        if self.prior == EmpiricalBayes("global"):
            raise InputError(
                "Global empirical Bayes needs all models at once, so it cannot screen columns. "
                "Use EmpiricalBayes('local')."
            )
        require_number("threshold", threshold, 0)
        self._log_threshold = math.log(threshold)
        self._row_count, self._candidate_count = row_count, candidate_count

    def solve_marginal(self) -> float:
        """The squared correlation to exceed (eq. 3.3 and 3.4)."""
        g_prior = self.prior.build_g_prior(
            ProblemDimensions(self._row_count, self._candidate_count)
        )
        return self._solve_by_bisection(
            lambda correlation: g_prior.log_bayes_factor_at(1, 1 - correlation), 1
        )

    def solve_partial(self, size: int, relative_rss: float) -> float:
        """The squared partial correlation to exceed in a model of this size and 1 - R² (eq. 3.9)."""
        if size == 1:
            return self.solve_marginal()
        compute_log_bf = self._create_log_bayes_factor(size, relative_rss)
        return self._solve_by_bisection(
            lambda correlation: compute_log_bf(relative_rss / (1 - correlation)), 1 - relative_rss
        )

    def is_exceeded(self, size: int, relative_rss: float, reduced_rss: float) -> bool:
        """`size` and `relative_rss` are with the column, and `reduced_rss` is 1 - R² without it."""
        return self._create_log_bayes_factor(size, relative_rss)(reduced_rss) > self._log_threshold

    def _create_log_bayes_factor(self, size: int, relative_rss: float) -> Callable[[float], float]:
        g_prior = self.prior.build_g_prior(
            ProblemDimensions(self._row_count, self._candidate_count, 0, (size, relative_rss))
        )
        full_log_bf = g_prior.log_bayes_factor_at(size, relative_rss)
        return lambda reduced_rss: float(
            full_log_bf - g_prior.log_bayes_factor_at(size - 1, reduced_rss)
        )

    def _solve_by_bisection(
        self, compute_log_bf: Callable[[float], float], upper_bound: float
    ) -> float:
        """Return the largest squared correlation that fails. The function can be flat in places."""
        if compute_log_bf(0) > self._log_threshold:
            return 0
        low, high = 0.0, upper_bound
        while low < (middle := (low + high) / 2) < high and high > 1e-18:
            low, high = (
                (low, middle) if compute_log_bf(middle) > self._log_threshold else (middle, high)
            )
        return upper_bound if high == upper_bound else low


def squared_correlation_threshold(
    n: int, *, prior: GFamily | None = None, threshold: float = 1
) -> float:
    """The squared correlation with y at which one column's Bayes factor reaches `threshold`.

    It is 0 if every column is above the threshold, and 1 if none can be. The default prior is
    `G("unit")`.
    """
    return BayesFactorThreshold(prior, threshold, require_count("n", n, 3), None).solve_marginal()


def squared_partial_correlation_threshold(
    n: int, k: int, r_squared: float, *, prior: GFamily | None = None, threshold: float = 1
) -> float:
    """The same for one of the `k` columns of a model with this R², against the model without it.

    It is `r_squared`, the most that a column can have, if none can pass.
    """
    n = require_count("n", n, 3)
    require_number("r_squared", r_squared, -math.ulp(0), 1)
    return BayesFactorThreshold(prior, threshold, n, None).solve_partial(
        require_count("k", k, 1, n - 2), 1 - r_squared
    )
