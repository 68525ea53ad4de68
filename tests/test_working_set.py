"""The default sampler's working set, against enumeration and brute force."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bmakit
import oracles
from bmakit import _core, model_priors, priors, search
from bmakit.search._adaptation import MoveAdapter
from bmakit.search._chain_config import ChainConfig
from bmakit.search._chains import ChainRunner
from bmakit.search._results import TopModels
from cases import fit_uniform, make_regression_data

PRIORS = [priors.ZellnerSiow(), priors.G(), priors.ConjugateRidge(), priors.NonConjugateCauchy()]


def make_substitute_data(row_count=30, column_count=12):
    """Columns 0, 3, 4 and 9 are substitutes, as are 1 and 5."""
    X, y = make_regression_data(row_count, column_count, noise=1.2, seed=3)
    X[:, [3, 4, 9, 5]] = X[:, [0, 0, 0, 1]] + 0.4 * X[:, [3, 4, 9, 5]]
    return X, y


def create_chain(post, columns, scan_interval, slot_count=1, seed=1):
    problem = post.state.get_full_problem().create_problem(_core.CancellationToken())
    term_count = post.state.model_space.free_term_count
    settings = ChainConfig(1, 4096, 10**6, True).create_core_settings(problem, term_count)
    chain = _core.Chain(problem, settings, seed, [])
    moves = _core.AdaptiveMoves(0, 0, _core.RaggedArray([], []), _core.IndependenceProposal())
    pips = [0.2] * len(columns)
    moves.working_set = _core.WorkingSetSettings(columns, pips, slot_count, 6, 2, scan_interval)
    chain.set_adaptive_moves(moves)
    chain.start_recording()
    return chain


def assert_chain_agrees(exact, columns, scan_interval):
    chain = create_chain(exact, columns, scan_interval)
    chain.advance(160_000)
    assert chain.accepted_by_move["leap"] > 500
    moments, terms = _core.pool_moments([chain]), exact.state.terms
    assert_allclose(moments.inclusion[terms.members.first_values], exact.pip, atol=0.012)
    expected_sizes = exact.size_distribution.to_numpy()
    sizes = chain.size_visits / sum(chain.visit_totals)
    assert_allclose(sizes[: len(expected_sizes)], expected_sizes, atol=0.012)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("scan_interval", [0, 1])
def test_a_working_set_leaves_the_posterior_invariant(prior, scan_interval):
    exact = fit_uniform(*make_substitute_data(), prior, model_prior=model_priors.BetaBinomial(2, 3))
    assert_chain_agrees(exact, [3, 0, 1, 4, 7], scan_interval)


@pytest.mark.parametrize(
    "options",
    [
        {"always": ["x2", "x11"]},
        {"groups": [["x2", "x6"], ["x8", "x9", "x10"]]},
        {"max_size": 2},
        {"model_prior": model_priors.Bernoulli(np.linspace(0.05, 0.7, 12))},
    ],
    ids=["always", "groups", "max_size", "unequal odds"],
)
def test_a_working_set_respects_the_model_prior(options):
    assert_chain_agrees(fit_uniform(*make_substitute_data(), **options), [3, 0, 1, 4, 7], 1)


def test_a_working_set_excludes_singular_models():
    X, y = make_substitute_data()
    X[:, 4], X[:, 9], X[:, 8] = X[:, 0], -2 * X[:, 0], X[:, 1] + X[:, 3]
    X[:, 10] = X[:, 2] + 1e-3 * X[:, 10]
    assert_chain_agrees(fit_uniform(X, y), [3, 0, 1, 4, 7], 1)


@pytest.mark.parametrize("prior", PRIORS[::3], ids=repr)
def test_a_restored_working_set_matches_an_uninterrupted_one(prior):
    exact = fit_uniform(*make_substitute_data(), prior)
    uninterrupted, first, second = (create_chain(exact, [3, 0, 1], 2, seed=s) for s in (1, 1, 2))
    uninterrupted.advance(6000)
    first.advance(2777)
    second.restore(first.save())
    second.advance(3223)
    assert list(_core.pool_moments([second]).mean) == list(_core.pool_moments([uninterrupted]).mean)
    assert list(second.size_visits) == list(uninterrupted.size_visits)


@pytest.mark.parametrize("columns", [[0, 0], [12], [2]], ids=["repeated", "too large", "forced"])
def test_invalid_working_set_columns_are_rejected(columns):
    exact = fit_uniform(*make_substitute_data(), always=["x2"])
    with pytest.raises(ValueError, match="distinct single-column terms"):
        create_chain(exact, columns, 1)


def make_locus(seed, row_count=120, column_count=200):
    """Autocorrelated columns with two effects, each of which has many substitutes."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(row_count, column_count))
    for column in range(1, column_count):
        X[:, column] = 0.97 * X[:, column - 1] + 0.243 * X[:, column]
    return X, 0.45 * X[:, 40] - 0.4 * X[:, 140] + random.normal(size=row_count)


def fit_all_models_of_size(X, y, size):
    """Return the models, their inverse Gram matrices, their coefficients and their 1 - R²."""
    X, y = X - X.mean(axis=0), y - y.mean()
    combinations = itertools.combinations(range(X.shape[1]), size)
    models = np.fromiter(itertools.chain.from_iterable(combinations), int).reshape(-1, size)
    inverses = np.linalg.inv((X.T @ X)[models[:, :, None], models[:, None, :]])
    products = (X.T @ y)[models]
    coefficients = np.einsum("mij,mj->mi", inverses, products)
    return models, inverses, coefficients, 1 - (coefficients * products).sum(axis=1) / (y @ y)


