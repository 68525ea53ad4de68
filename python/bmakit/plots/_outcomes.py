"""Plots of calibration and of survival curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from bmakit._errors import InputError, require_count
from bmakit._outcomes.new_rows import get_row_variable
from bmakit._outcomes.scoring import get_copy_counts
from bmakit._posterior.new_rows import NewRowReader
from bmakit._posterior.posterior import Posterior
from bmakit.plots._style import (
    BLUE,
    GREY,
    LITERAL_TEXT,
    PALETTE,
    SKY_BLUE,
    add_legend_above,
    get_or_create_axes,
    truncate_label,
)


def calibration(
    post: Posterior,
    X: object,
    y: object = None,
    bins: int = 10,
    ax: Axes | None = None,
    *,
    weights: object = None,
    **row_variables: object,
) -> Axes:
    """The observed against the predicted mean response, in `bins` groups of similar prediction.

    With `trials` both are per trial. The bars span two standard errors if the fit is calibrated.
    """
    require_count("bins", bins, 1, 1000)
    if "event" in post.family.row_variables:
        raise InputError(f"family={post.family!r} has no mean response to calibrate.")
    rows, response = NewRowReader(post.state, X, row_variables).read_rows_with_response(y, weights)
    if len(response) == 0:
        raise InputError("X has no rows.")
    response = post.parameters.encode_response(rows, response)
    distribution, trials = (
        post.parameters.compute_predictive(rows),
        get_row_variable(rows, "trials"),
    )
    rates, copies = distribution.mean / trials, get_copy_counts(post.family, rows.weights)
    copies = np.ones(len(rates)) if copies is None else copies * post.state.schema.mean_weight
    edges = np.quantile(
        rates, np.arange(1, bins) / bins, method="inverted_cdf", weights=copies * trials
    )
    _, groups = np.unique(np.searchsorted(edges, rates), return_inverse=True)
    sizes, predicted, observed, variances = (
        np.bincount(groups, copies * values)
        for values in (trials, distribution.mean, response, distribution.sd**2)
    )
    predicted, errors = predicted / sizes, 2 * np.sqrt(variances) / sizes
    ax = get_or_create_axes(ax)
    ax.axline((predicted[0], predicted[0]), slope=1, color=GREY, linewidth=0.6)
    bars = ax.vlines(predicted, predicted - errors, predicted + errors, color=SKY_BLUE, linewidth=3)
    [points] = ax.plot(predicted, observed / sizes, "o", color=BLUE, markersize=4)
    ax.set(xlabel="Predicted mean", ylabel="Observed mean")
    add_legend_above(ax, [points, bars], ["Observed", "Expected, ± 2 SE"])
    return ax


def survival(
    post: Posterior,
    X: object,
    times: ArrayLike | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
    **row_variables: object,
) -> Axes:
    """A Cox fit's survival curve for each of up to seven new rows, with pointwise intervals."""
    if (row_count := len(post.predict(X, **row_variables))) > len(PALETTE):  # type: ignore[arg-type]
        raise InputError(f"X must have at most {len(PALETTE)} rows, but it has {row_count:,}.")
    curves = post.survival(X, times, **row_variables)
    grid = np.union1d(curves.columns, [0])
    curves = post.survival(X, grid, **row_variables)
    bounds = post.survival_interval(X, grid, level, **row_variables)
    ax = get_or_create_axes(ax)
    handles: list[Any] = []
    for curve, interval, color in zip(curves.to_numpy(), bounds, PALETTE, strict=False):
        ax.fill_between(
            grid, interval[:, 0], interval[:, 1], step="post", color=color, alpha=0.15, linewidth=0
        )
        handles += ax.step(grid, curve, where="post", color=color)
    ax.set_xlabel(truncate_label(post.state.schema.response_name), **LITERAL_TEXT)
    ax.set(ylabel="Survival", ylim=(0, 1.02))
    add_legend_above(ax, handles, curves.index)
    return ax
