"""The size of a resample that represents a weighted mixture to a given accuracy."""

import math

import numpy as np

from bmakit._arrays import FloatArray

# For predictions. It is a tenth of the error of the 8,192 states that a sampler keeps.
PREDICTION_TOLERANCE = 1e-3


def compute_resample_size(weights: FloatArray, tolerance: float) -> int:
    """For an error in a weighted mean of at most `tolerance` times the SD of the averaged values.

    A resample keeps each item with probability min(weight / threshold, 1), and so has the
    Horvitz-Thompson variance Σ weight · (threshold - weight) over the lighter items.
    """
    ascending = np.sort(weights)
    masses = np.cumsum(ascending)
    variances = ascending * masses - np.cumsum(ascending**2)
    index = np.flatnonzero(variances <= tolerance**2)[-1]
    return len(weights) - int(index) - 1 + math.ceil(masses[index] / max(ascending[index], 1e-300))
