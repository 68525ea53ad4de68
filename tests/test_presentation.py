"""Plots show the fit's values, and labels are escaped in plots and tables."""

import html
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import bmakit
from bmakit import covariances, model_priors, plots, priors, search, tables
from cases import MARKUP_NAMES, fit_uniform, make_regression_data


def draw_plot(plot):
    ax = Figure(layout="constrained").subplots()
    assert plot(ax=ax) is ax
    ax.figure.draw_without_rendering()
    return ax


def make_data_with_markup_names(column_count=6):
    X, y = make_regression_data(columns=column_count)
    return pd.DataFrame(X, columns=(MARKUP_NAMES + list(range(column_count)))[:column_count]), y


@pytest.mark.parametrize("column_count", [1, len(MARKUP_NAMES), 300])
def test_every_plot_renders_with_markup_names(column_count):
    X, y = make_data_with_markup_names(column_count)
    options = {"search": search.MC3(5000), "seed": 1}
    post = bmakit.fit(X, y, **options)
    grid = bmakit.sensitivity(
        X, y, priors={"$\\bad$": priors.NonConjugateNormal()}, omega=[0.2, 1], **options
    )
    term_plots = [plots.inclusion, plots.model_space, plots.coefficients, plots.jointness]
    for plot in [*(partial(plot, post) for plot in term_plots), grid.plot]:
        labels = [label.get_text() for label in draw_plot(plot).get_yticklabels()]
        assert 0 < len(labels) <= 45
        assert column_count == 300 or {*labels} == {*X.columns}
    other_plots = [
        plots.model_size,
        plots.trace,
        plots.convergence,
        partial(plots.predictions, X=X, y=y),
        partial(plots.coefficient_density, column=X.columns[0]),
    ]
    for plot in [
        *(partial(plot, post) for plot in other_plots),
        partial(plots.omega_criteria, grid),
    ]:
        assert draw_plot(plot).lines


def test_plots_show_the_values_of_the_fit():
    X, y = make_regression_data()
    post = fit_uniform(X, y)
    sorted_pip = post.pip.sort_values(ascending=False)
    inclusion_bars = draw_plot(partial(plots.inclusion, post)).patches
    assert_allclose([bar.get_width() for bar in inclusion_bars], sorted_pip)
    size_bars = draw_plot(partial(plots.model_size, post)).patches
    assert_allclose([bar.get_height() for bar in size_bars], post.size_distribution)
    mesh = draw_plot(partial(plots.model_space, post, 3)).collections[0]
    for cells, terms in zip(mesh.get_array().T, post.top_models(3)["terms"], strict=True):
        signs = np.sign(post.conditional_on(terms).mean[sorted_pip.index])
        assert list(cells) == list(signs.map({0: 0, 1: 1, -1: 2}))
    assert_allclose(np.diff(mesh.get_coordinates()[0, :, 0]), post.top_models(3)["probability"])
    means = draw_plot(partial(plots.coefficients, post)).lines[-1].get_xdata()
    assert_allclose(means, (post.mean * X.std(axis=0) / y.std())[sorted_pip.index])
    assert_allclose(
        draw_plot(partial(plots.predictions, post, X)).lines[0].get_ydata(),
        np.sort(post.predict(X)),
    )


