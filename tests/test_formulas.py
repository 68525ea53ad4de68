"""Formulas and factors, against the same columns encoded manually."""

from itertools import product

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bmakit
from bmakit import InputError, priors, search
from bmakit._data.arguments import DataArguments
from bmakit._data.table import read_table
from cases import RIDGE_PRIORS, assert_same_fit, fit_uniform, make_wage_panel


def encode_manually(data):
    return pd.DataFrame(
        {
            "educ": data["educ"],
            "north": data["region"] == "north",
            "south": data["region"] == "south",
            "exper": data["exper"],
        }
    )


def test_a_factor_is_one_term():
    data = make_wage_panel()
    expected = fit_uniform(encode_manually(data), data["wage"], groups=[["north", "south"]])
    columns = ["educ", "region", "exper"]
    for post in (
        fit_uniform("wage ~ educ + region + exper", None, data=data),
        fit_uniform("wage ~ .", None, data=data[["wage", *columns]]),
        fit_uniform("wage ~ . - firm - year", None, data=data[["wage", *columns, "firm", "year"]]),
        fit_uniform(data[columns], data["wage"]),
        fit_uniform(pl.DataFrame(data[["wage", *columns]].to_dict("list")), "wage"),
    ):
        assert list(post.pip.index) == columns
        assert list(post.mean.index) == ["educ", "region[T.north]", "region[T.south]", "exper"]
        assert_same_fit(post, expected)
        south = data[data["region"] == "south"]
        assert_allclose(
            post.predict_interval(south), expected.predict_interval(encode_manually(south))
        )
        with pytest.raises(InputError, match="'region' has 'west', which the fit has not seen"):
            post.predict(data.assign(region="west"))
        with pytest.raises(InputError, match="missing values: 90 in 'region'"):
            post.predict(data.assign(region=None))


def test_transforms_keep_their_state_for_new_rows():
    data = make_wage_panel().rename(columns={"exper": "years #1"})
    post = fit_uniform(
        "log(wage) ~ center(educ) + I(`years #1`**2) + C(year) + np.sqrt(educ)", None, data=data
    )
    X = np.column_stack(
        [
            data["educ"] - data["educ"].mean(),
            data["years #1"] ** 2,
            data["year"].to_numpy()[:, None] == [2001, 2002],
            data["educ"] ** 0.5,
        ]
    )
    expected = fit_uniform(X, np.log(data["wage"]), groups=[["x2", "x3"]])
    assert_same_fit(post, expected)
    assert_allclose(
        post.log_predictive_density(data[1:3]),
        expected.log_predictive_density(X[1:3], np.log(data["wage"][1:3])),
    )
    with pytest.raises(InputError, match="not seen"):
        post.predict(data.assign(year=1999))


def test_small_integers_do_not_overflow_in_products():
    data = make_wage_panel()
    formula = "wage ~ educ * exper + I(educ**3)"
    assert_same_fit(
        fit_uniform(formula, None, data=data.astype({"educ": "int8", "exper": "int8"})),
        fit_uniform(formula, None, data=data),
    )


def test_interactions_need_their_parents_by_default():
    post = fit_uniform("wage ~ educ * exper * region", None, data=make_wage_panel())
    for terms in post.top_models(200)["terms"]:
        assert "educ:exper:region" not in terms or len(terms) == 7
        assert "educ:region" not in terms or {"educ", "region"} <= {*terms}
    assert len(post.top_models(200)) == 19


def test_only_the_formulas_columns_count_as_missing():
    data = make_wage_panel().astype({"educ": float})
    data.loc[[3, 4], "educ"], data.loc[5, "region"], data.loc[6, "exper"] = np.nan, None, np.nan
    post = fit_uniform("wage ~ center(educ) + region", None, data=data, missing="drop")
    assert_same_fit(
        post, fit_uniform("wage ~ center(educ) + region", None, data=data.drop([3, 4, 5]))
    )
    assert "Dropped 3 of 90" in post.notes[0]


def test_identifiers_in_a_formula_are_row_labels():
    data = make_wage_panel().assign(person=[f"p{i}" for i in range(90)])
    post = fit_uniform("wage ~ educ + person", None, data=data)
    assert list(post.pip.index) == ["educ"]
    assert "row labels" in post.notes[0]


