"""Enumeration with terms of many columns, against separate fits of each model."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import bmakit
from bmakit import model_priors, priors, search
from cases import make_frame, make_regression_data

GROUPS = {"a": [f"x{j}" for j in range(3, 67)], "b": [f"x{j}" for j in range(67, 137)]}


def assert_matches_separate_fits(post, models, log_priors):
    """`conditional_on` does not use the tree."""
    fits = [post.conditional_on(model) for model in models]
    probabilities = softmax([fit.top_models(1)["log_bf"][0] for fit in fits] + log_priors)
    mean = probabilities @ [fit.mean for fit in fits]
    variance = probabilities @ [fit.sd**2 + (fit.mean - mean) ** 2 for fit in fits]
    assert_allclose(post.pip, probabilities @ [fit.pip for fit in fits], rtol=1e-6)
    assert_allclose(post.mean, mean, rtol=1e-5, atol=1e-9)
    assert_allclose(post.sd, np.sqrt(variance), rtol=1e-6)
    sizes = np.bincount([len(model) for model in models], probabilities)
    assert_allclose(post.size_distribution[: len(sizes)], sizes, rtol=1e-6, atol=1e-12)
    listed = {frozenset(row.terms): row.probability for row in post.top_models(99).itertuples()}
    assert_allclose([listed[frozenset(model)] for model in models], probabilities, rtol=1e-6)


def list_subsets(terms):
    return [list(m) for size in range(len(terms) + 1) for m in itertools.combinations(terms, size)]


@pytest.mark.parametrize(
    "prior",
    [priors.G(2), priors.HyperG(), priors.ConjugateRidge(200), priors.NonConjugateCauchy(0.05)],
    ids=repr,
)
@pytest.mark.parametrize(("small_term_count", "max_size"), [(0, None), (1, 1), (3, None)])
def test_groups_of_many_columns(prior, small_term_count, max_size):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 137))
    y = X[:, :3].sum(axis=1) / 8 + X[:, 3:].sum(axis=1) / 18 + random.normal(size=400)
    frame = make_frame(X, y).drop(columns=[f"x{j}" for j in range(small_term_count, 3)])
    post = bmakit.fit(
        frame,
        "y",
        prior=prior,
        model_prior=model_priors.Bernoulli(0.3),
        groups=GROUPS,
        max_size=max_size,
    )
    assert post.search == search.Enumerate()
    models = [m for m in list_subsets(list(post.pip.index)) if len(m) <= (max_size or 5)]
    assert_matches_separate_fits(post, models, np.log(3 / 7) * np.array(list(map(len, models))))


@pytest.mark.parametrize("tolerance", [0, 1e-12])
def test_heredity_between_large_and_small_terms(tolerance):
    frame = make_frame(*make_regression_data(700, 2)).assign(
        site=pd.Categorical(np.arange(700) % 70)
    )
    post = bmakit.fit(
        "y ~ x0 * site + x1",
        data=frame,
        prior=priors.G(0.5),
        model_prior=model_priors.Uniform(),
        search=search.Enumerate(tolerance=tolerance),
    )
    models = [
        model
        for model in list_subsets(["x0", "site", "x1", "x0:site"])
        if "x0:site" not in model or {"x0", "site"} <= set(model)
    ]
    # The interaction has probability 1/2 where its parents allow it.
    log_priors = np.log([0.5 if {"x0", "site"} <= set(model) else 1 for model in models])
    assert_matches_separate_fits(post, models, log_priors)


def test_a_large_term_above_several_chunks():
    """A term's PIP is that of the fits with and without it, weighted by their evidence."""
    X, y = make_regression_data(400, 21)
    X = np.column_stack([X, np.random.default_rng(1).normal(size=(400, 64))])
    frame, names = make_frame(X, y), [f"x{j}" for j in range(21, 85)]
    options = {
        "prior": priors.G(0.2),
        "model_prior": model_priors.Uniform(),
        "search": search.Enumerate(),
    }
    post = bmakit.fit(frame, "y", groups={"group": names}, **options)
    parts = [
        bmakit.fit(frame.drop(columns=names), "y", **options),
        bmakit.fit(frame, "y", always=names, **options),
    ]
    best = [part.top_models(1).iloc[0] for part in parts]
    weights = softmax([model["log_bf"] - np.log(model["probability"]) for model in best])
    assert post.pip["group"] == pytest.approx(weights[1], rel=1e-9)
    assert_allclose(post.pip[:21], weights @ [part.pip[:21] for part in parts], rtol=1e-9)


def test_a_large_factor_has_a_small_model_sample_that_matches_the_pips():
    X, y = make_regression_data(3000, 13)
    frame = make_frame(X, y).assign(site=pd.Categorical(np.arange(3000) % 400))
    post = bmakit.fit(frame, "y", prior=priors.G(0.05), model_prior=model_priors.Uniform())
    sample = post.parameters.model_sample
    assert 512 <= len(sample.weights) < 2000
    for term, pip in post.pip.items():
        estimate = post.probability(all_of=[term])
        assert abs(estimate.value - pip) < 5 * estimate.se + 1e-4
