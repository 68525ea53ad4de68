"""The splits of cross_validate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import bmakit
from bmakit import InputError
from bmakit.covariances import AR1, RandomIntercept
from covariance_oracles import make_panel

PANEL = make_panel()
FORMULA = "y ~ x0 + x1 + x2"


def validate(data=PANEL, **options):
    return bmakit.cross_validate(FORMULA, data=data, scores=["lps"], seed=0, **options)


def get_test_rows(validation):
    return [part.index.get_level_values("row") for _, part in validation.by_row.groupby("split")]


def compute_expected_scores(splits, data=PANEL, **options):
    fits = ((bmakit.fit(FORMULA, data=data.iloc[train], **options), test) for train, test in splits)
    return np.concatenate([-post.log_predictive_density(data.iloc[test]) for post, test in fits])


@pytest.mark.parametrize("splitter", [TimeSeriesSplit(3, max_train_size=20), KFold(3)], ids=repr)
def test_splitter_and_its_splits_score_separate_fits(splitter):
    expected = compute_expected_scores(splitter.split(PANEL))
    assert_allclose(validate(cv=splitter).by_row["lps"], expected)
    assert_allclose(validate(cv=splitter.split(PANEL)).by_row["lps"], expected)


@pytest.mark.parametrize("splitter", [GroupKFold(2), KFold(2)], ids=repr)
def test_splitter_gets_the_groups_if_it_uses_them(splitter):
    covariance, groups = RandomIntercept("group"), PANEL["group"].factorize()[0]
    splits = splitter.split(PANEL, groups=groups if isinstance(splitter, GroupKFold) else None)
    expected = compute_expected_scores(splits, covariance=covariance)
    assert_allclose(validate(cv=splitter, covariance=covariance).by_row["lps"], expected)


def test_indices_refer_to_the_rows_before_any_is_dropped():
    data = PANEL.assign(x0=PANEL["x0"].where(PANEL.index % 7 != 0))
    validation = validate(data, cv=[(np.arange(30), np.arange(30, 40))], missing="drop")
    complete = data.dropna()
    split = np.flatnonzero(complete.index < 30), np.flatnonzero(complete.index.isin(range(30, 40)))
    assert_allclose(validation.by_row["lps"], compute_expected_scores([split], complete))


@pytest.mark.parametrize("options", [{"folds": 3}, {"splits": 2}])
def test_default_splits_keep_groups_whole(options):
    validation = validate(covariance=RandomIntercept("group"), **options)
    for rows in get_test_rows(validation):
        assert set(PANEL["group"][rows]).isdisjoint(PANEL["group"].drop(rows))


def test_standard_errors_are_clustered_by_group():
    validation = validate(covariance=RandomIntercept("group"), folds=2)
    scores = validation.by_row["lps"].droplevel(["prior", "split"]).sort_index()
    sums = (scores - scores.mean()).groupby(PANEL["group"]).sum()
    assert_allclose(validation.table["se"], sums.std() * np.sqrt(len(sums)) / len(scores))


def test_default_folds_forecast_from_earlier_periods():
    options = {"covariance": AR1("time", "group"), "fixed_effects": "group"}
    time = PANEL["time"].to_numpy()
    splits = [(np.flatnonzero(time < t), np.flatnonzero(time == t)) for t in (2003, 2004, 2005)]
    assert_allclose(validate(**options).by_row["lps"], compute_expected_scores(splits, **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": KFold(3), "folds": 3}, "cv or folds, not both"),
        ({"cv": 5}, "splitter or an iterable"),
        ({"cv": "kfold"}, "splitter or an iterable"),
        ({"cv": []}, "no test rows"),
        ({"cv": [np.arange(5)]}, "must be a pair"),
        ({"cv": [(np.arange(20), np.arange(19, 30))]}, "1 rows in both"),
        ({"cv": [(np.arange(20), [len(PANEL)])]}, "indices from 0 to"),
        ({"cv": [([0, 1], [2])]}, "fewer than 3"),
        ({"cv": GroupKFold(3)}, r"splitter.split\(X, groups=labels\)"),
        ({"covariance": AR1("time", "group"), "splits": 3}, "would not respect the time"),
    ],
)
def test_invalid_splits_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        validate(**options)
