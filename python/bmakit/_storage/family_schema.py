"""Saved form of the families, and of the rows of a non-Gaussian fit."""

from bmakit import families
from bmakit._glm.family_prior import FamilyPrior
from bmakit._glm.likelihood import Likelihood
from bmakit._storage.archive import Record
from bmakit.families._base import Outcomes

FAMILY_RECORDS = [
    Record("families.Binomial", families.Binomial, "link"),
    Record("families.Cox", families.Cox),
    Record("families.Gamma", families.Gamma),
    Record("families.NegativeBinomial", families.NegativeBinomial),
    Record("families.Poisson", families.Poisson),
    Record("families.StudentT", families.StudentT, "df"),
    Record("glm.Outcomes", Outcomes, "response weights offset trials event"),
    Record("glm.Likelihood", Likelihood, "family outcomes values means scales"),
    Record(
        "glm.FamilyPrior",
        FamilyPrior,
        "base family row_count likelihood candidate_count surrogate_ridge "
        "surrogate_degrees_of_freedom is_diluted",
    ),
]
