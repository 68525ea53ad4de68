"""Posteriors under correlated errors, from dense n × n matrices and Gauss-Legendre quadrature."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

from bmakit import priors
from oracles import list_models


def make_panel(group_count=10, period_count=6, column_count=3, seed=0, rho=0.6):
    """An unbalanced panel with gaps, in random order. Its errors have all three structures."""
    random = np.random.default_rng(seed)
    group, time = np.divmod(np.arange(group_count * period_count), period_count)
    X = random.standard_normal((len(group), column_count))
    X += random.standard_normal((group_count, column_count))[group]
    se = np.exp(0.5 * random.standard_normal(len(group)))
    errors = random.standard_normal((group_count, period_count))
    for period in range(1, period_count):
        errors[:, period] = rho * errors[:, period - 1] + np.sqrt(1 - rho**2) * errors[:, period]
    y = 3 + 0.5 * X[:, 0] + 0.2 * X[:, 1] + errors.ravel() + 0.5 * se * random.normal(size=len(se))
    frame = pd.DataFrame(X + 5, columns=[f"x{j}" for j in range(column_count)]).assign(
        y=y,
        group=[f"g{code}" for code in group],
        time=2000 + time,
        se=se,
        weight=random.uniform(0.5, 3, len(group)),
    )
    return frame.sample(frac=0.85, random_state=seed, ignore_index=True)


def make_dummies(labels):
    return pd.get_dummies(labels).to_numpy(float)


def build_covariance(kind, frame, weights, se_scale):
    """Return R as a function of the parameters, and the rule for their uniform prior."""
    is_same_group = np.equal.outer(*[frame["group"].to_numpy(object)] * 2)
    variances = (frame["se"].to_numpy() / se_scale) ** 2
    gaps = np.abs(np.subtract.outer(*[frame["time"].to_numpy()] * 2))

    def compute_matrix(parameters):
        if kind.endswith("ar1"):
            return is_same_group * parameters[0] ** gaps / np.sqrt(np.outer(weights, weights))
        shares = {"group": (*parameters, 0), "sampling": (0, *parameters), "independent": (0, 0)}
        group, sampling = shares.get(kind, parameters)
        diagonal = (sampling * variances + 1 - group - sampling) / weights
        return group * is_same_group + np.diag(diagonal)

    if kind == "independent":
        return compute_matrix, np.zeros((1, 0)), np.ones(1)
    nodes, masses = special.roots_sh_legendre(20 if kind == "both" else 120)
    if kind != "both":
        return compute_matrix, (2 * nodes - 1 if kind == "ar1" else nodes)[:, None], masses
    first, second = (values.ravel() for values in np.meshgrid(nodes, nodes))
    simplex = np.column_stack([first, (1 - first) * second])
    return compute_matrix, simplex, np.outer(masses, masses).ravel() * (1 - first)


@dataclass
class Component:
    """Given these, σ² is scaled inverse χ², and the coefficients are normal."""

    node: int
    model: int
    log_weight: float
    mean: np.ndarray
    covariance: np.ndarray  # over σ²
    variance_scale: float


class DensePosterior:
    """Under a uniform model prior, and G, ConjugateRidge or NonConjugateNormal."""

    def __init__(self, kind, frame, prior, flat=None, is_weighted=False):
        self.kind, self.frame, self.names = kind, frame, list(frame.filter(regex=r"^x\d"))
        self.mean_weight = frame["weight"].mean() if is_weighted else None
        self.se_scale = np.sqrt(np.mean(frame["se"] ** 2))
        self.get_flat = flat or (lambda rows: np.ones((len(rows), 1)))
        self.data, self.models = frame[[*self.names, "y"]].to_numpy(), list_models(len(self.names))
        weights = self.get_weights(frame)
        compute_matrix, self.nodes, masses = build_covariance(kind, frame, weights, self.se_scale)
        flat_columns = linalg.orth(self.get_flat(frame))
        self.df = len(frame) - flat_columns.shape[1]
        unit = np.sqrt(self.whiten(np.diag(1 / weights), flat_columns)[0].diagonal() / self.df)
        self.components = []
        for node, (parameters, mass) in enumerate(zip(self.nodes, masses, strict=True)):
            gram, log_factor = self.whiten(compute_matrix(parameters), flat_columns)
            for index, model in enumerate(self.models):
                self.components += [
                    Component(node, index, log_factor + np.log(mass) + log_evidence, *rest)
                    for log_evidence, *rest in self.fit_model(prior, gram, list(model), unit)
                ]
        self.df += 2 * prior.a0 if isinstance(prior, priors.ConjugateRidge) else 0
        self.df = 1e12 if isinstance(prior, priors.NonConjugateNormal) else self.df
        log_weights, self.means, self.scales = map(
            self.collect, ["log_weight", "mean", "variance_scale"]
        )
        self.weights = special.softmax(log_weights)
        by_model = [
            log_weights[self.collect("model") == index] for index in range(len(self.models))
        ]
        self.log_bf = special.logsumexp(by_model, axis=1) - special.logsumexp(by_model[0])
        self.probability = special.softmax(self.log_bf)
        self.pip = self.probability @ [np.isin(range(len(self.names)), m) for m in self.models]
        self.mean = self.weights @ self.means
        self.variances = self.scales[:, None] * self.collect("covariance").diagonal(0, 1, 2)
        inflation = self.df / (self.df - 2)
        self.sd = np.sqrt(
            self.weights @ (inflation * self.variances + (self.means - self.mean) ** 2)
        )
        self.node_probabilities = np.bincount(self.collect("node"), self.weights)

    def get_weights(self, rows):
        return (
            rows["weight"].to_numpy() / self.mean_weight if self.mean_weight else np.ones(len(rows))
        )

    def collect(self, name):
        return np.array([getattr(component, name) for component in self.components])

    def whiten(self, matrix, flat_columns):
        factor = np.linalg.cholesky(matrix)
        q, r = np.linalg.qr(np.linalg.solve(factor, flat_columns))
        data = np.linalg.solve(factor, self.data)
        data -= q @ (q.T @ data)
        return data.T @ data, -np.log(factor.diagonal()).sum() - np.log(np.abs(r.diagonal())).sum()

    def fit_model(self, prior, gram, model, unit):
        """Yield the log evidence, mean, covariance and variance scale of each component."""
        block, m = gram[np.ix_(model, model)], self.df

        def solve(precision):
            covariance = np.zeros((len(gram) - 1,) * 2)
            covariance[np.ix_(model, model)] = np.linalg.inv(block + precision)
            mean = covariance @ gram[:-1, -1]
            log_det = np.linalg.slogdet(block + precision)[1] - np.linalg.slogdet(precision)[1]
            return mean, covariance, gram[-1, -1] - mean @ gram[:-1, -1], log_det

        if isinstance(prior, priors.G):
            mean, covariance, squares, log_det = solve(block / prior.g)
            yield -(log_det + m * np.log(squares)) / 2, mean, covariance, squares / m
            return
        unit = unit if prior.standardize else np.ones(len(unit))
        if isinstance(prior, priors.ConjugateRidge):
            mean, covariance, squares, log_det = solve(prior.precision * np.diag(unit[model] ** 2))
            squares, m = squares + 2 * prior.b0 * unit[-1] ** 2, m + 2 * prior.a0
            yield -(log_det + m * np.log(squares)) / 2, mean, covariance, squares / m
            return
        for variance in gram[-1, -1] / m * np.exp(np.arange(-1.8, 1.3, 0.22)):
            precision = variance * np.diag((unit[model] / unit[-1] / prior.omega) ** 2)
            mean, covariance, squares, log_det = solve(precision)
            squares += prior.b0 * unit[-1] ** 2
            log_evidence = -(log_det + (m + prior.a0) * np.log(variance) + squares / variance) / 2
            yield log_evidence, mean, covariance, variance

    def compute_coefficient_cdf(self, column, point):
        scales = np.sqrt(self.variances[:, column]) + 1e-300
        return self.weights @ stats.t.cdf((point - self.means[:, column]) / scales, self.df)

    def compute_sigma_cdf(self, sigma):
        return self.weights @ stats.chi2.sf(self.df * self.scales / sigma**2, self.df)

    def predict(self, rows):
        """Return each component's locations and scale matrix, by universal kriging."""
        both, n = pd.concat([self.frame, rows], ignore_index=True), len(self.frame)
        compute_matrix = build_covariance(self.kind, both, self.get_weights(both), self.se_scale)[0]
        flat, new_values, by_node = self.get_flat(both), rows[self.names].to_numpy(), []
        flat = flat @ linalg.orth(flat[:n].T)
        for parameters in self.nodes:
            matrix = compute_matrix(parameters)
            system = np.block([[matrix[:n, :n], flat[:n]], [flat[:n].T, 0 * flat.T @ flat]])
            right_side = np.vstack([matrix[:n, n:], flat[n:].T])
            solution = np.linalg.solve(system, right_side)
            by_node.append((solution[:n].T @ self.data, matrix[n:, n:] - solution.T @ right_side))
        locations, scales = [], []
        for component in self.components:
            centers, variance = by_node[component.node]
            values = new_values - centers[:, :-1]
            locations.append(centers[:, -1] + values @ component.mean)
            scales.append(
                component.variance_scale * (variance + values @ component.covariance @ values.T)
            )
        return np.array(locations), np.array(scales)