def enumerate_small_models(X, y, g, log_odds):
    """Return the PIPs, means and SDs over all models of up to three columns."""
    (row_count, column_count), shrinkage = X.shape, g / (1 + g)
    total, sums = 1.0, np.zeros((3, column_count))
    for size in (1, 2, 3):
        models, inverses, coefficients, relative_rss = fit_all_models_of_size(X, y, size)
        log_bf = oracles.compute_log_bf(g, row_count, size, relative_rss)
        weights = np.exp(log_bf + size * log_odds)[:, None]
        residual_ss = row_count * y.var() * (1 - shrinkage * (1 - relative_rss[:, None]))
        scales = shrinkage * residual_ss / (row_count - 3)
        means = shrinkage * coefficients
        total += weights.sum()
        for index, values in enumerate(
            [np.ones_like(means), means, means**2 + scales * np.einsum("mii->mi", inverses)]
        ):
            sums[index] += np.bincount(models.ravel(), (weights * values).ravel(), column_count)
    pip, mean, square = sums / total
    return pip, mean, np.sqrt(square - mean**2)


def fit_locus(data, seed, **options):
    options = {"model_prior": model_priors.Bernoulli(0.01), "max_size": 3, "seed": seed} | options
    return fit_uniform(*data, priors.G(120), **options)


def test_default_fits_of_a_locus_agree_with_brute_force_within_their_errors():
    X, y = make_locus(0)
    pip, mean, sd = enumerate_small_models(X, y, 120, np.log(0.01 / 0.99))
    posts = [fit_locus((X, y), seed) for seed in range(12)]
    # Only with a working set are there more traced models than sweeps of all columns.
    assert all(len(post.trace()) > 4 * post.sampling.draws / 200 for post in posts)
    is_probable = pip > 0.02
    errors = np.array([post.pip - pip for post in posts])
    z_scores = errors[:, is_probable] / np.array([post.pip_se for post in posts])[:, is_probable]
    assert 0.7 < np.sqrt(np.mean(z_scores**2)) < 1.35
    assert np.abs(errors.mean(axis=0)).max() < 0.004
    for post in posts:
        assert np.all(np.abs(post.mean - mean)[is_probable] < 0.06 * sd[is_probable])
        assert_allclose(post.sd[is_probable], sd[is_probable], rtol=0.12)


def test_the_search_of_larger_models_finds_the_best_triples_of_noise():
    random = np.random.default_rng(5)
    X, y = random.normal(size=(20, 150)), random.normal(size=20)
    post = fit_uniform(
        X, y, priors.G(10**4), search.MC3(10), model_prior=model_priors.Bernoulli(0.05)
    )
    problem = post.state.get_full_problem().create_problem(_core.CancellationToken())
    settings = _core.WorkingSetSettings(list(range(16)), [0.1] * 16, 2, 40_000, 2, 1)
    found = TopModels.from_core(_core.search_larger_models(problem, settings, [], 0, 1, 1), 0)
    log_bf = {tuple(found.columns[index]): found.log_bf[index] for index in range(len(found))}
    triples, _, _, relative_rss = fit_all_models_of_size(X, y, 3)
    for index in np.argsort(relative_rss)[:3]:
        expected = oracles.compute_log_bf(10**4, 20, 3, relative_rss[index])
        assert log_bf[tuple(triples[index])] == pytest.approx(expected, abs=1e-8)


def test_only_a_late_discovery_restarts_the_recording(monkeypatch):
    data, start_recording = make_locus(0), Mock(wraps=ChainRunner.start_recording)
    monkeypatch.setattr(ChainRunner, "start_recording", lambda runner: start_recording(runner))
    search_method = search.Adaptive(0.0007, max_draws=10**6)
    assert fit_locus(data, 1, search_method=search_method).sampling.converged
    assert start_recording.call_count == 2  # the pilot, and the working set
    adapt_working_set = MoveAdapter.adapt_working_set

    def forget_the_first_models(adapter, previous, summary):
        adaptation = adapt_working_set(adapter, previous, summary)
        if previous.known_models:
            return adaptation
        return replace(adaptation, known_models=adaptation.known_models[-1:])

    monkeypatch.setattr(MoveAdapter, "adapt_working_set", forget_the_first_models)
    assert fit_locus(data, 1, search_method=search_method).sampling.converged
    assert start_recording.call_count == 2 + 3


def test_z_scores_of_a_locus_give_the_posterior_of_its_rows():
    X, y = make_locus(1, row_count=300)
    correlations = np.corrcoef(X.T, y)
    marginal = correlations[-1, :-1]
    z_scores = marginal * np.sqrt(298 / (1 - marginal**2))
    statistics = bmakit.Statistics.from_z_scores(z_scores, correlations[:-1, :-1], 300)
    rows, summary = fit_locus((X, y), 1), fit_locus((statistics, None), 2)
    bound = 4.5 * np.hypot(rows.pip_se, summary.pip_se).to_numpy() + 1e-3
    assert np.all(np.abs(rows.pip.to_numpy() - summary.pip.to_numpy()) < bound)


def test_threads_executors_and_checkpoints_change_no_working_set_result(tmp_path):
    data = make_locus(2)
    expected = fit_locus(data, 1, threads=1)
    with ThreadPoolExecutor(2) as executor:
        posts = [fit_locus(data, 1, threads=2), fit_locus(data, 1, executor=executor)]
    posts += [fit_locus(data, 1, checkpoint=tmp_path / "run") for _ in range(2)]
    assert all(post.summary().equals(expected.summary()) for post in posts)
    extended = fit_locus(data, 1, checkpoint=tmp_path / "run", search_method=search.Adaptive(0.002))
    assert extended.pip_se.max() <= 0.002
