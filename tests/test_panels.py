"""Weights and fixed effects, against least squares with explicit dummies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import bmakit
import oracles
from bmakit import InputError, priors
from bmakit._data import fixed_effects
from cases import (
    EXACT_PRIORS,
    RIDGE_PRIORS,
    assert_exact,
    assert_same_fit,
    fit_uniform,
    make_frame,
    make_regression_data,
    make_wage_panel,
)

ROW_COUNT = 48
WEIGHTS = 0.2 + np.random.default_rng(1).exponential(size=ROW_COUNT)
EFFECTS = {
    "none": None,
    "one-way": np.arange(ROW_COUNT)[:, None] % 7,
    "two-way": np.column_stack(
        [np.arange(ROW_COUNT) % 3, np.random.default_rng(2).integers(9, size=ROW_COUNT)]
    ),
    "disconnected": np.column_stack(
        [np.arange(ROW_COUNT) // 4, np.arange(ROW_COUNT) // 24 * 3 + np.arange(ROW_COUNT) % 3]
    ),
}


def make_dummies(effects):
    columns = (
        [] if effects is None else [labels[:, None] == np.unique(labels) for labels in effects.T]
    )
    return np.column_stack([np.ones(ROW_COUNT), *columns])


@pytest.mark.parametrize("prior", EXACT_PRIORS, ids=repr)
@pytest.mark.parametrize("effects", EFFECTS.values(), ids=EFFECTS)
def test_the_posterior_is_that_of_the_residual_space(prior, effects):
    X, y = make_regression_data(ROW_COUNT, 4)
    dummies, root_weights = make_dummies(effects), np.sqrt(WEIGHTS / WEIGHTS.mean())[:, None]
    y = y + dummies.sum(axis=1, where=np.arange(dummies.shape[1]) % 2 == 0)
    # Rows in the orthogonal complement of the dummies, with one more so that the oracle may centre them.
    rotated = linalg.null_space((root_weights * dummies).T).T @ (
        root_weights * np.column_stack([X, y])
    )
    uncentered = linalg.helmert(len(rotated) + 1).T @ rotated
    post = fit_uniform(X, y, prior, weights=WEIGHTS, fixed_effects=effects)
    assert_exact(post, oracles.compute_posterior(uncentered[:, :-1], uncentered[:, -1], prior))


@pytest.mark.parametrize("effects", EFFECTS.values(), ids=EFFECTS)
@pytest.mark.parametrize("solver", ["dense", "iterative", "sparse"])
def test_predictions_are_those_of_weighted_least_squares(effects, solver, monkeypatch):
    monkeypatch.setattr(fixed_effects, "_MAX_DENSE_LEVEL_COUNT", 1000 * (solver == "dense"))
    monkeypatch.setattr(fixed_effects, "_MAX_ITERATION_COUNT", 300 * (solver != "sparse"))
    X, y = make_regression_data(ROW_COUNT, 3)
    Z, root_weights = np.column_stack([X, make_dummies(effects)]), np.sqrt(WEIGHTS)
    inverse = np.linalg.pinv(Z * root_weights[:, None])
    slopes = inverse @ (root_weights * y)
    degrees = ROW_COUNT - np.linalg.matrix_rank(make_dummies(effects)) - 3
    new = Z[:9] + np.eye(1, Z.shape[1])
    scale = np.sqrt(
        WEIGHTS
        @ (y - Z @ slopes) ** 2
        / degrees
        * (1 / WEIGHTS[:9] + ((new @ inverse) ** 2).sum(axis=1))
    )

    post = fit_uniform(
        X, y, priors.BIC(), weights=WEIGHTS, fixed_effects=effects, always=["x0", "x1", "x2"]
    )
    assert_allclose(post.mean, slopes[:3])
    assert post.intercept == pytest.approx(np.average(y - X @ slopes[:3], weights=WEIGHTS))
    actual = post.predict_interval(
        new[:, :3], weights=WEIGHTS[:9], fixed_effects=None if effects is None else effects[:9]
    )
    assert_allclose(actual, np.transpose(stats.t.interval(0.95, degrees, new @ slopes, scale)))


def test_columns_can_be_named_and_zero_weight_rows_are_dropped():
    data = make_wage_panel().assign(w=np.arange(90) % 4)
    selected = data[data["w"] > 0]
    expected = fit_uniform(
        selected[["educ", "exper"]],
        selected["wage"],
        weights=selected["w"],
        fixed_effects=selected[["firm", "year"]],
    )
    options = {"weights": "w", "fixed_effects": ["firm", "year"]}
    for post in (
        fit_uniform("wage ~ educ + exper", None, data=data, **options),
        fit_uniform("wage ~ .", None, data=data.drop(columns="region"), **options),
    ):
        assert_same_fit(post, expected)
        assert_allclose(
            post.predict_interval(selected),
            expected.predict_interval(selected, weights=selected["w"]),
        )
        assert "23 rows whose weight is zero" in post.notes[0]
        with pytest.raises(InputError, match="'firm' has 'new', which the fit has not seen"):
            post.predict(selected.assign(firm="new"))


def test_dates_can_be_fixed_effects():
    data = make_wage_panel()
    dated = data.assign(year=pd.to_datetime(data["year"].astype(str)))
    by_number, by_date = (
        fit_uniform("wage ~ educ", None, data=rows, fixed_effects="year") for rows in (data, dated)
    )
    assert_allclose(by_date.predict(dated), by_number.predict(data))


def test_levels_that_no_rows_connect_cannot_be_predicted():
    X, y = make_regression_data(ROW_COUNT)
    with pytest.raises(InputError, match="connect"):
        fit_uniform(X, y, fixed_effects=EFFECTS["disconnected"]).predict(
            X[:1], fixed_effects=np.array([[0, 5]])
        )


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("wage ~ educ + year", {"fixed_effects": ["year"]}, "no variation in 'year'"),
        ("wage ~ educ", {"fixed_effects": ["firm", "year", "region"]}, "At most two"),
        ("wage ~ educ", {"fixed_effects": np.arange(90)}, "too few"),
        ("wage ~ educ", {"fixed_effects": ["frim"]}, "Did you mean 'firm'"),
        (
            "wage ~ educ",
            {"fixed_effects": np.where(np.arange(90) % 9, 1, np.nan)},
            "missing values .* 10 in",
        ),
        ("wage ~ educ", {"weights": -np.ones(90)}, "not negative"),
        ("wage ~ educ", {"weights": np.full(90, np.nan)}, "90 in 'weights'"),
        ("wage ~ educ", {"weights": np.ones(9)}, "90 rows but weights has 9"),
    ],
)
def test_invalid_weights_and_effects_raise(formula, options, cause):
    with pytest.raises(InputError, match=cause):
        bmakit.fit(formula, data=make_wage_panel(), **options)


@pytest.mark.parametrize("prior", [priors.HyperG(), *RIDGE_PRIORS], ids=repr)
@pytest.mark.parametrize("is_chunked", [False, True])
def test_the_scale_of_the_weights_changes_no_result(prior, is_chunked):
    X, y = make_regression_data(ROW_COUNT)
    results = []
    for weights in (WEIGHTS, WEIGHTS / WEIGHTS.sum()):
        frame = make_frame(X, y).assign(w=weights)
        post = fit_uniform(iter([frame]) if is_chunked else frame, "y", prior, weights="w")
        unweighted = frame.drop(columns="w")
        default = post.predict_interval(unweighted)
        assert_allclose(default, post.predict_interval(unweighted, weights=weights.mean()))
        values = [post.summary(), default, post.predict_interval(frame), post.sigma.mean]
        results.append(np.concatenate(values, axis=None))
    assert_allclose(*results, rtol=1e-7)
