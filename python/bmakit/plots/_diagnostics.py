"""Plots of the chains."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from bmakit._posterior.posterior import Names, Posterior
from bmakit._posterior.traces import build_inclusion_traces
from bmakit.plots._style import (
    PALETTE,
    add_legend,
    add_legend_above,
    get_or_create_axes,
    select_top_indices,
)

_MAX_POINT_COUNT = 400
_MAX_LEGEND_CHAIN_COUNT = 4


def convergence(post: Posterior, terms: Names | None = None, ax: Axes | None = None) -> Axes:
    """Each chain's running inclusion frequency, for the terms with the largest `pip_se`."""
    selected = select_top_indices(post.pip_se, terms, 5)
    is_included = build_inclusion_traces(post.state, selected)
    draw_counts = np.arange(1, is_included.shape[1] + 1)
    points = slice(len(draw_counts) // 50, None, max(1, len(draw_counts) // _MAX_POINT_COUNT))
    frequencies = (is_included.cumsum(axis=1) / draw_counts[:, None])[:, points]
    proposal_counts = draw_counts[points] * post.state.traces[0].interval
    ax = get_or_create_axes(ax)
    handles = [
        ax.plot(proposal_counts, frequencies[:, :, index].T, color=color, linewidth=0.8)[0]
        for index, color in zip(range(len(selected)), cycle(PALETTE))
    ]
    ax.set(ylabel="Running inclusion frequency, by chain", ylim=(0, 1))
    _format_proposal_axis(ax)
    add_legend(ax, handles, post.pip.index[selected], loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def trace(post: Posterior, ax: Axes | None = None) -> Axes:
    """Each chain's model size, averaged over short windows."""
    chains = post.trace().groupby("chain")
    ax = get_or_create_axes(ax)
    handles = []
    for (_, chain), color in zip(chains, cycle(PALETTE)):
        window_count = min(len(chain), _MAX_POINT_COUNT // 2)
        means = chain.groupby(np.arange(len(chain)) * window_count // len(chain)).mean()
        handles += ax.plot(means["draw"], means["size"], color=color, linewidth=0.7)
    ax.set_ylabel("Terms in the model")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    _format_proposal_axis(ax)
    handles = handles[:_MAX_LEGEND_CHAIN_COUNT]
    labels = [f"Chain {index + 1}" for index in range(len(handles))]
    add_legend_above(ax, handles, labels, _MAX_LEGEND_CHAIN_COUNT)
    return ax


def _format_proposal_axis(ax: Axes) -> None:
    ax.set_xlabel("Proposals after burn-in")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.margins(x=0)
