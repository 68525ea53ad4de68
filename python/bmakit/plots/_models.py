"""Plots of the posterior over models."""

import math
from enum import IntEnum
from typing import Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bmakit._arrays import IndexArray, RaggedArray
from bmakit._errors import require_count, require_number
from bmakit._posterior.covariance_posterior import CovariancePosterior
from bmakit._posterior.posterior import Names, Posterior
from bmakit.plots._style import (
    BLUE,
    GREEN,
    GREY,
    LITERAL_TEXT,
    ORANGE,
    LabelMap,
    add_legend,
    add_legend_above,
    format_names,
    get_or_create_axes,
    label_rows,
    select_top_indices,
)


class _Cell(IntEnum):
    EXCLUDED = 0
    POSITIVE = 1
    NEGATIVE = 2
    MULTI_COLUMN = 3


_MAX_DRAWN_MODEL_COUNT = 500
_SAMPLED_MODEL_COUNT = 300
_CELL_COLORS = ["0.95", BLUE, ORANGE, GREEN]
_CELL_LABELS = {
    _Cell.POSITIVE: "Positive",
    _Cell.NEGATIVE: "Negative",
    _Cell.MULTI_COLUMN: "Several columns",
}
_JOINTNESS_LABELS = {
    "doppelhofer-weeks": "Log odds ratio of inclusion",
    "ley-steel": "P(both) / P(either)",
    "ley-steel-odds": "P(both) / P(exactly one)",
}


def inclusion(
    post: Posterior, terms: Names | None = None, ax: Axes | None = None, *, labels: LabelMap = None
) -> Axes:
    """Posterior inclusion probabilities, with error bars of 2 `pip_se`, and the prior ones."""
    selected = select_top_indices(post.pip, terms)
    rows = np.arange(len(selected))
    errors = 2 * post.pip_se.iloc[selected] if post.pip_se.any() else None
    ax = get_or_create_axes(ax, len(selected))
    bars = ax.barh(
        rows, post.pip.iloc[selected], 0.7, xerr=errors, color=BLUE, error_kw={"linewidth": 0.8}
    )
    [prior_markers] = ax.plot(
        post.prior_pip.iloc[selected], rows, "|", color=ORANGE, markeredgewidth=1.5, clip_on=False
    )
    label_rows(ax, post.pip.index[selected], len(post.pip), labels)
    ax.set(xlim=(0, 1), xlabel="Inclusion probability")
    add_legend_above(ax, [bars[0], prior_markers], ["Posterior", "Prior"])
    return ax


def model_space(
    post: Posterior,
    models: int | None = None,
    terms: Names | None = None,
    ax: Axes | None = None,
    *,
    mass: float = 0.9,
    labels: LabelMap = None,
) -> Axes:
    """The terms of the best models, colored by sign. The width of a model is its probability.

    It draws the best `models` or else enough to cover `mass`. If the fit lists too few for that,
    a sample of its other models fills the remaining width. The axis states what is omitted.
    """
    require_number("mass", mass, 0, math.nextafter(1, 2))
    selected, listed = select_top_indices(post.pip, terms), post.state.top_models
    if models is None:
        model_count = int(np.searchsorted(listed.probability.cumsum(), mass - 1e-12)) + 1
        top_models = listed.truncate(min(model_count, _MAX_DRAWN_MODEL_COUNT))
    else:
        top_models = listed.truncate(require_count("models", models, 1))
    drawn, widths = top_models.columns, top_models.probability
    top_mass = float(widths.sum())
    description = f"Best {len(drawn):,}: {_format_share(top_mass)} of the posterior."
    remainder = _format_share(max(1 - top_mass, 0))
    others = None
    if models is None and top_mass < mass - 1e-9:
        others = _sample_other_models(post, drawn, selected)
    if others:
        drawn = RaggedArray.concatenate([drawn, others])
        widths = np.r_[widths, np.full(len(others), (1 - top_mass) / len(others))]
        description += f" Right of the line: {len(others)} draws from the other {remainder}."
    elif top_mass < 1 - 1e-9:
        description += f" Not shown: the other {remainder}."
    cells = _classify_cells(post, drawn, selected)
    x_edges = np.r_[0, widths.cumsum()]
    y_edges = np.arange(len(selected) + 1) - 0.5

    ax = get_or_create_axes(ax, len(selected))
    ax.pcolormesh(
        x_edges,
        y_edges,
        cells,
        cmap=ListedColormap(_CELL_COLORS),
        vmin=0,
        vmax=len(_Cell) - 1,
        rasterized=cells.size > 1000,  # a vector file would have a path for each cell
    )
    ax.hlines(y_edges[1:], 0, x_edges[-1], "white", linewidth=0.8)
    has_separator = np.diff(x_edges) > 0.01 * x_edges[-1]
    ax.vlines(x_edges[1:][has_separator], y_edges[0], y_edges[-1], "white", linewidth=0.5)
    ax.locator_params(axis="x", nbins=6)
    label_rows(ax, post.pip.index[selected], len(post.pip), labels)
    ax.spines["left"].set_visible(False)
    if others:
        ax.axvline(top_mass, color="black", linewidth=1.2)
    ax.set_xlabel(f"Cumulative model probability\n{description.replace('. ', '.\n')}")
    kinds = {cell: label for cell, label in _CELL_LABELS.items() if (cells == cell).any()}
    add_legend_above(ax, [Patch(color=_CELL_COLORS[cell]) for cell in kinds], kinds.values())
    return ax


