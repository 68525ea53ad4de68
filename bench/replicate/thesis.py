"""Prints the thesis's tables beside bmakit's, and draws its figures into docs/figures."""

import numpy as np
from matplotlib.figure import Figure

import bmakit
import r_data
from bmakit import model_priors, priors
from replicate import published
from replicate.output import format_comparisons, run_replication, save_figure, show

PRIOR_NAMES = [
    "AIC",
    "BIC",
    "g = n",
    "JZS",
    "ZS null",
    "ZS full",
    "Hyper-g",
    "Hyper-g, Laplace",
    "Hyper-g/n",
    "EB local",
    "EB global",
]
COEFFICIENTS = np.array([0.7, 0.55, 1.25, 1, 1.8, 1.3])


def print_ozone_tables() -> None:
    X, y = r_data.ozone()
    fits = {
        name: bmakit.fit(X, y, prior=prior, model_prior=model_priors.Uniform())
        for name, prior in zip(PRIOR_NAMES, published.TABLE_2_3, strict=True)
    }
    for title, attribute, table in [
        ("Table 2.2. Posterior means", "mean", published.TABLE_2_2),
        ("Table 2.3. Inclusion probabilities", "pip", published.TABLE_2_3),
    ]:
        show(
            title,
            X.columns,
            {
                name: format_comparisons(getattr(post, attribute), expected, 2)
                for (name, post), expected in zip(fits.items(), table.values(), strict=True)
            },
        )
    show(
        "Table 2.4. Median-probability models",
        ["Terms"],
        {name: [", ".join(post.median_model)] for name, post in fits.items()},
    )
    post = fits["EB global"]
    show(
        "Table 2.5. Global empirical Bayes",
        X.columns,
        {
            name: format_comparisons(getattr(post, name), expected)
            for name, expected in published.TABLE_2_5.items()
        },
    )
    save_figure(bmakit.plots.model_space(post, 15).figure, "ozone-models")
    show(
        "Section 3.2.5. Screening the ozone data",
        ["Selected by screening", "Median-probability model"],
        {
            name: [
                ", ".join(bmakit.screen(X, y, prior=fits[name].prior).kept),
                ", ".join(fits[name].median_model),
            ]
            for name in ("g = n", "Hyper-g")
        },
    )


def print_threshold_table() -> None:
    a_values, row_counts = (
        np.arange(2.1, 4.05, 0.1),
        np.unique(np.geomspace(10, 10_000, 60).round().astype(int)),
    )
    thresholds = np.array(
        [
            [
                bmakit.squared_correlation_threshold(n, prior=priors.HyperG(a))
                for n in row_counts.tolist()
            ]
            for a in a_values
        ]
    )
    has_threshold = (thresholds > 0) & (thresholds < 1)
    show(
        "Table 3.1. The fraction of settings with a threshold",
        ["n ≤ 100", "n ≤ 1,000", "n ≤ 10,000"],
        {
            "Fraction": format_comparisons(
                [has_threshold[:, row_counts <= n].mean() for n in (100, 1000, 10_000)],
                [0.55, 0.68, 0.77],
                2,
            )
        },
    )
    figure = Figure((8, 3.2), layout="constrained")
    line_ax, heatmap_ax = figure.subplots(1, 2)
    for index in (0, 2, 9, 19):
        line_ax.loglog(row_counts, thresholds[index], label=f"a = {a_values[index]:.1f}")
    line_ax.loglog(
        row_counts,
        [
            bmakit.squared_correlation_threshold(n, prior=priors.G("unit"))
            for n in row_counts.tolist()
        ],
        "k--",
        label="g = n",
    )
    line_ax.set(xlabel="n", ylabel="Squared correlation")
    line_ax.legend(frameon=False)
    figure.colorbar(
        heatmap_ax.pcolormesh(row_counts, a_values, thresholds * row_counts),
        label="n × squared correlation",
    )
    heatmap_ax.set(xscale="log", xlabel="n", ylabel="a")
    save_figure(figure, "thresholds")


def print_screening_tables() -> None:
    """The thesis states neither σ nor the correlation. Here σ is one, and columns are independent."""
    rows = {}
    for (n, column_count), expected in published.SCREENING.items():
        rng, selections, partial_thresholds = np.random.default_rng([n, column_count]), [], []
        for _ in range(20):
            X = rng.normal(size=(n, column_count))
            result = bmakit.screen(
                X, X[:, :6] @ COEFFICIENTS + rng.normal(size=n), prior=priors.HyperG(2.3)
            )
            selections.append(result.table["reason"] == "kept")
            partial_thresholds.append(result.squared_partial_correlation_threshold)
        counts = np.sum(selections, axis=0)
        actual = [*counts[:6], result.squared_correlation_threshold, np.mean(partial_thresholds)]
        rows[f"n = {n}, K = {column_count}"] = [
            *format_comparisons(actual, expected, [0] * 6 + [3, 3]),
            f"{counts[6:].sum() / 20:.1f}",
        ]
    show(
        "Tables 3.2 to 3.5. Selection counts in 20 runs, and the thresholds",
        [*(f"X{j}" for j in range(1, 7)), "Correlation²", "Partial²", "Null columns selected"],
        rows,
    )


def print_tables() -> None:
    print_ozone_tables()
    print_threshold_table()
    print_screening_tables()


if __name__ == "__main__":
    run_replication(print_tables, "thesis.md")
