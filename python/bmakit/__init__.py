"""Bayesian model averaging and variable selection."""

import importlib
from types import ModuleType

from bmakit import covariances, datasets, families, model_priors, priors, search, tables
from bmakit._covariance.arguments import Trends
from bmakit._data.statistics import Statistics
from bmakit._data.streams import accumulate
from bmakit._errors import ConvergenceWarning, InputError
from bmakit._fit import Interrupted, fit, log_bayes_factor
from bmakit._posterior.distribution import Distribution
from bmakit._posterior.least_squares import LeastSquares
from bmakit._posterior.parameter_posterior import Draws
from bmakit._posterior.posterior import Posterior, load
from bmakit._posterior.sigma import Sigma
from bmakit._screening.screen import Screening, screen
from bmakit._screening.thresholds import (
    squared_correlation_threshold,
    squared_partial_correlation_threshold,
)
from bmakit._version import __version__
from bmakit.search._results import Sampling
lazy from bmakit._analysis.audit import Audit, audit_laplace
lazy from bmakit._analysis.influence import Influence, compute_influence
lazy from bmakit._analysis.sensitivity import Sensitivity, sensitivity
lazy from bmakit._analysis.validation import Validation, cross_validate
lazy from bmakit._files.read import read

__all__ = [
    "Audit",
    "ConvergenceWarning",
    "Distribution",
    "Draws",
    "Influence",
    "InputError",
    "Interrupted",
    "LeastSquares",
    "Posterior",
    "Sampling",
    "Screening",
    "Sensitivity",
    "Sigma",
    "Statistics",
    "Trends",
    "Validation",
    "__version__",
    "accumulate",
    "audit_laplace",
    "covariances",
    "compute_influence",
    "cross_validate",
    "datasets",
    "families",
    "fit",
    "load",
    "log_bayes_factor",
    "model_priors",
    "priors",
    "read",
    "screen",
    "search",
    "sensitivity",
    "squared_correlation_threshold",
    "squared_partial_correlation_threshold",
    "tables",
]


def __getattr__(name: str) -> ModuleType:
    # `lazy import` would make introspection of this module fail where scikit-learn is absent.
    if name in ("plots", "sklearn"):
        return importlib.import_module(f"bmakit.{name}")
    raise AttributeError(f"module 'bmakit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
