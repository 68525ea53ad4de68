"""The paper's comparison of three priors on the growth data: its Tables 12 and 13."""

from collections.abc import Callable

from bmakit import datasets, model_priors, priors, search
from bmakit._arrays import FloatSeries
from bmakit._fit import fit
from bmakit._posterior.posterior import Posterior
from bmakit.priors._base import Evidence
from bmakit.tables import format_table


def create_paper_priors(evidence: Evidence) -> dict[str, priors.Prior]:
    return {
        "NCN": priors.NonConjugateNormal(
            10**-0.5, 0.01, 0.001, standardize=False, evidence=evidence
        ),
        "NCC": priors.NonConjugateCauchy(
            3**-0.5, 0.01, 0.001, standardize=False, evidence=evidence
        ),
        "CN": priors.G(41**2),
    }


def compare_priors(evidence: Evidence, draws: int, seed: int) -> str:
    growth = datasets.growth()
    X, y = growth.drop(columns="y"), growth["y"]
    sampler = search.MC3(draws=draws, burn=draws // 2, chains=2)
    fits = {
        label: fit(X, y, prior=prior, model_prior=model_priors.Uniform(), search=sampler, seed=seed)
        for label, prior in create_paper_priors(evidence).items()
    }
    names = fits["NCN"].pip.sort_values(ascending=False).index

    def format_regressor_table(
        top_model_count: int, **statistics: Callable[[Posterior], FloatSeries]
    ) -> list[str]:
        header = ["Regressor"]
        rows = [[name] for name in names]
        for label, post in fits.items():
            top_model_terms = set().union(*post.top_models(top_model_count)["terms"])
            header += [f"{label} {statistic}" for statistic in statistics] + ["BM"]
            for name, row in zip(names, rows, strict=True):
                row += [f"{get_values(post)[name]:z.3f}" for get_values in statistics.values()]
                row.append("*" if name in top_model_terms else "")
        return format_table(header, rows)

    diagnostics = [_format_diagnostics(post) for post in fits.values()]
    lines = [
        "Growth data (Fernández, Ley and Steel 2001): 72 countries, 41 regressors in raw units",
        f"NCN, NCC: non-conjugate normal and Cauchy priors, {evidence} evidence. CN: g prior, g = 41²",
        f"Uniform model prior; birth-death MC³, 2 chains of {draws:,} draws after {draws // 2:,}",
        "",
        "Table 12. Inclusion probabilities (BM: in the best model)",
        *format_regressor_table(1, PIP=lambda post: post.pip),
        "",
        "Table 13. Posterior means and SDs (BM: in one of the ten best models)",
        *format_regressor_table(10, mean=lambda post: post.mean, SD=lambda post: post.sd),
        "",
        *format_table(
            ["", *fits], [[row, *(column[row] for column in diagnostics)] for row in diagnostics[0]]
        ),
        *(f"{label}: {note}" for label, post in fits.items() for note in post.notes),
    ]
    return "\n".join(lines)


def _format_diagnostics(post: Posterior) -> dict[str, str]:
    assert post.sampling is not None
    return {
        "Mean model size": f"{post.mean_size:.2f}",
        "Acceptance rate": f"{post.sampling.acceptance['single']:.1%}",
        "Mass of the ten best": f"{post.top_models(10).attrs['mass']:.3f}",
        "Distinct models": f"{post.sampling.distinct_models:,}",
        "Visit correlation": f"{post.sampling.visit_correlation:.4f}",
        "Largest R-hat": f"{post.sampling.rhat.max():.4f}",
        "Largest PIP error": f"{post.pip_se.max():.4f}",
    }
