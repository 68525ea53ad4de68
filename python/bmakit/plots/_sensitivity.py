"""Plots of a result's dependence on the priors."""

import math
from itertools import cycle
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bmakit._arrays import Labels
from bmakit._errors import InputError
from bmakit._omega_criteria import OMEGA_CRITERIA
from bmakit._posterior.posterior import Names
from bmakit.plots._style import (
    PALETTE,
    LabelMap,
    add_legend_above,
    get_or_create_axes,
    label_rows,
    select_top_indices,
)

_MARKERS = "osD^v<>PX"
_OMEGA_LEVEL = 2
_MAX_TICK_COUNT = 8


class SensitivityTables(Protocol):
    """The members of `bmakit.Sensitivity` that the plots read."""

    @property
    def pip(self) -> pd.DataFrame: ...

    @property
    def table(self) -> pd.DataFrame: ...


def sensitivity(
    result: SensitivityTables,
    terms: Names | None = None,
    ax: Axes | None = None,
    *,
    labels: LabelMap = None,
) -> Axes:
    """Each term's inclusion probability under each fit of a `Sensitivity`."""
    pip = result.pip
    selected = pip.iloc[select_top_indices(pip.mean(axis=1), terms, 25)]
    rows = np.arange(len(selected))
    fit_labels = _format_fit_labels(pip.columns)
    column_count = max(1, min(4, 60 // (max(map(len, fit_labels)) + 6)))
    ax = get_or_create_axes(ax, len(selected) + len(fit_labels) // column_count + 1)
    ax.hlines(rows, selected.min(axis=1), selected.max(axis=1), color="0.7", linewidth=1)
    ax.grid(axis="y", color="0.9", linestyle=":")
    ax.set_axisbelow(True)
    # With many fits, the color encodes the prior, and the marker the model prior and omega.
    prior_codes, _ = pd.factorize(pip.columns.get_level_values(0))
    marker_keys = [tuple(key[1:]) for key in pip.columns]
    marker_codes, _ = pd.factorize(pd.MultiIndex.from_tuples(marker_keys))
    color_codes = prior_codes
    if len(pip.columns) <= len(PALETTE) or prior_codes.max() == 0 or marker_codes.max() == 0:
        color_codes = marker_codes = np.arange(len(pip.columns))
    handles: list[Line2D] = []
    for index in range(len(pip.columns)):
        handles += ax.plot(
            selected.iloc[:, index],
            rows,
            _MARKERS[marker_codes[index] % len(_MARKERS)],
            color=PALETTE[color_codes[index] % len(PALETTE)],
            markersize=4.5,
            markerfacecolor="none",
            clip_on=False,
        )
    label_rows(ax, selected.index, len(pip), labels)
    ax.set(xlim=(-0.02, 1.02), xlabel="Inclusion probability")
    add_legend_above(ax, handles, fit_labels, column_count)
    return ax


def omega_criteria(result: SensitivityTables, ax: Axes | None = None) -> Axes:
    """The paper's three criteria over the ω grid of a `Sensitivity`, with target ranges shaded."""
    table = pd.DataFrame(result.table["fit"])
    if "omega" not in table.index.names or "acceptance" not in table:
        raise InputError(
            "omega_criteria requires a result of sensitivity(omega=[...]), with a search that "
            "runs chains."
        )
    table = table.assign(visit_correlation=1 - table["visit_correlation"])
    min_correlation, _ = OMEGA_CRITERIA["visit_correlation"]
    target_ranges = OMEGA_CRITERIA | {"visit_correlation": (0, 1 - min_correlation)}
    curves = table.groupby(level=[0, 1], sort=False)
    styles: dict[Any, Any] = dict(zip(curves.groups, cycle(["-", "--", ":", "-."])))
    ax = get_or_create_axes(ax)
    handles: list[Any] = []
    for (name, target_range), color in zip(target_ranges.items(), PALETTE, strict=False):
        ax.axhspan(*target_range, color=color, alpha=0.15, linewidth=0)
        for key, curve in curves:
            values = curve[name].sort_index()
            omegas = values.index.get_level_values("omega")
            ax.plot(omegas, values, ".", linestyle=styles[key], color=color)
        handles.append(Line2D([], [], color=color))
    labels = ["Acceptance rate", "Mass of the ten best", "1 − visit correlation"]
    handles.append(Patch(color="0.85"))
    labels.append("Target range")
    if len(styles) > 1:
        handles += [Line2D([], [], color="black", linestyle=style) for style in styles.values()]
        labels += _format_fit_labels(pd.MultiIndex.from_tuples(list(styles)))
    ax.set(xscale="log", xlabel="ω", ylabel="Proportion", ylim=(0, None))
    ticks = np.sort(table.index.unique("omega"))
    ticks = ticks[:: math.ceil(len(ticks) / _MAX_TICK_COUNT)]
    ax.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    ax.minorticks_off()
    add_legend_above(ax, handles, labels, 2)
    return ax


def _format_fit_labels(keys: Labels) -> list[str]:
    """Omit the index levels that are the same for all fits."""
    levels = [level for level in range(keys.nlevels) if keys.get_level_values(level).nunique() > 1]

    def format_level(key: Any, level: int) -> str:
        if level == _OMEGA_LEVEL:
            return f"ω = {key[level]:.3g}"
        return str(key[level]).removesuffix("()")

    return [" / ".join(format_level(key, level) for level in levels or [0]) for key in keys]
