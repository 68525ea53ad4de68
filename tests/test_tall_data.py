"""Data in chunks give the result of all rows at once."""

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Event
from numpy.testing import assert_allclose

import bmakit
import oracles
from bmakit import InputError, _core, priors
from bmakit._data import streams
from bmakit._execution.remote_cancellation import create_remote_cancellation_token
from bmakit._files import parquet
from cases import (
    assert_exact,
    assert_same_fit,
    fit_uniform,
    make_frame,
    make_regression_data,
    make_wage_panel,
)


def test_statistics_merge_without_loss_in_any_order():
    X, y = make_regression_data(60, noise=1e-6)
    X[:, 3] += 1e6
    data = make_frame(X, y)
    first, second, third = (
        bmakit.accumulate(data[rows], "y") for rows in (slice(1), slice(1, 4), slice(4, None))
    )
    exact = oracles.compute_posterior(X, y, priors.HyperG())
    for statistics in (first + second + third, third + (second + first)):
        assert_exact(fit_uniform(statistics, None, priors.HyperG()), exact, 1e-6)
    with pytest.raises(InputError, match="same columns"):
        first + bmakit.accumulate(data.iloc[:, ::-1], "y")


@pytest.mark.parametrize("formula", ["wage ~ .", "log(wage) ~ educ * exper + region"])
@pytest.mark.parametrize("source", ["parquet", "dask", "frames"])
def test_chunks_give_the_result_of_the_whole(formula, source, tmp_path, monkeypatch):
    data = (
        make_wage_panel()
        .drop(columns="firm")
        .sort_values("region")
        .astype({"educ": float})
        .assign(w=1.0 + np.arange(90) % 3)
    )
    data.iloc[[0, 50], data.columns.get_loc("educ")] = np.nan
    if source == "parquet":
        monkeypatch.setattr(parquet, "_CHUNK_VALUES", 1)
        data.to_parquet(chunks := tmp_path / "data.parquet")
    elif source == "dask":
        chunks = dask.dataframe.from_pandas(data, npartitions=11, sort=False)
    else:
        monkeypatch.setattr(streams, "_BUFFERED_VALUE_COUNT", 1)
        typed = data.astype({"region": "category"})
        chunks = (typed[start : start + 7] for start in range(0, 98, 7))
    post, whole = (
        fit_uniform(formula, None, data=rows, weights="w", missing="drop")
        for rows in (chunks, data)
    )
    assert_same_fit(post, whole)
    assert_allclose(post.predict_interval(data[1:9]), whole.predict_interval(data[1:9]))
    assert "Dropped 2 of 90 rows for missing values: 2 in 'educ'" in post.notes[0]


@pytest.mark.parametrize(
    ("change", "formula", "cause"),
    [
        ({"educ": np.nan}, "wage ~ educ", "40 in 'educ'"),
        ({"region": "west"}, "wage ~ region", "'west'"),
        ({}, "wage ~ center(educ)", "all rows at once"),
        ({}, "center(wage) ~ educ", "all rows at once"),
        ({}, "wage ~ educ + one", "'one' is constant"),
    ],
)
def test_invalid_chunks_raise(change, formula, cause, monkeypatch):
    monkeypatch.setattr(streams, "_BUFFERED_VALUE_COUNT", 1)
    data = make_wage_panel().assign(one=1)
    with pytest.raises(InputError, match=cause):
        bmakit.fit(formula, data=iter([data[:50], pd.DataFrame(data[50:]).assign(**change)]))


@pytest.mark.parametrize("formula", ["wage ~ educ + region", "wage ~ educ * region"])
def test_an_unused_base_level_gives_the_fit_of_the_other_levels(formula):
    data = make_wage_panel().astype({"region": "category"})
    rows = data.query("region != 'east'")
    post, expected = fit_uniform(bmakit.accumulate(rows, formula), None), fit_uniform(formula, rows)
    assert list(post.mean.index) == list(expected.mean.index)
    assert_same_fit(post, expected)
    with pytest.raises(InputError, match="has not seen"):
        post.predict(data)


def test_a_column_that_is_constant_in_one_part_is_kept_in_the_sum():
    data = make_wage_panel().sort_values("year")[["wage", "educ", "year"]].assign(one=1)
    statistics = bmakit.accumulate(data[:30], "wage") + bmakit.accumulate(data[30:], "wage")
    assert_same_fit(fit_uniform(statistics, None), fit_uniform(data.drop(columns="one"), "wage"))


def test_a_wide_factorization_is_exact_and_can_be_cancelled():
    matrix, token = np.random.default_rng(0).normal(size=(700, 620)), _core.CancellationToken()
    r_factor = _core.compute_r_factor(matrix, token)
    assert_allclose(np.abs(r_factor), np.abs(np.linalg.qr(matrix, "r")), atol=1e-10)
    token.cancel()
    with pytest.raises(RuntimeError, match="cancelled"):
        _core.compute_r_factor(matrix, token)
    with pytest.raises(RuntimeError, match="cancelled"):
        _core.reduce_rows(
            _core.MatrixView(matrix), matrix[:, 0], np.zeros(621), np.ones(700), token
        )


def test_a_dask_worker_stops_a_cancelled_task():
    def wait_until_cancelled():
        with create_remote_cancellation_token() as token:
            Event("started").set()
            while not Event("test ended").is_set():
                try:
                    _core.reduce_rows(
                        _core.MatrixView(np.eye(2)), np.ones(2), np.ones(3), np.ones(2), token
                    )
                except RuntimeError:
                    Event("stopped").set()

    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        future = client.get_executor(pure=False).submit(wait_until_cancelled)
        assert Event("started").wait(60)
        future.cancel()
        is_stopped = Event("stopped").wait(60)
        Event("test ended").set()
    assert is_stopped


def test_a_weighted_reduction_does_not_depend_on_the_alignment_of_the_weights():
    random = np.random.default_rng(0)
    X, y, buffer = random.normal(size=(200, 3)), random.normal(size=200), np.empty(208)
    for weights in random.uniform(0.1, 2, (20, 200)):
        results = set()
        for start in range(8):
            shifted = buffer[start : start + 200]
            shifted[:] = weights
            reduction = _core.reduce_rows(_core.MatrixView(X), y, np.zeros(4), shifted)
            results.add(reduction.offset.tobytes())
        assert len(results) == 1
