"""Terms that fixed effects, controls or forced terms partly absorb, against least squares."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import bmakit
from bmakit import InputError, _core, priors
from bmakit._arrays import RaggedArray
from bmakit._data.term_basis import _factorize, _orthonormalize_dummies
from cases import fit_uniform

ROW_COUNT, G = 120, 50


def make_data(effect=0.3):
    """Each of three regions has four states."""
    random = np.random.default_rng(0)
    state, x = np.arange(ROW_COUNT) % 12, random.normal(size=ROW_COUNT)
    y = x + effect * random.normal(size=12)[state] + random.normal(size=ROW_COUNT)
    labels = {"state": [f"s{s:02}" for s in state], "region": [f"r{s // 4}" for s in state]}
    return pd.DataFrame({"y": y, "x": x, **labels})


def compute_rss(data, *names):
    dummies = pd.get_dummies(data[list(names)], dtype=float)
    basis = linalg.orth(np.column_stack([np.ones(len(data)), dummies]))
    return np.sum((data["y"] - basis @ (basis.T @ data["y"])) ** 2)


def compute_log_evidence(relative_rss, row_count, size):
    return (row_count - 1 - size) / 2 * np.log1p(G) - (row_count - 1) / 2 * np.log1p(
        G * relative_rss
    )


@pytest.mark.parametrize("argument", ["fixed_effects", "controls"])
def test_a_factor_nested_in_flat_columns_counts_only_what_it_adds(argument):
    data = make_data(0.7)
    post = fit_uniform("y ~ state", None, priors.G(G), data=data, **{argument: ["region"]})
    relative_rss = compute_rss(data, "state") / compute_rss(data, "region")
    odds = np.exp(compute_log_evidence(relative_rss, ROW_COUNT - 2, 9))
    assert_allclose(post.pip["state"], odds / (1 + odds))
    assert "state[T.s04]" in " ".join(post.notes)
    assert np.isfinite(post.predict(data)).all()


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_factor_nested_in_a_forced_factor_counts_only_what_it_adds(is_chunked):
    data = make_data(0.7)
    source = (bmakit.accumulate([data[:60], data[60:]], "y"), None) if is_chunked else (data, "y")
    post = fit_uniform(*source, priors.G(G), always=["region", "x"])
    total = np.sum((data["y"] - data["y"].mean()) ** 2)
    odds = np.exp(
        compute_log_evidence(compute_rss(data, "state", "x") / total, ROW_COUNT, 12)
        - compute_log_evidence(compute_rss(data, "region", "x") / total, ROW_COUNT, 3)
    )
    assert_allclose(post.pip["state"], odds / (1 + odds))
    assert np.isfinite(post.predict(data)).all()
    with pytest.raises(InputError, match="combination of 'state'"):
        post.predict(data[:1].assign(region="r2"))


def test_a_group_of_all_dummies_equals_the_factor():
    data = make_data(0.7)[["y", "x", "state"]]
    dummies = pd.get_dummies(data)
    post = fit_uniform(dummies, "y", groups={"state": list(dummies.columns[2:])})
    expected = fit_uniform(data, "y")
    assert_allclose(post.pip, expected.pip)
    assert_allclose(post.predict(dummies), expected.predict(data))


def test_a_parent_that_a_forced_factor_absorbs_does_not_exclude_its_interaction():
    data = make_data()
    data["y"] += 2 * data["x"] * (data["region"] == "r1")
    post = fit_uniform("y ~ state + region * x", None, data=data, always=["state"])
    assert post.pip["region:x"] > 0.999


def test_under_fixed_effects_a_ridge_prior_does_not_depend_on_the_base_level():
    data, prior = make_data(0.5), priors.NonConjugateNormal()
    reordered = data.assign(state=pd.Categorical(data["state"], sorted({*data["state"]})[::-1]))
    first, second = (fit_uniform(d, "y", prior, fixed_effects="region") for d in (data, reordered))
    assert_allclose(first.pip, second.pip, rtol=1e-7)


def test_cross_validation_uses_a_nested_factor():
    scores = bmakit.cross_validate(
        make_data(3), "y", fixed_effects="region", folds=3, seed=0, scores=["squared_error"]
    )
    assert scores.table["mean"].iloc[0] < 2


def test_the_closed_form_basis_of_weighted_dummies_is_that_of_gram_schmidt():
    random = np.random.default_rng(0)
    dummies, weights = np.eye(7)[random.integers(7, size=90), 1:], random.uniform(1, 3, 90)
    fractions = weights @ dummies / weights.sum()
    values = (dummies - fractions) * np.sqrt(weights)[:, None] * np.arange(1, 7)
    (basis, transform), (q, r, _) = _orthonormalize_dummies(values, fractions), _factorize(values)
    assert_allclose(basis, q, atol=1e-12)
    assert_allclose(transform, np.linalg.inv(r), atol=1e-12)
    assert _orthonormalize_dummies(values + 0.01, fractions) is None


@pytest.mark.parametrize("has_duplicate", [False, True])
def test_models_with_a_large_term_are_updated_exactly(has_duplicate):
    """The core fits a model of over 128 columns by updating the previous one."""
    random = np.random.default_rng(0)
    X, level = random.normal(size=(600, 3)), np.arange(600) % 140
    X[:, 2] = X[:, 1] if has_duplicate else X[:, 2]
    y = X[:, 0] + random.normal(size=140)[level] + random.normal(size=600)
    X = np.column_stack([X, np.eye(140)[level, 1:]])
    spec = fit_uniform(X, y, priors.G(G), groups=[list(range(3, 142))]).state.get_full_problem()
    models = [[*np.flatnonzero(mask), *range(3, 142)] for mask in product([0, 1], repeat=3)]
    models += [[0], [*range(135)]]
    problem, core_models = (
        spec.create_problem(_core.CancellationToken()),
        RaggedArray.from_lists(models).core,
    )
    actual = _core.EvaluatedModels(problem, core_models, [0.0] * len(models)).log_bayes_factors
    X, y = X - X.mean(axis=0), (y - y.mean()) / np.linalg.norm(y - y.mean())
    for model, log_bayes_factor in zip(models, actual, strict=True):
        _, rss, rank, _ = np.linalg.lstsq(X[:, model], y)
        expected = compute_log_evidence(rss[0], 600, rank) if rank == len(model) else -np.inf
        assert_allclose(log_bayes_factor, expected, rtol=1e-9)
