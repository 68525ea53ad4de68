"""Posteriors by brute force: an eigendecomposition per model in 60 digits, a dense grid per integral."""

import itertools
import math
from dataclasses import dataclass
from functools import cache

import mpmath
import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bmakit import priors

LOG_G_GRID = np.arange(-130, 130, 0.02)


@dataclass(eq=False)
class Spectrum:
    """G = V diag(values) V', with `products` = V'b, in the units that the prior refers to."""

    row_count: int
    values: np.ndarray
    vectors: np.ndarray
    products: np.ndarray
    rss: float
    total: float
    units: np.ndarray
    is_singular: bool


@dataclass
class ExactPosterior:
    models: list[tuple[int, ...]]
    log_bf: np.ndarray
    probability: np.ndarray
    pip: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    sizes: np.ndarray
    shrinkage: float


def list_models(column_count):
    columns = range(column_count)
    return [
        model for size in range(column_count + 1) for model in itertools.combinations(columns, size)
    ]


def compute_spectra(X, y, standardize):
    data = np.column_stack([X, y]).astype(float)
    return _compute_cached_spectra(data.tobytes(), data.shape, standardize)


@cache
@mpmath.workdps(60)
def _compute_cached_spectra(buffer, shape, standardize):
    n, column_count = shape[0], shape[1] - 1
    data = np.vectorize(mpmath.mpf, otypes=[object])(np.frombuffer(buffer).reshape(shape))
    data = data - data.sum(axis=0) / n
    gram = data.T @ data
    scales = np.array([mpmath.sqrt(v / (n - 1)) if standardize else 1 for v in gram.diagonal()])
    gram = gram / np.outer(scales, scales)
    spectra_by_model = {}
    for model in list_models(column_count):
        index, size = list(model), len(model)
        values, vectors = np.zeros(0), np.zeros((0, 0))
        if model:
            values, vectors = mpmath.eigsy(mpmath.matrix(gram[np.ix_(index, index)].tolist()))
            values = np.array([max(v, mpmath.mpf("1e-45")) for v in values])
            vectors = np.array(vectors.tolist())
        products = vectors.T @ gram[index, -1]
        inflation_factors = (vectors**2 / values).sum(axis=1) * gram.diagonal()[index]
        spectra_by_model[model] = Spectrum(
            n,
            values.astype(float),
            vectors.astype(float).reshape(size, size),
            products.astype(float),
            max(float(gram[-1, -1] - np.sum(products**2 / values)), 0),
            float(gram[-1, -1]),
            (scales[-1] / scales[index]).astype(float),
            bool(np.any(inflation_factors > 1e10)),
        )
    return spectra_by_model


def compute_g_nodes(prior, n, k, relative_rss, candidate_count):
    """Values of g, and the log of their prior masses."""
    g = np.exp(LOG_G_GRID)
    match prior:
        case priors.G(value):
            g_by_name = {
                "unit": n,
                "ric": candidate_count**2,
                "benchmark": max(n, candidate_count**2),
            }
            return np.array([g_by_name.get(value, value)], float), np.zeros(1)
        case priors.EmpiricalBayes("local"):
            f_statistic = (1 - relative_rss) / relative_rss * (n - 1 - k) / k if k else 0
            return np.array([max(f_statistic - 1, 0.0)]), np.zeros(1)
        case priors.HyperG(a):
            log_density = math.log(a / 2 - 1) - a / 2 * np.log1p(g)
        case priors.HyperGN(a):
            log_density = math.log((a / 2 - 1) / n) - a / 2 * np.log1p(g / n)
        case priors.ZellnerSiow():
            log_density = math.log(n / 2 / math.pi) / 2 - 1.5 * LOG_G_GRID - n / 2 / g
        case priors.Robust():
            lower_bound = (n + 1) / (k + 1)
            g = g + lower_bound - 1
            log_density = math.log(lower_bound) / 2 - math.log(2) - 1.5 * np.log1p(g)
    return g, log_density + LOG_G_GRID + math.log(0.02)