def test_names_are_escaped_in_tables():
    post = fit_uniform(*make_data_with_markup_names(), always=MARKUP_NAMES)
    html_table = post._repr_html_()
    allowed_tags = {"p", "b", "br", "span", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"</?(\w+)", html_table)) <= allowed_tags
    assert all(name in html.unescape(re.sub("<.*?>", "", html_table)) for name in MARKUP_NAMES)

    latex = post.to_latex()
    allowed_commands = (
        "begin end hline footnotesize raggedright par textbackslash textless textgreater textbar "
        "textasciitilde textasciicircum"
    )
    assert set(re.findall(r"\\([a-z]+)", latex)) <= set(allowed_commands.split())
    rows = [line for line in latex.splitlines() if line.endswith(r"\\")]
    assert {len(re.findall(r"(?<!\\)&", row)) for row in rows} == {4}
    assert not re.search(r"(?<!\\)[%#_]", latex)

    rows = [line for line in post.to_markdown().splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {6}
    assert not re.search(r"(?<!\\)[<\[]", post.to_markdown())
    assert "\x1b" not in tables.render(pd.DataFrame({"a": [1]}, ["\x1b[2J"]))


def test_publication_tables_have_digits_labels_and_no_diagnostics():
    X, y = make_data_with_markup_names()
    X, y = X.set_axis([*"abcdef"], axis=1), pd.Series(y, name="effect")
    weights = pd.Series(np.linspace(1, 2, len(y)), name="precision")
    post = bmakit.fit(X, y, weights=weights, search=search.MC3(20_000), seed=7)
    check = post.fit_least_squares(X, y, model=["a"], weights=weights)
    latex = post.to_latex(digits=2, labels={"a": "R&D", "effect": "Gain"}, least_squares=check)
    rows = {line.split(" & ")[0]: line for line in latex.replace("$-$", "-").splitlines()}
    values = [post.pip["a"], post.mean["a"], post.sd["a"], *check.table.iloc[0, :3]]
    assert rows[r"R\&D"] == " & ".join([r"R\&D", *(f"{x:z.2f}" for x in values)]) + r" \\"
    assert f"{post.intercept:z.2f} & {post.intercept_sd:.2f} &" in rows["(Intercept)"]
    assert latex.isascii()
    for text in ("Response: Gain", "Weights: precision", "Seed: 7", f"{post.r_squared:.3f}"):
        assert text in latex
    for word in ("R-hat", "Acceptance", "MC error"):
        assert word not in latex + post.to_markdown()
        assert word in str(post)
        assert word in post.to_latex(diagnostics=True)


def test_the_drawn_seed_is_saved_and_reproduces_the_fit(tmp_path):
    X, y = make_regression_data()
    post = bmakit.fit(X, y, search=search.MC3(20_000))
    post.save(tmp_path / "fit.bma")
    loaded = bmakit.load(tmp_path / "fit.bma")
    assert str(post.seed) in str(loaded)
    assert bmakit.fit(X, y, search=post.search, seed=loaded.seed).pip.equals(post.pip)
    old = bmakit.load(Path(__file__).parent / "fixtures" / "version-1-chains.bma")
    assert old.seed is None
    assert "Seed" not in str(old)


def test_model_space_covers_most_of_the_mass_and_states_what_it_omits():
    X, y = make_regression_data(columns=9, noise=5)
    post = fit_uniform(X, y)
    ax = draw_plot(partial(plots.model_space, post))
    edges = ax.collections[0].get_coordinates()[0, :, 0]
    assert edges[-2] < 0.9 <= edges[-1]
    assert f"Not shown: the other {1 - edges[-1]:.1%}" in ax.get_xlabel()

    # With few models listed, a sample of the others completes each row's inclusion probability.
    ax = draw_plot(partial(plots.model_space, fit_uniform(X, y, None, search.Enumerate(keep=3))))
    mesh = ax.collections[0]
    shares = (mesh.get_array() > 0) @ np.diff(mesh.get_coordinates()[0, :, 0])
    assert_allclose(shares, post.pip.sort_values(ascending=False), atol=0.06)
    assert "draws from the other" in ax.get_xlabel()


def test_sensitivity_fits_chosen_pairs():
    X, y = make_regression_data()
    pairs = {
        "UIP": (priors.G(), model_priors.Uniform()),
        "Hyper-g": (priors.HyperG(), model_priors.Poisson(1)),
    }
    result = bmakit.sensitivity(X, y, pairs=pairs)
    for column, (prior, model_prior) in zip(result.pip.T.to_numpy(), pairs.values(), strict=True):
        assert_allclose(column, bmakit.fit(X, y, prior=prior, model_prior=model_prior).pip)
    unlabelled = bmakit.sensitivity(X, y, pairs=list(pairs.values()))
    for fits, expected in [(result, "UIP"), (unlabelled, "G / Uniform")]:
        assert draw_plot(fits.plot).get_legend().get_texts()[0].get_text() == expected
    with pytest.raises(bmakit.InputError, match="pairs cannot be combined"):
        bmakit.sensitivity(X, y, pairs=pairs, priors=priors.G())


def test_plots_accept_dates():
    X, y = make_data_with_markup_names()
    X.index = [f"$\\bad{row}$" for row in range(len(X))]
    y[3] += 50
    post, dates = fit_uniform(X, y), pd.date_range("2020-01-01", periods=len(y), freq="MS")
    table = post.compute_residuals(X, y)
    for x in (
        dates,
        dates.to_period(),
        dates.date,
        dates.tz_localize("Asia/Tokyo"),
        dates.to_numpy(),
    ):
        for plot in (partial(plots.predictions, post, X, y, x), partial(plots.residuals, table, x)):
            assert list(draw_plot(plot).lines[-1].get_xdata()) == list(dates)
    assert draw_plot(partial(plots.residual_quantiles, table)).texts[0].get_text() == X.index[3]
    assert draw_plot(partial(plots.influence, bmakit.compute_influence(post, X, y, max_refits=0)))


def test_model_space_has_the_signs_under_the_covariance():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 10)
    between, within = 3 * random.normal(size=20)[groups], random.normal(size=200)
    X, y = (between + within)[:, None], between - within + 0.1 * random.normal(size=200)
    for covariance, expected in [
        (None, "Positive"),
        (covariances.RandomIntercept(groups), "Negative"),
    ]:
        ax = draw_plot(partial(plots.model_space, bmakit.fit(X, y, covariance=covariance)))
        assert [text.get_text() for text in ax.get_legend().get_texts()] == [expected]


@pytest.mark.parametrize("levels", [("no", "yes"), (1, 2), (-1, 1), (False, True)])
def test_plots_of_a_binary_response(levels):
    X, y = make_regression_data()
    is_high = y > np.median(y)
    labels = np.array(levels)[is_high.astype(int)]
    post = bmakit.fit(X, labels)
    observed = draw_plot(partial(plots.predictions, post, X, labels, np.arange(len(y)))).lines[-1]
    assert_allclose(observed.get_ydata(), is_high)
    means = draw_plot(partial(plots.coefficients, post, post.mean.index)).lines[-1].get_xdata()
    assert_allclose(means, post.mean * X.std(axis=0, ddof=1))
