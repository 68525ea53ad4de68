"""Posteriors whose dominant mode single flips do not reach."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import betaln

import bmakit
import workloads
from bmakit import _core, model_priors, priors, search
from bmakit.search import _rare_models
from bmakit.search._chain_config import ChainConfig
from cases import fit_uniform, make_regression_data, parse_column_indices

PRIORS = [priors.G(2_000), priors.ZellnerSiow(), priors.NonConjugateCauchy()]
FLAT_SIZE = model_priors.BetaBinomial(1, 1)


def make_equal_effects(random, row_count, column_count, effect_count):
    X = random.normal(size=(row_count, column_count))
    planted = random.choice(column_count, effect_count, replace=False)
    signal = X[:, planted] @ random.choice([-1, 1], effect_count)
    return X, signal + random.normal(size=row_count), planted


def make_identity(random, row_count, column_count, part_count):
    """Only the discrepancy between a total and its parts, which differ in scale, predicts y."""
    X = random.normal(size=(row_count, column_count))
    planted = random.choice(column_count, part_count + 1, replace=False)
    discrepancy = random.normal(size=row_count)
    X[:, planted[0]] = X[:, planted[1:]] @ np.linspace(1, 1.3, part_count) + discrepancy / 20
    return X, 2 * discrepancy + random.normal(size=row_count), planted


def make_second_difference(random, row_count, column_count, _):
    """The columns are lags of one persistent series."""
    series = np.cumsum(np.convolve(random.normal(size=row_count + column_count), np.ones(3)))
    X = np.lib.stride_tricks.sliding_window_view(series, column_count)[:row_count]
    planted = random.integers(column_count - 2) + np.arange(3)
    return X, X[:, planted] @ [1, -2, 1] + random.normal(size=row_count), planted


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize(
    ("make_data", "shape"),
    [
        (make_equal_effects, (240, 150, 60)),
        (make_equal_effects, (160, 700, 18)),
        (make_equal_effects, (120, 140, 32)),
        (make_identity, (400, 300, 8)),
        (make_identity, (250, 900, 3)),
        (make_identity, (300, 5000, 2)),
        (make_identity, (200, 800, 1)),
        (make_second_difference, (200, 260, None)),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_the_default_search_finds_a_planted_mode(make_data, shape, prior):
    X, y, planted = make_data(np.random.default_rng(31), *shape)
    column_count = X.shape[1]
    b = column_count if column_count > len(X) - 2 else 1
    model_prior = model_priors.BetaBinomial(1, b)
    post = fit_uniform(X, y, prior, search.Adaptive(0.05), model_prior=model_prior)

    def compute_log_posterior(columns):
        log_bf = bmakit.log_bayes_factor(X[:, list(columns)], y, prior=prior) if len(columns) else 0
        return log_bf + betaln(1 + len(columns), b + column_count - len(columns))

    best = parse_column_indices(post.top_models(1)["terms"][0])
    assert compute_log_posterior(planted) > compute_log_posterior([]) + 20
    assert compute_log_posterior(best) > compute_log_posterior(planted) - 8


def make_near_square(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(21, 18))
    return X, X[:, :11].sum(axis=1) + random.normal(size=21) / 10


def make_shares(seed):
    random = np.random.default_rng(seed)
    X = np.hstack([random.dirichlet(np.full(6, 2.0), 400) for _ in range(3)])
    return X, 10 * X[:, [0, 1, 2, 6, 7, 8]].sum(axis=1) + random.normal(size=400) / 2


def make_subtotals(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(20_000, 16))
    sums = [X[:, columns].sum(axis=1) for columns in ([0, 1, 2], [3, 4, 5], [0, 3], [1, 4], [2, 5])]
    X[:, 10:15] = np.column_stack(sums) + random.normal(size=(20_000, 5)) / 1000
    return X, X[:, :6].sum(axis=1) + random.normal(size=20_000)


def make_near_duplicates(seed):
    X, y = make_regression_data(60, 6, seed=seed)
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    return X, y


@pytest.mark.parametrize("prior", [*PRIORS, priors.NonConjugateNormal()], ids=repr)
@pytest.mark.parametrize(
    "make_data", [make_near_square, make_shares, make_subtotals, make_near_duplicates]
)
def test_inclusion_and_sds_match_enumeration(make_data, prior):
    X, y = make_data(17)
    exact = fit_uniform(X, y, prior, search.Enumerate(), model_prior=FLAT_SIZE)
    post = fit_uniform(X, y, prior, search.Adaptive(), model_prior=FLAT_SIZE)
    assert post.sampling.converged
    assert np.all(np.abs(post.pip - exact.pip) < 4 * post.pip_se + 0.002)
    assert_allclose(post.sd[exact.pip > 0.2], exact.sd[exact.pip > 0.2], rtol=0.2)


def test_a_diffuse_posterior_keeps_the_variances_of_the_chains(monkeypatch):
    """An average over the images of a few sampled models is slower, and less accurate."""
    monkeypatch.delattr(_rare_models, "_average_over_images")
    X, y = workloads.make_tall_data(2000, 120, 60)
    post = bmakit.fit(X, y, seed=1)
    expected = bmakit.fit(X, y, search=search.MC3(1_000_000, 10_000, 1), seed=2)
    assert_allclose(post.sd[expected.pip > 0.2], expected.sd[expected.pip > 0.2], rtol=0.05)


@pytest.mark.parametrize("heredity", ["strong", "weak"])
def test_a_pure_three_way_interaction_is_found(heredity):
    random = np.random.default_rng(5)
    data = pd.DataFrame(random.normal(size=(600, 12)), columns=list("abcdefghijkl"))
    formula = f"y ~ ({' + '.join(data.columns)})**3"
    data["y"] = data["b"] * data["f"] * data["k"] + random.normal(size=600)
    post = bmakit.fit(formula, data=data, heredity=heredity, search=search.Adaptive(0.05), seed=1)
    assert post.pip["b:f:k"] > 0.99


def make_two_modes():
    """Ten effects whose joint evidence about cancels their cost, so two distant modes have mass."""
    random = np.random.default_rng(8)
    basis = np.linalg.qr(np.column_stack([np.ones(20), random.normal(size=(20, 15))]))[0][:, 1:]
    return basis[:, :14], basis[:, :10].sum(axis=1) + 0.11 * basis[:, 14]


@pytest.mark.parametrize(
    "prior",
    [
        priors.G(20_000),
        priors.StudentT(3, omega=8),
        priors.StudentT(3, omega=8, evidence="laplace"),
    ],
    ids=repr,
)
def test_two_distant_modes_get_their_exact_weights(prior):
    X, y = make_two_modes()
    # Choose the model prior under which the null and the planted model are equally probable.
    cost = bmakit.log_bayes_factor(X[:, :10], y, prior=prior) / 10
    options = {"model_prior": model_priors.Bernoulli(1 / (1 + np.exp(cost)))}
    exact = fit_uniform(X, y, prior, search.Enumerate(), **options)
    assert 0.1 < exact.size_distribution[9:].sum() < 0.9
    assert exact.size_distribution[6] < 0.01
    post = fit_uniform(X, y, prior, search.Adaptive(0.01), **options)
    assert post.sampling.acceptance["transition"] > 0.1
    assert np.all(np.abs(post.pip - exact.pip) < 4 * post.pip_se + 1e-3)


@pytest.mark.parametrize(
    "prior",
    [priors.HyperG(), priors.NonConjugateCauchy(), priors.NonConjugateCauchy(evidence="laplace")],
    ids=repr,
)
def test_a_mode_transition_keeps_the_posterior_whatever_its_probabilities(prior):
    X, y = make_regression_data(15, 5, noise=2, seed=4)
    exact = fit_uniform(X, y, prior)
    problem = exact.state.get_full_problem().create_problem(_core.CancellationToken())
    settings = ChainConfig(1, 32, 10_000).create_core_settings(problem, 5)
    chain = _core.Chain(problem, settings, 1, [])
    terms = _core.RaggedArray([0, 1, 3, 4], [1, 2, 3, 4])
    transition = _core.ModeTransition(terms, [0.9, 0.2, 0.6, 0.05], [0.1, 0.7, 0.95, 0.5])
    no_jumps, no_proposal = _core.RaggedArray([], []), _core.IndependenceProposal()
    chain.set_adaptive_moves(_core.AdaptiveMoves(0, 0, no_jumps, no_proposal, 1, [transition]))
    chain.start_recording()
    chain.advance(60_000)
    assert chain.accepted_by_move["transition"] > 5000
    assert_allclose(chain.size_visits / 60_000, exact.size_distribution, atol=0.012)
    assert_allclose(_core.pool_moments([chain]).inclusion[:5], exact.pip, atol=0.01)


def test_chains_that_agree_on_a_dominated_mode_have_not_converged():
    X, y, _ = make_identity(np.random.default_rng(3), 250, 900, 3)
    post = bmakit.fit(X, y, search=search.MC3(50_000), seed=1)
    assert post.pip.max() < 0.5
    assert post.sampling.rhat.max() < 1.01
    assert not post.sampling.converged
    assert "missed a model of 4 columns" in post.notes[-1]
