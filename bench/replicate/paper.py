"""Prints the paper's tables beside bmakit's, and draws its figures into docs/figures."""

import math

import numpy as np
from matplotlib.figure import Figure
from scipy import special

import bmakit
from bmakit import model_priors, priors, search
from replicate import published, simulation
from replicate.output import format_comparisons, run_replication, save_figure, show

PRIORS = {
    "NCN": priors.NonConjugateNormal(10**-0.5, standardize=False, evidence="laplace"),
    "NCC": priors.NonConjugateCauchy(3**-0.5, standardize=False, evidence="laplace"),
    "CN": priors.G(41**2),
}
MODEL_PRIORS = {
    "Uniform": model_priors.Uniform(),
    "Beta-binomial": model_priors.BetaBinomial(1, 3),
    "Loss-based": model_priors.LossBased(math.log(3)),
    "Poisson": model_priors.Poisson(41 / 2),
}
GROWTH_ARGUMENTS = {"X": bmakit.datasets.growth(), "y": "y", "seed": 1, "progress": False}


def plot_figure_1() -> None:
    """Laplace's method on the normalizing constant of σ's prior. The error is independent of b0."""
    a = np.linspace(0.5, 20, 200)
    exact = special.gammaln(a / 2) + (a / 2 - 1) * np.log(2)
    laplace_in_sigma = a / 2 * np.log(a + 1) - (a + 1) / 2 + np.log(np.pi) / 2
    curves = {
        "In σ, with a truncated normal": laplace_in_sigma + special.log_ndtr(np.sqrt(2 * (a + 1))),
        "In σ, with a normal": laplace_in_sigma,
        "In log σ, with a normal": a / 2 * (np.log(a) - 1) + np.log(np.pi / a) / 2,
    }
    ax = Figure((6, 3.2), layout="constrained").subplots()
    for (label, curve), style in zip(curves.items(), ["-", "--", "-"], strict=True):
        ax.plot(a, np.abs(np.expm1(curve - exact)), style, label=label)
    ax.set(xlabel="a0", ylabel="Relative error", ylim=(0, None))
    ax.legend(frameon=False)
    save_figure(ax.figure, "laplace-constant")


def print_growth_tables() -> dict[str, bmakit.Posterior]:
    fits = bmakit.sensitivity(
        **GROWTH_ARGUMENTS,
        priors=PRIORS,
        model_priors=MODEL_PRIORS,
        search=search.MC3(2_000_000, 1_000_000, 2),
    ).fits
    uniform_fits = {name: fits[name, "Uniform"] for name in PRIORS}
    ranked = [
        [
            f"{term} {format_comparisons([uniform_fits[name].pip[term]], [value])[0]}"
            for term, value in top_terms.items()
        ]
        for name, top_terms in published.TABLES_10_AND_11.items()
    ]
    show(
        "Tables 10 to 12. The ten regressors that the paper ranks highest",
        PRIORS,
        dict(zip(map(str, range(1, 11)), zip(*ranked, strict=True), strict=True)),
    )
    show(
        "Table 13. Means and SDs of its first regressors",
        [f"{name} {moment}" for name in PRIORS for moment in ("mean", "SD")],
        {
            term: format_comparisons(
                [moment[term] for post in uniform_fits.values() for moment in (post.mean, post.sd)],
                expected,
            )
            for term, expected in published.TABLE_13.items()
        },
    )
    show(
        "Table F.2. Mean model size",
        MODEL_PRIORS,
        {
            name: format_comparisons(
                [fits[name, model].mean_size for model in MODEL_PRIORS], expected, 2
            )
            for name, expected in published.TABLE_F_2.items()
        },
    )
    show(
        "Table F.3. Inclusion probabilities",
        MODEL_PRIORS,
        {
            f"{name}, {term}": format_comparisons(
                [fits[name, model].pip[term] for model in MODEL_PRIORS], expected
            )
            for (name, term), expected in published.TABLE_F_3.items()
        },
    )
    return uniform_fits


def print_predictive_tables() -> None:
    scores = {
        name: bmakit.cross_validate(
            **GROWTH_ARGUMENTS,
            priors=PRIORS,
            model_prior=model_prior,
            splits=20,
            scores="lps",
            search=search.Adaptive(0.01),
        )
        for name, model_prior in MODEL_PRIORS.items()
    }
    splits, table = scores["Uniform"].by_split["lps"], scores["Uniform"].table.loc["lps"]
    show(
        "Table 14. Log predictive scores over 20 splits",
        ["Min", "Mean", "Max", "Difference from NCN"],
        {
            name: [
                *format_comparisons(splits[name].agg(["min", "mean", "max"]), expected, 2),
                "{:.3f} ± {:.3f}".format(*table.loc[name].iloc[2:]),
            ]
            for name, expected in published.TABLE_14.items()
        },
    )
    show(
        "Table F.4. Mean log predictive scores",
        MODEL_PRIORS,
        {
            name: format_comparisons(
                [result.table["mean"]["lps", name] for result in scores.values()], expected, 2
            )
            for name, expected in published.TABLE_F_4.items()
        },
    )


def print_appendix_e(fits: dict[str, bmakit.Posterior]) -> None:
    figure, rows = Figure((7, 3), layout="constrained"), {}
    for ax, (name, expected) in zip(
        figure.subplots(1, 2), published.TABLE_E_1.items(), strict=True
    ):
        audit = bmakit.audit_laplace(fits[name], seed=1)
        laplace, bridge = (audit.summary.loc[method] for method in ("laplace", "bridge"))
        actual = [
            len(audit.models),
            laplace["mean_error"],
            laplace["sd_error"],
            laplace["mean_size"],
            bridge["mean_size"],
            laplace["top_ten_shared"],
        ]
        rows[name] = [
            *format_comparisons(actual, expected, [0, 3, 3, 2, 2, 0]),
            f"{laplace['largest_pip_error']:.4f}",
            f"{bridge['mean_error']:z.4f} ± {bridge['sd_error']:.4f}",
        ]
        ax.plot(audit.models["size"], audit.models["error"], ".", alpha=0.2)
        ax.plot(audit.by_size["mean"])
        ax.set(title=name, xlabel="Terms in the model", ylabel="Log evidence: Laplace minus exact")
    show(
        "Appendix E. The error of Laplace's method",
        [
            "Models",
            "Mean error",
            "Error SD",
            "Size, Laplace",
            "Size, bridge",
            "Top-ten overlap",
            "Max PIP error",
            "Bridge minus exact",
        ],
        rows,
    )
    save_figure(figure, "laplace-error")


def print_table_f_1() -> None:
    rows = {}
    for name, expected in published.TABLE_F_1.items():
        post = bmakit.fit(
            **GROWTH_ARGUMENTS,
            prior=PRIORS[name],
            model_prior=model_priors.Uniform(),
            search=search.MC3(2_000_000, 1_000_000, 2, (0.6, 0.3, 0.1)),
        )
        actual = [
            *post.sampling.acceptance,
            post.mean_size,
            post.top_models(10).attrs["mass"],
            post.sampling.visit_correlation,
        ]
        rows[name] = format_comparisons(actual, expected, [3, 3, 3, 2, 3, 3])
    show(
        "Table F.1. The sampler with all three moves",
        ["Single", "Group", "Swap", "Mean size", "Top-ten mass", "Visit correlation"],
        rows,
    )


def print_tables() -> None:
    plot_figure_1()
    simulation.print_tables()
    print_appendix_e(print_growth_tables())
    print_table_f_1()
    print_predictive_tables()


if __name__ == "__main__":
    run_replication(print_tables, "paper.md")
