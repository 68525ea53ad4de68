"""Plots of coefficients and predictions."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bmakit._data.frames import find_name_indices
from bmakit._posterior.new_rows import NewRowReader
from bmakit._posterior.posterior import Names, Posterior
from bmakit.plots._style import (
    BLUE,
    GREY,
    LITERAL_TEXT,
    ORANGE,
    SKY_BLUE,
    LabelMap,
    add_legend_above,
    format_date_axis,
    format_names,
    get_axis_label,
    get_or_create_axes,
    label_rows,
    read_axis_values,
    select_top_indices,
)


def coefficient_density(
    post: Posterior, column: Hashable, ax: Axes | None = None, *, labels: LabelMap = None
) -> Axes:
    """A coefficient's density, whose area is its inclusion probability, and its mass at zero."""
    density = post.coefficient_density(column)
    [index] = find_name_indices([column], post.mean.index, "among the columns")
    pip = float(post.summary()["pip"].iloc[index])
    ax = get_or_create_axes(ax)
    area = ax.fill_between(density.index, density.to_numpy(), color=BLUE, alpha=0.25, linewidth=0)
    ax.plot(density.index, density, color=BLUE)
    # In axes coordinates, the height of the spike is its probability.
    [spike] = ax.plot(
        [0, 0],
        [0, 1 - pip],
        color=ORANGE,
        linewidth=2.5,
        marker="o",
        markevery=[1],
        transform=ax.get_xaxis_transform(),
        clip_on=False,
    )
    ax.set_xlabel(f"Coefficient of {format_names([column], labels)[0]}", **LITERAL_TEXT)
    ax.set(ylabel="Density", ylim=(0, None))
    ax.locator_params(axis="x", nbins=6)
    add_legend_above(ax, [area, spike], [f"Included: {pip:.3f}", f"Exactly zero: {1 - pip:.3f}"])
    return ax


def coefficients(
    post: Posterior,
    columns: Names | None = None,
    level: float = 0.95,
    standardize: bool = True,
    ax: Axes | None = None,
    *,
    labels: LabelMap = None,
) -> Axes:
    """Posterior means and credible intervals; with `standardize`, per SD of the column.

    Standardized coefficients of a Gaussian fit are also in SDs of y.
    """
    table = post.coefficients(level)
    selected = select_top_indices(table["pip"], columns)
    table = table.iloc[selected][["mean", "lower", "upper"]]
    if standardize:
        standardization = post.state.standardization
        scales = standardization.centered_norms[selected] / standardization.response_norm
        if not post.family.is_gaussian:
            scales = standardization.centered_norms[selected] / np.sqrt(
                standardization.total_weight - 1
            )
        table = table.mul(scales, axis=0)
    rows = np.arange(len(table))
    ax = get_or_create_axes(ax, len(table))
    ax.axvline(0, color=GREY, linewidth=0.6)
    intervals = ax.hlines(rows, table["lower"], table["upper"], color=SKY_BLUE, linewidth=3)
    [means] = ax.plot(table["mean"], rows, "o", color=BLUE, markersize=4)
    label_rows(ax, table.index, len(post.mean), labels)
    unit = "in SDs of y " * post.family.is_gaussian + "per SD of the column"
    ax.set_xlabel(f"Coefficient, {unit}" if standardize else "Coefficient")
    add_legend_above(ax, [means, intervals], ["Mean", f"{100 * level:g}% interval"])
    return ax


def predictions(
    post: Posterior,
    X: object,
    y: object = None,
    x: object = None,
    level: float = 0.95,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Predictions with intervals, against `x` or else in ascending order, and any observed `y`.

    `x` holds numbers or dates. `options` are the new rows' variables, such as `weights`.
    """
    response_distribution = post.predictive(X, noise=True, **options)
    mean_distribution = post.predictive(X, noise=False, **options)
    means = response_distribution.mean
    row_count = len(means)
    x_values = None if x is None else read_axis_values(x, "x", row_count)
    y_values = None
    if y is not None:
        variables = {name: value for name, value in options.items() if name != "weights"}
        reader = NewRowReader(post.state, X, variables)
        rows, response = reader.read_rows_with_response(y, options.get("weights"))
        y_values = post.parameters.encode_response(rows, response)
    order = np.argsort(means if x_values is None else x_values, kind="stable")
    positions = np.arange(1, row_count + 1) if x_values is None else x_values[order]

    ax = get_or_create_axes(ax)
    handles: list[Any] = []
    # The band of a single row has no area, so only its edge is visible.
    edge_width = 3 if row_count == 1 else 0
    for distribution, alpha in ((response_distribution, 0.15), (mean_distribution, 0.3)):
        lower, upper = distribution.interval(level)[order].T
        handles.append(
            ax.fill_between(positions, lower, upper, color=BLUE, alpha=alpha, linewidth=edge_width)
        )
    handles += ax.plot(positions, means[order], color=BLUE, linewidth=1.2)
    labels = [f"{100 * level:g}% for a response", f"{100 * level:g}% for the mean", "Prediction"]
    if y_values is not None:
        marker_size = 3 if row_count <= 150 else 1.5
        handles += ax.plot(positions, y_values[order], "o", color=ORANGE, markersize=marker_size)
        labels.append("Observed")
    x_label = "Rows, in order of prediction" if x is None else get_axis_label(x, "x")
    ax.set_xlabel(x_label, **LITERAL_TEXT)
    ax.set_ylabel(get_axis_label(y, post.state.schema.response_name), **LITERAL_TEXT)
    format_date_axis(ax, positions)
    add_legend_above(ax, handles, labels, 2)
    return ax
