"""Draws the figures of docs/first-analysis.md."""

from matplotlib.figure import Figure

import bmakit
from bmakit import plots
from replicate.output import save_figure

if __name__ == "__main__":
    growth = bmakit.datasets.growth()
    post, training_fit = (bmakit.fit(rows, "y", seed=1) for rows in (growth, growth[:54]))
    model_axes, estimate_axes = (
        Figure((10.5, 3.8), layout="constrained").subplots(1, 2) for _ in range(2)
    )
    top_terms = post.pip.nlargest(15).index
    plots.inclusion(post, top_terms, ax=model_axes[0])
    save_figure(plots.model_space(post, terms=top_terms, ax=model_axes[1]).figure, "growth-models")
    plots.coefficient_density(post, "LifeExp", ax=estimate_axes[0])
    plots.predictions(training_fit, growth[54:], growth["y"][54:], ax=estimate_axes[1])
    save_figure(estimate_axes[1].figure, "growth-estimates")
