"""Brute-force posteriors of the non-Gaussian families, from statsmodels' and SciPy's likelihoods."""

import itertools
from dataclasses import dataclass

import numpy as np
import statsmodels.api as sm
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess3

from bmakit import families

LINKS = {
    "logit": sm.families.links.Logit(),
    "probit": sm.families.links.Probit(),
    "cloglog": sm.families.links.CLogLog(),
}
FAMILIES = {
    "logit": families.Binomial(),
    "probit": families.Binomial("probit"),
    "cloglog": families.Binomial("cloglog"),
    "poisson": families.Poisson(),
    "negative binomial": families.NegativeBinomial(),
    "gamma": families.Gamma(),
    "student": families.StudentT(),
    "cox": families.Cox(),
}


@dataclass
class Sample:
    """Parameters are the intercept, the coefficients of `X` as given, and the log precision."""

    name: str
    X: np.ndarray
    y: np.ndarray
    variables: dict

    @property
    def family(self):
        return FAMILIES[self.name]

    @property
    def options(self):
        return {"family": self.family, **self.variables}

    def get(self, name):
        return self.variables.get(name, np.full(len(self.y), float(name != "offset")))

    def get_coefficients(self, parameters):
        return parameters[self.family.has_intercept : len(parameters) - self.family.has_precision]

    def compute_log_likelihood(self, model, parameters):
        y, weights, offset = self.y, self.get("weights"), self.get("offset")
        eta = offset + self.X[:, model] @ self.get_coefficients(parameters)
        if self.name == "cox":
            return sm.PHReg(y, eta[:, None], self.get("event"), ties="efron").loglike(np.ones(1))
        eta, precision = eta + parameters[0], np.exp(np.minimum(parameters[-1], 50))
        if self.name in LINKS:
            trials = self.get("trials")
            family = sm.families.Binomial(LINKS[self.name])
            family.n = trials
            return weights @ family.loglike_obs(y / trials, family.link.inverse(eta))
        if self.name == "poisson":
            return weights @ sm.families.Poisson().loglike_obs(y, np.exp(eta))
        if self.name == "negative binomial":
            family = sm.families.NegativeBinomial(alpha=1 / precision)
            return weights @ family.loglike_obs(y, np.exp(eta))
        weights = weights / weights.mean()
        if self.name == "gamma":
            family = sm.families.Gamma(sm.families.links.Log())
            return family.loglike_obs(y, np.exp(eta), weights, 1 / precision).sum()
        return stats.t.logpdf(y, 4, eta, (weights * precision) ** -0.5).sum()

    def compute_prior_sds(self, omega):
        weights = self.get("weights") * self.get("trials")
        if self.name in ("gamma", "student"):
            weights = weights / weights.mean()
        unit = (
            self.compute_sd(self.y - self.get("offset"), weights) if self.name == "student" else 1
        )
        return omega * unit / self.compute_sd(self.X, weights)

    @staticmethod
    def compute_sd(values, weights):
        centered = values - np.average(values, 0, weights)
        return np.sqrt(weights @ centered**2 / (weights.sum() - 1))

    def compute_log_precision_prior(self, t):
        if self.name == "negative binomial":
            return -t / 2 - np.exp(-t / 2)
        values = (np.log(self.y) if self.name == "gamma" else self.y) - self.get("offset")
        weights = self.get("weights")
        return 0.005 * t - 0.0005 * self.compute_sd(values, weights / weights.mean()) ** 2 * np.exp(
            t
        )

    def build_log_posterior(self, model, omega):
        """Without `omega`, the log likelihood."""
        sds = self.compute_prior_sds(omega)[model] if omega else None

        def compute_log_posterior(parameters):
            value = self.compute_log_likelihood(model, parameters)
            if omega:
                z = self.get_coefficients(parameters) / sds
                value -= z @ z / 2 + np.log(np.sqrt(2 * np.pi) * sds).sum()
            if omega and self.family.has_precision:
                value += self.compute_log_precision_prior(parameters[-1])
            return value

        return compute_log_posterior

    def find_mode(self, model, omega=None):
        """Return the mode, the maximum, and the negative Hessian."""
        function = self.build_log_posterior(model, omega)
        mode = np.zeros(len(model) + self.family.has_intercept + self.family.has_precision)
        if len(mode) == 0:
            return mode, function(mode), np.zeros((0, 0))
        mode = optimize.minimize(lambda x: -function(x), mode, options={"gtol": 1e-2}).x
        for _ in range(2):
            hessian = -approx_hess3(mode, function, 3e-4)
            mode += np.linalg.solve(hessian, approx_fprime(mode, function, centered=True).ravel())
        return mode, function(mode), -approx_hess3(mode, function, 3e-4)

    def compute_laplace_evidence(self, model, omega):
        _, maximum, hessian = self.find_mode(model, omega)
        return maximum - np.linalg.slogdet(hessian / (2 * np.pi))[1] / 2


