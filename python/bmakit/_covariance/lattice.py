"""Finds the modes of a smooth density in one or two dimensions, and a lattice that integrates it."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bmakit._arrays import FloatArray, IndexArray
from bmakit._covariance.evidence import MixtureEvaluator, compute_log_sum
from bmakit._errors import InputError

type LogDensity = Callable[[FloatArray], float]

# Below this probability, the error of a model is absolute instead of relative.
MIN_RELATIVE_PROBABILITY = 1e-3
_MAX_STEP = 0.5
_MAX_MODE_POSITION = 6.2
_MAX_POINT_COUNT = 20_000
# The aliasing error of the trapezoid rule is the density's Fourier transform at one cycle per step.
# It is extrapolated from this frequency, which the lattice can resolve.
_PROBE_FREQUENCY = 0.4


@dataclass(frozen=True)
class Mode:
    position: FloatArray
    steps: FloatArray  # about one conditional SD, and powers of two, so that lattices share points
    log_density: float

    def is_near(self, position: FloatArray) -> bool:
        return bool((np.abs(position - self.position) <= 2 * self.steps).all())


def find_mode(log_density: LogDensity, start: FloatArray, steps: FloatArray | None = None) -> Mode:
    """Newton's method with finite differences, on a lattice that is refined as it converges."""
    steps = np.full(len(start), _MAX_STEP) if steps is None else steps
    position = np.round(start / steps) * steps
    for _ in range(100):
        value, offsets = log_density(position), np.diag(steps)
        above, below = (np.array([log_density(position + s * o) for o in offsets]) for s in (1, -1))
        if (
            np.abs(position).max() > _MAX_MODE_POSITION
            or not np.isfinite([value, *above, *below]).all()
        ):
            raise InputError(
                "The posterior of the covariance's parameter concentrates at its bound, where the "
                "errors are perfectly correlated. Does the response vary within each group?"
            )
        precision = np.diag(2 * value - above - below)
        for i, j in combinations(range(len(steps)), 2):
            corner = log_density(position + offsets[i] + offsets[j])
            precision[i, j] = precision[j, i] = above[i] + above[j] - value - corner
        eigenvalues, vectors = np.linalg.eigh(np.nan_to_num(precision, posinf=0))
        move = steps * (
            vectors @ (vectors.T @ (above - below) / 2 / np.maximum(np.abs(eigenvalues), 1e-9))
        )
        move /= max(1, np.abs(move).max() / 1.5)
        sd = steps / np.sqrt(np.maximum(precision.diagonal(), 1e-9))
        finer = np.clip(2 ** np.floor(np.log2(1.5 * sd)), steps / 16, steps)
        while (move := np.where(np.abs(move) > finer / 2, move, 0)).any():
            candidate = np.round((position + move) / finer) * finer
            if log_density(candidate) > value:
                break
            move /= 2
        if move.any():
            position = candidate
        elif (finer == steps).all():
            break
        steps = finer
    return Mode(position, steps, log_density(position))


@dataclass(frozen=True, eq=False)
class Lattice:
    """The points at which a density is not negligible, and the probabilities of their cells."""

    indices: IndexArray  # a row for each point
    steps: FloatArray
    probabilities: FloatArray

    @property
    def positions(self) -> FloatArray:
        return self.indices * self.steps

    def estimate_aliasing(self, probabilities: FloatArray) -> FloatArray:
        """The trapezoid rule's relative error by axis, for distributions along the last axis."""
        amplitudes = np.abs(probabilities @ np.exp(2j * np.pi * _PROBE_FREQUENCY * self.indices))
        return amplitudes ** (1 / _PROBE_FREQUENCY) / 2


def _fill_lattice(
    log_density: LogDensity, seeds: Sequence[FloatArray], steps: FloatArray, log_range: float
) -> dict[tuple[int, ...], float]:
    """Visit the neighbours of every point within `log_range` of the highest, the highest first."""
    values: dict[tuple[int, ...], float] = {}
    frontier: list[tuple[float, tuple[int, ...]]] = []
    pending, highest = (
        [tuple(np.round(seed / steps).astype(int).tolist()) for seed in seeds],
        -math.inf,
    )
    while True:
        for index in pending:
            if index not in values:
                values[index] = log_density(np.multiply(index, steps))
                highest = max(highest, values[index])
                heapq.heappush(frontier, (-values[index], index))
        if len(values) > _MAX_POINT_COUNT:
            raise InputError(
                f"The posterior of the covariance's parameter needs over {_MAX_POINT_COUNT:,} "
                "quadrature points."
            )
        if not frontier or -frontier[0][0] < highest - log_range:
            return {index: value for index, value in values.items() if value > highest - 50}
        _, index = heapq.heappop(frontier)
        pending = [
            (*index[:axis], index[axis] + direction, *index[axis + 1 :])
            for axis in range(len(index))
            for direction in (-1, 1)
        ]


def build_lattice(
    evaluator: MixtureEvaluator, seeds: Sequence[FloatArray], steps: FloatArray, tolerance: float
) -> Lattice:
    """Halve the steps until the models' integrals have relative errors of about `tolerance`."""
    for _ in range(6):
        values = _fill_lattice(evaluator.compute_log_density, seeds, steps, 1 - math.log(tolerance))
        indices = np.array(sorted(values))
        log_joint = np.array([evaluator.compute_log_joint(index * steps) for index in indices])
        joint = np.exp(log_joint - compute_log_sum(log_joint))
        lattice, masses = Lattice(indices, steps, joint.sum(axis=1)), joint.sum(axis=0) + 1e-300
        errors = lattice.estimate_aliasing((joint / masses).T)
        is_coarse = (
            np.sqrt((masses**2 / (masses + MIN_RELATIVE_PROBABILITY)) @ errors**2) > tolerance
        )
        if not is_coarse.any():
            break
        steps = np.where(is_coarse, steps / 2, steps)
    return lattice


def refine_lattice(
    lattice: Lattice, values: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return positions on a finer grid, their probabilities, and `values` interpolated to them.

    The root of a smooth density is nearly band-limited, so that sinc interpolation is accurate.
    """
    offsets = lattice.indices - lattice.indices.min(axis=0)
    shape = offsets.max(axis=0) + 1
    center = lattice.probabilities @ values
    grids = np.zeros((2, *shape))
    grids[:, *offsets.T] = np.sqrt(lattice.probabilities) * [np.ones(len(values)), values - center]
    point_count = 4096 if len(shape) == 1 else 384
    axes = [np.linspace(0, size - 1, max(point_count, size)) for size in shape]
    for axis, size in zip(axes, shape, strict=True):
        grids = np.tensordot(grids, np.sinc(np.arange(size)[:, None] - axis), (1, 0))
    root, products = grids.reshape(2, -1)
    is_kept = root > 1e-4 * root.max()
    positions = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(len(root), -1)[is_kept]
    return (
        (positions + lattice.indices.min(axis=0)) * lattice.steps,
        root[is_kept] ** 2 / np.sum(root[is_kept] ** 2),
        np.clip(center + products[is_kept] / root[is_kept], values.min(), values.max()),
    )
