"""The analyses, plots, command and classifier under the non-Gaussian families."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import bmakit
from bmakit import InputError, families, plots, priors, search
from bmakit._cli import main
from bmakit.sklearn import BMAClassifier
from family_oracles import FAMILIES, make_sample


def build_frame(sample):
    return pd.DataFrame(sample.X).add_prefix("x").assign(y=sample.y, **sample.variables)


def test_cross_validation_of_two_values_is_logistic_and_counts_weights():
    sample = make_sample("logit", variables=("weights",))
    X, y, weights = sample.X, sample.y + 1, sample.get("weights")
    result = bmakit.cross_validate(X, y, weights=weights, cv=KFold(3))
    expected = []
    for train, test in KFold(3).split(X):
        p = bmakit.fit(X[train], y[train], weights=weights[train]).predict(X[test])
        expected.append(
            [f(y[test], p, sample_weight=weights[test]) for f in (log_loss, roc_auc_score)]
        )
    assert_allclose(result.by_split[["lps", "auc"]], expected, rtol=1e-6)
    means = np.average(expected, 0, weights.reshape(3, -1).sum(axis=1))
    assert_allclose(result.table.loc[["lps", "auc"], "mean"], means, rtol=1e-6)


@pytest.mark.parametrize("name", ["probit", "gamma", "cox"])
def test_cross_validation_scores_a_split_as_a_fit_does(name):
    sample = make_sample(name, variables=("offset", "trials", "weights"))
    data, options = build_frame(sample), {key: key for key in sample.variables}
    cv = [(np.arange(80), np.arange(80, 90))]
    result = bmakit.cross_validate(data, "y", family=sample.family, cv=cv, **options)
    expected = bmakit.fit(data[:80], "y", family=sample.family, **options).score(data[80:])
    assert_allclose(result.table["mean"], expected, rtol=1e-3)


def test_auc_of_single_rows_is_undefined():
    sample = make_sample("logit", variables=())
    result = bmakit.cross_validate(sample.X, sample.y, cv=[(np.arange(89), [89])])
    assert result.table.loc["auc", "mean"].isna().all()
    assert "no pair" in result.notes[-1]


@pytest.mark.parametrize("name", ["logit", "negative binomial", "cox"])
def test_log_bayes_factor_matches_brute_force(name):
    sample = make_sample(name)
    omega = sample.family.default_omega
    full, null = (sample.compute_laplace_evidence(model, omega) for model in ([0, 1, 2], []))
    options = sample.variables if name != "negative binomial" else sample.options
    actual = bmakit.log_bayes_factor(sample.X, sample.y, **options)
    assert actual == pytest.approx(full - null, abs=1e-4)


def test_no_entry_point_treats_two_values_as_gaussian():
    sample = make_sample("logit", variables=())
    X, y = sample.X, sample.y
    [(key, post)] = bmakit.sensitivity(X, y).fits.items()
    assert key == ("NonConjugateNormal(omega=1)", "default")
    assert_allclose(post.pip, bmakit.fit(X, y).pip)
    grid = bmakit.sensitivity(X, y, omega=[1], search=search.Enumerate())
    assert_allclose(grid.pip.iloc[:, 0], post.pip)
    with pytest.raises(InputError, match="Gaussian"):
        bmakit.screen(X, y)
    screening = bmakit.screen(X, y, family=families.Gaussian(), threshold=0.1)
    assert bmakit.fit(screening).family == families.Binomial()
    with pytest.raises(InputError, match="separate"):
        bmakit.log_bayes_factor(X, X[:, 0] > 0, prior=priors.BIC())


@pytest.mark.parametrize("name", list(FAMILIES))
def test_laplace_evidence_is_close_to_importance_sampling(name):
    sample = make_sample(name, 200, 2)
    prior = priors.NonConjugateCauchy() if name in ("probit", "cox") else None
    post = bmakit.fit(sample.X, sample.y, prior=prior, **sample.options)
    audit = bmakit.audit_laplace(post, seed=0)
    assert 0 < audit.models["error"].abs().max() < 0.05
    assert_allclose(audit.pip["laplace"], post.pip, atol=1e-6)
    assert audit.summary.loc["laplace", "largest_pip_error"] < 0.01
    assert audit.top_models["importance"].is_monotonic_decreasing


def test_calibration_plot_matches_scikit_learn():
    sample = make_sample("logit", 100, variables=())
    post = bmakit.fit(sample.X, sample.y)
    axes = plots.calibration(post, sample.X, sample.y, 5, Figure().subplots())
    observed, predicted = calibration_curve(
        sample.y, post.predict(sample.X), n_bins=5, strategy="quantile"
    )
    assert_allclose(axes.lines[-1].get_data(), [predicted, observed])


def test_survival_plot_draws_each_curve_from_time_zero():
    sample = make_sample("cox", variables=())
    post = bmakit.fit(sample.X, sample.y, **sample.options)
    axes = plots.survival(post, sample.X[:2], [5, 20], ax=Figure().subplots())
    assert_allclose(
        [line.get_ydata() for line in axes.lines], post.survival(sample.X[:2], [0, 5, 20])
    )


@pytest.mark.parametrize(
    ("name", "family", "variables"),
    [
        ("logit", [], ()),
        ("probit", ["--family", "Binomial(probit)"], ("trials",)),
        ("negative binomial", ["--family", "negative-binomial"], ("offset",)),
        ("cox", [], ("offset",)),
    ],
)
def test_command_fits_and_predicts_as_the_library(
    name, family, variables, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    sample = make_sample(name, 40, 2, variables=variables)
    data = build_frame(sample)
    data.to_csv("data.csv", index=False)
    post = bmakit.fit(data, "y", family=sample.family, **{key: key for key in sample.variables})

    def run_command(*arguments):
        assert main([*arguments, "--format", "json"]) == 0
        return json.loads(capsys.readouterr().out)

    options = [*family, *(text for key in sample.variables for text in (f"--{key}", key))]
    has_report = name in ("negative binomial", "cox")
    options += ["--report", "report.html"] * has_report
    result = run_command(
        "fit", "data.csv", "-y", "y", "--columns", "x0", "x1", "--save", "fit.bma", *options
    )
    assert result["family"] == repr(sample.family)
    assert_allclose(pd.DataFrame(result["table"])["pip"], post.pip)
    if has_report:
        assert (" ratios</h2>") in (tmp_path / "report.html").read_text()
    table = pd.DataFrame(run_command("predict", "fit.bma", "data.csv")["table"])
    assert_allclose(table["mean"], post.predict(data))
    bounds = post.predict_interval(data, noise=name not in ("logit", "cox"))
    assert_allclose(table[["lower", "upper"]], bounds, rtol=1e-6)
    if name == "cox":
        table = run_command("predict", "fit.bma", "data.csv", "--times", "5", "9")["table"]
        assert_allclose(pd.DataFrame(table)["survival"], post.survival(data, [5, 9]).stack())


@parametrize_with_checks([BMAClassifier(max_size=2)])
def test_standard_classifier_checks(estimator, check):
    check(estimator)


def test_classifier_predicts_as_fit():
    sample = make_sample("logit", variables=())
    X, labels = sample.X.round(), np.where(sample.y, "spam", "ham")
    classifier, post = BMAClassifier().fit(X, labels), bmakit.fit(X, labels)
    assert_allclose(classifier.predict_proba(X)[:, 1], post.predict(X), atol=1e-5)
    assert (classifier.predict(X) == np.where(post.predict(X) > 0.5, "spam", "ham")).all()
    constant = BMAClassifier().fit(0 * X, labels)
    assert constant.intercept_ == pytest.approx(special.logit(sample.y.mean()))
