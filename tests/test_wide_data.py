"""Designs too wide for a stored Gram matrix, and posteriors with barriers to single flips."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bmakit
from bmakit import InputError, covariances, model_priors, priors, search
from bmakit._data import design
from bmakit._data.arguments import DataArguments
from bmakit._data.column_subset import ColumnSubset
from bmakit._data.table import read_table
from cases import fit_uniform

ROW_COUNT = 150


def make_multimodal_data(kind, column_count):
    """Return X, y and the indices of the twelve columns that contain the modes."""
    random = np.random.default_rng(4)
    X, noise = random.normal(size=(ROW_COUNT, column_count)), random.normal(size=ROW_COUNT)
    if kind == "near duplicates":
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
        signal = X[:, 0]
    elif kind == "block":
        X[:, :10] = X[:, [10]] + 0.1 * X[:, :10]
        signal = 0.6 * X[:, 10]
    elif kind == "pair":
        # The pair's Bayes factor approximately cancels its prior odds.
        orthonormal, _ = np.linalg.qr(np.column_stack([X[:, 0], X[:, 1], noise]))
        X[:, 1], noise = orthonormal.T[1:] * ROW_COUNT**0.5
        signal = 0.57 * X[:, 1]
        X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    else:
        # Two independent choices, each between two pairs with the same sum.
        X[:, 3] = X[:, 0] + X[:, 1] - X[:, 2] + 0.02 * X[:, 3]
        X[:, 7] = X[:, 4] + X[:, 5] - X[:, 6] + 0.02 * X[:, 7]
        signal = X[:, [0, 1, 4, 5]].sum(axis=1)
    order = np.random.default_rng(0).permutation(column_count)
    return X[:, order], signal + noise, np.argsort(order)[:12]


def fit_sparse(X, y, relevant_columns, prior, search_method, **options):
    """All other columns have a negligible prior probability."""
    probabilities = np.full(X.shape[1], 1e-12)
    probabilities[relevant_columns] = 1e-3
    return fit_uniform(
        X, y, prior, search_method, model_prior=model_priors.Bernoulli(probabilities), **options
    )


@pytest.mark.parametrize("kind", ["near duplicates", "block", "pair", "modes"])
@pytest.mark.parametrize(
    ("column_count", "prior"),
    [
        (300, priors.G(400)),
        (300, priors.NonConjugateCauchy(3)),
        (2500, priors.HyperG()),
        (6000, priors.G(400)),
    ],
    ids=repr,
)
def test_the_default_search_crosses_barriers(kind, column_count, prior):
    X, y, relevant_columns = make_multimodal_data(kind, column_count)
    exact = fit_sparse(
        X[:, relevant_columns], y, range(12), prior, search.Enumerate()
    ).pip.to_numpy()
    post = fit_sparse(X, y, relevant_columns, prior, search.Adaptive(0.02))
    assert exact.max() > 0.1
    assert post.sampling.converged
    assert np.all(
        np.abs(post.pip.iloc[relevant_columns] - exact)
        < 4.5 * post.pip_se.iloc[relevant_columns] + 0.005
    )


@pytest.mark.parametrize("kind", ["block", "pair", "modes"])
def test_adaptive_pip_se_is_calibrated(kind):
    X, y, relevant_columns = make_multimodal_data(kind, 120)
    exact = fit_sparse(
        X[:, relevant_columns], y, range(12), priors.G(400), search.Enumerate()
    ).pip.to_numpy()
    runs = [
        fit_sparse(X, y, relevant_columns, priors.G(400), search.Adaptive(0.01), seed=seed)
        for seed in range(40)
    ]
    is_uncertain = (exact > 0.02) & (exact < 0.98)
    errors = np.array([run.pip.iloc[relevant_columns] - exact for run in runs])[:, is_uncertain]
    reported_se = np.array([run.pip_se.iloc[relevant_columns] for run in runs])[:, is_uncertain]
    assert 0.6 < np.sqrt(np.mean(errors**2) / np.mean(reported_se**2)) < 1.3
    assert np.abs(errors.mean(axis=0)).max() < 0.006


def make_genotype_data():
    random = np.random.default_rng(2)
    X = random.binomial(2, 0.4, size=(90, 2100)).astype(float)
    return X, X[:, 5] - X[:, 2000] + 0.5 * random.normal(size=90)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_memory_map_is_neither_copied_nor_retained(dtype, order, tmp_path, monkeypatch):
    X, y = make_genotype_data()
    expected = bmakit.fit(X, y, seed=1)
    np.save(tmp_path / "X.npy", X.astype(dtype, order))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r+")
    monkeypatch.setattr(design, "_MAX_COPIED_VALUE_COUNT", 1000)
    views = []
    monkeypatch.setattr(
        design._core,
        "MatrixView",
        lambda array, view=design._core.MatrixView: views.append(array) or view(array),
    )
    post = bmakit.fit(mapped, y, seed=1, threads=2)
    full_views = [array for array in views if array.shape == X.shape]
    assert full_views
    assert all(np.shares_memory(array, mapped) for array in full_views)
    assert_allclose(post.predict(mapped), expected.predict(X))
    mapped[:] = 0
    assert_allclose(post.summary(), expected.summary(), rtol=1e-8, atol=1e-14)
    assert_allclose(post.predict_interval(X[:3]), expected.predict_interval(X[:3]))
    assert_allclose(post.coefficients()["upper"], expected.coefficients()["upper"])
    assert post.jointness().shape == (100, 100)
    assert set(post.credible_sets()["terms"]) == {("x5",), ("x2000",)}
    with pytest.raises(InputError, match="never visited"):
        post.conditional_on([post.pip.idxmin()])


@pytest.mark.parametrize("prior", [priors.HyperG(), priors.NonConjugateNormal()], ids=repr)
def test_wide_fits_are_identical_across_threads(prior):
    serial, parallel = (
        bmakit.fit(
            *make_genotype_data(),
            prior=prior,
            search=search.Adaptive(0.05),
            seed=1,
            threads=threads,
        )
        for threads in (1, 2)
    )
    assert serial.summary().equals(parallel.summary())


def test_wide_data_support_weights_groups_and_forced_terms():
    X, y = make_genotype_data()
    X[:, :8] += np.random.default_rng(0).normal(size=(90, 1))
    options = {"weights": 1 + np.arange(90) % 3, "always": ["x7"], "groups": [["x4", "x5"]]}
    probabilities = np.where(np.arange(2099) < 9, 0.3, 1e-30)
    exact = fit_uniform(
        X[:, :10], y, priors.G(90), model_prior=model_priors.Bernoulli(0.3), **options
    )
    post = fit_uniform(
        X,
        y,
        priors.G(90),
        search.Adaptive(0.01),
        model_prior=model_priors.Bernoulli(probabilities),
        **options,
    )
    assert np.all(np.abs(post.pip[:9] - exact.pip) < 4.5 * post.pip_se[:9] + 1e-4)
    assert_allclose(post.predict_interval(X[:3]), exact.predict_interval(X[:3, :10]), atol=0.05)


def test_repeated_rows_that_any_columns_would_interpolate_are_rejected():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 200))
    y = np.round(2 * X[:, :3].sum(axis=1) + random.normal(size=60))
    rows, counts = np.unique(random.integers(60, size=60), return_counts=True)
    repeated = rows.repeat(counts)
    with pytest.raises(InputError, match=f"Only {len(rows)} of the 60 rows are distinct"):
        bmakit.fit(X[repeated], y[repeated])
    options = {"search": search.Adaptive(0.03), "seed": 1}
    assert bmakit.fit(X[rows], y[rows], weights=counts, **options).pip.iloc[:3].min() > 0.9
    assert bmakit.fit(X[repeated], y[repeated], max_size=4, **options).pip.iloc[:3].min() > 0.9
    one_repeat = np.r_[np.arange(60), 0]
    assert bmakit.fit(X[one_repeat], y[one_repeat], **options).pip.iloc[:3].min() > 0.9


def make_repeated_rows(repeat_count):
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 120))
    y = 2 * X[:, :3].sum(axis=1) + random.normal(size=40)
    rows = np.r_[np.arange(40), np.arange(repeat_count)]
    return X[rows], y[rows], rows


def test_the_check_for_repeated_rows_uses_the_model_prior():
    options = {"search": search.Adaptive(0.05), "seed": 1}
    X, y, _ = make_repeated_rows(1)
    with pytest.raises(InputError, match="Only 40 of the 41 rows"):
        bmakit.fit(X, y, model_prior=model_priors.Uniform(), **options)
    X, y, _ = make_repeated_rows(8)
    with pytest.raises(InputError, match="Only 40 of the 48 rows"):
        bmakit.fit(X, y, **options)
    post = bmakit.fit(X, y, model_prior=model_priors.Bernoulli(1e-4), **options)
    assert post.median_model == ("x0", "x1", "x2")


@pytest.mark.parametrize(
    ("create_options", "size"),
    [
        (lambda rows: {"covariance": covariances.RandomIntercept(np.arange(len(rows)) // 5)}, 39),
        (lambda rows: {"controls": np.sin(rows)}, 38),
        (lambda rows: {"fixed_effects": rows % 4}, 36),
    ],
)
def test_repeated_rows_are_rejected_under_a_covariance_controls_and_fixed_effects(
    create_options, size
):
    X, y, rows = make_repeated_rows(20)
    with pytest.raises(InputError, match=f"Only 40 of the 60 rows are distinct, so any {size} col"):
        bmakit.fit(X, y, **create_options(rows))


def test_rows_that_differ_only_in_a_control_are_not_repeated():
    X, y, _ = make_repeated_rows(20)
    post = bmakit.fit(
        X,
        y,
        controls=np.sin(np.arange(60)),
        search=search.MC3(1000, chains=1),
        prior=priors.G(),
        seed=1,
    )
    assert post.rows == 60


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(100, 3000), (30_000, 10)])
def test_a_constant_column_of_a_memory_map_is_left_out_without_a_copy(
    shape, order, tmp_path, monkeypatch
):
    random = np.random.default_rng(0)
    X = random.normal(size=shape)
    X[:, [0, 5, 6]] = 2
    y = X[:, 3] + X[:, -1] + random.normal(size=len(X))
    np.save(tmp_path / "X.npy", X.astype(float, order))
    mapped, expected = np.load(tmp_path / "X.npy", mmap_mode="r"), bmakit.fit(X, y, seed=1)
    table = read_table(DataArguments(mapped, y))
    assert np.shares_memory(table.values.array, mapped)
    monkeypatch.setattr(design, "_MAX_COPIED_VALUE_COUNT", 1000)
    monkeypatch.setattr(ColumnSubset, "copy", None)
    post = bmakit.fit(mapped, y, seed=1)
    assert post.notes == expected.notes
    pd.testing.assert_frame_equal(post.summary(), expected.summary(), rtol=1e-8, atol=1e-14)
    assert_allclose(post.predict_interval(mapped[:3]), expected.predict_interval(X[:3]))