def _format_share(share: float) -> str:
    if 0 < share < 0.001:
        return "under 0.1%"
    return "over 99.9%" if 0.999 < share < 1 - 1e-9 else f"{share:.1%}"


def _sample_other_models(post: Posterior, excluded: RaggedArray, terms: IndexArray) -> RaggedArray:
    """Return equally weighted draws, sorted by their inclusion of `terms`."""
    sample = post.parameters.model_sample
    keys = {frozenset(excluded[index]) for index in range(len(excluded))}
    is_other = [frozenset(sample.models[index]) not in keys for index in range(len(sample.models))]
    candidates = np.flatnonzero(is_other)
    if len(candidates) == 0:
        return sample.models.take(candidates)
    inclusion = sample.models.take(candidates).to_sparse(len(post.mean))
    is_included = inclusion[:, post.state.terms.members.first_values[terms]].toarray()
    candidates = candidates[np.lexsort(-is_included.T[::-1])]
    cumulative = sample.weights[candidates].cumsum()
    jitter = np.random.default_rng(0).random(_SAMPLED_MODEL_COUNT)
    strata = (np.arange(_SAMPLED_MODEL_COUNT) + jitter) / _SAMPLED_MODEL_COUNT
    return sample.models.take(candidates[np.searchsorted(cumulative, strata * cumulative[-1])])


def _classify_cells(post: Posterior, models: RaggedArray, terms: IndexArray) -> IndexArray:
    """Return a `_Cell` for each term (row) and model (column)."""
    state = post.state
    if isinstance(post.parameters, CovariancePosterior):
        # The fit's own design is that of independent errors, where a sign can differ.
        state = max(post.parameters.nodes, key=lambda node: node.probability).build_state()
    restricted = state.restrict_to_models(models)
    cells = np.full((len(state.columns), len(models)), _Cell.EXCLUDED, np.int8)
    for index in range(len(models)):
        model = restricted.models[index]
        is_positive = restricted.spec.evaluate_model(model).moments.mean[model] > 0
        cells[restricted.used_columns[model], index] = np.where(
            is_positive, _Cell.POSITIVE, _Cell.NEGATIVE
        )
    members = state.terms.members
    cells = cells[members.first_values[terms]]
    cells[(members.lengths[terms, None] > 1) & (cells != _Cell.EXCLUDED)] = _Cell.MULTI_COLUMN
    return cells


def model_size(post: Posterior, ax: Axes | None = None) -> Axes:
    """The prior and posterior distributions of the number of terms."""
    posterior, prior = post.size_distribution, post.prior_size_distribution
    if len(posterior) > 50:
        upper_quantile = posterior.index[int(np.argmax(posterior.cumsum() > 0.999))]
        max_size = min(posterior.index[-1], max(2 * upper_quantile, posterior.index[10]))
    else:
        max_size = posterior.index[-1]
    posterior, prior = posterior.loc[:max_size], prior.loc[:max_size]
    ax = get_or_create_axes(ax)
    bars = ax.bar(posterior.index, posterior, color=BLUE)
    [line] = ax.plot(prior.index, prior, ".-", color=ORANGE, linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Terms in the model", ylabel="Probability")
    labels = [f"Posterior, mean {post.mean_size:.1f}", f"Prior, mean {post.prior_pip.sum():.1f}"]
    add_legend(ax, [bars[0], line], labels)
    return ax


def jointness(
    post: Posterior,
    measure: Literal["doppelhofer-weeks", "ley-steel", "ley-steel-odds"] = "doppelhofer-weeks",
    terms: Names | None = None,
    ax: Axes | None = None,
    *,
    labels: LabelMap = None,
) -> Axes:
    """Complements are blue and substitutes red. Grey pairs have too few sampled models."""
    inclusion_variance = post.pip * (1 - post.pip)
    max_count = min(max(int((inclusion_variance > 0.025).sum()), 10), 20)
    selected = select_top_indices(inclusion_variance, terms, max_count)
    if terms is None:
        selected = selected[np.argsort(-post.pip.to_numpy()[selected], kind="stable")]
    names = post.pip.index[selected]
    values = post.jointness(measure, names).to_numpy()
    is_signed = measure == "doppelhofer-weeks"
    limit = np.abs(values[np.isfinite(values)]).max(initial=1)
    colormap = colormaps["RdBu" if is_signed else "Blues"].with_extremes(bad="0.85")

    ax = get_or_create_axes(ax, len(names) + 12)
    image = ax.imshow(values, colormap, vmin=-limit if is_signed else 0, vmax=limit)
    label_rows(ax, names, len(post.pip), labels)
    texts = format_names(names, labels)
    ax.set_xticks(range(len(names)), texts, rotation=90, fontsize="small", **LITERAL_TEXT)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    colorbar = ax.figure.colorbar(image, ax=ax, label=_JOINTNESS_LABELS[measure], shrink=0.7)
    colorbar.outline.set_edgecolor(GREY)
    return ax
