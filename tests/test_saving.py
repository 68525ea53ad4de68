"""Saved fits."""

import inspect
import json
import os
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bmakit
from bmakit import InputError, model_priors, priors, search
from bmakit._data.schema import Schema
from bmakit._posterior.fit_state import FitState
from bmakit._storage import schema
from bmakit._storage.archive import Record
from cases import EXACT_PRIORS, OTHER_PRIORS, fit_uniform, make_regression_data, make_wage_panel

FIXTURES = Path(__file__).parent / "fixtures"


def fit_panel(**options):
    data = make_wage_panel().assign(w=1 + np.arange(90) % 3)
    formula = (
        "log(wage) ~ center(educ) * region + poly(exper, 2) + bs(exper, df=4) + C(year, "
        "Treatment(2001))"
    )
    options |= {"weights": "w", "fixed_effects": ["firm"], "always": ["region"]}
    return fit_uniform(formula, None, data=data, **options), data


def assert_round_trip(post, new_rows, tmp_path):
    post.save(tmp_path / "fit.bma")
    loaded = bmakit.load(tmp_path / "fit.bma")
    assert str(loaded) == str(post)
    assert loaded.prior == post.prior
    assert loaded.model_prior == post.model_prior
    assert loaded.search == post.search
    pd.testing.assert_frame_equal(loaded.coefficients(), post.coefficients(), check_exact=True)
    assert loaded.top_models(99).equals(post.top_models(99))
    assert np.array_equal(loaded.predict_interval(new_rows), post.predict_interval(new_rows))
    assert loaded.model_probability("median") == post.model_probability("median")
    return loaded


@pytest.mark.parametrize("prior", EXACT_PRIORS + OTHER_PRIORS, ids=repr)
def test_every_prior_round_trips(prior, tmp_path):
    X, y = make_regression_data()
    assert_round_trip(fit_uniform(X, y, prior), X, tmp_path)


@pytest.mark.parametrize(
    "search_method",
    [search.MC3(3000), search.Adaptive(0.05), search.BAS(2000), search.SSVS(300)],
    ids=repr,
)
def test_every_search_round_trips_on_wide_data_with_non_string_names(search_method, tmp_path):
    X, y = make_regression_data(12, 14)
    X = pd.DataFrame(
        X, columns=[7, ("a", 1), 2.5, pd.Timestamp("2020-01-01"), "é:#", *range(10, 19)]
    )
    model_prior = model_priors.Dilution(model_priors.Bernoulli(dict.fromkeys(X.columns, 0.1)))
    post = fit_uniform(X, y, priors.NonConjugateNormal(), search_method, model_prior=model_prior)
    assert_round_trip(post, X, tmp_path)


def test_the_schema_lists_every_field_of_each_saved_class():
    posterior_record = Record(schema.POSTERIOR_TAG, bmakit.Posterior, schema.POSTERIOR_FIELDS)
    records = [*schema.RECORDS, posterior_record]
    unsaved_fields = {FitState: {"threads"}, Schema: {"required_terms"}}  # used only in fitting
    for record in records:
        expected = {field.name for field in fields(record.cls)}
        expected -= unsaved_fields.get(record.cls, set())
        assert set(record.attributes.values()) == expected, record.tag
    assert len({record.tag for record in records}) == len(records)


@pytest.mark.parametrize(
    "module", [priors, model_priors, search], ids=lambda module: module.__name__
)
def test_the_schema_lists_every_public_component(module):
    members = (getattr(module, name) for name in module.__all__)
    classes = {
        member for member in members if is_dataclass(member) and not inspect.isabstract(member)
    }
    assert len(classes) > 5
    assert classes - {record.cls for record in schema.RECORDS} == set()


def test_formulas_weights_and_fixed_effects_round_trip(tmp_path):
    post, data = fit_panel()
    loaded = assert_round_trip(post, data[:5], tmp_path)
    assert np.array_equal(loaded.log_predictive_density(data), post.log_predictive_density(data))
    assert bmakit.plots.model_space(loaded).collections


