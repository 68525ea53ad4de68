"""Chains: their moves, standard errors and saved state."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bmakit
import oracles
from bmakit import _core, model_priors, priors, search
from bmakit.search import _chain_config, _chains, _mc3
from cases import (
    EXACT_PRIORS,
    OTHER_PRIORS,
    assert_within_error,
    fit_uniform,
    load_growth_data,
    make_regression_data,
    parse_column_indices,
)

KERNEL_PRIORS = [
    priors.HyperG(),
    priors.NonConjugateCauchy(),
    priors.NonConjugateCauchy(evidence="laplace"),
]


@dataclass(frozen=True)
class InspectingSearch(search.MC3):
    """Passes the search context to `callback` before it runs."""

    callback: object = None

    def run(self, context):
        self.callback(context)
        return super().run(context)


def call_with_context(X, y, prior, callback, **options):
    results = []
    fit_uniform(
        X,
        y,
        prior,
        InspectingSearch(10, callback=lambda context: results.append(callback(context))),
        **options,
    )
    return results[0]


def create_chain(context, moves=(1, 1, 1), start=(), seed=1, is_adaptive=False):
    _, group_probability, swap_probability = np.array(moves) / sum(moves)
    groups = _mc3.find_correlated_groups(context)
    config = _chains.ChainConfig(
        1, 100, 10_000, is_adaptive, group_probability if groups else 0, swap_probability, groups
    )
    settings = config.create_core_settings(
        context.problem, context.spec.model_space.free_term_count
    )
    chain = _core.Chain(context.problem, settings, seed, list(start))
    if is_adaptive:
        jumps = _core.RaggedArray([0, 1, 2], [3])
        chain.set_adaptive_moves(_core.AdaptiveMoves(50, 70, jumps, _core.IndependenceProposal()))
    chain.start_recording()
    return chain, settings


def make_grouped_data(row_count):
    """Two pairs of columns that correlate above 0.8, and a fifth."""
    X, y = make_regression_data(row_count, 5, noise=2, seed=4)
    X[:, [1, 3]] = X[:, [0, 2]] + 0.25 * X[:, [1, 3]]
    return X, y


@pytest.mark.parametrize("prior", KERNEL_PRIORS, ids=repr)
@pytest.mark.parametrize("row_count", [5, 15], ids=["size cap", "no cap"])
@pytest.mark.parametrize(
    ("moves", "start", "is_reachable"),
    [
        ((1, 0, 0), (), lambda model: True),
        (
            (0, 1, 0),
            (0,),
            lambda model: (
                (0 in model) != (1 in model) and (2 in model) == (3 in model) and 4 not in model
            ),
        ),
        ((0, 0, 1), (0, 1, 4), lambda model: len(model) == 3),
        ((0, 0, 1), (), lambda model: model == ()),
    ],
    ids=["single", "group", "swap", "swap at the null model"],
)
def test_each_move_leaves_the_posterior_invariant(prior, row_count, moves, start, is_reachable):
    X, y = make_grouped_data(row_count)
    model_prior = model_priors.BetaBinomial(2, 3)

    def measure_visit_frequencies(context):
        chain, settings = create_chain(context, moves, start)
        chain.advance(600_000)
        pooled = _core.PooledModels(context.problem, [chain], settings.capacity)
        models = np.split(
            pooled.top_models.models.values, pooled.top_models.models.end_offsets[:-1]
        )
        return dict(zip(map(tuple, models), np.sum(pooled.visits, axis=1) / 600_000, strict=True))

    frequencies = call_with_context(X, y, prior, measure_visit_frequencies, model_prior=model_prior)
    top_models = fit_uniform(X, y, prior, model_prior=model_prior).top_models(32)
    exact = dict(
        zip(map(parse_column_indices, top_models["terms"]), top_models["probability"], strict=True)
    )
    exact = {model: p for model, p in exact.items() if is_reachable(model)}
    assert frequencies.keys() <= exact.keys()
    expected = np.array(list(exact.values())) / sum(exact.values())
    assert_allclose([frequencies.get(model, 0) for model in exact], expected, atol=0.008)


@pytest.mark.parametrize("prior", EXACT_PRIORS + OTHER_PRIORS[1:], ids=repr)
@pytest.mark.parametrize(
    "search_method", [search.MC3(60_000, moves=(2, 1, 1)), search.Adaptive(0.003)], ids=repr
)
def test_sampling_agrees_with_enumeration(prior, search_method):
    X, y = make_grouped_data(40)
    model_prior = model_priors.Bernoulli([0.2, 0.4, 0.5, 0.6, 0.3])
    exact, post = (
        fit_uniform(X, y, prior, method, model_prior=model_prior)
        for method in (None, search_method)
    )
    assert_within_error(post, exact)
    assert_allclose(post.size_distribution, exact.size_distribution, atol=0.015)
    assert post.sampling.converged
    assert post.sampling.visit_correlation > 0.995
    assert list(post.top_models(5)["terms"]) == list(exact.top_models(5)["terms"])
    assert_allclose(
        post.top_models(5)["probability"], exact.top_models(5)["probability"], rtol=0.02
    )


@pytest.mark.parametrize("prior", [priors.G(), priors.NonConjugateCauchy()], ids=repr)
@pytest.mark.parametrize(
    "search_method",
    [search.MC3(30_000, chains=1), search.MC3(10_000, moves=(2, 1, 1)), search.Adaptive(0.01)],
    ids=repr,
)
def test_pip_se_is_calibrated(prior, search_method):
    X, y = load_growth_data()
    X = X.iloc[:, :16]
    exact = fit_uniform(X, y, prior).pip
    runs = [fit_uniform(X, y, prior, search_method, seed=seed, threads=1) for seed in range(30)]
    errors = np.array([run.pip - exact for run in runs])
    reported_se = np.array([run.pip_se for run in runs])
    ratios = np.sqrt((errors**2).mean(axis=0) / (reported_se**2).mean(axis=0))
    assert 0.8 < ratios[exact.between(0.02, 0.98)].mean() < 1.2


def test_top_model_probabilities_are_normalized_over_all_models():
    X, y = load_growth_data()
    X = X.iloc[:, :24]
    exact = fit_uniform(X, y, priors.G(72)).top_models(5)
    sampled = fit_uniform(X, y, priors.G(72), search.MC3(300_000)).top_models(5)
    assert sampled.attrs["mass"] < 0.1
    assert_allclose(sampled["probability"], exact["probability"], rtol=0.06)


def test_distinct_models_are_exact_below_capacity_and_estimated_above(monkeypatch):
    X, y = make_regression_data(columns=4, noise=9)
    assert fit_uniform(X, y, search_method=search.MC3(50_000)).sampling.distinct_models == 16
    counted = fit_uniform(*load_growth_data(), search_method=search.MC3(200_000)).sampling
    monkeypatch.setattr(_chain_config, "_DISTINCT_HASH_COUNT", 2048)
    estimated = fit_uniform(*load_growth_data(), search_method=search.MC3(200_000)).sampling
    assert counted.distinct_is_exact
    assert not estimated.distinct_is_exact
    assert estimated.distinct_models == pytest.approx(counted.distinct_models, rel=0.06)


@pytest.mark.parametrize("prior", KERNEL_PRIORS, ids=repr)
@pytest.mark.parametrize(
    "search_method", [search.MC3(20_000, moves=(2, 1, 1)), search.Adaptive(0.03)], ids=repr
)
def test_a_seeded_result_is_identical_across_threads(prior, search_method):
    serial, parallel = (
        fit_uniform(*load_growth_data(), prior, search_method, threads=threads)
        for threads in (1, 3)
    )
    assert serial.summary().equals(parallel.summary())
    assert serial.top_models(50).equals(parallel.top_models(50))
    assert not serial.pip.equals(fit_uniform(*load_growth_data(), prior, search_method, seed=2).pip)


@pytest.mark.parametrize("prior", KERNEL_PRIORS, ids=repr)
@pytest.mark.parametrize("is_adaptive", [False, True])
def test_a_restored_chain_matches_an_uninterrupted_one(prior, is_adaptive):
    def run_both_chains(context):
        uninterrupted, first, second = (
            create_chain(context, seed=seed, is_adaptive=is_adaptive)[0] for seed in (1, 1, 2)
        )
        uninterrupted.advance(20_000)
        first.advance(7_777)
        second.restore(first.save())
        second.advance(12_223)
        return [
            (list(_core.pool_moments([chain]).mean), list(chain.size_visits))
            for chain in (uninterrupted, second)
        ]

    uninterrupted, resumed = call_with_context(*load_growth_data(), prior, run_both_chains)
    assert uninterrupted == resumed


@pytest.mark.parametrize(
    "prior", [priors.G(), priors.NonConjugateNormal(0.3, standardize=False)], ids=repr
)
def test_the_factorisation_does_not_drift_on_raw_columns(prior):
    def compare_with_qr(context):
        chain, _ = create_chain(context, (1, 0, 0))
        for _ in range(10):
            chain.advance(300_001)
            tableau, design = chain.tableau, context.spec.design
            data = np.column_stack([design.values, design.response])
            size = len(tableau.model)
            Z = np.vstack([data[:, tableau.model], np.sqrt(tableau.ridge) * np.eye(size)])
            r_factor = np.linalg.qr(
                np.column_stack([Z, np.append(data[:, -1], np.zeros(size))]), mode="r"
            )
            assert tableau.rss == pytest.approx(r_factor[-1, -1] ** 2, rel=1e-10)
            coefficients = np.linalg.solve(r_factor[:-1, :-1], r_factor[:-1, -1])
            assert_allclose(tableau.responses[tableau.model], coefficients, rtol=1e-8)

    call_with_context(*load_growth_data(), prior, compare_with_qr)


def test_the_growth_data_have_the_papers_groups():
    groups = call_with_context(*load_growth_data(), None, _mc3.find_correlated_groups)
    assert sorted(map(len, groups)) == [2, 2, 7]


def test_acceptance_is_reported_by_move():
    X, y = make_grouped_data(40)
    exact = oracles.compute_posterior(X, y, priors.G(40))
    probabilities = dict(zip(map(frozenset, exact.models), exact.probability, strict=True))
    expected = (
        sum(
            min(p, probabilities[model ^ {column}])
            for model, p in probabilities.items()
            for column in range(5)
        )
        / 5
    )
    acceptance = fit_uniform(
        X, y, priors.G(40), search.MC3(100_000, moves=(2, 1, 1))
    ).sampling.acceptance
    assert list(acceptance.index) == ["single", "group", "swap"]
    assert acceptance["single"] == pytest.approx(expected, abs=0.005)


def test_unconverged_chains_are_reported():
    with pytest.warns(bmakit.ConvergenceWarning):
        post = fit_uniform(*load_growth_data(), search_method=search.Adaptive(1e-4, max_draws=5000))
    assert not post.sampling.converged
    assert "not converged" in str(post)
    fixed_length = fit_uniform(*load_growth_data(), search_method=search.MC3(200))
    assert "not converged" in fixed_length.notes[-1]


@pytest.mark.parametrize("prior", [*KERNEL_PRIORS, priors.G(), priors.ConjugateRidge()], ids=repr)
@pytest.mark.parametrize("groups", [None, [["x1", "x50"], ["x7", "x8", "x9"]]], ids=["", "groups"])
def test_early_rejection_changes_no_decision(prior, groups):
    X, y = make_regression_data(60, 130)
    model_prior = model_priors.Bernoulli(np.linspace(0.005, 0.1, 127 if groups else 130))

    def run_chain(context, use_early_rejection):
        config = _chains.ChainConfig(1, 100, 10_000, True)
        term_count = context.spec.model_space.free_term_count
        settings = config.create_core_settings(context.problem, term_count)
        settings.min_early_rejection_term_count = 1 if use_early_rejection else 1000
        chain = _core.Chain(context.problem, settings, 1, [])
        chain.start_recording()
        chain.advance(200_000)
        assert chain.accepted_by_move["single"] > 300
        return chain.accepted_by_move, list(chain.size_visits), sorted(chain.tableau.model)

    def run_both_chains(context):
        return run_chain(context, True), run_chain(context, False)

    actual, expected = call_with_context(
        X, y, prior, run_both_chains, model_prior=model_prior, groups=groups
    )
    assert actual == expected
