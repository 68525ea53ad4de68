"""Residuals, linear combinations, least squares and influence, against independent computations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import bmakit
from bmakit import InputError, covariances, families, priors
from family_oracles import FAMILIES, make_sample

FORMULA = "y ~ a + b + c + d"


def make_studies(seed=0):
    random = np.random.default_rng(seed)
    study, year = np.divmod(np.arange(60), 5)
    data = pd.DataFrame(random.normal(1, 1, (60, 5)), columns=[*"abcdz"])
    data = data.assign(study=study, year=year, se=random.uniform(0.5, 2, 60))
    data["w"] = data["se"] ** -2
    errors = random.normal(size=12)[study] + data["se"] * random.normal(size=60)
    return data.assign(y=2 + data["a"] + 0.4 * data["b"] + errors).set_axis(100 + np.arange(60))


OPTIONS = {
    "plain": {},
    "weights": {"weights": "w"},
    "ridge": {"prior": priors.NonConjugateNormal()},
    "fixed effects": {"fixed_effects": ["study", "year"], "weights": "w"},
    "controls": {"controls": ["z"], "fixed_effects": "study"},
    "random intercept": {"covariance": covariances.RandomIntercept("study")},
    "sampling variance": {"covariance": covariances.SamplingVariance("se")},
    "autoregression": {"covariance": covariances.AR1("year", "study"), "fixed_effects": "year"},
}
each_kind_of_fit = pytest.mark.parametrize("options", OPTIONS.values(), ids=list(OPTIONS))


@each_kind_of_fit
def test_combinations_match_posterior_draws(options):
    post = bmakit.fit(FORMULA, data=make_studies(), **options)
    values, draws = pd.DataFrame({"b": [1, 0, 2], "c": [-2, 1, 0.5]}), post.sample(60_000, seed=1)
    for intercept in (False, True):
        sums = (draws.slopes[["b", "c"]] @ values.T).add(intercept * draws.intercept, axis=0)
        result = post.estimate_combination(values, intercept=intercept, level=0.9)
        assert_allclose(result["sd"], sums.std(), rtol=0.03)
        expected = pd.concat([sums.mean(), sums.quantile(0.05), sums.quantile(0.95)], axis=1)
        assert_allclose(result[["mean", "lower", "upper"]], expected, atol=0.025)
        assert_allclose(result["positive"], (sums > 0).mean(), atol=0.01)
        assert_allclose(result["zero"], (sums == 0).mean(), atol=0.01)
    assert post.intercept_sd == pytest.approx(draws.intercept.std(), rel=0.02)


def test_a_combination_under_a_ridge_prior_with_interactions_is_a_prediction():
    post = bmakit.fit("y ~ a * b", data=make_studies(), prior=priors.NonConjugateNormal())
    expected = post.predictive(pd.DataFrame({"a": [2], "b": [-1]}), noise=False)
    result = post.estimate_combination({"a": 2, "b": -1, "a:b": -2}, intercept=True).iloc[0]
    assert_allclose(result[:4], [*expected.mean, *expected.sd, *expected.interval()[0]], rtol=1e-6)


def test_a_best_practice_estimate_is_the_regression_mean_at_that_row():
    data = make_studies()
    post = bmakit.fit(FORMULA, data=data, weights="w")
    row = data.mul(data["w"], axis=0).sum().to_frame().T / data["w"].sum()
    expected = post.predictive(row.assign(b=0), noise=False)
    result = post.estimate_combination({"b": 0}, intercept=True, others="mean").iloc[0]
    assert_allclose(result[:4], [*expected.mean, *expected.sd, *expected.interval()[0]], rtol=1e-6)


def test_combinations_in_one_model_have_the_textbook_distribution():
    data = make_studies()
    post = bmakit.fit(FORMULA, data=data, prior=priors.G(1e12)).conditional_on(["a", "b"])
    contrast = smf.ols("y ~ a + b", data).fit().t_test("Intercept + 2 * a - b")
    expected = stats.t(59, contrast.effect.item(), contrast.sd.item() * np.sqrt(57 / 59))
    result = post.estimate_combination({"a": 2, "b": -1, "c": 5}, intercept=True).iloc[0]
    assert_allclose(result[:4], [expected.mean(), expected.std(), *expected.interval(0.95)], 1e-6)
    assert_allclose(post.estimate_combination({"c": 1}).iloc[0], [0, 0, 0, 0, 0, 1], atol=1e-100)


@pytest.mark.parametrize(
    ("options", "dummies", "clusters", "nested_count"),
    [
        ({}, "", None, 0),
        ({"weights": "w"}, "", "study", 0),
        ({"fixed_effects": "year", "weights": "w"}, "+ C(year)", "study", 0),
        ({"fixed_effects": ["study", "year"]}, "+ C(year) + C(study)", "study", 11),
        ({"controls": ["z"], "fixed_effects": "year"}, "+ z + C(year)", None, 0),
        ({"covariance": covariances.RandomIntercept("study")}, "", "default", 0),
    ],
)
def test_least_squares_matches_statsmodels(options, dummies, clusters, nested_count):
    data = make_studies()
    post = bmakit.fit(FORMULA, data=data, always="d", **options)
    result = post.fit_least_squares(
        data, model=["a", "b"], clusters=None if clusters == "default" else clusters
    )
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": data["study"]}}
    weights = data.get(options.get("weights"), 1)
    expected = smf.wls(f"y ~ a + b + d {dummies}", data, weights=weights).fit(
        use_t=True, **(errors if clusters else {"cov_type": "HC1"})
    )
    names = ["a", "b", "d"] + ["Intercept"] * (not dummies)
    table = result.table.iloc[: len(names)]
    assert_allclose(table["coefficient"], expected.params[names])
    # statsmodels also counts the fixed effects that are nested in the clusters.
    factor = np.sqrt(expected.df_resid / (expected.df_resid + nested_count))
    assert_allclose(table["se"], factor * expected.bse[names])
    if not nested_count:
        assert_allclose(table["p_value"], expected.pvalues[names])
        assert_allclose(table[["lower", "upper"]], expected.conf_int().loc[names])
    if not dummies:
        assert result.r_squared == pytest.approx(expected.rsquared)
    assert result.cluster_count == (clusters and 12)


def test_residuals_drop_the_rows_that_the_fit_dropped():
    data = make_studies()
    data.loc[103, "a"], data.loc[107, "w"], data.loc[109, "y"] = np.nan, 0, np.nan
    X, y, weights = data[[*"abcd"]], data["y"], data["w"].to_numpy()
    post = bmakit.fit(X, y, weights=weights, missing="drop")
    result, used = post.compute_residuals(X, y, weights=weights), data.drop([103, 107, 109])
    pd.testing.assert_series_equal(
        result["residual"], used["y"] - post.predict(used), check_names=False
    )
    scales = post.sigma.mean * np.sqrt(used["w"].mean() / used["w"])
    assert_allclose(result["standardized"], result["residual"] / scales)
    total = used["w"] @ (used["y"] - np.average(used["y"], weights=used["w"])) ** 2
    assert post.r_squared == pytest.approx(1 - used["w"] @ result["residual"] ** 2 / total)
    assert post.fit_least_squares(X, y, weights=weights, clusters=data["study"]).cluster_count == 12
    with pytest.raises(InputError, match="Pass weights as in the fit"):
        post.compute_residuals(X, y)


@each_kind_of_fit
def test_standardized_residuals_have_about_unit_scale(options):
    data = make_studies()
    result = bmakit.fit(FORMULA, data=data, **options).compute_residuals(data)
    assert 0.75 < result["standardized"].std() < 1.05


@pytest.mark.parametrize("prior", [priors.ZellnerSiow(), priors.NonConjugateNormal()], ids=repr)
def test_r_squared_with_interactions_and_fixed_effects(prior):
    data = make_studies()
    post = bmakit.fit("y ~ a * b + C(year)", data=data, fixed_effects="study", prior=prior)
    within = data["y"] - data.groupby("study")["y"].transform("mean")
    residuals = data["y"] - post.predict(data)
    assert post.r_squared == pytest.approx(1 - residuals @ residuals / (within @ within))


@each_kind_of_fit
def test_influence_matches_fitting_without_the_row(options):
    data = make_studies()
    data.loc[110, ["c", "y"]] = 7, 16
    post = bmakit.fit(FORMULA, data=data, **options)
    result = bmakit.compute_influence(post, data, max_refits=3)
    assert result.method[110] == "refit"
    reweighted = result.table.query("method == 'reweighted'").index
    for row, tolerance in [(110, 1e-4), *((row, 0.03) for row in reweighted[:4])]:
        expected = bmakit.fit(FORMULA, data=data.drop(row), **options).pip
        assert_allclose(result.pip_without.loc[row], expected, atol=tolerance)


def test_influence_finds_a_term_that_every_sampled_model_owes_to_one_row():
    data = make_studies()
    data.loc[110, ["c", "y"]] = 300, 600
    data["d"] = data.index == 120
    data.loc[120, "y"] = 50
    post = bmakit.fit(FORMULA, data=data, search=bmakit.search.MC3(20_000), seed=1)
    assert post.pip.iloc[2:].min() > 0.9999
    without = bmakit.compute_influence(post, data).pip_without
    assert without.loc[110, "c"] < 0.5
    assert without.loc[120, "d"] == 0
    estimated = bmakit.compute_influence(post, data, max_refits=0)
    assert list(estimated.method[[110, 120]]) == ["unreliable"] * 2
    assert "max_refits=" in estimated.notes[0]


def test_invalid_arguments_are_named():
    data = make_studies().assign(copy=lambda frame: frame["a"], one=1)
    post = bmakit.fit(FORMULA + " + copy", data=data)
    for call, message in [
        (lambda: post.estimate_combination({"e": 1}), "'e' is not among the columns"),
        (lambda: post.estimate_combination({"a": np.nan}), "'a'"),
        (lambda: post.estimate_combination([1, 2]), "values must map"),
        (lambda: post.fit_least_squares(data[:50]), "the 60 rows of the fit"),
        (lambda: post.fit_least_squares(data, clusters="one"), "at least 2 distinct"),
        (lambda: post.fit_least_squares(data, model=["a", "copy"]), "Drop 'copy'"),
        (lambda: post.compute_residuals(data, groups="study"), "has no groups"),
        (lambda: bmakit.compute_influence(post, data[:50]), "the 60 rows of the fit"),
        (lambda: bmakit.compute_influence(post.conditional_on("best"), data), "one model"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize(
    "name", ["logit", "poisson", "negative binomial", "gamma", "student", "cox"]
)
def test_checks_work_with_each_family(name):
    sample = make_sample(name, 300, variables=("offset", "trials"), effect=0.5)
    X, y, variables, family = sample.X, sample.y, sample.variables, FAMILIES[name]
    post = bmakit.fit(X, y, family=family, **variables)
    residuals = post.compute_residuals(X, y, **variables)
    if name == "cox":
        assert residuals["residual"].sum() == pytest.approx(0, abs=1e-9)
        model = PHReg(y, X, variables["event"], offset=variables["offset"])
        times, hazard, _ = model.baseline_cumulative_hazard(post.mean.to_numpy())[0]
        # statsmodels gives the hazard before each event time.
        before_last = y < times[-1]
        expected = hazard[np.searchsorted(times, y[before_last], "right")]
        risks = np.exp(X @ post.mean + variables["offset"])[before_last]
        assert_allclose(residuals["fitted"][before_last], expected * risks)
    else:
        reference = stats.t(4) if name == "student" else stats.norm()
        assert stats.kstest(residuals["standardized"], reference.cdf).pvalue > 0.05

    row = post.estimate_combination({"x1": 1}).iloc[0]
    expected = post.coefficients().loc["x1", ["mean", "sd", "lower", "upper"]]
    assert_allclose(row[:4], expected, atol=0.05 * expected["sd"])
    assert ("(Intercept)" in post.to_latex()) == family.has_intercept
    if family.has_intercept:
        draws = post.sample(20_000, seed=1)
        assert post.intercept_sd == pytest.approx(draws.intercept.std(), rel=0.03)

    influence = bmakit.compute_influence(post, X, y, max_refits=1, **variables)
    for row in influence.table.query("method != 'unreliable'").index[:3]:
        others = np.arange(len(y)) != row
        remaining = {key: values[others] for key, values in variables.items()}
        expected = bmakit.fit(X[others], y[others], family=family, **remaining).pip
        assert_allclose(influence.pip_without.loc[row], expected, atol=0.025)
    if name != "student":
        with pytest.raises(InputError, match="Least squares does not estimate"):
            post.fit_least_squares(X, y, **variables)
    with pytest.raises(InputError, match="which X lacks"):
        post.compute_residuals(X, y)


def test_student_errors_list_the_planted_outliers():
    data = make_studies()
    data.loc[[105, 140], "y"] += [30, -20]
    post = bmakit.fit(FORMULA, data=data, family=families.StudentT(4))
    rows = post.find_downweighted_rows(data, max_weight=0.1)
    assert list(rows.index) == [105, 140]
    assert_allclose(rows["fitted"], post.predict(data.loc[rows.index]), rtol=1e-3)
    with pytest.raises(InputError, match="Only family=StudentT"):
        bmakit.fit(FORMULA, data=data).find_downweighted_rows(data)
