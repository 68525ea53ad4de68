"""The thesis's thresholds and Algorithms 1 and 2, against Bayes factors taken one at a time."""

import math

import numpy as np
import pytest

import bmakit
from bmakit import InputError, priors
from cases import G_PRIORS, make_regression_data

SCREENING_PRIORS = [priors.G("unit"), *G_PRIORS[1:]]


def test_the_thresholds_of_table_3_3():
    actual = [
        bmakit.squared_correlation_threshold(n, prior=priors.HyperG(2.3))
        for n in (200, 300, 400, 500)
    ]
    assert actual == pytest.approx([0.02113, 0.01411, 0.01059, 0.00847], abs=6e-6)


@pytest.mark.parametrize("prior", SCREENING_PRIORS, ids=repr)
@pytest.mark.parametrize("n", [8, 200, 10**7])
@pytest.mark.parametrize("threshold", [1.5, 20])
def test_the_bayes_factor_at_a_threshold_is_the_threshold(prior, n, threshold):
    options = {"prior": prior, "threshold": threshold}
    marginal = bmakit.squared_correlation_threshold(n, **options)
    assert prior.log_bayes_factor(n, 1, 1 - marginal) == pytest.approx(
        math.log(threshold), abs=1e-7
    )
    partial = bmakit.squared_partial_correlation_threshold(n, 3, 0.99, **options)
    log_ratio = prior.log_bayes_factor(n, 3, 0.01) - prior.log_bayes_factor(
        n, 2, 0.01 / (1 - partial)
    )
    assert log_ratio == pytest.approx(math.log(threshold), abs=1e-6)


def test_thresholds_that_everything_or_nothing_passes():
    assert bmakit.squared_correlation_threshold(50, threshold=1e-3) == 0
    assert bmakit.squared_correlation_threshold(4, prior=priors.G(2), threshold=100) == 1


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        (priors.G("ric"), "depends on"),
        (priors.EmpiricalBayes("global"), "all models"),
        (priors.ConjugateRidge(), "HyperG"),
    ],
)
def test_priors_without_a_threshold_raise(prior, cause):
    with pytest.raises(InputError, match=cause):
        bmakit.squared_correlation_threshold(100, prior=prior)


@pytest.mark.parametrize("prior", SCREENING_PRIORS, ids=repr)
def test_both_stages_follow_the_bayes_factors(prior):
    random = np.random.default_rng(2)
    X = random.normal(size=(150, 60))
    X[:, 3:6] += X[:, :3]
    y = X[:, :3] @ [1, -0.7, 0.6] + random.normal(size=150)

    def compute_log_bf(columns):
        return bmakit.log_bayes_factor(X[:, columns], y, prior=prior)

    first = [j for j in range(60) if compute_log_bf([j]) > math.log(3)]
    second = [
        j
        for j in first
        if compute_log_bf(first) - compute_log_bf([i for i in first if i != j]) > math.log(3)
    ]
    assert len(second) < len(first)
    assert bmakit.screen(X, y, prior=prior, threshold=3, stages=1).kept == [f"x{j}" for j in first]
    screening = bmakit.screen(X, y, prior=prior, threshold=3)
    assert screening.kept == [f"x{j}" for j in second]
    reasons = screening.table["reason"].to_numpy()
    assert list(np.flatnonzero(reasons != "weak correlation")) == first
    assert "weak partial correlation" in str(screening)


@pytest.mark.parametrize(
    ("distance", "reason"),
    [(0, "duplicate"), (1e-7, "duplicate"), (1e-3, "weak partial correlation")],
)
def test_one_of_two_near_duplicates_is_kept(distance, reason):
    X, y = make_regression_data(200, 8)
    X[:, 7] = X[:, 0] + distance * X[:, 7]
    table = bmakit.screen(X, y).table
    assert sorted(table["reason"].iloc[[0, 7]]) == sorted(["kept", reason])


def test_more_candidates_than_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 3000)) + random.normal(size=(60, 1))
    y = 2 * X[:, 10] + 2 * X[:, 20] + 0.3 * random.normal(size=60)
    screening = bmakit.screen(X, y)
    assert (screening.table["reason"] == "size limit").sum() > 60
    assert {"x10", "x20"} <= set(screening.kept)
    post = bmakit.fit(screening)
    assert post.median_model == ("x10", "x20")
    assert "conditional on screening" in str(post)


def test_screening_that_keeps_nothing_cannot_be_fitted():
    screening = bmakit.screen(*make_regression_data(noise=100), threshold=1e6)
    assert screening.kept == []
    with pytest.raises(InputError, match="kept no column"):
        bmakit.fit(screening)
