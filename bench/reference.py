"""The paper as written, in plain NumPy: the baseline for speed, and an oracle for the tests.

Every model is fitted from scratch, modes come from a general optimiser, and Theorem 2 uses the full
array of third derivatives. Nothing here is shared with the package. Columns are in raw units.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special


@dataclass(frozen=True)
class ConjugateG:
    g: float

    def log_evidence(self, Z: np.ndarray, y: np.ndarray) -> float:
        n, k = Z.shape
        r_squared = y @ Z @ np.linalg.solve(Z.T @ Z, Z.T @ y) / (y @ y)
        return (
            (n - 1 - k) * math.log1p(self.g) - (n - 1) * math.log1p(self.g * (1 - r_squared))
        ) / 2

    def moments(self, Z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scaled_covariance = self.g / (1 + self.g) * np.linalg.inv(Z.T @ Z)
        mean = scaled_covariance @ Z.T @ y
        return mean, mean**2 + np.diag(scaled_covariance) * (y @ y - y @ Z @ mean) / (len(y) - 3)


@dataclass(frozen=True)
class NonConjugate:
    """A multivariate t prior: `df` is infinite for the normal prior, and 1 for the Cauchy."""

    df: float
    omega: float
    a0: float
    b0: float

    def log_evidence(self, Z: np.ndarray, y: np.ndarray) -> float:
        if self.df == math.inf:
            return self._integrate_log_sigma(Z, y)
        k, df = Z.shape[1], self.df
        mode = self.mode(Z, y)
        constant = (
            math.lgamma((k + df) / 2)
            - math.lgamma(df / 2)
            - k / 2 * math.log(df * self.omega**2 / 2)
        )
        return (
            constant - self.energy(mode, Z, y) - np.linalg.slogdet(self.hessian(mode, Z, y))[1] / 2
        )

    def _integrate_log_sigma(self, Z: np.ndarray, y: np.ndarray) -> float:
        """Eq. 10."""
        (n, k), gram, cross_products = Z.shape, Z.T @ Z, Z.T @ y

        def negative_h(tau: float) -> float:
            variance = math.exp(2 * tau)
            precision = gram / variance + np.eye(k) / self.omega**2
            residual_sum_of_squares = (
                y @ y
                - cross_products @ np.linalg.solve(precision, cross_products) / variance
                + self.b0
            )
            return (
                (n - 1 + self.a0) * tau
                + np.linalg.slogdet(precision)[1] / 2
                + residual_sum_of_squares / (2 * variance)
            )

        initial_values = [
            math.log((np.sum((y - Z @ initial) ** 2) + self.b0) / n) / 2
            for initial in _get_initial_values(Z, y)
        ]
        optimum = min(
            (
                optimize.minimize_scalar(negative_h, (initial, initial + 0.01), tol=1e-10)
                for initial in initial_values
            ),
            key=lambda result: result.fun,
        )
        step = 1e-3
        curvature = (
            negative_h(optimum.x + step) - 2 * optimum.fun + negative_h(optimum.x - step)
        ) / step**2
        return -k * math.log(self.omega) - optimum.fun - math.log(curvature) / 2

    def _compute_log_terms(self, beta: np.ndarray, Z: np.ndarray, y: np.ndarray) -> list[tuple]:
        """The terms w/2 · log q of the energy, as (w, q, ∇q / 2, ∇²q / 2)."""
        n, k = Z.shape
        residuals = y - Z @ beta
        terms = [(n - 1 + self.a0, residuals @ residuals + self.b0, -Z.T @ residuals, Z.T @ Z)]
        if self.df < math.inf:
            prior_precision = 1 / (self.df * self.omega**2)
            terms.append(
                (
                    k + self.df,
                    1 + prior_precision * beta @ beta,
                    prior_precision * beta,
                    prior_precision * np.eye(k),
                )
            )
        return terms

    @property
    def _normal_precision(self) -> float:
        return self.omega**-2 if self.df == math.inf else 0

    def energy(self, beta: np.ndarray, Z: np.ndarray, y: np.ndarray) -> float:
        """The negative log posterior of `beta`, with σ integrated out (eq. 12)."""
        log_term_sum = sum(w * math.log(q) for w, q, _, _ in self._compute_log_terms(beta, Z, y))
        return (log_term_sum + self._normal_precision * beta @ beta) / 2

    def gradient(self, beta: np.ndarray, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (
            sum(w * e / q for w, q, e, _ in self._compute_log_terms(beta, Z, y))
            + self._normal_precision * beta
        )

    def hessian(self, beta: np.ndarray, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        log_term_sum = sum(
            w * (A / q - 2 * np.outer(e, e) / q**2)
            for w, q, e, A in self._compute_log_terms(beta, Z, y)
        )
        return log_term_sum + self._normal_precision * np.eye(len(beta))

    def third_derivatives(self, beta: np.ndarray, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        total = 0
        for w, q, e, A in self._compute_log_terms(beta, Z, y):
            symmetrized_product = (
                np.einsum("ij,k", A, e) + np.einsum("ik,j", A, e) + np.einsum("jk,i", A, e)
            )
            total += w * (8 * np.einsum("i,j,k", e, e, e) / q**3 - 2 * symmetrized_product / q**2)
        return total

    def modes(self, Z: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        scales = np.linalg.norm(y) / np.linalg.norm(Z, axis=0)
        return [
            scales
            * optimize.minimize(
                lambda x: self.energy(scales * x, Z, y),
                initial / scales,
                jac=lambda x: scales * self.gradient(scales * x, Z, y),
                hess=lambda x: np.outer(scales, scales) * self.hessian(scales * x, Z, y),
                method="trust-exact",
                options={"gtol": 1e-9},
            ).x
            for initial in _get_initial_values(Z, y)
        ]

    def mode(self, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        if Z.shape[1] == 0:
            return np.zeros(0)
        return min(self.modes(Z, y), key=lambda beta: self.energy(beta, Z, y))

    def moments(self, Z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """E[β] and E[β²], by Theorem 2."""
        mode = self.mode(Z, y)
        covariance = np.linalg.inv(self.hessian(mode, Z, y))
        skew = covariance @ np.einsum("ijk,ij", self.third_derivatives(mode, Z, y), covariance)
        return mode - skew / 2, mode**2 - mode * skew + np.diag(covariance)


@dataclass(frozen=True)
class Logistic:
    """A logistic model with a flat intercept and N(0, omega²) coefficients, by Laplace's method."""

    omega: float

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The design with its intercept, the mode, and the Hessian, by Newton's method."""
        design = np.c_[np.ones(len(y)), Z]
        precision = np.r_[0, np.full(Z.shape[1], self.omega**-2.0)]
        mode = np.zeros(len(precision))
        while True:
            p = special.expit(design @ mode)
            hessian = design.T * (p * (1 - p)) @ design + np.diag(precision)
            step = np.linalg.solve(hessian, design.T @ (y - p) - precision * mode)
            if np.abs(step).max() < 1e-8:
                return design, mode + step, hessian
            mode += step

    def log_evidence(self, Z: np.ndarray, y: np.ndarray) -> float:
        design, mode, hessian = self._fit(Z, y)
        return (
            special.log_expit((2 * y - 1) * (design @ mode)).sum()
            - mode[1:] @ mode[1:] / (2 * self.omega**2)
            - Z.shape[1] * math.log(self.omega)
            - np.linalg.slogdet(hessian)[1] / 2
        )

    def moments(self, Z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """E[β] by Theorem 2, and E[β²] from it and the Hessian."""
        design, mode, hessian = self._fit(Z, y)
        p, covariance = special.expit(design @ mode), np.linalg.inv(hessian)
        third = np.einsum("n,ni,nj,nk", p * (1 - p) * (1 - 2 * p), design, design, design)
        mean = mode - covariance @ np.einsum("ijk,ij", third, covariance) / 2
        return mean[1:], (mean**2 + np.diag(covariance))[1:]


def _get_initial_values(Z: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """The least-squares estimate and the prior mode."""
    return [np.linalg.lstsq(Z, y)[0], np.zeros(Z.shape[1])]


def mc3(
    X: np.ndarray,
    y: np.ndarray,
    prior: ConjugateG | NonConjugate | Logistic,
    draw_count: int,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Birth-death sampling under a uniform model prior: inclusion probabilities, means and SDs."""
    Z, y = X - X.mean(axis=0), y if isinstance(prior, Logistic) else y - y.mean()
    rng = np.random.default_rng(seed)
    model = np.zeros(Z.shape[1], bool)
    log_evidence = prior.log_evidence(Z[:, model], y)
    current, sums = np.zeros((2, 3, len(model)))
    for _ in range(draw_count):
        proposal = model.copy()
        proposal[rng.integers(len(model))] ^= True
        proposed_log_evidence = prior.log_evidence(Z[:, proposal], y)
        if math.log(rng.random()) < proposed_log_evidence - log_evidence:
            model, log_evidence = proposal, proposed_log_evidence
            current = np.zeros_like(sums)
            current[0, model] = 1
            current[1:, model] = prior.moments(Z[:, model], y)
        sums += current
    pip, mean, square = sums / draw_count
    return pip, mean, np.sqrt(square - mean**2)
