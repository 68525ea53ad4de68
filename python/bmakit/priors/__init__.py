"""Priors on the coefficients. Every model has a flat prior on its intercept."""

from bmakit.priors._base import Prior
from bmakit.priors._g import (
    AIC,
    BIC,
    EmpiricalBayes,
    G,
    GFamily,
    HyperG,
    HyperGN,
    Robust,
    ZellnerSiow,
)
from bmakit.priors._ridge import ConjugateRidge, NonConjugateCauchy, NonConjugateNormal, StudentT

__all__ = [
    "AIC",
    "BIC",
    "ConjugateRidge",
    "EmpiricalBayes",
    "G",
    "GFamily",
    "HyperG",
    "HyperGN",
    "NonConjugateCauchy",
    "NonConjugateNormal",
    "Prior",
    "Robust",
    "StudentT",
    "ZellnerSiow",
]
