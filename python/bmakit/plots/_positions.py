"""The fine-mapping plot."""

from itertools import cycle, product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bmakit._arrays import FloatArray, Labels
from bmakit._data.frames import convert_to_vector, find_name_indices
from bmakit._errors import InputError
from bmakit._posterior.posterior import Posterior
from bmakit.plots._style import (
    GREY,
    PALETTE,
    LabelMap,
    add_legend_above,
    format_names,
    get_or_create_axes,
)

_MAX_LEGEND_ENTRY_COUNT = 10
_MAX_VECTOR_POINT_COUNT = 5000


def _read_positions(positions: object, names: Labels) -> FloatArray:
    if positions is None:
        return np.arange(len(names), dtype=float)
    positions = pd.Series(positions) if isinstance(positions, dict) else positions
    values = convert_to_vector(positions, "positions")
    if isinstance(positions, pd.Series) and not isinstance(positions.index, pd.RangeIndex):
        if positions.index.has_duplicates:
            raise InputError("The labels of positions must be unique.")
        values = values[find_name_indices(names, positions.index, "among the labels of positions")]
    if len(values) != len(names):
        raise InputError(f"positions has {len(values):,} values, for {len(names):,} terms.")
    if not np.isfinite(values).all():
        raise InputError("positions must be finite.")
    return values


def pip_by_position(
    post: Posterior,
    positions: object = None,
    level: float = 0.95,
    min_correlation: float = 0.5,
    ax: Axes | None = None,
    *,
    labels: LabelMap = None,
) -> Axes:
    """Each term's inclusion probability, with the members of each credible set in one color.

    `positions` is an array in the order of the terms, or a Series that their names index.
    """
    x, pip = _read_positions(positions, post.pip.index), post.pip.to_numpy()
    sets = post.credible_sets(level, min_correlation)["terms"]
    ax = get_or_create_axes(ax)
    is_large = len(x) > _MAX_VECTOR_POINT_COUNT
    ax.scatter(x, pip, s=7, color=GREY, linewidths=0, clip_on=False, rasterized=is_large)
    handles, texts = [], []
    for terms, (marker, color) in zip(sets, cycle(product("osD^", PALETTE))):
        members = find_name_indices(terms, post.pip.index, "in the fit")
        handles.append(
            ax.scatter(
                x[members],
                pip[members],
                s=34,
                marker=marker,
                color=color,
                edgecolors="white",
                linewidths=0.5,
                clip_on=False,
            )
        )
        suffix = f" and {len(terms) - 1:,} more" if len(terms) > 1 else ""
        texts.append(format_names(terms[:1], labels)[0] + suffix)
    if handles:
        count = _MAX_LEGEND_ENTRY_COUNT
        add_legend_above(ax, handles[:count], texts[:count], 3 if len(handles) == 3 else 2)
    ax.set(
        xlabel="Index" if positions is None else "Position",
        ylabel="Inclusion probability",
        ylim=(-0.02, 1.02),
    )
    ax.ticklabel_format(axis="x", style="plain", useOffset=False)
    ax.locator_params(axis="x", nbins=5)
    return ax
