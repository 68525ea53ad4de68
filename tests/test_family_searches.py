"""Searches under the non-Gaussian families, their defaults, and the inputs that they reject."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bmakit
from bmakit import InputError, _core, families, model_priors, priors, search
from bmakit._execution import checkpoint
from bmakit._glm import family_fit
from bmakit.search import _chains
from cases import fit_uniform
from family_oracles import FAMILIES, make_sample


def fit_sample(sample, prior=None, search_method=None, **options):
    return fit_uniform(sample.X, sample.y, prior, search_method, **sample.options, **options)


def assert_matches_enumeration(post, exact):
    assert np.all(np.abs(post.pip - exact.pip) < 4.5 * post.pip_se + 1e-4)
    assert post.pip_se.max() < 0.01
    assert np.all(np.abs(post.mean - exact.mean) <= 0.05 * exact.sd)
    is_probable = exact.summary()["pip"] > 0.05
    assert_allclose(post.sd[is_probable], exact.sd[is_probable], rtol=0.05)
    assert post.intercept == pytest.approx(exact.intercept, abs=0.01)
    best = [result.top_models(3) for result in (post, exact)]
    assert_allclose(best[0]["log_bf"], best[1]["log_bf"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "prior", "search_method"),
    [
        *((name, None, search.Adaptive()) for name in FAMILIES),
        ("logit", priors.HyperG(), search.MC3(20_000, moves=(2, 1, 1))),
        ("poisson", priors.NonConjugateCauchy(), search.Adaptive()),
        ("cox", priors.BIC(), search.BAS(400)),
    ],
)
def test_samplers_match_enumeration(name, prior, search_method):
    sample = make_sample(name, 60, 9)
    exact = fit_sample(sample, prior, search.Enumerate())
    assert_matches_enumeration(fit_sample(sample, prior, search_method), exact)


@pytest.mark.parametrize("distortion", [0.2, 3])
def test_a_wrong_surrogate_does_not_change_the_answer(distortion, monkeypatch):
    sample = make_sample("logit", 400, 8, effect=2)
    exact, build_surrogate = fit_sample(sample), family_fit.build_surrogate

    def build_wrong_surrogate(*arguments):
        design, prior = build_surrogate(*arguments)
        return replace(design, response_norm=distortion * design.response_norm), prior

    monkeypatch.setattr(family_fit, "build_surrogate", build_wrong_surrogate)
    assert_matches_enumeration(fit_sample(sample, None, search.Adaptive()), exact)


def test_factors_heredity_forced_terms_and_dilution():
    sample = make_sample("poisson", 120, 4, variables=())
    frame = pd.DataFrame(sample.X, columns=list("abcd")).assign(y=sample.y, f=list("uvw") * 40)
    options = {"data": frame, "family": sample.family, "always": "c", "max_size": 5, "seed": 1}
    options["model_prior"] = model_priors.Dilution(model_priors.Uniform())
    exact, post = (
        bmakit.fit("y ~ a * f + a * b + c + d", search=method, **options)
        for method in (search.Enumerate(), search.Adaptive())
    )
    assert_matches_enumeration(post, exact)
    top = exact.top_models(2)
    for terms, probability in zip(top["terms"], top["probability"], strict=True):
        assert exact.model_probability(terms) == pytest.approx(probability, rel=1e-6)


def test_dilution_uses_the_unweighted_correlations():
    sample = make_sample("poisson", effect=3)
    top = fit_uniform(
        sample.X,
        sample.y,
        model_prior=model_priors.Dilution(model_priors.Uniform()),
        **sample.options,
    ).top_models(2)
    log_priors = np.log(top["probability"]) - top["log_bf"]
    log_determinants = [
        np.linalg.slogdet(np.corrcoef(sample.X[:, [int(t[1:]) for t in terms]].T))[1]
        for terms in top["terms"]
    ]
    assert np.diff(log_priors) == pytest.approx(np.diff(log_determinants), abs=1e-6)


@pytest.mark.parametrize("prior", [None, priors.G("unit")])
def test_more_columns_than_rows(prior):
    sample = make_sample("logit", 80, 120, variables=(), effect=3)
    options = {"max_size": 2, "model_prior": model_priors.Bernoulli(0.02)}
    post = fit_sample(sample, prior, search.Adaptive(), **options)
    exact = fit_sample(sample, prior, search.BAS(8000), **options)
    assert np.all(np.abs(post.pip - exact.pip) < 4.5 * post.pip_se + 0.002)


class SimulatedCrash(BaseException):
    pass


@pytest.mark.parametrize("search_method", [search.Enumerate(), search.MC3(9000)])
def test_threads_executors_and_checkpoints_change_nothing(search_method, tmp_path, monkeypatch):
    sample = make_sample("negative binomial", 40, 11)
    expected = fit_sample(sample, priors.BIC(), search_method, threads=1)

    class PicklingExecutor(ThreadPoolExecutor):
        def submit(self, function, /, *arguments):
            return super().submit(pickle.loads(pickle.dumps(function)), *arguments)

    with PicklingExecutor(2) as executor:
        remote = fit_sample(sample, priors.BIC(), search_method, executor=executor)
    assert remote.summary().equals(expected.summary())

    def write_and_crash(store):
        store.write()
        raise SimulatedCrash

    monkeypatch.setattr(_chains, "_FIRST_SLICE", 501)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.CheckpointStore, "write_if_due", write_and_crash)
        for _ in range(2):
            with pytest.raises(SimulatedCrash):
                fit_sample(sample, priors.BIC(), search_method, checkpoint=tmp_path / "run")
    resumed = fit_sample(sample, priors.BIC(), search_method, checkpoint=tmp_path / "run")
    assert resumed.summary().equals(expected.summary())
    with pytest.raises(InputError, match="another job"):
        fit_sample(
            replace(sample, name="poisson"),
            priors.BIC(),
            search_method,
            checkpoint=tmp_path / "run",
        )


def make_separated_sample(name):
    sample = make_sample(name, 60, 4, variables=())
    sample.X[:, 2] = np.arange(60) < 6
    (sample.variables["event"] if name == "cox" else sample.y)[:6] = 0
    return sample


@pytest.mark.parametrize(
    "name", ["logit", "probit", "cloglog", "poisson", "negative binomial", "cox"]
)
@pytest.mark.parametrize("search_method", [search.Enumerate(), search.Adaptive()])
def test_separation_that_matters_raises_unless_the_prior_is_proper(name, search_method):
    sample = make_separated_sample(name)
    with pytest.raises(InputError, match=r"with 'x2' there is none.*NonConjugateNormal"):
        fit_sample(sample, priors.G("unit"), search_method)
    assert np.isfinite(fit_sample(sample, None, search_method).summary()).all(axis=None)


def test_separation_that_cannot_matter_has_weight_zero():
    sample = make_separated_sample("logit")
    post = fit_sample(sample, priors.G(1e20))
    assert post.pip["x2"] == 0
    assert "separation" in post.notes[-1]
    with pytest.raises(InputError, match="'x2'"):
        fit_sample(sample, priors.G(1e20), always="x2")


def test_singular_models_are_not_mistaken_for_separation():
    sample = make_sample("logit")
    sample.X[:, 2] = sample.X[:, 0] + sample.X[:, 1]
    post = fit_sample(sample, priors.BIC())
    assert len(post.top_models(8)) == 7
    assert not any("separation" in note for note in post.notes)


def test_two_values_are_logistic_by_default_and_the_event_is_named():
    sample = make_sample("logit", variables=())
    expected = bmakit.fit(sample.X, sample.y)
    assert (expected.family, expected.prior) == (families.Binomial(), priors.NonConjugateNormal(1))
    for labels, text in (([2, 5], "y = 5"), (["no", "yes"], "'yes'"), ([False, True], "y = True")):
        post = bmakit.fit(sample.X, np.array(labels)[sample.y.astype(int)])
        assert post.summary().equals(expected.summary())
        assert text in " ".join(post.notes)
    linear = bmakit.fit(sample.X, sample.y, family=families.Gaussian())
    assert linear.intercept + linear.mean @ sample.X.mean(axis=0) == pytest.approx(sample.y.mean())
    assert bmakit.fit(sample.X, make_sample("poisson").y).family == families.Gaussian()


def test_only_an_overdispersed_poisson_fit_has_a_note():
    for name in ("poisson", "negative binomial"):
        sample = make_sample(name, 200)
        post = bmakit.fit(sample.X, sample.y, **sample.options | {"family": families.Poisson()})
        assert ("NegativeBinomial" in " ".join(post.notes)) == (name != "poisson")


def test_rare_events_do_not_make_noise_columns_certain():
    rng = np.random.default_rng(0)
    y = (np.arange(200) < 3).astype(float)
    pips = [bmakit.fit(rng.exponential(size=(200, 5)) ** 2, y).pip.max() for _ in range(20)]
    assert np.mean(np.array(pips) > 0.95) <= 0.05


def test_the_fit_keeps_its_own_copy_of_the_rows():
    sample = make_sample("logit")
    post = fit_sample(sample)
    expected = post.model_probability(["x0"])
    sample.X[:], sample.y[:], sample.variables["offset"][:] = 0, 0, 0
    assert post.model_probability(["x0"]) == expected


COUNTS, BINARY = np.arange(20.0) % 4, np.arange(20.0) % 2


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (COUNTS, {"family": families.Binomial()}, "two values"),
        (COUNTS, {"trials": 2}, "counts the successes"),
        (COUNTS, {"trials": 3.5}, "integers as trials"),
        (0 * COUNTS, {"trials": 3}, "both successes and failures"),
        (COUNTS - 1, {"family": families.Poisson()}, "integers from 0"),
        (COUNTS / 2, {"family": families.NegativeBinomial()}, "index 1, has 0.5"),
        (0 * COUNTS, {"family": families.Poisson()}, "all are zero"),
        (COUNTS, {"family": families.Gamma()}, "positive response"),
        (1 + 0 * COUNTS, {"family": families.StudentT()}, "varies"),
        (np.r_[COUNTS[:3], np.zeros(17)], {"family": families.StudentT()}, "unbounded"),
        (COUNTS, {"event": COUNTS}, r"0 \(censored\) or 1"),
        (COUNTS, {"event": 0}, "all rows are censored"),
        (COUNTS - 1, {"family": families.Cox()}, "not negative"),
        (np.r_[np.nan, COUNTS[1:]], {"family": families.Poisson()}, "missing"),
        (COUNTS, {"family": families.Poisson(), "offset": 1000 * COUNTS}, "logarithm"),
        (COUNTS, {"offset": BINARY}, "offset cannot be used with family=Gaussian"),
        (COUNTS, {"family": families.Poisson(), "trials": 5}, "trials cannot"),
        (COUNTS, {"family": "poisson"}, r"Poisson\(\)"),
        (BINARY, {"weights": np.full(20, 0.05)}, "weights sum to 1"),
        (BINARY, {"prior": priors.ConjugateRidge()}, "Binomial.*ConjugateRidge"),
        (BINARY, {"prior": priors.ZellnerSiow(base="full")}, "Binomial.*ZellnerSiow"),
        (BINARY, {"search": search.GVS()}, "Binomial.*GVS"),
        (BINARY, {"fixed_effects": np.arange(20) % 3}, r"fixed_effects.*Gaussian\(\)"),
    ],
)
def test_impossible_input_is_rejected(y, options, message):
    with pytest.raises(InputError, match=message):
        bmakit.fit(np.random.default_rng(0).normal(size=(20, 2)), y, **options)


def test_a_binary_response_in_chunks_is_not_fitted_as_gaussian():
    frame = pd.DataFrame({"x": special.logit(np.linspace(0.1, 0.9, 20)), "y": BINARY})
    with pytest.raises(InputError, match="two values"):
        bmakit.fit(iter([frame[:10], frame[10:]]), "y")


def test_a_column_that_determines_the_survival_times_is_reported():
    X = np.random.default_rng(0).normal(size=(200, 1))
    with pytest.raises(InputError, match="may determine the response"):
        bmakit.fit(X, np.exp(X[:, 0]), family=families.Cox(), prior=priors.NonConjugateNormal(1e6))


def test_a_core_problem_keeps_the_rows_of_its_family():
    """A worker caches the problem, and frees the task that brought the rows."""
    post = fit_sample(make_sample("negative binomial", 40, 3), priors.BIC(), search.Enumerate())
    spec = pickle.loads(pickle.dumps(post.state.get_full_problem()))
    rows = weakref.ref(spec.prior.likelihood.values)
    problem = spec.create_problem(_core.CancellationToken())
    del spec
    gc.collect()
    assert rows() is not None
    del problem
