"""Groups, heredity, forced terms, size limits and dilution, under every search."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bmakit
import oracles
from bmakit import InputError, model_priors, priors, search
from cases import (
    OTHER_PRIORS,
    assert_same_fit,
    fit_uniform,
    load_growth_data,
    make_frame,
    make_regression_data,
)

# Symmetric rows make the products orthogonal to their parents, as the ridge priors define them.
X = make_regression_data(15, 6, seed=3)[0]
X = np.vstack([X, -X])
X[:, 3], X[:, 4] = X[:, 0] * X[:, 1], X[:, 1] * X[:, 2]
X[:, 5] = X[:, 2] + 0.4 * X[:, 5]
Y = X[:, :4] @ [0.8, -0.45, 0.25, 0.5] + 1.5 * np.random.default_rng(3).normal(size=30)
FORMULA = "y ~ x0 + x1 + x2 + x0:x1 + x1:x2 + x5"
COLUMN_ORDER = [0, 1, 2, 5, 3, 4]  # of the formula's columns


def has_strong_heredity(m):
    return (3 not in m or {0, 1} <= m) and (4 not in m or {1, 2} <= m)


def has_weak_heredity(m):
    return (3 not in m or bool({0, 1} & m)) and (4 not in m or bool({1, 2} & m))


# The options, the predicate for allowed models, and the first columns of the free terms.
SPACES = {
    "strong": ({}, has_strong_heredity, {0, 1, 2, 3, 4, 5}),
    "weak": ({"heredity": "weak"}, has_weak_heredity, {0, 1, 2, 3, 4, 5}),
    "max_size": ({"heredity": "none", "max_size": 2}, lambda m: len(m) <= 2, {0, 1, 2, 3, 4, 5}),
    "forced": ({"heredity": "none", "always": ["x5", "x1"]}, lambda m: {1, 5} <= m, {0, 2, 3, 4}),
    "forced child": (
        {"heredity": "weak", "always": "x1:x2"},
        lambda m: 4 in m and has_weak_heredity(m),
        {0, 1, 2, 3, 5},
    ),
    "groups": (
        {"heredity": "none", "groups": {"a": ["x0", "x5", "x1:x2"], "b": ["x1", "x2"]}},
        lambda m: len(m & {0, 4, 5}) in (0, 3) and len(m & {1, 2}) != 1,
        {0, 1, 3},
    ),
    "all": (
        {"groups": [["x2", "x5"]], "always": ["x0"], "max_size": 4},
        lambda m: 0 in m and (2 in m) == (5 in m) and has_strong_heredity(m) and len(m - {5}) <= 4,
        {1, 2, 3, 4},
    ),
}
SEARCHES = [
    search.Enumerate(),
    search.MC3(40_000, moves=(2, 1, 1)),
    search.Adaptive(0.004),
    search.BAS(4000),
]


def create_log_prior(space, is_diluted):
    options, is_allowed, first_columns = SPACES[space]
    has_parents = {"strong": has_strong_heredity, "weak": has_weak_heredity, "none": bool}[
        options.get("heredity", "strong")
    ]

    def compute_log_mass(model):
        if not is_allowed({*model}):
            return -math.inf
        main_effects = {*model} - {3, 4}
        interactions = {j for j in first_columns & {3, 4} if has_parents(main_effects | {j})}
        mass = 0
        for terms in (first_columns - {3, 4}, interactions):
            size = len(terms & {*model})
            mass += special.betaln(2 + size, 3 + len(terms) - size) - special.betaln(2, 3)
        if is_diluted and len(model) > 1:
            mass += np.linalg.slogdet(np.corrcoef(X[:, model].T))[1]
        return mass

    return compute_log_mass


def fit_constrained(space, prior, search_method, is_diluted=False):
    base = model_priors.BetaBinomial(2, 3)
    return fit_uniform(
        FORMULA,
        None,
        prior,
        search_method,
        data=make_frame(X, Y),
        model_prior=model_priors.Dilution(base) if is_diluted else base,
        **SPACES[space][0],
    )


def assert_matches(post, exact):
    summary = post.summary()
    tolerance = 0.04 if post.pip_se.any() else 1e-6
    assert np.all(np.abs(summary["pip"] - exact.pip[COLUMN_ORDER]) < 4.5 * summary["pip_se"] + 1e-6)
    assert summary["pip_se"].max() < 0.02
    is_probable = exact.pip[COLUMN_ORDER] > 0.02
    assert np.all(
        (np.abs(summary["mean"] - exact.mean[COLUMN_ORDER]) <= tolerance * exact.sd[COLUMN_ORDER])[
            is_probable
        ]
    )
    assert_allclose(
        summary["sd"][is_probable], exact.sd[COLUMN_ORDER][is_probable], rtol=2 * tolerance
    )
    assert post.top_models(1)["probability"][0] == pytest.approx(
        exact.probability.max(), rel=tolerance
    )
    assert post.size_distribution @ post.size_distribution.index == pytest.approx(
        post.mean_size, abs=tolerance
    )
    assert len(post.top_models(99)) <= np.count_nonzero(exact.probability)


@pytest.mark.parametrize("prior", [priors.HyperG(), priors.NonConjugateCauchy()], ids=repr)
@pytest.mark.parametrize(
    "search_method", SEARCHES, ids=lambda search_method: type(search_method).__name__
)
@pytest.mark.parametrize("is_diluted", [False, True], ids=["undiluted", "diluted"])
@pytest.mark.parametrize("space", SPACES)
def test_constrained_spaces_match_brute_force(space, is_diluted, search_method, prior):
    assert_matches(
        fit_constrained(space, prior, search_method, is_diluted),
        oracles.compute_posterior(X, Y, prior, create_log_prior(space, is_diluted)),
    )


@pytest.mark.parametrize("search_method", [search.KuoMallick(), search.GVS()], ids=repr)
@pytest.mark.parametrize("space", SPACES)
def test_gibbs_samplers_respect_constraints(space, search_method):
    prior = priors.StudentT(4)
    assert_matches(
        fit_constrained(space, prior, search_method, True),
        oracles.compute_posterior(X, Y, prior, create_log_prior(space, True)),
    )


@pytest.mark.parametrize("prior", OTHER_PRIORS, ids=repr)
@pytest.mark.parametrize("search_method", SEARCHES[1:3], ids=repr)
def test_chains_match_enumeration_under_the_other_priors(prior, search_method):
    exact, post = (fit_constrained("all", prior, method, True) for method in (None, search_method))
    assert np.all(np.abs(post.pip - exact.pip) < 4.5 * post.pip_se + 0.005)
    assert_allclose(post.mean, exact.mean, atol=0.01)


@pytest.mark.parametrize("evidence", ["exact", "laplace"])
@pytest.mark.parametrize("move", ["swap", "leap"])
def test_asymmetric_proposals_are_exact(move, evidence):
    """Swaps of terms with unequal column counts, and independence proposals."""
    X, y = make_regression_data(30, 6, noise=2, seed=3)
    search_method = (
        search.MC3(300_000, moves=(1, 0, 9)) if move == "swap" else search.Adaptive(0.001)
    )
    prior, groups = priors.NonConjugateCauchy(0.1, evidence=evidence), [[2, 3, 4, 5]]
    exact, post = (
        fit_uniform(X, y, prior, method, groups=groups) for method in (None, search_method)
    )
    assert post.sampling.acceptance[move] > 0
    assert np.all(np.abs(post.pip - exact.pip) < 4.5 * post.pip_se + 1e-5)


@pytest.mark.parametrize("is_diluted", [False, True])
@pytest.mark.parametrize("prior", [priors.G(), priors.NonConjugateNormal()], ids=repr)
@pytest.mark.parametrize("space", SPACES)
def test_the_implied_prior_is_shown(space, prior, is_diluted):
    post, models = fit_constrained(space, prior, None, is_diluted), oracles.list_models(6)
    mass = np.exp([create_log_prior(space, is_diluted)(model) for model in models])
    expected = (
        np.array([mass[[j in model for model in models]].sum() for j in COLUMN_ORDER]) / mass.sum()
    )
    assert_allclose(
        post.prior_pip.to_numpy()[post.state.model_space.terms.term_of_column], expected, atol=1e-9
    )
    assert post.prior_size_distribution.sum() == pytest.approx(1)
    assert is_diluted or "Prior   " in post.to_markdown().replace("|", " ")


def test_the_implied_prior_of_unequal_probabilities():
    probabilities = [0.1, 0.5, 0.9, 0.3, 0.02]
    post = fit_uniform(*make_regression_data(), model_prior=model_priors.Bernoulli(probabilities))
    assert_allclose(post.prior_pip, probabilities)
    assert_allclose(post.prior_size_distribution, stats.poisson_binom(probabilities).pmf(range(6)))


@pytest.mark.parametrize(
    "prior", [priors.G(), priors.ConjugateRidge(), priors.NonConjugateNormal()], ids=repr
)
def test_deep_constrained_trees_match_sampling(prior):
    """The constrained terms span the lanes, the chunks and the leaf blocks."""
    X, y = load_growth_data()
    names = list(X.columns[-16:])
    formula = f"y ~ ({' + '.join(names[:4])})**2 + {' + '.join(names[4:])} + GDP60 + LifeExp"
    options = {
        "data": X.assign(y=y),
        "always": ["GDP60"],
        "groups": [names[5:8], names[8:10]],
        "max_size": 9,
        "model_prior": model_priors.Dilution(),
    }
    exact = fit_uniform(formula, None, prior, search.Enumerate(), **options)
    for search_method in (
        search.Adaptive(0.004),
        search.BAS(20_000),
        search.Enumerate(tolerance=1e-5),
    ):
        post = fit_uniform(formula, None, prior, search_method, **options)
        assert np.all(np.abs(post.pip - exact.pip) < 5 * post.pip_se + 2e-4)
        assert post.pip["GDP60"] == 1
        assert post.sd["GDP60"] == pytest.approx(exact.sd["GDP60"], rel=0.02)


@pytest.mark.parametrize("level_count", [40, 230])
@pytest.mark.parametrize("prior", [priors.G(), priors.ConjugateRidge(1)], ids=repr)
def test_a_large_factor_is_one_term(prior, level_count):
    X, y = make_regression_data(900, 3)
    codes = np.arange(900) % level_count
    y = y + np.random.default_rng(0).normal(size=level_count)[codes] * (
        2 if level_count == 40 else 20
    )
    data = pd.DataFrame(X).assign(site=pd.Categorical(codes))
    fixed_prior = priors.G(max(900, (level_count + 2) ** 2)) if prior == priors.G() else prior
    for search_method in (search.Enumerate(), search.MC3(400)):
        post = fit_uniform(data, y, prior, search_method)
        terms, log_bf, _ = post.top_models(1).iloc[0]
        assert "site" in terms
        assert log_bf == pytest.approx(
            bmakit.log_bayes_factor(data[list(terms)], y, prior=fixed_prior), rel=1e-9
        )


@pytest.mark.parametrize("search_method", SEARCHES, ids=repr)
def test_with_every_term_forced_there_is_one_model(search_method):
    X, y = make_regression_data()
    post = fit_uniform(X, y, priors.HyperG(), search_method, always=[f"x{j}" for j in range(5)])
    assert list(post.pip) == [1] * 5
    assert_same_fit(post, fit_uniform(X, y, priors.HyperG()).conditional_on(post.pip.index))
    assert post.predict_interval(X).shape == (40, 2)


@pytest.mark.parametrize("search_method", SEARCHES[:3], ids=repr)
def test_g_prior_excludes_models_collinear_with_forced_column(search_method):
    X, y = make_regression_data()
    X[:, 4] = X[:, 1] + X[:, 3]
    exact = oracles.compute_posterior(
        X, y, priors.G(9), lambda model: 0 if 1 in model else -math.inf
    )
    post = fit_uniform(X, y, priors.G(9), search_method, always=["x1"])
    assert np.all(np.abs(post.pip - exact.pip) < 4.5 * post.pip_se + 1e-7)


def test_max_size_makes_large_space_enumerable():
    post = fit_uniform(*load_growth_data(), max_size=3)
    sampled = fit_uniform(*load_growth_data(), search_method=search.Adaptive(0.003), max_size=3)
    assert post.search == search.Enumerate()
    assert np.all(np.abs(post.pip - sampled.pip) < 5 * sampled.pip_se + 2e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"always": ["x11"]}, "Did you mean 'x1'"),
        ({"always": ["x0", "x1"], "max_size": 1}, "counts forced terms"),
        ({"groups": [["x0", "x1"], ["x1", "x2"]]}, "'x1' repeats"),
        ({"groups": ["x0", "x1"]}, "list of lists"),
        ({"groups": {"x2": ["x0", "x1"]}}, "repeat 'x2'"),
        ({"heredity": "strong"}, "needs a formula"),
        ({"heredity": "full"}, "'strong', 'weak', 'none'"),
        ({"max_size": -1}, "max_size"),
        ({"always": ["x0", "x4"]}, "linearly dependent"),
    ],
)
def test_invalid_constraints_raise(options, message):
    X, y = make_regression_data()
    X[:, 4] = X[:, 0]
    with pytest.raises(InputError, match=message):
        fit_uniform(X, y, **options)