def make_sample(name, row_count=90, column_count=3, seed=0, variables=("offset",), effect=1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count)) + 0.5 * rng.normal(size=(row_count, 1)) + 0.3
    values = {
        "offset": rng.normal(0, 0.3, row_count),
        "weights": rng.uniform(0.5, 3, row_count),
        "trials": rng.integers(1, 6, row_count),
    }
    # statsmodels' Cox model has no weights.
    allowed = {*FAMILIES[name].row_variables, *["weights"] * (name != "cox")}
    values = {key: values[key] for key in variables if key in allowed}
    eta = effect * (0.5 * X[:, 0] - 0.25 * X[:, 1]) + values.get("offset", 0)
    y = draw_response(name, eta, rng, values)
    return Sample(name, X, y.astype(float), values)


def draw_response(name, eta, rng, variables):
    """For Cox, this adds the event to `variables`."""
    if name in LINKS:
        return rng.binomial(variables.get("trials", 1), LINKS[name].inverse(eta))
    if name == "poisson":
        return rng.poisson(np.exp(eta))
    if name == "negative binomial":
        return rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, len(eta)))
    if name == "gamma":
        return np.exp(eta) * rng.gamma(2, 0.5, len(eta))
    if name == "student":
        return 1 + eta + 0.8 * rng.standard_t(4, len(eta))
    variables["event"] = (rng.random(len(eta)) < 0.75).astype(float)
    return np.ceil(30 * rng.exponential(np.exp(-eta)))


def list_models(column_count):
    masks = itertools.product([False, True], repeat=column_count)
    return [np.flatnonzero(mask).tolist() for mask in masks]


def sample_logistic_posterior(X, y, omega, draw_count=4000):
    """Importance sampling under a uniform model prior: the PIPs, means, SDs and probabilities."""
    rng, sds = np.random.default_rng(0), X.std(axis=0, ddof=1)
    Z, parts = (X - X.mean(axis=0)) / sds, []
    for model in list_models(X.shape[1]):
        design = np.c_[np.ones(len(y)), Z[:, model]]
        precision = np.r_[0, np.full(len(model), omega**-2.0)]
        mode = np.zeros(len(precision))
        for _ in range(30):
            p = special.expit(design @ mode)
            hessian = design.T * (p * (1 - p)) @ design + np.diag(precision)
            mode += np.linalg.solve(hessian, design.T @ (y - p) - precision * mode)
        proposal = stats.multivariate_t(mode, np.linalg.inv(hessian), df=10)
        draws = proposal.rvs(draw_count // 2, rng).reshape(draw_count // 2, -1)
        draws = np.r_[draws, 2 * mode - draws]
        eta = draws @ design.T
        log_weights = special.log_expit((2 * y - 1) * eta).sum(axis=1) - proposal.logpdf(draws)
        log_weights += stats.norm.logpdf(draws[:, 1:], 0, omega).sum(axis=1)
        weights, moments = special.softmax(log_weights), np.zeros((3, X.shape[1]))
        coefficients = draws[:, 1:] / sds[model]
        moments[:, model] = [np.ones(len(model)), weights @ coefficients, weights @ coefficients**2]
        parts.append((special.logsumexp(log_weights), moments, weights @ special.expit(eta)))
    log_evidence, moments, probabilities = map(np.array, zip(*parts, strict=True))
    weights = special.softmax(log_evidence)
    pip, mean, square = np.tensordot(weights, moments, 1)
    return pip, mean, np.sqrt(square - mean**2), weights @ probabilities
