"""Formats a fit as a publication table with its settings and diagnostics."""

import textwrap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import pandas as pd
lazy from jinja2 import Template

from bmakit._data.frames import find_name_indices
from bmakit._errors import InputError, format_list, require_flag
from bmakit._posterior.least_squares import INTERCEPT_LABEL, LeastSquares
from bmakit.search._results import Sampling
from bmakit.tables import (
    Format,
    escape,
    escape_control_characters,
    format_cell,
    format_table,
    get_number_format,
)

_MAX_SCREEN_ROWS = 60
_MAX_PAPER_ROWS = 1000
_LINE_WIDTH = 96
_COLUMN_FORMATS = {
    "prior": ("Prior", ".3f"),
    "pip": ("PIP", ".3f"),
    "pip_se": ("MC error", ".4f"),
    "mean": ("Mean", "#.4g"),
    "sd": ("SD", "#.4g"),
    "coefficient": ("LS coefficient", "#.4g"),
    "se": ("LS SE", "#.4g"),
    "p_value": ("LS p-value", ".3f"),
}
# `escape` has already been applied to the values marked safe.
_HTML_TEMPLATE = """\
<p><b>{{ title }}</b></p>
{{ table | join("\n") | safe }}
<p>
{% for label, text in fields %}<b>{{ label }}</b>: {{ text | safe }}<br>
{% endfor %}</p>"""

type ReportFields = list[tuple[str, str]]


def format_labelled_line(label: str, text: str) -> str:
    return textwrap.fill(
        escape_control_characters(text),
        _LINE_WIDTH,
        initial_indent=f"{label:<14}",
        subsequent_indent=" " * 14,
    )


def _describe_sampling(sampling: Sampling) -> ReportFields:
    qualifier = "" if sampling.distinct_is_exact else "about "
    rates = ", ".join(f"{move} {rate:.1%}" for move, rate in sampling.acceptance.items())
    return [
        (
            "Proposals",
            f"{sampling.chains} × {sampling.draws:,}, over {qualifier}"
            f"{sampling.distinct_models:,} distinct models",
        ),
        ("Acceptance", rates),
        (
            "Convergence",
            f"largest R-hat {sampling.rhat.max():.3f}; visits correlate "
            f"{sampling.visit_correlation:.4f} with analytic probabilities",
        ),
    ]


class TableOptions(TypedDict, total=False):
    """The keyword arguments of `Posterior.to_text`, `to_latex`, `to_markdown` and `to_html`."""

    digits: int | None
    labels: Mapping[Any, str] | None
    least_squares: LeastSquares | None
    diagnostics: bool


