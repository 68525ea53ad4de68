"""Distributions of the response, given its linear predictor."""

from bmakit.families._base import Family, Gaussian
from bmakit.families._binomial import Binomial
from bmakit.families._continuous import Gamma, StudentT
from bmakit.families._counts import NegativeBinomial, Poisson
from bmakit.families._cox import Cox

__all__ = [
    "Binomial",
    "Cox",
    "Family",
    "Gamma",
    "Gaussian",
    "NegativeBinomial",
    "Poisson",
    "StudentT",
]
