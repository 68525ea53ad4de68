"""The model prior by order of interaction, against brute force."""

import itertools
import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bmakit
import r_data
from bmakit import InputError, model_priors, priors, search
from bmakit._model import implied_prior
from cases import fit_uniform

ROW_COUNT, G_VALUE = 40, 10
FORMULA = "y ~ (a + b + c + d)**3"
TERMS = [term for order in (1, 2, 3) for term in itertools.combinations("abcd", order)]
NAMES = [":".join(term) for term in TERMS]
ORDERS = np.array([len(term) for term in TERMS])
PROBABILITIES = np.linspace(0.8, 0.1, len(TERMS))
INDICATORS = (np.arange(1 << len(TERMS))[:, None] >> np.arange(len(TERMS)) & 1).astype(bool)


def make_data(names="abcd", row_count=ROW_COUNT):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(row_count, len(names))), columns=list(names))
    return data.assign(y=data.eval("0.5 * a + 0.3 * b + 0.4 * a * b") + rng.normal(size=row_count))


@cache
def compute_log_bayes_factors():
    data = make_data()
    X = np.column_stack([data[list(term)].prod(axis=1) for term in TERMS])
    correlation = np.corrcoef(X.T, data["y"])
    products = INDICATORS * correlation[-1, :-1]
    is_pair = INDICATORS[:, :, None] & INDICATORS[:, None]
    grams = np.where(is_pair, correlation[:-1, :-1], np.eye(len(TERMS)))
    r_squared = (products * np.linalg.solve(grams, products[..., None])[..., 0]).sum(axis=1)
    sizes = INDICATORS.sum(axis=1)
    return (
        (ROW_COUNT - 1 - sizes) * math.log1p(G_VALUE)
        - (ROW_COUNT - 1) * np.log1p(G_VALUE * (1 - r_squared))
    ) / 2


def compute_order_probabilities(model_prior, order, is_included, is_allowed):
    sizes, counts = is_included.sum(axis=1), is_allowed.sum(axis=1)
    match model_prior:
        case model_priors.ByOrder(components):
            component = components[min(order, len(components)) - 1]
            return compute_order_probabilities(component, order, is_included, is_allowed)
        case model_priors.Bernoulli(tuple(p)):
            return np.where(is_allowed, stats.bernoulli(p).pmf(is_included), 1).prod(axis=1)
        case model_priors.Bernoulli(p):
            by_size = stats.binom.pmf(sizes, counts, p)
        case model_priors.Uniform():
            by_size = stats.binom.pmf(sizes, counts, 0.5)
        case model_priors.LossBased(c):
            by_size = stats.binom.pmf(sizes, counts, special.expit(-c))
        case model_priors.BetaBinomial(a, b):
            by_size = stats.betabinom.pmf(sizes, counts, a, b)
        case model_priors.Poisson(rate):
            by_size = stats.poisson.pmf(sizes, rate) / stats.poisson.cdf(counts, rate)
        case model_priors.BySize(p):
            p = np.pad(p, (0, len(TERMS)))
            by_size = p[sizes] / p.cumsum()[counts]
    return by_size / special.comb(counts, sizes)


def compute_prior(model_prior, heredity, always=(), max_size=math.inf):
    is_allowed = np.ones_like(INDICATORS)
    for index, term in enumerate(TERMS):
        if len(term) > 1 and heredity != "none":
            parents = [
                TERMS.index(parent) for parent in itertools.combinations(term, len(term) - 1)
            ]
            is_allowed[:, index] = (np.all if heredity == "strong" else np.any)(
                INDICATORS[:, parents], axis=1
            )
    is_forced = np.isin(NAMES, always)
    is_valid = (is_allowed >= INDICATORS).all(axis=1) & INDICATORS[:, is_forced].all(axis=1)
    mass = (is_valid & (INDICATORS.sum(axis=1) <= max_size)).astype(float)
    for order in (1, 2, 3):
        is_counted = (order == ORDERS) & ~is_forced
        mass[is_valid] *= compute_order_probabilities(
            model_prior, order, INDICATORS[is_valid] & is_counted, is_allowed[is_valid] & is_counted
        )
    return mass / mass.sum()


def fit_interactions(model_prior, search_method=None, **options):
    prior = priors.G(G_VALUE)
    return fit_uniform(
        FORMULA, None, prior, search_method, data=make_data(), model_prior=model_prior, **options
    )


MODEL_PRIORS = [
    model_priors.Uniform(),
    model_priors.Bernoulli(0.3),
    model_priors.Bernoulli(PROBABILITIES),
    model_priors.BetaBinomial(0.5, 2),
    model_priors.LossBased(0.7),
    model_priors.Poisson(1.5),
    model_priors.BySize([2, 3, 1, 1]),
    model_priors.ByOrder([model_priors.Bernoulli(0.7), model_priors.BetaBinomial(1, 4)]),
]
CONSTRAINTS = [
    {"heredity": "strong"},
    {"heredity": "weak", "max_size": 5, "always": ["c"]},
    {"heredity": "weak", "always": ["a:d"]},
    {"heredity": "none", "max_size": 6},
]