@dataclass(frozen=True)
class Report:
    title: str
    settings: ReportFields
    summary: pd.DataFrame  # columns are keys of _COLUMN_FORMATS
    intercept: Mapping[str, float]  # by the same keys; empty if the family has none
    statistics: ReportFields
    median_model: Sequence[Hashable]
    top_models: pd.DataFrame
    omitted_mass: float
    sampling: Sampling | None
    notes: Sequence[str]
    digits: int | None = None
    labels: Mapping[Any, str] | None = None
    least_squares: LeastSquares | None = None
    diagnostics: bool | None = None  # by default, only in the formats for a screen

    def __post_init__(self) -> None:
        if not isinstance(self.labels, Mapping | None):
            raise InputError(f"labels must map names to text; got {type(self.labels).__name__}.")
        if not isinstance(self.least_squares, LeastSquares | None):
            raise InputError("least_squares must be the result of Posterior.fit_least_squares.")
        if self.least_squares:
            find_name_indices(
                self.least_squares.table.index[:-1], self.summary.index, "a column of this fit"
            )
        if self.diagnostics is not None:
            require_flag("diagnostics", self.diagnostics)

    def render(self, format: Format) -> str:
        is_for_screen = format in ("text", "html")
        has_diagnostics = is_for_screen if self.diagnostics is None else self.diagnostics
        max_row_count = _MAX_SCREEN_ROWS if is_for_screen else _MAX_PAPER_ROWS
        table = format_table(*self._tabulate_estimates(max_row_count, has_diagnostics), format)
        settings = [
            (label, textwrap.shorten(self._get_label(text), 2 * _LINE_WIDTH))
            for label, text in self.settings
            if has_diagnostics or label != "Search"
        ]
        results = self._describe_results(max_row_count, has_diagnostics)
        if format == "text":
            above, below = (
                [format_labelled_line(*field) for field in fields] for fields in (settings, results)
            )
            return "\n".join([self.title, *above, *table, *below])
        fields = [
            (escape(label, format), escape(text, format)) for label, text in settings + results
        ]
        if format == "html":
            template = Template(_HTML_TEMPLATE, autoescape=True)
            return template.render(title=self.title, table=table, fields=fields)
        if format == "markdown":
            items = (f"- {label}: {text}" for label, text in fields)
            return "\n".join([f"**{self.title}**", "", *table, "", *items])
        footnote = " ".join(f"{label}: {text.rstrip('.')}." for label, text in fields)
        return "\n".join(
            [*table, "", rf"{{\footnotesize\raggedright {self.title}. {footnote}\par}}"]
        )

    def _get_label(self, name: Hashable) -> str:
        return str((self.labels or {}).get(name, name))

    def _format_model(self, model: Sequence[Hashable]) -> str:
        labels = map(self._get_label, model)
        empty = "the intercept alone" if self.intercept else "no terms"
        return format_list(labels, _MAX_SCREEN_ROWS, quoted=False) or empty

    def _tabulate_estimates(
        self, max_row_count: int, has_diagnostics: bool
    ) -> tuple[list[str], list[list[str]]]:
        summary, intercept = self.summary, dict(self.intercept)
        if not (has_diagnostics and summary["pip_se"].any()):
            summary = summary.drop(columns="pip_se")
        if self.least_squares:
            check = self.least_squares.table[["coefficient", "se", "p_value"]]
            summary = summary.join(check.iloc[:-1])
            intercept.update(zip(check.columns, check.iloc[-1], strict=True))
        columns = [name for name in _COLUMN_FORMATS if name in summary]
        header, defaults = zip(*(_COLUMN_FORMATS[name] for name in columns), strict=True)
        specs = [get_number_format(self.digits, default) for default in defaults]
        shown = summary.sort_values("pip", ascending=False, kind="stable").head(max_row_count)
        rows = [tuple(row) for row in shown[columns].itertuples()]
        if intercept:
            rows.append((INTERCEPT_LABEL, *map(intercept.get, columns)))
        return ["Term", *header], [
            [self._get_label(name), *map(format_cell, cells, specs, strict=True)]
            for name, *cells in rows
        ]

    def _describe_results(self, max_row_count: int, has_diagnostics: bool) -> ReportFields:
        fields = []
        if (hidden_count := len(self.summary) - max_row_count) > 0:
            fields.append(("Not shown", f"{hidden_count:,} columns, which are in summary()"))
        fields += self.statistics
        if self.least_squares:
            fields.append(("LS", self.least_squares.description))
        if has_diagnostics:
            fields += self._describe_search()
        if self.omitted_mass > 1e-8:
            fields.append(("Skipped", f"at most {self.omitted_mass:.2g} of the posterior"))
        return fields + [("Note", note) for note in self.notes]

    def _describe_search(self) -> ReportFields:
        top = self.top_models
        best = f"{self._format_model(top['terms'][0])} (probability {top['probability'][0]:.3g})"
        return [
            ("Median model", self._format_model(self.median_model)),
            ("Best model", best),
            (f"Best {len(top)}", f"cover {top.attrs['mass']:.1%} of the posterior"),
            *(_describe_sampling(self.sampling) if self.sampling else []),
        ]
