"""Plots of a fit. Each function draws on `ax`, or on a new figure, and returns the axes.

If there are too many terms, the most probable are shown; `terms` selects others. `labels` maps
the names of terms or columns to the text to show.
"""

from bmakit.plots._diagnostics import convergence, trace
from bmakit.plots._estimates import coefficient_density, coefficients, predictions
from bmakit.plots._models import inclusion, jointness, model_size, model_space
from bmakit.plots._outcomes import calibration, survival
from bmakit.plots._positions import pip_by_position
from bmakit.plots._rows import influence, residual_quantiles, residuals
from bmakit.plots._sensitivity import omega_criteria, sensitivity

__all__ = [
    "calibration",
    "coefficient_density",
    "coefficients",
    "convergence",
    "inclusion",
    "influence",
    "jointness",
    "model_size",
    "model_space",
    "omega_criteria",
    "pip_by_position",
    "predictions",
    "residual_quantiles",
    "residuals",
    "sensitivity",
    "survival",
    "trace",
]