def test_a_level_that_never_occurs_gets_no_column():
    data = make_wage_panel()
    data["region"] = pd.Categorical(data["region"], ["west", "south", "north", "east"])
    for post in (
        fit_uniform("wage ~ region", None, data=data),
        fit_uniform(data[["region"]], data["wage"]),
    ):
        assert list(post.mean.index) == ["region[T.north]", "region[T.east]"]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("wage ~ eduk", "Did you mean 'educ'"),
        ("wage ~ educ - 1", "intercept"),
        ("educ + exper", "one response"),
        ("wage ~ educ | firm", "fixed_effects"),
        ("wage ~ educ +* (", "cannot be used"),
        ("wage ~ 1", "no terms"),
        ("region ~ educ", "response must be"),
        ("wage ~ wage + educ", "response"),
        ("wage ~ log(exper - 5)", "in 'log"),
        ("wage ~ I(open('x'))", "cannot use"),
        ("wage ~ np.load(educ)", "cannot use"),
        ("wage ~ I(educ.__class__)", "cannot use"),
        ("wage ~ I(educ^2)", r"x\*\*2"),
        ("wage ~ educ + I(educ > 0)", "'I.educ > 0.' is constant"),
        ("wage ~ (educ + exper)**0.5", "positive integer"),
        ("wage ~ " + "*".join(f"x{j}" for j in range(20)), "the limit is 10"),
        ("wage ~ (" + "+".join(f"x{j}" for j in range(1001)) + ")**2", "too many interactions"),
        ("wage ~ " + ":".join(f"C(educ > {j})" for j in range(9, 17)), "at most 7 factors"),
        ("wage ~ C(firm):C(wage):C(educ):C(exper)", "expand to"),
        ("wage ~ I(educ * 9**9**9)", "constant 9"),
        ("wage ~ I(educ + [0] * 10**10)", "constant"),
        ("wage ~ bs(educ, df=10**9)", "at most 1,000"),
        ("wage ~ " + "educ:" * 200_001, "characters"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_formulas_raise_with_the_cause(formula, cause):
    with pytest.raises(InputError, match=cause):
        bmakit.fit(formula, data=make_wage_panel())


RIDGE_FORMULA = "log(wage) ~ educ * exper + educ * region + C(year)"


@pytest.mark.parametrize("prior", RIDGE_PRIORS, ids=repr)
@pytest.mark.parametrize(
    "options", [{}, {"heredity": "none"}, {"fixed_effects": "firm", "weights": "w"}], ids=repr
)
def test_ridge_priors_are_invariant_to_origins_and_base_levels(prior, options):
    data = make_wage_panel().assign(w=1 + np.arange(90) % 4)
    recoded = data.assign(
        educ=data["educ"] + 1000,
        exper=data["exper"] - 17,
        region=pd.Categorical(data["region"], ["south", "east", "north"]),
        year=-data["year"],
    )
    original, changed = (
        fit_uniform(RIDGE_FORMULA, None, prior, data=rows, **options) for rows in (data, recoded)
    )
    assert_allclose(changed.pip, original.pip, atol=1e-8)
    assert_allclose(changed.predict(recoded), original.predict(data), rtol=1e-8)
    assert_allclose(
        changed.predict_interval(recoded[:5]), original.predict_interval(data[:5]), rtol=1e-6
    )


@pytest.mark.parametrize("heredity", ["strong", "none"])
def test_ridge_coefficients_are_those_of_the_users_columns(heredity, tmp_path):
    # The oracle uses the prior covariance of each term's fitted values, which needs no basis.
    data, prior = make_wage_panel(), priors.ConjugateRidge(2.0, a0=1.5, b0=0.7)
    post = fit_uniform("log(wage) ~ educ * region", None, prior, data=data, heredity=heredity)
    dummies = data["region"].to_numpy()[:, None] == ["north", "south"]
    X = np.column_stack([data["educ"], dummies, data[["educ"]].to_numpy() * dummies])
    X, y = X - X.mean(axis=0), np.log(data["wage"].to_numpy())
    projections = [X[:, columns] @ np.linalg.pinv(X[:, columns]) for columns in ([0], [1, 2])]
    projections.append(X @ np.linalg.pinv(X) - X[:, :3] @ np.linalg.pinv(X[:, :3]))
    to_coefficients, z = np.linalg.pinv(X) * y.std(ddof=1), (y - y.mean()) / y.std(ddof=1)
    models = [m for m in product([0, 1], repeat=3) if heredity == "none" or m[2] <= m[0] * m[1]]
    log_evidence, means, variances = [], [], []
    for model in models:
        covariance = np.tensordot(model, projections, 1) * 89 / 2
        inverse = np.linalg.inv(np.eye(90) + covariance)
        scale, degrees = z @ inverse @ z + 1.4, 89 + 3
        log_evidence.append(np.linalg.slogdet(inverse)[1] / 2 - degrees / 2 * np.log(scale))
        means.append(to_coefficients @ covariance @ inverse @ z)
        posterior_covariance = to_coefficients @ covariance @ inverse @ to_coefficients.T
        variances.append(posterior_covariance.diagonal() * scale / (degrees - 2))
    # Under heredity, a model with both parents shares its mass with the one that adds their product.
    model_counts = [1 + (heredity == "strong") * model[0] * model[1] for model in models]
    weights = special.softmax(log_evidence - np.log(model_counts))
    mean = weights @ means
    sd = np.sqrt(weights @ (np.array(variances) + (means - mean) ** 2))

    post.save(tmp_path / "fit.bma")
    post = bmakit.load(tmp_path / "fit.bma")
    assert_allclose(post.pip, weights @ models, atol=1e-9)
    assert_allclose(post.summary()[["mean", "sd"]].T, [mean, sd], rtol=1e-7)
    full_model = post.conditional_on(post.pip.index)
    assert_allclose([full_model.mean, full_model.sd**2], [means[-1], variances[-1]], rtol=1e-7)
    draws = post.sample(40_000, seed=1).slopes
    assert np.all(np.abs(draws.mean() - mean) < 0.03 * sd)
    bounds = post.coefficients(0.9)[["lower", "upper"]].T.to_numpy()
    assert np.all(np.abs(draws.quantile([0.05, 0.95]) - bounds) < 0.15 * sd)


def test_ridge_sds_from_chains_agree_with_enumeration():
    exact, sampled = (
        fit_uniform(
            RIDGE_FORMULA, None, priors.NonConjugateNormal(), method, data=make_wage_panel()
        )
        for method in (search.Enumerate(), search.MC3(50_000))
    )
    assert_allclose(sampled.sd, exact.sd, rtol=0.1)


@pytest.mark.parametrize(
    "terms",
    [
        "(exper + region + educ + C(year))**3 - educ:exper",
        "region / educ + exper %in% C(year)",
        "(educ + exper) * (region + log(educ))",
        "region:C(year) + exper",
        "educ:region + 2:exper + bs(exper, df=3):C(year, Sum)",
        "(. - firm)^2",
    ],
)
def test_the_expansion_is_that_of_formulaic(terms):
    data = make_wage_panel()
    table = read_table(DataArguments(f"wage ~ {terms}", data))
    expected = formulaic.model_matrix(f"wage ~ {terms}", data, context={}).rhs.iloc[:, 1:]
    assert list(table.names) == list(expected.columns)
    assert_allclose(table.values, expected)
    assert_allclose(table.schema.encode(data[:2]), expected[:2])


@pytest.mark.parametrize("term", ["C(year)", "I(year > 2000)", "np.where(year > 2000, 1, 0)"])
def test_missing_values_are_found_before_any_transform(term):
    data, formula = make_wage_panel(), f"wage ~ educ + {term}"
    incomplete, expected = (
        data.assign(year=data["year"].mask(data.index < 5)),
        fit_uniform(formula, data[5:]),
    )
    assert_same_fit(fit_uniform(formula, incomplete, missing="drop"), expected)
    with pytest.raises(InputError, match="5 in 'year'"):
        bmakit.fit(formula, incomplete)
    with pytest.raises(InputError, match="5 in 'year'"):
        expected.predict(incomplete)


@pytest.mark.parametrize("spline", ["cr", "cc", "cs"])
@pytest.mark.parametrize("prior", [priors.HyperG(), priors.ConjugateRidge()], ids=repr)
def test_a_spline_that_spans_the_intercept_is_not_singular(spline, prior):
    data = make_wage_panel()
    actual, expected = (
        fit_uniform(f"wage ~ {spline}(educ, {arguments})", data, prior)
        for arguments in ("df=5", "df=4, constraints='center'")
    )
    assert_allclose(actual.pip, expected.pip)
    assert_allclose(actual.predict(data), expected.predict(data))


@pytest.mark.parametrize("cell", [("east", 2000), ("north", 2001)])
def test_an_empty_cell_removes_one_column_of_its_interaction(cell, tmp_path):
    data = make_wage_panel()
    is_in_cell = (data["region"] == cell[0]) & (data["year"] == cell[1])
    rows = data[~is_in_cell].assign(cell=data["region"] + data["year"].astype(str))
    fit_uniform("wage ~ region * C(year)", rows).save(tmp_path / "fit.bma")
    post = bmakit.load(tmp_path / "fit.bma")
    assert len(post.mean) == 7
    assert "redundant within an interaction" in post.notes[0]
    assert_allclose(
        post.conditional_on(post.pip.index).predict(rows),
        fit_uniform("wage ~ cell", rows, always="cell").predict(rows),
    )
    with pytest.raises(InputError, match="combination of 'region:C.year.'"):
        post.predict(data[is_in_cell])


def test_an_interaction_that_adds_nothing_is_left_out():
    data = make_wage_panel().eval("young = exper < 10").eval("old = exper > 20")
    post = fit_uniform("wage ~ young * old", data)
    assert_same_fit(post, fit_uniform("wage ~ young + old", data))
    assert "'young:old'" in post.notes[0]


def test_the_response_keeps_the_state_of_its_transform(tmp_path):
    data = make_wage_panel()
    fit_uniform("center(wage) ~ educ", data).save(tmp_path / "fit.bma")
    post, shifted = bmakit.load(tmp_path / "fit.bma"), data.eval("wage = wage + 100")
    assert_allclose(post.score(shifted), post.score(data, shifted["wage"] - data["wage"].mean()))


def test_columns_and_terms_can_have_any_name():
    data = make_wage_panel().rename(columns={"educ": 2010, "exper": "Sum"}).drop(columns="firm")
    assert list(bmakit.fit("wage ~ . - year", data).pip.index) == [2010, "Sum", "region"]
    post = bmakit.fit(
        "wage ~ poly(Sum,2) + `2010` * C(year,Sum)",
        data,
        always=["poly(Sum,2)", "C(year,Sum):2010"],
    )
    assert list(post.pip) == [1, 1, 1, 1]
    coded = data.assign(year=data["year"].astype(str))
    assert_same_fit(*(bmakit.fit("wage ~ C(year)", rows) for rows in (coded, data)))
