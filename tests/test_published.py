"""Reference values from the thesis, from BAS 1.7.5 and from independent code."""
# ruff: noqa: E501

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bmakit
from bmakit import model_priors, priors, search
from cases import fit_uniform, load_growth_data
from replicate.published import TABLE_2_2, TABLE_2_3, TABLE_2_5

UNSTANDARDIZED = {"omega": 0.5, "a0": 0.01, "b0": 0.001, "standardize": False}

# By an SVD per model and a fine grid: the full model's log Bayes factor; the PIPs of columns
# 0 and 7; the mean and SD of column 4; the log predictive density of rows 0 and 4.
OZONE_EXPECTED = {
    priors.G(203): [101.2342846, 0.461925616, 0.187860935, 0.450582869, 0.13174146, -2.478566193, -2.598519386],
    priors.HyperG(): [101.3822715, 0.526074546, 0.244476858, 0.449773643, 0.133080515, -2.483936015, -2.591343884],
    priors.HyperGN(): [101.8044383, 0.477206814, 0.206681216, 0.450912601, 0.13119501, -2.480548839, -2.598402876],
    priors.ZellnerSiow(): [102.0407509, 0.484618751, 0.210827852, 0.450708899, 0.131655442, -2.480566002, -2.596630656],
    priors.Robust(): [102.8776861, 0.50552137, 0.22874084, 0.449971299, 0.132353821, -2.483251114, -2.594983923],
    priors.NonConjugateNormal(**UNSTANDARDIZED): [94.2427121, 0.127133184, 0.216703688, 0.391453481, 0.117389228, -2.473947739, -2.584216695],
    priors.NonConjugateCauchy(**UNSTANDARDIZED): [96.7746211, 0.149686181, 0.326474101, 0.357703403, 0.1210794, -2.48035171, -2.561415121],
    priors.StudentT(4, **UNSTANDARDIZED): [95.6367949, 0.137758855, 0.257858342, 0.378952273, 0.119102002, -2.475984123, -2.574824122],
}  # fmt: skip

# From BAS: the PIPs of the first and last columns, and the mean of the first.
USCRIME_EXPECTED = {
    priors.G("unit"): [0.85036153, 0.33334905, 1.16523624],
    priors.HyperG(): [0.84295141, 0.38152916, 1.10800548],
    priors.ZellnerSiow(): [0.84979382, 0.36572428, 1.13858898],
    priors.EmpiricalBayes("local"): [0.85408805, 0.38706055, 1.13621329],
    priors.EmpiricalBayes("global"): [0.85579397, 0.38625067, 1.13801752],
    priors.AIC(): [0.97719689, 0.64525306, 1.41099007],
    priors.BIC(): [0.90938063, 0.40854856, 1.27836379],
    priors.ZellnerSiow("laplace"): [0.85357196, 0.37179757, 1.14359433],
    priors.ZellnerSiow("laplace", "full"): [0.8800119, 0.47119916],  # BAS does not shrink these
    priors.HyperG(3, "laplace"): [0.84334862, 0.38199492, 1.10910262],
    priors.HyperGN(3, "laplace"): [0.84785932, 0.3655911, 1.13400394],
}


@pytest.mark.parametrize("prior", OZONE_EXPECTED, ids=repr)
def test_ozone_matches_independent_code(ozone, prior):
    X, y = ozone
    post = fit_uniform(X, y, prior)
    actual = [
        bmakit.log_bayes_factor(X, y, prior=prior),
        *post.pip.iloc[[0, 7]],
        post.mean.iloc[4],
        post.sd.iloc[4],
        *post.log_predictive_density(X.iloc[[0, 4]], y.iloc[[0, 4]]),
    ]
    assert_allclose(actual, OZONE_EXPECTED[prior], atol=1e-7, rtol=0)


@pytest.mark.parametrize("prior", USCRIME_EXPECTED, ids=repr)
def test_uscrime_matches_bas(uscrime, prior):
    post = fit_uniform(*uscrime, prior)
    actual = [*post.pip.iloc[[0, -1]], post.mean.iloc[0]]
    assert_allclose(actual[: len(USCRIME_EXPECTED[prior])], USCRIME_EXPECTED[prior], atol=1e-7)


@pytest.mark.parametrize("prior", TABLE_2_3, ids=repr)
def test_ozone_matches_thesis_tables_2_2_to_2_4(ozone, prior):
    post = fit_uniform(*ozone, prior)
    assert_allclose(post.pip, TABLE_2_3[prior], atol=0.0051)
    assert_allclose(post.mean, TABLE_2_2[prior], atol=0.0076)


def test_ozone_matches_thesis_table_2_5(ozone):
    post = fit_uniform(*ozone, priors.EmpiricalBayes("global"))
    for name, tolerance in (("mean", 5.1e-4), ("sd", 1e-3), ("pip", 5.1e-4)):
        assert_allclose(getattr(post, name), TABLE_2_5[name], atol=tolerance)


@pytest.mark.parametrize(
    "search_method", [search.MC3(400_000), search.MC3(400_000, moves=(2, 1, 1)), None], ids=repr
)
@pytest.mark.parametrize(
    ("prior", "model_prior", "expected"),
    [
        (priors.G(1681), model_priors.Uniform(), [0.9988, 0.9325, 0.738, 0.494, 0.0384]),
        (priors.G(1681), model_priors.BetaBinomial(), [0.8415, 0.678, 0.5527, 0.1728, 0.0079]),
        (
            priors.NonConjugateNormal(10**-0.5, standardize=False),
            model_priors.Uniform(),
            [0.4851, 0.0703, 0.4062, 0.1603, 0.4166],
        ),
        (
            priors.NonConjugateCauchy(3**-0.5, standardize=False),
            model_priors.Uniform(),
            [0.6225, 0.1242, 0.4934, 0.2499, 0.4398],
        ),
    ],
)
def test_growth_matches_chains_of_600_million_flips(prior, model_prior, expected, search_method):
    post = fit_uniform(*load_growth_data(), prior, search_method, model_prior=model_prior)
    names = ["GDP60", "LifeExp", "SubSahara", "RuleofLaw", "Popg"]
    assert np.all(np.abs(post.pip[names] - expected) < 4 * post.pip_se[names] + 5e-4)
