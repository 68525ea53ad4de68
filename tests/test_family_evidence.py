"""The evidence and the moments of the non-Gaussian families, against independent computations."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from statsmodels.tools.numdiff import approx_hess3

import bmakit
import reference
from bmakit import families, model_priors, priors, search
from cases import fit_uniform
from family_oracles import FAMILIES, LINKS, list_models, make_sample, sample_logistic_posterior

ALL_VARIABLES = ("offset", "weights", "trials")


def fit_sample(sample, prior=None, **options):
    return fit_uniform(sample.X, sample.y, prior, **sample.options, **options)


def get_log_bayes_factor(post, model):
    top = post.top_models(1000)
    return top.set_index(top["terms"].map(",".join))["log_bf"][",".join(f"x{j}" for j in model)]


@pytest.mark.parametrize("name", FAMILIES)
def test_normal_prior_gives_laplace_evidence_and_a_skewness_corrected_mean(name):
    sample, model = make_sample(name, 60, variables=ALL_VARIABLES), [0, 1]
    post = fit_sample(sample, priors.NonConjugateNormal(0.7))
    evidence = [sample.compute_laplace_evidence(columns, 0.7) for columns in (model, [])]
    assert get_log_bayes_factor(post, model) == pytest.approx(evidence[0] - evidence[1], abs=2e-5)

    mode, _, hessian = sample.find_mode(model, 0.7)
    function, covariance = sample.build_log_posterior(model, 0.7), np.linalg.inv(hessian)
    gradient = [
        np.sum(
            covariance
            * (approx_hess3(mode + h, function, 2e-3) - approx_hess3(mode - h, function, 2e-3))
        )
        / 0.01
        for h in 0.005 * np.eye(len(mode))
    ]
    mean, single = mode + covariance @ gradient / 2, post.conditional_on(["x0", "x1"])
    assert_allclose(single.mean[:2], sample.get_coefficients(mean), atol=2e-5)
    assert_allclose(single.sd[:2] ** 2, sample.get_coefficients(np.diag(covariance)), rtol=1e-4)
    assert single.intercept == pytest.approx(mean[0] * (name != "cox"), abs=2e-5)


@pytest.mark.parametrize("name", FAMILIES)
def test_information_criteria_use_the_maximum_likelihood(name):
    sample, model = make_sample(name, 60, variables=ALL_VARIABLES), [0, 2]
    (mode, maximum, _), (_, null_maximum, _) = sample.find_mode(model), sample.find_mode([])
    count = sample.get("weights") @ (sample.get("trials") * sample.get("event"))
    count = 60 if name in ("gamma", "student") else count
    for prior, penalty in ((priors.AIC(), 2), (priors.BIC(), math.log(count))):
        post = fit_sample(sample, prior)
        expected = maximum - null_maximum - penalty
        assert get_log_bayes_factor(post, model) == pytest.approx(expected, abs=1e-7)
    mean = post.conditional_on(["x0", "x2"]).mean
    assert_allclose(mean.iloc[model], sample.get_coefficients(mode), atol=1e-6)


@pytest.mark.parametrize(
    ("prior", "density", "lower"),
    [
        (priors.HyperG(4), lambda g: (1 + g) ** -2, 0),
        (priors.HyperGN(), lambda g: (1 + g / 90) ** -1.5 / 180, 0),
        (priors.ZellnerSiow(), stats.invgamma(0.5, scale=45).pdf, 0),
        (priors.Robust(), lambda g: math.sqrt(91 / 3) / 2 * (1 + g) ** -1.5, 91 / 3 - 1),
    ],
)
def test_g_mixtures_use_fisher_weights_and_include_the_variance_of_g(prior, density, lower):
    sample, model = make_sample("probit"), [0, 1]
    family = sm.families.Binomial(LINKS["probit"])
    full, null = (
        sm.GLM(
            sample.y, np.c_[np.ones(90), sample.X[:, columns]], family, sample.get("offset")
        ).fit(tol=1e-13)
        for columns in (model, [])
    )
    beta, covariance = full.params[1:], full.cov_params()[1:, 1:]
    wald = beta @ np.linalg.solve(covariance, beta)
    moments = [
        integrate.quad(
            lambda g, power=power: (
                density(g) * (1 + g) ** (-1 - power) * math.exp(-wald / (2 + 2 * g))
            ),
            lower,
            np.inf,
            epsabs=0,
            epsrel=1e-10,
            limit=200,
        )[0]
        for power in range(3)
    ]
    u, u_squared = np.array(moments[1:]) / moments[0]
    information = [family.weights(result.mu).sum() for result in (full, null)]
    expected = full.llf - null.llf - math.log(information[0] / information[1] / moments[0] ** 2) / 2
    post = fit_sample(sample, prior)
    assert get_log_bayes_factor(post, model) == pytest.approx(expected, abs=1e-6)
    single = post.conditional_on(["x0", "x1"])
    assert_allclose(single.mean[:2], (1 - u) * beta, rtol=1e-6)
    variance = (1 - u) * np.diag(covariance) + (u_squared - u**2) * beta**2
    assert_allclose(single.sd[:2] ** 2, variance, rtol=1e-5)
    assert single.shrinkage == pytest.approx(1 - u, rel=1e-6)


@pytest.mark.parametrize(("df", "omega", "effect"), [(1, 0.5, 1), (5, 1, 1), (3, 0.004, 4)])
def test_t_priors_integrate_the_normal_evidence_over_its_variance(df, omega, effect):
    """With the small omega, the integrand has two modes."""
    sample, model = make_sample("logit", 200, variables=(), effect=effect), [0, 1]
    Z = (sample.X - sample.X.mean(axis=0)) / sample.X.std(axis=0, ddof=1)
    log_precisions = np.arange(-22, 4.5, 0.25)
    nodes = [reference.Logistic(omega * math.exp(-x / 2)) for x in log_precisions]
    log_weights = stats.gamma.logpdf(np.exp(log_precisions), df / 2, scale=2 / df) + log_precisions
    log_weights += [node.log_evidence(Z[:, model], sample.y) for node in nodes]
    expected = special.logsumexp(log_weights, b=0.25) - nodes[0].log_evidence(Z[:, []], sample.y)
    post = fit_sample(sample, priors.StudentT(df, omega))
    assert get_log_bayes_factor(post, model) == pytest.approx(expected, abs=1e-5)
    mean = special.softmax(log_weights) @ [node.moments(Z[:, model], sample.y)[0] for node in nodes]
    actual = post.conditional_on(["x0", "x1"]).mean[:2] * sample.X.std(axis=0, ddof=1)[:2]
    assert_allclose(actual, mean, rtol=1e-4)


def test_global_empirical_bayes_maximizes_the_total_evidence():
    sample = make_sample("poisson")
    post = fit_sample(sample, priors.EmpiricalBayes("global"))
    g = post.shrinkage / (1 - post.shrinkage)
    totals = [
        fit_sample(sample, priors.G(g * factor)).state.log_normalizing_constant
        for factor in (0.99, 1, 1.01)
    ]
    assert totals[1] > max(totals[0], totals[2])


def test_pima_matches_recorded_values_from_r(pima):
    X, y = pima
    bic = [0.426105466553636, 0.999991717389, 0.070732567252, 0.126468687697, 0.616991713251]
    assert_allclose(fit_uniform(X, y, priors.BIC()).pip[:5], bic, atol=1e-9)
    robust = fit_uniform(X, y, priors.Robust())
    assert_allclose(robust.pip[:3], [0.544833850788, 0.999995669513, 0.165956289878], atol=1e-7)
    assert robust.mean["ped"] == pytest.approx(1.58486287314802, abs=1e-7)
    assert robust.intercept == pytest.approx(-9.02659346677216, abs=1e-6)
    default = bmakit.fit(X, y, model_prior=model_priors.Uniform())
    expected = [0.54597, 1, 0.17211, 0.25127, 0.77357, 0.90656, 0.77314]
    assert_allclose(default.pip, expected, atol=1e-5)


def make_hard_logistic_data(case):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300 if case == "rare events" else 80, 3))
    y = rng.random(len(X)) < special.expit(X[:, 0] - 4 * (case == "rare events"))
    if case == "separation":
        y = X[:, 0] > 0
    if case == "level without events":
        X[:, 1] = np.arange(len(X)) < 8
        y[:8] = False
    return X, y.astype(float)


@pytest.mark.parametrize("case", ["ordinary", "separation", "rare events", "level without events"])
def test_default_prior_agrees_with_importance_sampling(case):
    X, y = make_hard_logistic_data(case)
    pip, mean, sd, _ = sample_logistic_posterior(X, y, 1, 10_000)
    post = bmakit.fit(X, y, model_prior=model_priors.Uniform())
    assert_allclose(post.pip, pip, atol=0.01)
    assert np.all(np.abs(post.mean - mean) < 0.05 * sd)
    # Without events the posterior is one-sided, and wider than its curvature at the mode implies.
    assert_allclose(post.sd, sd, rtol=0.12 if case == "level without events" else 0.05)


def test_inclusion_probabilities_are_calibrated_on_data_from_the_prior():
    rng, pips, truths = np.random.default_rng(2), [], []
    for _ in range(120):
        X = stats.zscore(rng.normal(size=(40, 6)), ddof=1)
        truths.append(rng.random(6) < 0.5)
        y = rng.random(40) < special.expit(X @ (truths[-1] * rng.normal(size=6)))
        pips.append(bmakit.fit(X, y, model_prior=model_priors.Uniform(), threads=1).pip)
    pips, truths = np.ravel(pips), np.ravel(truths)
    for selected in (pips < 0.35, (pips >= 0.35) & (pips < 0.7), pips >= 0.7):
        p = pips[selected]
        assert abs(truths[selected].sum() - p.sum()) < 3 * math.sqrt(p @ (1 - p))


@pytest.mark.parametrize("prior", [priors.NonConjugateNormal(), priors.BIC(), priors.HyperGN()])
def test_trials_and_weights_equal_repeated_rows(prior):
    sample = make_sample("logit", 25, variables=("trials",))
    trials, successes = sample.get("trials"), sample.y.astype(int)
    X, y = np.r_[sample.X, sample.X], np.repeat([1.0, 0.0], 25)
    counts = np.r_[successes, trials - successes]
    expanded = bmakit.fit(X.repeat(counts, axis=0), y.repeat(counts), prior=prior)
    grouped = bmakit.fit(sample.X, sample.y, trials=trials, prior=prior)
    for post in (grouped, bmakit.fit(X, y, weights=counts, prior=prior)):
        assert_allclose(post.summary(), expanded.summary(), atol=1e-6)
        assert post.intercept == pytest.approx(expanded.intercept, abs=1e-6)


def test_cox_weights_multiply_the_terms_of_the_partial_likelihood():
    rng = np.random.default_rng(3)
    X, weights = rng.normal(size=(40, 1)), rng.uniform(0.5, 3, 40)
    times = rng.exponential(np.exp(-X[:, 0]))
    post = bmakit.fit(X, times, family=families.Cox(), weights=weights, prior=priors.AIC())
    beta = post.conditional_on(["x0"]).mean.iloc[0]
    risks = (times >= times[:, None]) * weights * np.exp(beta * X[:, 0])
    assert weights @ (X[:, 0] - risks @ X[:, 0] / risks.sum(axis=1)) == pytest.approx(0, abs=1e-8)


def test_negative_binomial_tends_to_poisson_without_overdispersion():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(100, 3))
    y = rng.binomial(8, special.expit(0.2 * X[:, 0]))
    fits = [
        fit_uniform(X, y, priors.BIC(), family=family)
        for family in (families.Poisson(), families.NegativeBinomial())
    ]
    assert_allclose(fits[1].summary(), fits[0].summary(), atol=1e-4)


@pytest.mark.parametrize("scale", [1e6, 1e14])
def test_huge_counts_match_the_normal_limit(scale):
    rng = np.random.default_rng(5)
    X = stats.zscore(rng.normal(size=(50, 3)), ddof=1)
    y = rng.poisson(scale * np.exp(0.5 * X[:, 0])).astype(float)
    post = bmakit.fit(X, y, family=families.Poisson(), model_prior=model_priors.Uniform())
    log_evidence = []
    for model in ([0], [0, 1]):
        design = np.c_[np.ones(50), X[:, model]] * np.sqrt(y)[:, None]
        beta, [rss], *_ = np.linalg.lstsq(design, np.log(y / scale) * np.sqrt(y))
        log_prior = stats.norm.logpdf(beta[1:], 0, 0.5).sum()
        log_determinant = np.linalg.slogdet(design.T @ design / (2 * np.pi))[1]
        log_evidence.append(log_prior - (rss + log_determinant) / 2)
    odds = post.pip["x1"] / (1 - post.pip["x1"])
    assert math.log(odds) == pytest.approx(log_evidence[1] - log_evidence[0], abs=0.02)
    assert post.mean["x0"] == pytest.approx(0.5, abs=1 / math.sqrt(scale))


def test_huge_overdispersed_counts_match_the_gamma_limit():
    sample = make_sample("gamma")
    expected = fit_sample(sample, priors.BIC())
    options = sample.options | {"family": families.NegativeBinomial()}
    post = fit_uniform(sample.X, np.round(1e12 * sample.y), priors.BIC(), **options)
    assert_allclose(post.summary(), expected.summary(), atol=1e-6)


def test_a_group_of_zero_counts_has_the_posterior_of_quadrature():
    group, y = np.arange(60) < 12, np.random.default_rng(6).poisson(2, 60).astype(float)
    y[group] = 0
    post = bmakit.fit(group[:, None].astype(float), y, family=families.Poisson())
    # The flat intercept integrates out in closed form.
    beta = np.linspace(-12, 4, 2001)
    density = (
        stats.norm.pdf(beta, 0, 0.5 / group.std(ddof=1)) * (0.8 + 0.2 * np.exp(beta)) ** -y.sum()
    )
    log_bayes_factor = math.log(np.trapezoid(density, beta))
    assert get_log_bayes_factor(post, [0]) == pytest.approx(log_bayes_factor, abs=0.02)
    assert post.mean.iloc[0] == pytest.approx(np.average(beta, weights=density), rel=0.01)


def test_the_default_prior_is_invariant_to_base_levels_and_origins():
    sample = make_sample("logit", 150, variables=())
    levels = np.random.default_rng(7).choice(list("abc"), 150)
    frame = pd.DataFrame({"y": sample.y, "x": sample.X[:, 0], "f": levels})
    post = bmakit.fit("y ~ x * f", data=frame)
    recoded = frame.assign(x=frame["x"] + 50, f=frame["f"].replace("a", "z"))
    assert_allclose(bmakit.fit("y ~ x * f", data=recoded).pip, post.pip, atol=1e-7)
    # Under a diffuse prior, the moments in the user's columns tend to those of maximum likelihood.
    diffuse, criterion = (
        bmakit.fit("y ~ x * f", data=frame, prior=prior, weights=np.full(150, 1e4)).conditional_on(
            post.pip.index
        )
        for prior in (priors.NonConjugateNormal(100), priors.AIC())
    )
    assert_allclose(diffuse.summary(), criterion.summary(), atol=1e-4, rtol=1e-3)
    assert diffuse.intercept == pytest.approx(criterion.intercept, abs=1e-4)


def test_improbable_models_keep_their_exact_evidence():
    sample = make_sample("logit", 400, 5, variables=(), effect=5)
    post, prior = fit_sample(sample, priors.NonConjugateNormal(1)), reference.Logistic(1)
    Z = stats.zscore(sample.X, ddof=1)
    log_evidence = np.array([prior.log_evidence(Z[:, m], sample.y) for m in list_models(5)])
    assert np.ptp(log_evidence) > 80
    expected = np.sort(log_evidence - log_evidence[0])[::-1]
    assert_allclose(post.top_models(32)["log_bf"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "prior"), [("logit", None), ("poisson", priors.HyperG()), ("student", priors.BIC())]
)
def test_skipping_negligible_models_changes_no_result(name, prior):
    sample = make_sample(name, 300, 11, effect=5)
    post, exact = (
        fit_sample(sample, prior, search_method=search.Enumerate(keep)) for keep in (20, 2048)
    )
    assert exact.omitted_mass == 0 < post.omitted_mass < 1e-7
    assert_allclose(post.summary(), exact.summary(), atol=1e-7)
    assert_allclose(post.top_models(20)["log_bf"], exact.top_models(20)["log_bf"], atol=1e-6)


def test_student_errors_ignore_a_gross_outlier():
    sample = make_sample("student", 400, variables=(), effect=3)
    expected = fit_sample(sample).conditional_on(["x0", "x1"])
    sample.y[0] = 1e9
    post = fit_sample(sample)
    assert post.median_model == ("x0", "x1")
    assert_allclose(post.mean, expected.mean, atol=0.03)
    assert_allclose(post.sd[:2], expected.sd[:2], rtol=0.05)


@pytest.mark.parametrize("family", [families.Poisson(), families.NegativeBinomial()])
def test_rounding_error_in_huge_counts_does_not_stop_the_fit(family):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(60, 4))
        post = bmakit.fit(X, rng.poisson(1e13 * np.exp(X[:, 0])), family=family)
        assert_allclose(post.mean, [1, 0, 0, 0], atol=1e-3)
