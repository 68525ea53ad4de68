"""Renders a fit as one self-contained HTML page, with one builder for each section."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from bmakit import plots, tables
from bmakit._cli.fine_mapping import FineMappingAnalyses
from bmakit._cli.fit_analyses import FitAnalyses
from bmakit._posterior.posterior import Posterior
from bmakit._version import __version__
from bmakit.families._base import NonGaussianFamily

_MAX_TABLE_ROW_COUNT = 60
_MAX_SCORED_ROW_COUNT = 2000
_DENSITY_PLOT_COUNT = 4
_COEFFICIENT_HEADINGS = {
    "pip": "PIP",
    "lower": "2.5%",
    "upper": "97.5%",
    "mean_if_included": "Mean if in",
    "sd_if_included": "SD if in",
    "positive_if_included": "P(positive) if in",
}


@dataclass(frozen=True)
class Plot:
    description: str
    draw: Callable[..., Any]

    def encode_svg(self) -> str:
        figure, buffer = Figure(layout="constrained"), io.BytesIO()
        axes = figure.subplots()
        self.draw(ax=axes)
        # Plots with a row for each term need a height proportional to their tick count.
        figure.set_size_inches(6.4, max(3.8, 1.3 + 0.17 * len(axes.get_yticks())))
        figure.savefig(buffer, format="svg", metadata={"Date": None})
        return base64.b64encode(buffer.getvalue()).decode()


@dataclass(frozen=True)
class Section:
    title: str
    plots: list[Plot]
    table: pd.DataFrame
    notes: tuple[str, ...] = ()


def render_report(analyses: FitAnalyses, title: str) -> str:
    post, labels = analyses.post, analyses.labels
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bmakit._cli"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    sections = [
        _build_position_section(analyses),
        _build_coefficient_section(post, labels),
        *_build_family_sections(analyses),
        *(Section(name, [], table) for name, table in analyses.combination_tables.items()),
        _build_model_section(post, labels),
        _build_residual_section(analyses),
        _build_influence_section(analyses),
        _build_chain_section(post),
    ]
    return environment.get_template("report.html.j2").render(
        title=title,
        post=post,
        table_options=analyses.table_options,
        sections=[section for section in sections if section],
        render_table=partial(tables.render, digits=analyses.options.digits, labels=labels),
        version=__version__,
    )


def _build_position_section(analyses: FitAnalyses) -> Section | None:
    if not isinstance(analyses, FineMappingAnalyses):
        return None
    draw = partial(plots.pip_by_position, analyses.post, analyses.positions, analyses.options.level)
    plot = Plot("Inclusion probability by position", partial(draw, labels=analyses.labels))
    return Section("Credible sets", [plot], analyses.credible_sets)


def _build_coefficient_section(post: Posterior, labels: dict[Any, str]) -> Section:
    table = post.coefficients().nlargest(_MAX_TABLE_ROW_COUNT, "pip")[list(_COEFFICIENT_HEADINGS)]
    densities = [
        Plot(
            f"Posterior density of {column}",
            partial(plots.coefficient_density, post, column, labels=labels),
        )
        for column in table.index[:_DENSITY_PLOT_COUNT]
    ]
    return Section(
        "Coefficients",
        [
            Plot("Inclusion probabilities", partial(plots.inclusion, post, labels=labels)),
            Plot("Credible intervals", partial(plots.coefficients, post, labels=labels)),
            *densities,
        ],
        table.rename(columns=_COEFFICIENT_HEADINGS).rename_axis("Column"),
    )


def _build_family_sections(analyses: FitAnalyses) -> list[Section]:
    post, sections = analyses.post, list[Section]()
    if not isinstance(family := post.family, NonGaussianFamily):
        return sections
    if name := family.link_function.ratio_name:
        table = post.ratios().nlargest(_MAX_TABLE_ROW_COUNT, "pip")
        headings = {name: "Ratio", f"{name}_if_included": "Ratio if in", **_COEFFICIENT_HEADINGS}
        title = f"{name.replace('_', ' ').capitalize()}s"
        sections.append(Section(title, [], table.rename(columns=headings).rename_axis("Column")))
    if family.has_precision:
        headings = {"median": "Median", **_COEFFICIENT_HEADINGS}
        sections.append(
            Section("Dispersion", [], post.family_parameters().rename(columns=headings))
        )
    if analyses.rows is not None:
        rows = analyses.rows.loc[analyses.residuals.index]
        rows = rows.sample(min(len(rows), _MAX_SCORED_ROW_COUNT), random_state=0)
        figures = (
            [Plot("Calibration", partial(plots.calibration, post, rows))] if family.noise else []
        )
        note = f"Of {len(rows):,} rows of the fit, so they are optimistic. Use bmakit compare."
        sections.append(Section("Scores", figures, post.score(rows).to_frame("Mean"), (note,)))
    return sections


def _build_model_section(post: Posterior, labels: dict[Any, str]) -> Section:
    models = post.top_models(10)
    names = [
        ", ".join(str(labels.get(term, term)) for term in terms) or "(no terms)"
        for terms in models["terms"]
    ]
    table = models.set_index(pd.Index(names, name="Terms"))[["log_bf", "probability"]]
    jointness = (
        [Plot("Jointness", partial(plots.jointness, post, labels=labels))]
        if len(post.pip) > 1
        else []
    )
    return Section(
        "Models",
        [
            Plot("Most probable models", partial(plots.model_space, post, labels=labels)),
            *jointness,
            Plot("Model size", partial(plots.model_size, post)),
        ],
        table.set_axis(["Log Bayes factor", "Probability"], axis=1),
    )


def _build_residual_section(analyses: FitAnalyses) -> Section | None:
    if analyses.rows is None:
        return None
    table = analyses.residuals
    title = "Rows with the largest residuals"
    largest = table.sort_values("standardized", key=abs, ascending=False).head(10)
    if analyses.downweighted_rows is not None:
        title, largest = "Downweighted rows", analyses.downweighted_rows
    return Section(
        "Residuals",
        [
            Plot("Residuals by fitted value", partial(plots.residuals, table)),
            Plot("Residuals by normal quantile", partial(plots.residual_quantiles, table)),
        ],
        largest.rename_axis(title),
    )


def _build_influence_section(analyses: FitAnalyses) -> Section | None:
    if (result := analyses.influence) is None:
        return None
    plot = Plot("Influential rows", partial(plots.influence, result, labels=analyses.labels))
    return Section("Influence", [plot], result.table.head(10), result.notes)


def _build_chain_section(post: Posterior) -> Section | None:
    if post.sampling is None:
        return None
    table = pd.DataFrame(
        {
            "MC error": post.pip_se,
            "R-hat": post.sampling.rhat,
            "Effective draws": post.effective_sample_size,
        }
    )
    return Section(
        "Chains",
        [
            Plot("Convergence", partial(plots.convergence, post)),
            Plot("Traces", partial(plots.trace, post)),
        ],
        table.nlargest(10, "MC error").rename_axis("Terms with the largest errors"),
    )
