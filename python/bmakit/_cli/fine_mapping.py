"""The inputs and the results of `bmakit finemap`."""

from argparse import Namespace
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from bmakit._arrays import AnySeries
from bmakit._cli import inputs
from bmakit._cli.fit_analyses import FitAnalyses
from bmakit._cli.output import CommandResult
from bmakit._data.frames import find_nonnumeric_columns
from bmakit._data.statistics import Statistics
from bmakit._errors import InputError
from bmakit._posterior.posterior import Posterior
lazy from bmakit._files.matrix import read_matrix


def read_statistics(options: Namespace) -> tuple[Statistics, AnySeries | None]:
    """Also return the positions, if `--position` names a column."""
    if (options.xtx is None) != (options.yty is None):
        raise InputError("--xtx and --yty must be given together.")
    column = options.column or ("xty" if options.xtx else "z")
    frame = inputs.read_file(options, [column])
    notes = tuple(frame.attrs["notes"])
    labels = inputs.find_columns(frame, [options.label] if options.label else []) or [
        name for name in frame.columns[find_nonnumeric_columns(frame)] if frame[name].is_unique
    ]
    if labels:
        frame = frame.set_index(pd.Index(frame[labels[0]]))

    def get_column(name: str) -> AnySeries:
        series: AnySeries = frame[inputs.find_columns(frame, [name])[0]]
        return series

    vector, matrix = get_column(column), read_matrix(options.xtx or options.correlation)
    if options.xtx:
        statistics = Statistics.from_cross_products(matrix, vector, options.yty, options.row_count)
    else:
        statistics = Statistics.from_z_scores(
            vector, matrix, options.row_count, in_sample=options.in_sample
        )
    positions = get_column(options.position) if options.position else None
    return replace(statistics, notes=notes + statistics.notes), positions


class FineMappingAnalyses(FitAnalyses):
    def __init__(
        self,
        post: Posterior,
        options: Namespace,
        flipped: list[Hashable],
        positions: AnySeries | None,
    ) -> None:
        super().__init__(post, options, None)
        self.flipped, self.positions = flipped, positions

    @cached_property
    def credible_sets(self) -> pd.DataFrame:
        sets = self.post.credible_sets(self.options.level)
        return sets.set_axis(pd.RangeIndex(1, len(sets) + 1, name="Credible set"))

    def compute_requested(self) -> bool:
        return True

    def collect_further_tables(self) -> dict[str, pd.DataFrame]:
        # A CSV file stays one table, since its credible_set column has the members.
        return {} if self.options.format == "csv" else {"Credible sets": self.credible_sets}

    def extend_result(self, result: CommandResult) -> CommandResult:
        numbers = {term: i for i, terms in self.credible_sets["terms"].items() for term in terms}
        terms = self.post.pip.index[self.post.state.terms.term_of_column]
        table = result.table.assign(credible_set=np.array([numbers.get(term, 0) for term in terms]))
        json_fields = {**result.json_fields, "flipped": self.flipped}
        return super().extend_result(replace(result, table=table, json_fields=json_fields))