def _compute_g_prior_nodes(prior, spectrum, candidate_count):
    n, k, relative_rss = spectrum.row_count, len(spectrum.values), spectrum.rss / spectrum.total
    if isinstance(prior, priors.AIC | priors.BIC):
        size_penalty = 1 if isinstance(prior, priors.AIC) else math.log(n) / 2
        shrinkage_complement = np.zeros(1)
        log_weights = np.array([-n / 2 * math.log(relative_rss) - size_penalty * k])
        variance_divisor = n - 1 - k  # SDs are the standard errors of least squares
    else:
        g, log_weights = compute_g_nodes(prior, n, k, relative_rss, candidate_count)
        log_weights = (
            log_weights + ((n - 1 - k) * np.log1p(g) - (n - 1) * np.log1p(g * relative_rss)) / 2
        )
        shrinkage_complement = 1 / (1 + g)
        variance_divisor = max(n - 3, 1e-200)
    shrinkage = 1 - shrinkage_complement
    error_variance = (
        spectrum.total * (shrinkage_complement + shrinkage * relative_rss) / variance_divisor
    )
    return log_weights, np.outer(shrinkage, 1 / spectrum.values), error_variance, shrinkage, n - 1


def _compute_ridge_prior_nodes(prior, spectrum):
    is_conjugate = isinstance(prior, priors.ConjugateRidge)
    t = np.log([prior.precision]) if is_conjugate else np.arange(-70, 50, 0.01)
    ridge = np.exp(t)
    inverse = 1 / (spectrum.values + ridge[:, None])
    log_det = np.log1p(spectrum.values / ridge[:, None]).sum(axis=1)
    penalized_rss = (
        spectrum.rss
        + ridge * (inverse @ (spectrum.products**2 / spectrum.values))
        + prior.b0 * (1 + is_conjugate)
    )
    degrees_of_freedom = spectrum.row_count - 1 + prior.a0 * (1 + is_conjugate)
    if isinstance(prior, priors.NonConjugateNormal):
        df = math.inf
        error_variance = ridge * prior.omega**2
        deviance = degrees_of_freedom * np.log(error_variance) + penalized_rss / error_variance
        log_weights = -(deviance + log_det) / 2
    else:
        df = 0 if is_conjugate else getattr(prior, "df", 1)
        penalized_rss = penalized_rss + (0 if is_conjugate else df * prior.omega**2 * ridge)
        error_variance = penalized_rss / (degrees_of_freedom + df - 2)
        log_weights = (df * t - log_det - (degrees_of_freedom + df) * np.log(penalized_rss)) / 2
    return log_weights, inverse, error_variance, np.ones(len(t)), degrees_of_freedom + df


def compute_nodes(prior, spectrum, candidate_count):
    """Return log weights, multipliers of V'b, E σ² and shrinkage by quadrature node; and ν."""
    if isinstance(prior, priors.GFamily):
        return _compute_g_prior_nodes(prior, spectrum, candidate_count)
    return _compute_ridge_prior_nodes(prior, spectrum)


@cache
def evaluate_model(prior, spectrum, candidate_count):
    """Log evidence up to a constant, the coefficients' means and variances, and the mean shrinkage."""
    log_weights, multipliers, error_variance, shrinkage, _ = compute_nodes(
        prior, spectrum, candidate_count
    )
    variances = error_variance[:, None] * multipliers
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    means = (multipliers * spectrum.products) @ spectrum.vectors.T
    mean = weights @ means
    variance = weights @ (variances @ spectrum.vectors.T**2 + (means - mean) ** 2)
    return (
        logsumexp(log_weights),
        mean * spectrum.units,
        variance * spectrum.units**2,
        weights @ shrinkage,
    )


