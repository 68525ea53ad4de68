"""Cross-validation, sensitivity and the audit, against their component fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bmakit
from bmakit import InputError, model_priors, priors, search
from cases import fit_uniform, load_growth_data, make_regression_data, make_wage_panel

PRIORS = {"g": priors.G(), "Cauchy": priors.NonConjugateCauchy()}


def test_folds_score_each_row_once_out_of_sample():
    X, y = make_regression_data()
    result = bmakit.cross_validate(X, y, priors=PRIORS, folds=4, level=0.5, seed=1)
    for name, prior in PRIORS.items():
        assert sorted(result.by_row.loc[name].index.get_level_values("row")) == list(range(40))
        test_rows = result.by_row.loc["g"].loc[2].index
        post = bmakit.fit(np.delete(X, test_rows, 0), np.delete(y, test_rows), prior=prior)
        assert_allclose(
            result.by_split.loc[name].loc[2], post.score(X[test_rows], y[test_rows], 0.5)
        )
        lower, upper = post.predict_interval(X[test_rows], 0.5).T
        assert list(result.by_row.loc[name].loc[2]["coverage"]) == list(
            (lower < y[test_rows]) & (y[test_rows] < upper)
        )
    differences = result.by_row["lps"]["Cauchy"] - result.by_row["lps"]["g"]
    assert_allclose(
        result.table.loc[("lps", "Cauchy"), ["difference", "difference_se"]],
        [differences.mean(), differences.sem()],
    )


def test_standard_error_does_not_shrink_with_repeated_splits():
    def estimate_se(split_count):
        X, y = make_regression_data()
        result = bmakit.cross_validate(X, y, splits=split_count, scores="squared_error", seed=1)
        return result.table["se"].iloc[0]

    assert estimate_se(200) == pytest.approx(estimate_se(20), rel=0.25)


def test_validation_handles_rare_dummies_and_singleton_levels():
    data = make_wage_panel().assign(rare=np.arange(90) == 4)
    data.loc[0, ["firm", "region"]] = "alone", "west"
    result = bmakit.cross_validate(
        "wage ~ educ + exper + rare",
        data=data,
        fixed_effects="firm",
        always="rare",
        folds=90,
        threads=1,
    )
    assert len(result.by_row) == 89
    assert "1 held-out rows" in result.notes[0]
    with_interaction = bmakit.cross_validate("wage ~ educ * region", data=data, seed=1)
    assert np.isfinite(with_interaction.by_row).all(axis=None)


def test_sensitivity_rows_match_separate_fits():
    X, y = make_regression_data()
    result = bmakit.sensitivity(
        X, y, priors=PRIORS, model_priors=[model_priors.Uniform(), model_priors.Poisson(2)]
    )
    expected = bmakit.fit(X, y, prior=PRIORS["Cauchy"], model_prior=model_priors.Poisson(2))
    row = result.table.loc[("Cauchy", "Poisson(rate=2)")]
    assert_allclose(row["pip"], expected.pip)
    assert row["fit"]["mean_size"] == pytest.approx(expected.mean_size)
    assert len(result.table) == 4
    assert "Poisson" in repr(result)


def test_the_papers_omega_meets_its_criteria():
    options = {"model_priors": model_priors.Uniform(), "search": search.MC3(600_000), "seed": 1}
    result = bmakit.sensitivity(
        *load_growth_data(),
        priors=priors.NonConjugateNormal(standardize=False),
        omega=[0.1, 10**-0.5, 1],
        **options,
    )
    assert list(result.table["fit", "meets_criteria"]) == [False, True, False]
    with pytest.raises(InputError, match="have an omega"):
        bmakit.sensitivity(*load_growth_data(), priors=priors.G(), omega=[1])


@pytest.mark.parametrize("df", [1, 5, np.inf])
def test_audit_bridge_sampling_matches_the_exact_integral(df):
    X, y = make_regression_data(30)
    laplace, exact = (
        fit_uniform(X, y, priors.StudentT(df, evidence=evidence))
        for evidence in ("laplace", "exact")
    )
    audit = bmakit.audit_laplace(laplace, seed=1)
    assert_allclose(audit.models["bridge"], audit.models["exact"], atol=0.04)
    assert_allclose(audit.pip[["laplace", "exact"]], np.column_stack([laplace.pip, exact.pip]))
    assert_allclose(audit.top_models["exact"][:10], exact.top_models()["probability"])
    assert list(audit.by_size["count"]) == [1, 5, 10, 10, 5, 1]
    assert audit.summary.loc["laplace", "largest_pip_error"] == pytest.approx(
        (laplace.pip - exact.pip).abs().max(), abs=1e-8
    )


def test_audit_raises_for_a_prior_without_laplace_evidence():
    with pytest.raises(InputError, match=r"post.prior is ConjugateRidge\("):
        bmakit.audit_laplace(fit_uniform(*make_regression_data(), priors.ConjugateRidge()))
