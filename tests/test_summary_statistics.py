"""Fits from cross-products and z scores, compared with fits of the rows."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import bmakit
from bmakit import InputError, Statistics, _cli, plots, priors, search
from cases import EXACT_PRIORS, assert_same_fit, load_growth_data, make_regression_data
from workloads import compute_z_scores


def compute_cross_products(X, y):
    X, y = X - X.mean(axis=0), y - y.mean()
    return X.T @ X, X.T @ y, y @ y, len(y)


def standardize(values):
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)


def make_genotypes(row_count, column_count, seed=0, rho=0.95):
    """Blocks of 50 columns with correlation rho^|i - j|."""
    X = np.random.default_rng(seed).normal(size=(column_count, row_count))
    for j in range(column_count):
        if j % 50:
            X[j] = rho * X[j - 1] + np.sqrt(1 - rho**2) * X[j]
    return X.T


def make_locus(row_count=2000, column_count=200, expected_z=(9, -8), rho=0.95):
    """Columns 20 and 130 have effects."""
    X = make_genotypes(row_count, column_count, rho=rho)
    noise = np.random.default_rng(1).normal(size=row_count)
    y = X[:, [20, 130]] @ np.array(expected_z) / np.sqrt(row_count) + noise
    return X, y, compute_z_scores(X, y), np.corrcoef(X.T)


def assert_finds_only_the_effects(post):
    sets = post.credible_sets()["terms"]
    assert_allclose(sorted(int(terms[0][1:]) for terms in sets), [20, 130], atol=3)
    assert post.mean_size < 3


@pytest.mark.parametrize("prior", [*EXACT_PRIORS, priors.NonConjugateNormal(standardize=False)])
def test_cross_products_give_the_fit_of_the_rows(prior):
    X, y = make_regression_data()
    statistics = Statistics.from_cross_products(
        *compute_cross_products(X, y), x_means=X.mean(axis=0), y_mean=y.mean()
    )
    post, expected = bmakit.fit(statistics, prior=prior), bmakit.fit(X, y, prior=prior)
    assert_same_fit(post, expected, rtol=1e-7)
    assert_allclose(post.predict_interval(X[:3]), expected.predict_interval(X[:3]), rtol=1e-7)


@pytest.mark.parametrize(
    ("row_count", "columns"), [(72, range(20)), (12, [0, 1, 1, *range(9, 21)])]
)
def test_z_scores_give_the_fit_of_the_standardized_rows(row_count, columns):
    X, y = map(np.asarray, load_growth_data())
    X, y = X[:row_count, list(columns)], y[:row_count]
    X = standardize(X[:, X.std(axis=0) > 0])
    statistics = Statistics.from_z_scores(compute_z_scores(X, y), np.corrcoef(X.T), row_count)
    post, expected = bmakit.fit(statistics), bmakit.fit(X, standardize(y))
    assert_allclose(post.summary(), expected.summary(), rtol=1e-6, atol=1e-9)
    assert (post.notes, post.dependent_columns) == (expected.notes, expected.dependent_columns)


@pytest.mark.parametrize("seed", [*range(20), 59, 66, 104])
def test_dense_and_opposed_effects_are_not_taken_for_a_mismatch(seed):
    rng = np.random.default_rng(seed)
    row_count, column_count = rng.choice([60, 500, 5000]), rng.choice([10, 40, 100])
    X = make_genotypes(row_count, 3 * column_count, seed)[:, ::3]
    coefficients = rng.normal(size=column_count) * (rng.random(column_count) < rng.random())
    y = X @ coefficients * 10 ** rng.uniform(-2, 0) + rng.normal(size=row_count)
    statistics = Statistics.from_z_scores(compute_z_scores(X, y), np.corrcoef(X.T), row_count)
    assert (statistics.flipped, statistics.effective_row_count) == ([], row_count)
    assert statistics.summary.matrix is None


@pytest.mark.parametrize(
    "prior", [priors.ZellnerSiow(), priors.NonConjugateCauchy(), priors.ConjugateRidge()]
)
def test_a_supplied_gram_matrix_gives_the_enumeration_of_the_rows(prior, monkeypatch):
    monkeypatch.setattr("bmakit._summary_statistics.summary._MAX_FACTORIZED_COLUMN_COUNT", 0)
    X, y = make_regression_data(columns=7)
    X = np.column_stack([X, -X[:, 0], X[:, 1] + X[:, 2], X[:, 3] + 3e-4 * np.cos(np.arange(40))])
    statistics = Statistics.from_cross_products(
        *compute_cross_products(X, y), x_means=X.mean(axis=0), y_mean=y.mean()
    )
    assert statistics.summary.matrix is not None
    post, expected = bmakit.fit(statistics, prior=prior), bmakit.fit(X, y, prior=prior)
    assert_allclose(post.summary(), expected.summary(), rtol=1e-4)
    assert_allclose(post.predict_interval(X[:3]), expected.predict_interval(X[:3]), rtol=1e-5)
    assert post.r_squared == pytest.approx(expected.r_squared)
    options = {"prior": prior, "groups": [["x0", "x7"], ["x2", "x8"]], "always": ["x1"]}
    assert_allclose(
        bmakit.fit(statistics, **options).summary(),
        bmakit.fit(X, y, **options).summary(),
        rtol=1e-4,
    )
    sampled = bmakit.fit(statistics, prior=prior, search=search.Adaptive(), seed=1)
    assert_allclose(sampled.pip, expected.pip, atol=0.02)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_large_singular_matrix_is_read_in_place(dtype, tmp_path):
    X, y, z, correlation = make_locus(row_count=300, column_count=3000, expected_z=(10, -9))
    np.save(tmp_path / "correlation.npy", correlation.astype(dtype))
    mapped = np.load(tmp_path / "correlation.npy", mmap_mode="r")
    tracemalloc.start()
    statistics = Statistics.from_z_scores(z, mapped, 300)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < correlation.size
    assert not statistics.notes
    post = bmakit.fit(statistics, seed=1)
    expected = bmakit.fit(standardize(X), standardize(y), seed=2)
    assert_allclose(post.pip, expected.pip, atol=0.03)
    assert_allclose(post.mean, expected.mean, atol=0.015)

    post.save(tmp_path / "fit.bma")
    for restored in (bmakit.load(tmp_path / "fit.bma"), pickle.loads(pickle.dumps(post))):
        pd.testing.assert_frame_equal(restored.credible_sets(), post.credible_sets())
        assert_allclose(
            restored.predict_interval(standardize(X)[:2]),
            expected.predict_interval(standardize(X)[:2]),
            atol=0.03,
        )


@pytest.mark.parametrize("column_count", [200, 600])
@pytest.mark.parametrize("flipped", [[21], [20], [19, 27, 131]])
def test_flipped_signs_are_named_and_corrected(column_count, flipped):
    _, _, z, correlation = make_locus(column_count=column_count)
    expected = bmakit.fit(Statistics.from_z_scores(z, correlation, 2000), seed=1)
    z[flipped] *= -1
    statistics = Statistics.from_z_scores(z, correlation, 2000)
    assert statistics.flipped == [f"x{j}" for j in flipped]
    post = bmakit.fit(statistics, seed=1)
    assert all(repr(name) in post.notes[0] for name in statistics.flipped)
    assert_allclose(post.pip, expected.pip, atol=0.02)


@pytest.mark.parametrize("correlation", [1, 0.999, 0.95])
def test_a_flip_between_two_near_copies_is_one_effect(correlation):
    matrix = np.eye(6)
    matrix[0, 1] = matrix[1, 0] = correlation
    statistics = Statistics.from_z_scores([7, -7 * correlation, 0.3, -1, 0.5, 0], matrix, 50_000)
    assert statistics.flipped in (["x0"], ["x1"])
    assert bmakit.fit(statistics).probability(all_of=["x0", "x1"]).value < 0.05


def test_in_sample_keeps_opposite_effects_of_near_copies():
    matrix = [[1, 0.95], [0.95, 1]]
    statistics = Statistics.from_z_scores([7, -7], matrix, 50_000, in_sample=True)
    assert not statistics.notes
    assert bmakit.fit(statistics).pip.min() > 0.999


@pytest.mark.parametrize("prior", [None, priors.NonConjugateCauchy()])
@pytest.mark.parametrize(
    ("column_count", "panel_row_count", "expected_z"),
    [(200, 210, (9, -8)), (200, 100, (20, -16)), (600, 300, (30, -25))],
)
def test_another_samples_matrix_gives_no_false_discovery(
    prior, column_count, panel_row_count, expected_z
):
    z = make_locus(10_000, column_count, expected_z)[2]
    panel = make_genotypes(panel_row_count, column_count, seed=5)
    statistics = Statistics.from_z_scores(z, np.corrcoef(panel.T), 10_000)
    post = bmakit.fit(statistics, prior=prior, seed=1)
    assert "does not match" in post.notes[0]
    assert post.rows == 10_000
    assert_finds_only_the_effects(post)


@pytest.mark.parametrize("rho", [0, 0.5, 0.8])
def test_a_panels_noise_does_not_spread_a_strong_effect(rho):
    z = make_locus(8000, 200, (30, -15), rho)[2]
    statistics = Statistics.from_z_scores(z, np.corrcoef(make_genotypes(500, 200, 3, rho).T), 8000)
    assert statistics.flipped == []
    assert_finds_only_the_effects(bmakit.fit(statistics, seed=1))


@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_a_rounded_singular_matrix_gives_no_false_discovery(decimals):
    _, _, z, correlation = make_locus(row_count=180, expected_z=(12, -11))
    statistics = Statistics.from_z_scores(z.round(2), correlation.round(decimals), 180)
    post = bmakit.fit(statistics, seed=1)
    if decimals == 1:
        assert "only the strongest" in post.notes[0]
        assert post.pip[["x20", "x130"]].min() > 0.1
    else:
        assert_finds_only_the_effects(post)
    with pytest.raises(InputError, match="SSVS.*needs rows"):
        bmakit.fit(statistics, search=search.SSVS())


def test_labels_name_and_align_the_columns():
    X, y = make_regression_data()
    names = pd.Index(["a", "b", "c", "d", "e"])
    z = pd.Series(compute_z_scores(X, y), names)
    correlation = pd.DataFrame(np.corrcoef(X.T), names, names)
    expected = bmakit.fit(pd.DataFrame(X, columns=names)[["d", "a", "c"]], y)
    post = bmakit.fit(Statistics.from_z_scores(z[["d", "a", "c"]], correlation[::-1], len(y)))
    pd.testing.assert_series_equal(post.pip, expected.pip)
    for arguments in [(z, correlation.to_numpy()), (z.to_numpy(), correlation)]:
        assert bmakit.fit(Statistics.from_z_scores(*arguments, len(y))).pip.index.equals(names)


@pytest.mark.parametrize(
    ("z", "correlation", "row_count", "message"),
    [
        ([1, np.nan], np.eye(2), 50, "z is missing or infinite at index 1"),
        ([1, 2, 3], np.eye(2), 50, "z has 3 values, but correlation has 2"),
        ([1, 2], np.ones((2, 3)), 50, "square"),
        ([1, 2], [[1, np.nan], [np.nan, 1]], 50, "finite, but has nan at"),
        ([1, 2], [[1, np.inf], [0, 1]], 50, "finite, but has inf at"),
        ([1, 2], [[1, 0.5], [0, 1]], 50, "symmetric"),
        ([1, 2], [[1, 1.2], [1.2, 1]], 50, "beyond ±1"),
        ([1, 2], [[4, 1], [1, 4]], 50, "diagonal"),
        ([1, 2], [["a", "b"], ["c", "d"]], 50, "real numbers"),
        ([1, 2], np.eye(2), 2, "row_count"),
        (
            pd.Series({"a": 1, "c": 2}),
            pd.DataFrame(np.eye(2), columns=["a", "b"]),
            50,
            "'c' is not",
        ),
        (pd.Series([1, 2], ["a", "a"]), np.eye(2), 50, "unique"),
    ],
)
def test_invalid_z_scores_are_named(z, correlation, row_count, message):
    with pytest.raises(InputError, match=message):
        Statistics.from_z_scores(z, correlation, row_count)


def test_invalid_cross_products_are_named():
    for arguments, message in [
        ((np.diag([1.0, 0]), [0.1, 0], 1), "'x1'. Drop constant"),
        ((np.eye(2), [2, 0], 1), "beyond ±1 for 'x0'"),
        ((np.eye(2), [0.1, 0], -1), "yty"),
    ]:
        with pytest.raises(InputError, match=message):
            Statistics.from_cross_products(*arguments, 50)
    statistics = Statistics.from_cross_products(np.eye(2), [0.1, 0], 1, 50)
    with pytest.raises(InputError, match="cannot be added"):
        statistics + statistics


def test_the_plot_shows_each_set_at_its_positions():
    _, _, z, correlation = make_locus()
    post = bmakit.fit(Statistics.from_z_scores(z, correlation, 2000), seed=1)
    positions = pd.Series(1e6 + 7 * np.arange(200), post.pip.index)
    ax = plots.pip_by_position(post, positions[::-1], ax=Figure().subplots())
    expected = [post.pip.index, *map(list, post.credible_sets()["terms"])]
    for points, terms in zip(ax.collections, expected, strict=True):
        assert_allclose(points.get_offsets(), np.column_stack([positions[terms], post.pip[terms]]))
    with pytest.raises(InputError, match="3 values, for 200 terms"):
        plots.pip_by_position(post, [1, 2, 3], ax=ax)


def test_the_command_reads_each_form_of_matrix(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y, z, correlation = make_locus()
    X, z, correlation = X[:, 15:27], z[15:27], correlation[15:27, 15:27]
    names = [f"rs{j}" for j in range(12)]
    xtx, xty, yty, _ = compute_cross_products(X, y)
    z[3] *= -1
    columns = {"allele": "A", "snp": names, "position": 50 * np.arange(12), "z": z, "xty": xty}
    pd.DataFrame(columns).to_csv("locus.tsv", sep="\t", index=False)
    np.save("matrix.npy", correlation)
    np.savetxt("matrix.ld.gz", correlation)
    pd.DataFrame(correlation, names, names).iloc[::-1, ::-1].to_csv("matrix.csv")
    np.savetxt("xtx.csv", xtx, delimiter=",")
    expected = bmakit.fit(pd.DataFrame(X, columns=names), y)
    [members] = expected.credible_sets()["terms"]
    command = "finemap locus.tsv --row-count 2000"
    for source in [
        *(f"--correlation matrix.{suffix}" for suffix in ("npy", "ld.gz", "csv")),
        f"--xtx xtx.csv --yty {yty}",
    ]:
        assert _cli.main(f"{command} {source} --format json".split()) == 0
        result = json.loads(capsys.readouterr().out)
        table = pd.DataFrame(result["table"]).set_index("term")
        assert_allclose(table["pip"][names], expected.pip, rtol=1e-6)
        assert set(table.index[table["credible_set"] == 1]) == set(members)
        assert result["flipped"] == ([] if "xtx" in source else ["rs3"])
    outputs = "--position position --save fit.bma --report fit.html"
    assert _cli.main(f"{command} --correlation matrix.npy {outputs}".split()) == 0
    assert members[0] in capsys.readouterr().out.split("Credible set")[1]
    assert "Credible sets" in (tmp_path / "fit.html").read_text()
    assert_allclose(bmakit.load("fit.bma").pip, expected.pip, rtol=1e-6)
    assert _cli.main(f"{command} --correlation absent.ld".split()) == 2
    assert "absent.ld" in capsys.readouterr().err


def test_a_weak_flipped_sign_in_a_distant_dependency_is_no_discovery():
    X, y, _, _ = make_locus()
    # The sum's neighbours are its own block, which does not predict it well enough to name it.
    X[:, 199] = X[:, [5, 45, 70, 95, 160]].sum(axis=1) + 3 * X[:, 198]
    X[:, 180:198] = X[:, [198]] + X[:, 180:198]
    y = y + (1.7 - compute_z_scores(X, y)[199]) * standardize(X[:, 199]) / np.sqrt(len(y))
    z = compute_z_scores(X, y)
    z[[22, 199]] *= -1
    statistics = Statistics.from_z_scores(z, np.corrcoef(X.T), len(y))
    assert "x22" in statistics.flipped
    assert_finds_only_the_effects(bmakit.fit(statistics, seed=1))