def average_models(column_count, results, log_prior=lambda model: 0):
    """`results` maps each allowed model to its result from `evaluate_model`."""
    models = list(results)
    log_bf = np.array([results[model][0] for model in models]) - results[()][0]
    log_weights = log_bf + [log_prior(model) for model in models]
    probability = np.exp(log_weights - log_weights.max())
    probability /= probability.sum()
    included, means, variances = np.zeros((3, len(models), column_count))
    for row, model in enumerate(models):
        included[row, list(model)] = 1
        _, means[row, list(model)], variances[row, list(model)], _ = results[model]
    mean = probability @ means
    return ExactPosterior(
        models,
        log_bf,
        probability,
        probability @ included,
        mean,
        np.sqrt(probability @ (variances + (means - mean) ** 2)),
        np.bincount([len(model) for model in models], probability),
        probability @ [results[model][3] for model in models],
    )


def compute_posterior(X, y, prior, log_prior=lambda model: 0):
    row_count, column_count = X.shape
    is_g_prior = isinstance(prior, priors.GFamily)
    results = {
        model: evaluate_model(prior, spectrum, column_count)
        for model, spectrum in compute_spectra(X, y, is_g_prior or prior.standardize).items()
        if not (is_g_prior and (spectrum.is_singular or len(model) > row_count - 2))
    }
    return average_models(column_count, results, log_prior)


def fit_all_models(X, y):
    """Each model's size, 1 - R² and coefficients, by QR."""
    Z, centered_y = X - X.mean(axis=0), y - y.mean()
    r_factor = np.linalg.qr(np.column_stack([Z, centered_y]), mode="r")
    models = list_models(X.shape[1])
    coefficients = np.zeros((len(models), X.shape[1]))
    for row, model in enumerate(models[1:], 1):
        q, r = np.linalg.qr(r_factor[:, model])
        coefficients[row, list(model)] = np.linalg.solve(r, q.T @ r_factor[:, -1])
    residuals = r_factor[:, -1] - coefficients @ r_factor[:, :-1].T
    return (
        np.array(list(map(len, models))),
        (residuals**2).sum(axis=1) / (centered_y @ centered_y),
        coefficients,
    )


def compute_log_bf(g, row_count, sizes, relative_rss):
    return (
        (row_count - 1 - sizes) * math.log1p(g) - (row_count - 1) * np.log1p(g * relative_rss)
    ) / 2


class Mixture:
    """The distribution of x'β + ε, with var(ε) = relative_variance·σ² and x centered."""

    def __init__(self, X, y, prior, x, relative_variance):
        exact = compute_posterior(X, y, prior)
        standardize = isinstance(prior, priors.GFamily) or prior.standardize
        response_scale = np.std(y, ddof=1) if standardize else 1
        component_blocks = []
        for model, probability in zip(exact.models, exact.probability, strict=True):
            spectrum = compute_spectra(X, y, standardize)[model]
            log_weights, multipliers, error_variance, _, self.df = compute_nodes(
                prior, spectrum, X.shape[1]
            )
            rotated = (x[list(model)] * spectrum.units) @ spectrum.vectors
            variance_scale = error_variance * (1 - 2 / self.df)
            variance = variance_scale * (
                relative_variance * response_scale**2 + multipliers @ rotated**2
            )
            weights = probability * np.exp(log_weights - logsumexp(log_weights))
            block = np.array(
                [
                    weights,
                    multipliers @ (rotated * spectrum.products),
                    variance,
                    variance_scale * response_scale**2,
                ]
            )
            component_blocks.append(block[:, weights > 1e-16])
        self.weights, self.locations, variances, self.variance_scales = np.hstack(component_blocks)
        self.scales = np.sqrt(variances)

    def _average_components(self, function, points):
        is_continuous = self.scales > 0
        values = function(
            np.asarray(points)[..., None],
            self.df,
            self.locations[is_continuous],
            self.scales[is_continuous],
        )
        return values @ self.weights[is_continuous]

    def cdf(self, points):
        mass_at_zero = self.weights[self.scales == 0].sum()
        continuous_cdf = self._average_components(stats.t.cdf, points)
        return continuous_cdf + mass_at_zero * (np.asarray(points) >= 0)

    def density(self, points):
        return self._average_components(stats.t.pdf, points)

    @property
    def sd(self):
        deviations = self.locations - self.weights @ self.locations
        return math.sqrt(self.weights @ (deviations**2 + self.scales**2 / (1 - 2 / self.df)))
