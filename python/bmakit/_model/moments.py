"""Conversions between model-averaged moments and moments given inclusion."""

import numpy as np

from bmakit._arrays import FloatArray


@np.errstate(all="ignore")
def compute_moments_given_inclusion(
    pip: FloatArray, mean: FloatArray, variance: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the conditional mean and variance, which are NaN where `pip` is zero."""
    conditional_mean = np.where(pip > 0, mean / pip, np.nan)
    return conditional_mean, np.maximum(variance / pip - (1 - pip) * conditional_mean**2, 0)
