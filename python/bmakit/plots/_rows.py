"""Plots of residuals, and of the rows' influence."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
lazy from scipy.special import ndtri

from bmakit._errors import InputError, require_count
from bmakit.plots._style import (
    BLUE,
    GREY,
    LITERAL_TEXT,
    ORANGE,
    LabelMap,
    add_legend_above,
    format_date_axis,
    format_names,
    get_axis_label,
    get_or_create_axes,
    read_axis_values,
    truncate_label,
)

_MAX_VECTOR_POINT_COUNT = 2000
_ANNOTATED_ROW_COUNT = 3
_MIN_ANNOTATED_RESIDUAL = 2.5


class InfluenceTable(Protocol):
    """The member of `bmakit.Influence` that the plot reads."""

    @property
    def table(self) -> pd.DataFrame: ...


def residuals(table: pd.DataFrame, x: object = None, ax: Axes | None = None) -> Axes:
    """The result of `compute_residuals`, against the fitted values or against `x`.

    `x` holds a number or a date for each row. The largest residuals are labelled.
    """
    _require_residuals(table)
    if isinstance(x, pd.Series) and x.index.is_unique and table.index.isin(x.index).all():
        x = x.loc[table.index]  # the fit may have dropped rows
    positions = table["fitted"].to_numpy() if x is None else read_axis_values(x, "x", len(table))
    ax = get_or_create_axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.6)
    _draw_residuals(ax, positions, table)
    ax.set_xlabel("Fitted value" if x is None else get_axis_label(x, "x"), **LITERAL_TEXT)
    format_date_axis(ax, positions)
    return ax


def residual_quantiles(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The result of `compute_residuals`, against normal quantiles. The line joins the quartiles."""
    _require_residuals(table)
    table = table.sort_values("standardized")
    ax = get_or_create_axes(ax)
    low, high = table["standardized"].quantile([0.25, 0.75])
    ax.axline((ndtri(0.25), low), (ndtri(0.75), high), color=GREY, linewidth=0.6)
    _draw_residuals(ax, ndtri((np.arange(len(table)) + 0.5) / len(table)), table)
    ax.set_xlabel("Normal quantile")
    return ax


def _require_residuals(table: object) -> None:
    if not (isinstance(table, pd.DataFrame) and {"fitted", "standardized"} <= {*table.columns}):
        raise InputError("table must be the result of Posterior.compute_residuals.")


def _draw_residuals(ax: Axes, positions: Any, table: pd.DataFrame) -> None:
    values = table["standardized"].to_numpy()
    is_dense = len(values) > _MAX_VECTOR_POINT_COUNT
    style: dict[str, Any] = {"markersize": 4 if len(values) <= 200 else 2.5, "markeredgewidth": 0}
    ax.plot(positions, values, "o", color=BLUE, alpha=0.7, rasterized=is_dense, **style)
    ax.set_ylabel("Standardized residual")
    labelled: list[float] = []
    for row in np.argsort(-np.abs(values))[:_ANNOTATED_ROW_COUNT]:
        # Labels at nearly the same height could overlap.
        is_clear = all(abs(values[row] - other) > 0.05 * np.ptp(values) for other in labelled)
        if abs(values[row]) > _MIN_ANNOTATED_RESIDUAL and is_clear:
            labelled.append(values[row])
            is_right = np.mean(positions < positions[row]) > 0.5
            ax.annotate(
                truncate_label(table.index[row], 24),
                (positions[row], values[row]),
                (-5 if is_right else 5, 0),
                textcoords="offset points",
                horizontalalignment="right" if is_right else "left",
                verticalalignment="center",
                fontsize="small",
                **LITERAL_TEXT,
            )


def influence(
    result: InfluenceTable, rows: int = 15, ax: Axes | None = None, *, labels: LabelMap = None
) -> Axes:
    """For the most influential rows, the inclusion probability that each changes most."""
    table = result.table
    shown = table.head(require_count("rows", rows, 1))
    positions = np.arange(len(shown))
    ax = get_or_create_axes(ax, len(shown))
    ax.hlines(positions, shown["pip"], shown["pip_without"], color="0.75", linewidth=1.5)
    handles = [
        ax.plot(shown[column], positions, marker, color=color, markersize=4.5, clip_on=False)[0]
        for column, marker, color in (("pip", "o", BLUE), ("pip_without", "D", ORANGE))
    ]
    texts = [
        f"{truncate_label(row, 20)}: {term}" + " (unreliable)" * (method == "unreliable")
        for row, term, method in zip(
            shown.index, format_names(shown["term"], labels), shown["method"], strict=True
        )
    ]
    ax.set_yticks(positions, texts, fontsize="small", **LITERAL_TEXT)
    ax.tick_params(axis="y", length=0)
    ax.set_ylabel(f"Row: term ({len(shown)} of {len(table):,} rows)", color=GREY)
    ax.set(xlim=(-0.02, 1.02), ylim=(len(shown) - 0.5, -0.5), xlabel="Inclusion probability")
    add_legend_above(ax, handles, ["All rows", "Without the row"])
    return ax
