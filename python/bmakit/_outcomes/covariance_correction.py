"""The next term of Laplace's expansion for the posterior covariance of a logistic model.

In coordinates where the Hessian at the mode is the identity, row i is u, and its Fisher weight has
derivatives w' and w''. With A = Σ w' u⊗u⊗u and the mean at δ = -½ Σ w' |u|² u, the covariance is
I + ½ A:A - Σ (½ w'' |u|² + w' u·δ) uu'. The term matters for rows of high leverage.
"""

import numpy as np
lazy from scipy.special import expit

from bmakit._arrays import FloatArray
from bmakit.families._base import Outcomes

_MODE_ITERATION_COUNT = 3
# Beyond this relative change of a variance, the expansion is unreliable.
_MAX_CHANGE = 0.5


def correct_logistic_factors(
    designs: FloatArray, outcomes: Outcomes, means: FloatArray, factors: FloatArray
) -> FloatArray:
    """`designs` is (models, parameters, rows). Return square roots of the corrected covariances."""
    whitened, counts = factors.mT @ designs, outcomes.weights * outcomes.trials
    variances = np.einsum("mpr,mpr->mr", whitened, whitened)
    predictors, shifts = np.vecmat(means, designs) + outcomes.offset, np.zeros_like(variances)
    for _ in range(_MODE_ITERATION_COUNT):
        rates = expit(predictors - shifts)
        fisher = rates * (1 - rates)
        slopes = counts * fisher * (1 - 2 * rates)
        shifts = np.vecmat(np.matvec(whitened, slopes * variances), whitened) / -2
    row_factors = counts * fisher * (1 - 6 * fisher) * variances / 2 + slopes * shifts
    changes = -(whitened * row_factors[:, None]) @ whitened.mT
    for index in range(means.shape[1]):
        tensor_slice = (whitened * (slopes * whitened[:, index])[:, None]) @ whitened.mT
        changes += tensor_slice @ tensor_slice / 2
    values, vectors = np.linalg.eigh(changes)
    return factors @ (vectors * np.sqrt(1 + np.clip(values, -_MAX_CHANGE, _MAX_CHANGE))[:, None])