@pytest.mark.parametrize("name", ["panel", "chains"])
def test_version_1_files_match_a_new_fit(name):
    post = bmakit.load(FIXTURES / f"version-1-{name}.bma")
    if name == "panel":
        expected, data = fit_panel(prior=priors.HyperG())
    else:
        # Version 1 put a ridge prior on a factor's dummies, which explicit dummies reproduce.
        data = make_wage_panel()
        data = data.assign(north=data["region"] == "north", south=data["region"] == "south")
        formula = "wage ~ educ + exper + north + south + year"
        groups = [["north", "south"]]
        expected = fit_uniform(formula, None, priors.StudentT(3), data=data, groups=groups)
    tolerance = 1e-7 if name == "panel" else 0.02
    assert_allclose(post.pip, expected.pip, atol=tolerance)
    assert_allclose(post.predict_interval(data), expected.predict_interval(data), rtol=tolerance)
    assert_allclose(
        post.conditional_on("best").mean, expected.conditional_on("best").mean, rtol=1e-6
    )
    assert (post.sampling is not None and len(post.trace()) > 0) == (name == "chains")


V1_ANSWERS = json.loads((FIXTURES / "version-1-answers.json").read_text("utf-8"))


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", V1_ANSWERS)
def test_version_1_files_give_their_recorded_answers(name, is_saved_again, tmp_path):
    post, new_rows = bmakit.load(FIXTURES / f"version-1-{name}.bma"), make_wage_panel()[:4]
    if is_saved_again:
        post.save(tmp_path / "fit.bma")
        post = bmakit.load(tmp_path / "fit.bma")
    actual = {
        "pip": post.pip,
        "prior_pip": post.prior_pip,
        "predict": post.predict(new_rows),
        "predict_interval": post.predict_interval(new_rows),
        "log_predictive_density": post.log_predictive_density(new_rows),
        "upper": post.coefficients()["upper"],
        "best_model_sd": post.conditional_on("best").sd,
        "median_probability": post.model_probability("median"),
        "sigma": post.sigma.mean,
    }
    for key, expected in V1_ANSWERS[name].items():
        assert_allclose(np.ravel(actual[key]), expected, rtol=1e-7, atol=1e-12, err_msg=key)


def rewrite_archive(source_path, target_path, transform):
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(target_path, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, transform(content.decode()) if name.endswith("json") else content)
    return target_path


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda text: json.dumps(json.loads(text) | {"version": 3}), "newer bmakit"),
        (lambda text: text.replace('"Lists"', '"Popen"'), "damaged"),
        (lambda text: text.replace('"max_columns": ', '"max_columns": 9'), "max_column_count is 9"),
        (lambda text: text.replace("center(educ)", "__import__('os').getcwd()"), "cannot use"),
    ],
)
def test_an_altered_file_raises(transform, message, tmp_path):
    path = rewrite_archive(FIXTURES / "version-1-panel.bma", tmp_path / "altered.bma", transform)
    with pytest.raises(InputError, match=message):
        bmakit.load(path).predict(make_wage_panel())


def test_a_corrupted_file_raises_or_gives_the_same_predictions(tmp_path):
    fixture_path, path = FIXTURES / "version-1-panel.bma", tmp_path / "fit.bma"
    data, random = make_wage_panel(), np.random.default_rng(0)
    expected = bmakit.load(fixture_path).predict(data)
    error_count = 0
    for trial in range(200):
        content = bytearray(fixture_path.read_bytes())
        offset = random.integers(len(content))
        if trial % 4 == 0:
            del content[offset:]
        else:
            content[offset] ^= 1 << trial % 8
        path.write_bytes(content)
        try:
            assert np.array_equal(bmakit.load(path).predict(data), expected)
        except InputError:
            error_count += 1
    assert error_count > 120


def test_a_failed_save_preserves_the_existing_file(tmp_path, monkeypatch):
    post, path = fit_uniform(*make_regression_data()), tmp_path / "fit.bma"
    path.write_text("old")

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        post.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"
    with pytest.raises(InputError, match="No such file"):
        bmakit.load(tmp_path / "absent")


V2_ANSWERS = json.loads((FIXTURES / "version-2-answers.json").read_text("utf-8"))


@pytest.mark.parametrize("name", V2_ANSWERS)
def test_version_2_files_give_their_recorded_answers(name):
    post, new_rows = bmakit.load(FIXTURES / f"version-2-{name}.bma"), make_wage_panel()[:4]
    actual = {
        "pip": post.pip,
        "predict": post.predict(new_rows),
        "interval": post.predict_interval(new_rows, noise=False),
        "upper": post.coefficients()["upper"],
    }
    for key, expected in V2_ANSWERS[name].items():
        assert_allclose(np.ravel(actual[key]), expected, rtol=1e-5, atol=1e-9, err_msg=key)
