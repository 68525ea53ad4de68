"""Saved form of the priors, model priors and searches."""

from bmakit import model_priors, priors, search
from bmakit._storage.archive import Record
from bmakit.priors._g import EstimatedG, FullModelReference

_NON_CONJUGATE = "omega a0 b0 standardize evidence"
_INFORMATION_CRITERION = "uses_residual_df"
_FIXED_LENGTH = "draws burn chains keep"

COMPONENT_RECORDS = [
    Record("priors.AIC", priors.AIC, _INFORMATION_CRITERION),
    Record("priors.BIC", priors.BIC, _INFORMATION_CRITERION),
    Record("priors.ConjugateRidge", priors.ConjugateRidge, "precision a0 b0 standardize"),
    Record("priors.EmpiricalBayes", priors.EmpiricalBayes, "scope"),
    Record("priors.EstimatedG", EstimatedG, "g with_gradient"),
    Record("priors.FullModelReference", FullModelReference, "prior size relative_rss"),
    Record("priors.G", priors.G, "g"),
    Record("priors.HyperG", priors.HyperG, "a evidence"),
    Record("priors.HyperGN", priors.HyperGN, "a evidence"),
    Record("priors.NonConjugateCauchy", priors.NonConjugateCauchy, _NON_CONJUGATE),
    Record("priors.NonConjugateNormal", priors.NonConjugateNormal, _NON_CONJUGATE),
    Record("priors.Robust", priors.Robust),
    Record("priors.StudentT", priors.StudentT, f"df {_NON_CONJUGATE}"),
    Record("priors.ZellnerSiow", priors.ZellnerSiow, "evidence base"),
    Record("model_priors.Bernoulli", model_priors.Bernoulli, "p names=_names"),
    Record("model_priors.BetaBinomial", model_priors.BetaBinomial, "a b"),
    Record("model_priors.ByOrder", model_priors.ByOrder, "priors"),
    Record("model_priors.BySize", model_priors.BySize, "probabilities"),
    Record("model_priors.Dilution", model_priors.Dilution, "base"),
    Record("model_priors.LossBased", model_priors.LossBased, "c"),
    Record("model_priors.Poisson", model_priors.Poisson, "rate"),
    Record("model_priors.Uniform", model_priors.Uniform),
    Record("search.Adaptive", search.Adaptive, "target_se max_draws chains keep"),
    Record("search.BAS", search.BAS, "models keep"),
    Record("search.Enumerate", search.Enumerate, "keep max_hours tolerance"),
    Record("search.GVS", search.GVS, _FIXED_LENGTH),
    Record("search.KuoMallick", search.KuoMallick, _FIXED_LENGTH),
    Record("search.MC3", search.MC3, f"{_FIXED_LENGTH} moves"),
    Record("search.SSVS", search.SSVS, f"{_FIXED_LENGTH} ratio"),
]
