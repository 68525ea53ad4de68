"""What `fit` accepts, and the InputError that it raises otherwise."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bmakit
from bmakit import InputError, model_priors, priors, search
from bmakit._data.arguments import DataArguments
from bmakit._data.prediction_data import read_prediction_data
from bmakit._data.rows import RowVariable
from bmakit._data.table import read_table
from cases import (
    EXACT_PRIORS,
    OTHER_PRIORS,
    assert_same_fit,
    fit_uniform,
    make_frame,
    make_regression_data,
    make_wage_panel,
)

NAMES = ["GDP #1", "a:b", "l'état", "x y", "I(z)"]


def make_integer_data():
    X, y = make_regression_data()
    X = (4 * X).round()
    X[:, 4] = X[:, 4] > 0
    return X, y


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.int8),
        lambda X: X.astype(np.float32),
        lambda X: X.astype(">f8"),
        lambda X: X.tolist(),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        np.asfortranarray,
        make_read_only,
        lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float32", 2: object, 4: bool}),
        lambda X: pl.DataFrame(X).cast({"column_0": pl.Int16, "column_4": pl.Boolean}),
    ],
)
def test_any_numeric_type_and_layout_gives_the_float64_result(convert):
    X, y = make_integer_data()
    converted = convert(X)
    original = np.array(converted, float)
    assert_allclose(fit_uniform(converted, y).summary(), fit_uniform(X, y).summary(), rtol=1e-11)
    assert np.array_equal(np.array(converted, float), original)


def test_any_name_works():
    X, y = make_regression_data()
    post = fit_uniform(pl.DataFrame(X, schema=NAMES), pl.Series(y))
    assert list(post.pip.index) == NAMES
    assert all(name in str(post) for name in NAMES)


def test_identifiers_become_row_labels():
    X, y = make_regression_data()
    post = fit_uniform(
        pd.DataFrame(X, columns=NAMES).assign(country=[f"c{i}" for i in range(40)]), y
    )
    assert_allclose(post.pip, fit_uniform(X, y).pip)
    assert "row labels" in post.notes[0]


def test_missing_rows_can_be_dropped_once_for_all_models():
    X, y = make_regression_data()
    X[3, 1] = y[7] = np.nan
    post = fit_uniform(X, y, missing="drop")
    assert_allclose(
        post.summary(), fit_uniform(np.delete(X, [3, 7], 0), np.delete(y, [3, 7])).summary()
    )
    assert "Dropped 2 of 40 rows" in post.notes[0]


def make_invalid_data(row, column, value):
    X, y = make_regression_data()
    X[row, column] = value
    return X, y


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (make_invalid_data([1, 2], 3, np.nan), "missing values .* 2 in 'x3'"),
        (make_invalid_data(0, 1, -np.inf), "infinite values: 1 in 'x1'"),
        ((make_regression_data()[0], np.full(40, 7.7)), "'y' is constant"),
        ((make_regression_data()[0], np.zeros(39)), "40 rows but y has 39"),
        ((make_regression_data()[0], None), "y is missing"),
        (make_regression_data(2), "At least 3 rows"),
        ((np.zeros((40, 0)), np.arange(40)), "no numeric column"),
        ((np.zeros((4, 2, 2)), np.arange(4)), "two dimensions"),
        ((make_regression_data()[0] * 1j, np.arange(40)), "complex"),
        (
            (pd.DataFrame(make_regression_data()[0], columns=list("abcda")), np.arange(40)),
            "repeat 'a'",
        ),
        (
            (pd.DataFrame(make_regression_data()[0]), pd.Series(range(40))[::-1]),
            "different indexes",
        ),
        ((pd.DataFrame({"a": ["1,5", "2,5", "7"]}), [1, 2, 4]), "numbers as text"),
        ((pd.DataFrame({"a": ["0", "1"] * 4 + ["l", "O", "1*"]}), range(11)), "such as 'l', 'O'"),
        ((pd.DataFrame({"a": ["1.5 mg", "2.5 mg"] * 4}), range(8)), "such as '1.5 mg'"),
        ((pd.DataFrame({"a": [{}, {}, {}]}), [1, 2, 4]), "'a' has type object"),
        ((make_regression_data()[0], list("abcd") * 10), "numeric or have two values"),
    ],
)
def test_invalid_data_raise_with_the_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        bmakit.fit(*data)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: priors.G("Unit"), "'unit', 'ric', 'benchmark'"),
        (lambda: priors.G(-1), "above 0"),
        (lambda: priors.HyperG(2), "above 2"),
        (lambda: priors.ZellnerSiow(base="none"), "'null', 'full'"),
        (lambda: priors.EmpiricalBayes("both"), "'local', 'global'"),
        (lambda: priors.NonConjugateNormal(omega=np.nan), "omega"),
        (lambda: priors.NonConjugateCauchy(evidence="Laplace"), "'exact', 'laplace'"),
        (lambda: priors.StudentT(0), "df"),
        (lambda: priors.ConjugateRidge(standardize="no"), "True or False"),
        (lambda: model_priors.Bernoulli(1), "below 1"),
        (lambda: model_priors.BetaBinomial(0, 1), "above 0"),
        (lambda: model_priors.LossBased(-1), "negative"),
        (lambda: search.MC3(draws=0.5), "an integer"),
        (lambda: search.MC3(moves=(0, 1, 0)), "single flips"),
        (lambda: search.Enumerate(tolerance=-1), "tolerance"),
        (lambda: fit_uniform(*make_regression_data(), prior="hyper-g"), r"HyperG\(\)"),
        (lambda: fit_uniform(*make_regression_data(), prior=priors.HyperG), r"HyperG\(\)"),
        (lambda: fit_uniform(*make_regression_data(), missing="omit"), "'raise', 'drop'"),
        (lambda: fit_uniform(*make_regression_data(), threads=0), "threads"),
        (lambda: fit_uniform(*make_regression_data(), seed=-1), "seed"),
        (
            lambda: fit_uniform(*make_regression_data(5, 6), priors.ZellnerSiow(base="full")),
            "takes 8 rows",
        ),
    ],
)
def test_invalid_settings_raise_with_the_choices(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize(
    "component",
    [*EXACT_PRIORS, *OTHER_PRIORS, model_priors.Bernoulli([0.1, 0.2]), search.MC3()],
    ids=repr,
)
def test_components_are_frozen_values(component):
    assert {pickle.loads(pickle.dumps(component)), component} == {component}
    with pytest.raises(AttributeError):
        component.anything = 1


def test_row_variables_are_not_regressors_and_follow_the_row_filter():
    frame = make_wage_panel().assign(
        day=pd.date_range("2020", periods=90), exposure=np.arange(90.0)
    )
    frame.loc[3, "exposure"], frame.loc[5, "firm"] = np.nan, None
    variables = {
        "offset": RowVariable("exposure"),
        "groups": RowVariable("firm", "label"),
        "time": RowVariable(frame["day"].to_numpy(), "label"),
        "controls": RowVariable(["exper", "year"], "columns"),
    }
    table = read_table(DataArguments(frame, "wage", missing="drop", row_variables=variables))
    assert list(table.schema.terms.names) == ["educ", "region"]
    assert "1 in 'exposure', 1 in 'firm'" in table.notes[-1]
    subset, expected = table.select_rows(np.array([2, 3, 4])), frame.loc[[2, 4, 6]]
    assert list(subset.row_variables["offset"]) == [2, 4, 6]
    assert list(subset.row_variables["groups"]) == list(expected["firm"])
    assert list(subset.row_variables["time"]) == list(expected["day"])
    assert subset.row_variables["controls"].equals(expected[["exper", "year"]])
    assert subset.label_columns.equals(expected[["day"]])

    def read_new_rows(**requested):
        return read_prediction_data(table.schema, None, expected, row_variables=requested)[0]

    assert list(read_new_rows(offset=RowVariable(None)).row_variables["offset"]) == [2, 4, 6]
    assert list(read_new_rows(offset=RowVariable(7)).row_variables["offset"]) == [7, 7, 7]
    with pytest.raises(InputError, match="new rows need time"):
        read_new_rows(time=RowVariable(None, "label"))
    with pytest.raises(InputError, match="1 in 'exposure'"):
        read_table(DataArguments(frame, "wage", row_variables=variables))


@pytest.mark.parametrize(
    ("levels", "dtype", "encoded"),
    [
        (("no", "Yes"), "str", (0, 1)),
        ((False, True), bool, (0, 1)),
        ((2, 5), int, (2, 5)),
        (("well", "ill"), pd.CategoricalDtype(["unused", "well", "ill"]), (0, 1)),
    ],
)
def test_a_response_with_two_values_records_their_order(levels, dtype, encoded):
    X, y = make_regression_data()
    is_event = (y > 3).astype(int)
    frame = make_frame(X, pd.Series(np.array(levels)[is_event]).astype(dtype))
    for arguments in [(frame, "y"), (X, frame["y"]), ("y ~ x0 * x1", frame)]:
        table = read_table(DataArguments(*arguments))
        assert table.schema.response_levels == levels
        assert np.array_equal(table.response, np.array(encoded)[is_event])
    assert np.array_equal(table.schema.read_response(frame[:1]), table.response[:1])
    assert read_table(DataArguments(X, y)).schema.response_levels is None


@pytest.mark.parametrize("shape", [(40, 5), (12, 16)])
def test_constant_columns_are_left_out_and_listed(shape):
    X, y = make_regression_data(*shape)
    padded, p = np.insert(X, 1, 0.1, axis=1), np.linspace(0.1, 0.9, shape[1] + 1)
    post = fit_uniform(padded, y, always=["x3"], groups=[[0, 1, 2]])
    assert_same_fit(post, fit_uniform(X, y, always=["x2"], groups=[[0, 1]]))
    assert "constant or redundant: 'x1'" in post.notes[0]
    assert_same_fit(
        fit_uniform(padded, y, always=[3], model_prior=model_priors.Bernoulli(p)),
        fit_uniform(X, y, always=[2], model_prior=model_priors.Bernoulli(np.delete(p, 1))),
    )
    assert_allclose(post.predict(padded), post.predict(X))
    with pytest.raises(InputError, match="always names 'x1', which is constant"):
        bmakit.fit(padded, y, always="x1")
    with pytest.raises(InputError, match="'x1' is constant"):
        bmakit.fit("y ~ x0 + x1", data=make_frame(padded, y))


def test_only_columns_in_the_model_drop_rows():
    frame = make_frame(*make_regression_data())
    sparse = frame.assign(
        remark=["revised", "estimate"] * 3 + [None] * 34, monomorphic=[2, np.nan] * 20
    )
    assert_same_fit(fit_uniform(sparse, "y", missing="drop"), fit_uniform(frame, "y"))
    with pytest.raises(InputError, match="40 in 'debt'"):
        bmakit.fit(frame.assign(debt=np.nan), "y", missing="drop")