def get_class_name(component):
    return type(component).__name__


@pytest.mark.parametrize("options", CONSTRAINTS, ids=str)
@pytest.mark.parametrize("model_prior", MODEL_PRIORS, ids=get_class_name)
def test_searches_match_brute_force(model_prior, options):
    prior = compute_prior(model_prior, **options)
    posterior = prior * np.exp(compute_log_bayes_factors())
    posterior /= posterior.sum()
    pip = posterior @ INDICATORS

    exact = fit_interactions(model_prior, **options)
    assert_allclose(exact.pip[NAMES], pip, atol=1e-10)
    assert_allclose(exact.prior_pip[NAMES], prior @ INDICATORS, atol=1e-10)
    sizes = exact.prior_size_distribution
    assert_allclose(sizes, np.bincount(INDICATORS.sum(axis=1), prior)[sizes.index], atol=1e-10)
    assert "Prior   " in exact.to_markdown().replace("|", " ")
    model = np.argsort(posterior)[-10]
    actual = exact.model_probability(list(itertools.compress(NAMES, INDICATORS[model])))
    assert actual == pytest.approx(posterior[model])

    pruned = fit_interactions(model_prior, search.Enumerate(tolerance=0.05), **options)
    assert np.abs(pruned.pip[NAMES] - pip).max() <= pruned.omitted_mass + 1e-10
    sampled = fit_interactions(model_prior, search.MC3(30_000, moves=(2, 1, 1)), **options)
    assert np.all(np.abs(sampled.pip[NAMES] - pip) < 5 * sampled.pip_se[NAMES] + 1e-4)


@pytest.mark.parametrize("options", CONSTRAINTS, ids=str)
@pytest.mark.parametrize("model_prior", MODEL_PRIORS[2:4], ids=get_class_name)
def test_simulated_implied_prior_matches_brute_force(model_prior, options, monkeypatch):
    sample_class = implied_prior._PriorSample
    monkeypatch.setattr(sample_class, "_list_subsets", sample_class._draw_subsets)
    expected = compute_prior(model_prior, **options) @ INDICATORS
    actual = fit_interactions(model_prior, **options).prior_pip[NAMES]
    assert_allclose(actual, expected, atol=0.02)
    if options.keys() == {"heredity"}:
        assert_allclose(actual[:4], expected[:4])


@pytest.mark.parametrize("heredity", ["strong", "weak", "none"])
def test_pruning_bound_covers_the_omitted_mass(heredity):
    data = make_data("abcdef", 300)
    exact, pruned = (
        bmakit.fit("y ~ (.)**2", data=data, heredity=heredity, search=method, seed=1)
        for method in (search.Enumerate(), search.Enumerate(tolerance=0.01))
    )
    omitted_mass = -math.expm1(
        pruned.state.log_normalizing_constant - exact.state.log_normalizing_constant
    )
    assert 0 < omitted_mass <= pruned.omitted_mass <= 0.01


@pytest.mark.parametrize("heredity", ["strong", "weak", "none"])
def test_chains_with_early_rejection_match_mc3(heredity):
    """Early rejection needs 100 terms. Sampling by MC3, which has none, is the reference."""
    data = make_data("abcdefghijklmn", 150)
    adaptive, reference = (
        bmakit.fit("y ~ (.)**2", data=data, heredity=heredity, search=method, seed=1)
        for method in (search.Adaptive(0.005), search.MC3(400_000, moves=(3, 0, 1)))
    )
    errors = np.hypot(adaptive.pip_se, reference.pip_se)
    assert np.all(np.abs(adaptive.pip - reference.pip) < 5 * errors + 1e-3)


@pytest.mark.parametrize("heredity", ["strong", "weak", "none"])
def test_listing_interactions_keeps_the_default_prior_of_main_effects(heredity):
    data = make_data("abcdefghij", 60)
    post = bmakit.fit("y ~ (.)**2", data=data, heredity=heredity, search=search.MC3(1000), seed=1)
    assert post.model_prior.priors == (
        bmakit.fit("y ~ .", data=data).model_prior,
        model_priors.BetaBinomial(1, 42),
    )
    assert_allclose(post.prior_pip[:10], 0.5)


@pytest.mark.usefixtures("uscrime")  # skips unless the R package MASS is installed
def test_birth_weight_main_effects_survive_interactions(tmp_path):
    data = r_data.read("MASS", "birthwt")
    post = bmakit.fit("bwt ~ (age + lwt + smoke + ht + ui + C(race))**2 - ht:ui", data=data)
    assert_allclose(post.pip[:6], [0.441, 0.847, 0.978, 0.921, 0.997, 0.963], atol=6e-4)
    post.save(tmp_path / "fit.bma")
    loaded = bmakit.load(tmp_path / "fit.bma")
    assert str(loaded) == str(post)
    assert loaded.model_probability("best") == pytest.approx(post.top_models()["probability"][0])


def test_forced_interaction_beyond_the_largest_size_raises():
    with pytest.raises(InputError, match="probability zero"):
        fit_interactions(model_priors.BySize([1, 1]), always=["a:b"])
