"""The scikit-learn estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import bmakit
from bmakit import model_priors, priors
from bmakit.sklearn import BMARegressor
from cases import make_regression_data, make_wage_panel


@parametrize_with_checks([BMARegressor()])
def test_standard_estimator_checks(estimator, check):
    if check.func.__name__.startswith("check_sample_weight_equivalence"):
        pytest.skip("sample weights are precisions, not repeat counts")
    check(estimator)


def test_pipeline_with_a_constant_column_predicts_as_fit():
    X, y = make_regression_data()
    pipeline = make_pipeline(PolynomialFeatures(1), BMARegressor())
    grid = {"bmaregressor__prior": [priors.G(1e-6), priors.HyperG()]}
    best = GridSearchCV(pipeline, grid).fit(X, y).best_estimator_
    expected = bmakit.fit(X, y, prior=priors.HyperG()).predictive(X)
    assert_allclose(best.predict(X, return_std=True), [expected.mean, expected.sd])


def test_selection_is_by_inclusion_probability_and_not_by_magnitude():
    X, y = make_regression_data(200)
    X = pd.DataFrame(X * np.array([1e6, 1e6, 1, 1e-6, 1e-6]), columns=list("abcde"))
    selector = SelectFromModel(BMARegressor(always=["e"]), threshold=0.5).fit(X, y)
    assert tuple(selector.get_feature_names_out()) == bmakit.fit(X, y, always="e").median_model


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_and_sample_weights_are_read_as_by_fit(library):
    data = make_wage_panel().assign(name=[f"unit {index}" for index in range(90)], one=1)
    X = data.drop(columns=["wage", "firm"]).astype({"year": "category"})
    weights = np.arange(90) % 4
    expected = bmakit.fit(X, data["wage"], weights=weights)
    if library == "polars":
        X = pl.from_pandas(X.astype({"year": str})).cast({"year": pl.Categorical})
    estimator = BMARegressor().fit(X, data["wage"], sample_weight=weights)
    assert list(estimator.posterior_.mean.index[-2:]) == ["year[T.2001]", "year[T.2002]"]
    assert_allclose(estimator.feature_importances_, [*expected.pip, 0, 0])
    assert_allclose(estimator.slopes_, [*expected.mean[:2], np.nan, np.nan, 0, 0])
    assert_allclose(estimator.predict(X), expected.predict(data))


@pytest.mark.parametrize("prior", [None, priors.NonConjugateNormal()], ids=repr)
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_a_full_one_hot_set_is_one_term(prior, sparse_threshold):
    data = make_wage_panel().astype({"year": "category"})
    X, y = data[["region", "year", "educ"]], data["wage"] + 5 * (data["region"] == "south")
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["region", "year"]),
        remainder="passthrough",
        sparse_threshold=sparse_threshold,
    )
    pipeline = make_pipeline(encoder, BMARegressor(prior)).fit(X, y)
    estimator, expected = pipeline[-1], bmakit.fit(X, y, prior=prior)
    assert_allclose(estimator.feature_importances_, expected.pip.repeat([3, 3, 1]))
    assert_allclose(pipeline.predict(X), expected.predict(X))
    assert SelectFromModel(estimator, threshold=0.9, prefit=True).get_support()[:3].all()

    unknown = X[:1].assign(region="west")
    average = expected.predict(X[:1].iloc[[0] * 90].assign(region=X["region"].to_numpy())).mean()
    assert_allclose(pipeline.predict(unknown), average)
    assert_allclose(encoder.transform(unknown) @ estimator.slopes_ + estimator.intercept_, average)


def test_nested_parameters_replace_frozen_components():
    estimator = BMARegressor(priors.StudentT(4), model_priors.BetaBinomial())
    changed = clone(estimator).set_params(prior__omega=2, model_prior__b=5)
    assert changed.prior == priors.StudentT(4, omega=2)
    assert changed.get_params()["model_prior__b"] == 5
    assert estimator.get_params()["prior__omega"] == 0.5
    changed.set_params(prior__precision=3, prior=priors.ConjugateRidge())
    assert changed.prior == priors.ConjugateRidge(3)
    with pytest.raises(ValueError, match="Invalid parameter 'omega'"):
        changed.set_params(prior__omega=1)
    search = GridSearchCV(estimator, {"prior__omega": [1e-4, 0.5]}, cv=2)
    assert search.fit(*make_regression_data(80)).best_params_ == {"prior__omega": 0.5}
