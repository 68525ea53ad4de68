"""SciPy sparse matrices, compared with their dense copies."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bmakit
from bmakit import covariances, families, priors, search
from cases import assert_same_fit


def make_sparse_data(row_count, column_count, density=0.05):
    rng = np.random.default_rng(0)
    X = sparse.random_array((row_count, column_count), density=density, rng=rng, format="csr")
    return X, X[:, :3] @ np.array([9, -8, 7]) + rng.normal(size=row_count)


@pytest.mark.parametrize(
    "convert", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_array]
)
@pytest.mark.parametrize("dtype", [float, np.int64, bool])
def test_every_format_gives_the_dense_fit(convert, dtype):
    X, y = make_sparse_data(60, 5, 0.4)
    dense = (3 * X.toarray()).astype(dtype)
    post, expected = bmakit.fit(convert(dense), y), bmakit.fit(dense, y)
    assert_same_fit(post, expected)
    assert_allclose(post.predict(convert(dense)), expected.predict(dense))


@pytest.mark.parametrize("options", [{}, {"fixed_effects": np.arange(110_000) % 7}])
def test_tall_data_with_weights_missing_values_and_an_empty_column(options):
    X, y = make_sparse_data(110_000, 9)
    X = sparse.hstack([X[:, :4], sparse.csr_array((len(y), 1)), X[:, 4:]], "csc")
    X.data[5] = np.nan
    with pytest.raises(bmakit.InputError, match="NaN.*1 in 'x0'"):
        bmakit.fit(X, y)
    options = options | {"weights": np.arange(len(y)) % 3, "missing": "drop"}
    post, expected = bmakit.fit(X, y, **options), bmakit.fit(X.toarray(), y, **options)
    assert_same_fit(post, expected)
    assert post.notes == expected.notes
    if "fixed_effects" not in options:
        X.data[5] = 0
        assert_allclose(post.predict(X), expected.predict(X.toarray()))


def test_wide_data_are_fitted_and_predicted_without_a_dense_copy():
    X, y = make_sparse_data(1500, 8000, 0.02)
    X = sparse.hstack([X, 1e6 + y[:, None] / 50 + np.cos(np.arange(1500))[:, None] / 10], "coo")
    dense, options = X.toarray(), {"prior": priors.G(), "search": search.Adaptive(0.02), "seed": 1}
    expected = bmakit.fit(dense, y, **options)
    tracemalloc.start()
    post = bmakit.fit(X, y, **options, threads=1)
    mean, sd = post.predict(X), post.predictive(X).sd
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < dense.nbytes / 2
    assert_allclose(post.summary(), expected.summary(), atol=0.03)
    assert_allclose(mean, post.predict(dense), atol=1e-6)
    assert_allclose(sd, post.predictive(dense).sd)
    assert bmakit.screen(X, y).kept == bmakit.screen(dense, y).kept


def test_other_families_and_cross_validation_accept_a_large_matrix(monkeypatch):
    monkeypatch.setattr("bmakit._data.sparse_matrix._MIN_SPARSE_VALUE_COUNT", 0)
    X, y = make_sparse_data(300, 4)
    dense, counts = X.toarray(), np.abs(y).round()
    post, expected = (bmakit.fit(data, counts, family=families.Poisson()) for data in (X, dense))
    assert_same_fit(post, expected)
    errors = covariances.RandomIntercept(np.arange(300) % 10)
    post, expected = (bmakit.fit(data, y, covariance=errors, seed=1) for data in (X, dense))
    assert_same_fit(post, expected)
    assert_allclose(
        post.predict(X, groups=np.zeros(300)), expected.predict(dense, groups=np.zeros(300))
    )
    options = {"folds": 2, "seed": 1}
    assert_allclose(
        bmakit.cross_validate(X, y, priors=[priors.G()], **options).table,
        bmakit.cross_validate(X.toarray(), y, priors=[priors.G()], **options).table,
    )
