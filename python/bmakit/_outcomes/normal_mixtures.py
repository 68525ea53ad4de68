"""Many univariate normal mixtures at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.optimize import elementwise
lazy from scipy.special import ndtr, ndtri

from bmakit._arrays import FloatArray, IndexArray, RaggedArray, make_slices

_BLOCK_COMPONENT_COUNT = 1 << 15
_MAX_MERGED_Z = 4
_MAX_MERGED_LOG_SCALE = 3

# Of indices and a point for each. The indices are of mixtures, or of components.
type PointFunction = Callable[[IndexArray, FloatArray], FloatArray]


@dataclass(frozen=True, eq=False)
class NormalMixtures:
    """The components of one mixture are contiguous. Each mixture has one, and its weights sum to 1."""

    owners: IndexArray  # each component's mixture
    weights: FloatArray
    means: FloatArray
    sds: FloatArray

    @classmethod
    def from_dense(cls, weights: FloatArray, means: FloatArray, sds: FloatArray) -> NormalMixtures:
        """`means` and `sds` have a row for each mixture, and `weights` are common to all."""
        owners = np.repeat(np.arange(len(means)), len(weights))
        return cls(owners, np.tile(weights, len(means)), means.ravel(), sds.ravel())

    @cached_property
    def _components(self) -> RaggedArray:
        return RaggedArray.from_lengths(np.arange(len(self.owners)), np.bincount(self.owners))

    def average_values(self, values: FloatArray) -> FloatArray:
        """`values` are by component."""
        return np.bincount(self.owners, self.weights * values).astype(float, copy=False)

    def combine_moments(
        self, means: FloatArray, variances: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Each mixture's mean and SD, from those of its components."""
        mean = self.average_values(means)
        return mean, np.sqrt(self.average_values(variances + (means - mean[self.owners]) ** 2))

    @cached_property
    def moments(self) -> tuple[FloatArray, FloatArray]:
        return self.combine_moments(self.means, self.sds**2)

    def average_function(
        self, function: PointFunction, indices: IndexArray, points: FloatArray, is_log: bool = False
    ) -> FloatArray:
        """Average a function of components over mixture `indices[i]`, at `points[i]`."""
        result = np.empty(len(indices))
        step = 1 + _BLOCK_COMPONENT_COUNT // int(self._components.lengths.max(initial=1))
        for block in make_slices(len(indices), step):
            components = self._components.take(indices[block])
            values = function(components.values, points[block][components.row_indices])
            weights = self.weights[components.values]
            starts = components.end_offsets - components.lengths
            if is_log:
                result[block] = np.logaddexp.reduceat(np.log(weights) + values, starts)
            else:
                result[block] = np.add.reduceat(weights * values, starts)
        return result

    def _standardize(self, components: IndexArray, points: FloatArray) -> FloatArray:
        return (points - self.means[components]) / self.sds[components]

    def compute_cdf(self, indices: IndexArray, points: FloatArray) -> FloatArray:
        def compute_component_cdf(components: IndexArray, x: FloatArray) -> FloatArray:
            return ndtr(self._standardize(components, x))

        return np.minimum(self.average_function(compute_component_cdf, indices, points), 1)

    def compute_log_density(self, indices: IndexArray, points: FloatArray) -> FloatArray:
        def compute_component_density(components: IndexArray, x: FloatArray) -> FloatArray:
            log_scales = np.log(math.sqrt(2 * math.pi) * self.sds[components])
            return -(self._standardize(components, x) ** 2) / 2 - log_scales

        return self.average_function(compute_component_density, indices, points, is_log=True)

    def compute_quantiles(self, indices: IndexArray, probabilities: FloatArray) -> FloatArray:
        mean, sd = (values[indices] for values in self.moments)
        guess = mean + sd * ndtri(probabilities)
        return invert_cdf(self.compute_cdf, indices, probabilities, guess, sd / 4, 1e-9)

    def merge_components(
        self, bin_widths: FloatArray, *attributes: FloatArray
    ) -> tuple[NormalMixtures, list[FloatArray]]:
        """Merge those of similar location and scale, keeping the mean and the variance.

        `bin_widths` are by mixture, in its SDs. The `attributes` of the components are averaged.
        """
        mean, sd = self.moments
        deviations, owner_sds = self.means - mean[self.owners], sd[self.owners]
        bins, bin_count = self.owners, len(mean)
        for values, bound, widths in (
            (deviations / owner_sds, _MAX_MERGED_Z, bin_widths),
            (np.log(self.sds / owner_sds), _MAX_MERGED_LOG_SCALE, bin_widths / 2),
        ):
            count = int(2 * bound / min(widths.min(), bound / 4)) + 1
            positions = np.clip(values / widths[self.owners] + count / 2, 0, count - 1).astype(int)
            bins, bin_count = bins * count + positions, bin_count * count
        totals = np.bincount(bins, self.weights).astype(float, copy=False)
        used = np.flatnonzero(totals)
        shifts, squares, variances, *averages = (
            np.bincount(bins, self.weights * values)[used] / totals[used]
            for values in (deviations, deviations**2, self.sds**2, *attributes)
        )
        owners = used // (bin_count // len(mean))
        sds = np.sqrt(variances + np.maximum(squares - shifts**2, 0))
        return NormalMixtures(owners, totals[used], mean[owners] + shifts, sds), averages


def invert_cdf(
    cdf: PointFunction,
    indices: IndexArray,
    probabilities: FloatArray,
    guesses: FloatArray,
    steps: FloatArray,
    tolerance: float,
) -> FloatArray:
    """Bracket each root from its guess. `tolerance` is in `steps`, which are about an SD / 4."""
    steps = np.maximum(steps, 1e-14 * np.abs(guesses))
    targets = ndtri(probabilities)

    def compute_excess(x: FloatArray, problems: IndexArray) -> FloatArray:
        flat = np.broadcast_to(problems, x.shape).ravel().astype(int)
        values = cdf(indices[flat], guesses[flat] + steps[flat] * x.ravel())
        # On the probit scale the function is nearly linear, so that interpolation converges quickly.
        return (np.clip(ndtri(values), -40, 40) - targets[flat]).reshape(x.shape)

    arguments = (np.arange(len(indices)),)
    bracket = elementwise.bracket_root(compute_excess, -1.0, 1.0, args=arguments).bracket
    tolerances = {"xatol": tolerance, "fatol": tolerance / 10}
    roots = elementwise.find_root(compute_excess, bracket, args=arguments, tolerances=tolerances).x
    return guesses + steps * roots
