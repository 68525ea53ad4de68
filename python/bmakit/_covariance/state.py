"""What a fit with a covariance or controls retains."""

from dataclasses import dataclass

import numpy as np

from bmakit._arrays import FloatArray
from bmakit._covariance.error_model import ErrorModel
from bmakit._covariance.evidence import ModelMixture
from bmakit._covariance.lattice import Lattice
from bmakit.search._model_sample import WeightedModelSample
from bmakit.search._results import TopModels


@dataclass(frozen=True, eq=False)
class Node:
    """The posterior given one position of the covariance. The arrays are by column."""

    position: FloatArray
    probability: float
    inclusion: FloatArray
    mean: FloatArray  # in the fit's working units
    top_models: TopModels
    model_sample: WeightedModelSample | None  # None until an enumeration needs one


@dataclass(frozen=True, eq=False)
class CovarianceState:
    """With controls and no covariance, it has the error model alone."""

    error_model: ErrorModel
    nodes: tuple[Node, ...] = ()
    lattice: Lattice | None = None  # the marginal posterior of the position
    mixture: ModelMixture | None = None  # a few models that represent the posterior
    log_reference: float = 0  # subtracted from the log evidence in the fit's top models

    @property
    def probabilities(self) -> FloatArray:
        return np.array([node.probability for node in self.nodes])
