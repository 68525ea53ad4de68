"""The results of `bmakit fit` besides the model average, and the options of its table."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

import bmakit
from bmakit import tables
from bmakit._cli import inputs, output
from bmakit._cli.output import CommandResult
from bmakit._posterior.posterior import Posterior
from bmakit._posterior.report import TableOptions
from bmakit.families import StudentT

_INFLUENTIAL_ROW_COUNT = 10
_DOWNWEIGHTED_ROW_COUNT = 20


def needs_rows(options: Namespace) -> bool:
    return bool(options.least_squares or options.clusters or options.influence or options.residuals)


def separate_rows(options: Namespace, arguments: dict[str, Any]) -> pd.DataFrame | None:
    """Return the rows, unless they are read in chunks. `--clusters` ceases to be a candidate.

    Their index is the first column of distinct texts, or else the row number.
    """
    frame = arguments.get("data", arguments["X"])
    if not isinstance(frame, pd.DataFrame):
        return None
    if options.clusters:
        [name] = inputs.find_columns(frame, [options.clusters])
        used = [
            *(options.columns or []),
            *(options.always or []),
            *(options.fixed_effects or []),
            *inputs.list_error_columns(options),
        ]
        if not options.formula and options.clusters not in used:
            arguments["X"] = frame.drop(columns=name)
    for _, column in frame.items():
        if pd.api.types.is_string_dtype(column) and column.is_unique:
            return frame.set_axis(pd.Index(column, name="row"))
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


class FitAnalyses:
    def __init__(self, post: Posterior, options: Namespace, rows: pd.DataFrame | None) -> None:
        self.post, self.options, self.rows = post, options, rows
        self.labels: dict[Any, str] = dict(options.labels or [])
        self.table_options = TableOptions(digits=options.digits, labels=self.labels)
        if options.diagnostics is not None:
            self.table_options["diagnostics"] = options.diagnostics
        self.combination_tables: dict[str, pd.DataFrame] = {}
        self.influence: bmakit.Influence | None = None

    def compute_requested(self) -> bool:
        """Return whether all succeeded. A failure is reported, and loses no other result."""
        options = self.options
        requests: list[tuple[str, object, Callable[[], None]]] = [
            ("--least-squares", options.least_squares or options.clusters, self._fit_least_squares),
            ("--combination", options.combination, partial(self._estimate_combinations, False)),
            ("--estimate-at", options.estimate_at, partial(self._estimate_combinations, True)),
            ("--influence", options.influence, self._compute_influence),
        ]
        return all([output.try_write(options, name, run) for name, value, run in requests if value])  # noqa: C419

    def _fit_least_squares(self) -> None:
        result = self.post.fit_least_squares(self.rows, clusters=self.options.clusters)
        self.table_options["least_squares"] = result

    def _estimate_combinations(self, is_at_means: bool) -> None:
        title = "Estimate at" if is_at_means else "Combination"
        estimates = [
            self.post.estimate_combination(
                pd.Series(
                    dict(pairs), name=", ".join(f"{name}={value:g}" for name, value in pairs)
                ),
                intercept=is_at_means,
                others="mean" if is_at_means else "zero",
            )
            for pairs in (self.options.estimate_at if is_at_means else self.options.combination)
        ]
        self.combination_tables[title] = pd.concat(estimates).rename_axis(title)

    def _compute_influence(self) -> None:
        self.influence = bmakit.compute_influence(
            self.post, self.rows, threads=self.options.threads, progress=not self.options.quiet
        )

    @cached_property
    def residuals(self) -> pd.DataFrame:
        return self.post.compute_residuals(self.rows)

    @cached_property
    def downweighted_rows(self) -> pd.DataFrame | None:
        if self.rows is None or not isinstance(self.post.family, StudentT):
            return None
        return self.post.find_downweighted_rows(self.rows).head(_DOWNWEIGHTED_ROW_COUNT)

    def render_residuals(self) -> str:
        return tables.render(self.residuals, "csv").rstrip("\n")

    def collect_further_tables(self) -> dict[str, pd.DataFrame]:
        return dict(self.combination_tables)

    def extend_result(self, result: CommandResult) -> CommandResult:
        table, notes, further = result.table, list(result.notes), self.collect_further_tables()
        if self.influence:
            ranking = self.influence.table.head(_INFLUENTIAL_ROW_COUNT)
            further["Influence"] = ranking.rename_axis("Without row")
            notes += self.influence.notes
        # Unlike the other tables it is not requested, so it stays out of tables for other programs.
        if self.options.format in ("text", "json") and self.downweighted_rows is not None:
            further["Downweighted rows"] = self.downweighted_rows.rename_axis("Downweighted row")
        json_fields = dict(result.json_fields) | {
            title.lower().replace(" ", "_"): frame.reset_index(names="name").to_dict("records")
            for title, frame in further.items()
        }
        if least_squares := self.table_options.get("least_squares"):
            table = table.join(least_squares.table.add_prefix("least_squares_"))
            notes.append(least_squares.description)
        post, options = self.post, self.options
        render = partial(
            tables.render, format=options.format, digits=options.digits, labels=self.labels
        )

        def format_result() -> str:
            main = getattr(post, f"to_{options.format}")(**self.table_options)
            remarks = self.influence.notes if self.influence else ()
            escaped = (tables.escape(remark, options.format) for remark in remarks)
            return "\n\n".join([main, *map(render, further.values()), *escaped])

        formatters = dict.fromkeys(["text", "latex", "markdown"], format_result)
        if options.format == "csv":
            # Each further table follows an empty line, with its own header.
            formatters["csv"] = lambda: "\n".join(map(render, [table, *further.values()]))
        return replace(
            result, table=table, notes=notes, json_fields=json_fields, formatters=formatters
        )
