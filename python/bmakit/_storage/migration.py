"""Rewrites the JSON tree of an older saved fit, before any object is built."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RecordMigration:
    tag: str
    renamed: Mapping[str, str] = field(default_factory=dict)
    added: Mapping[str, Any] = field(default_factory=dict)  # values are JSON trees


def migrate_tree(tree: Any, migrations: Mapping[str, RecordMigration]) -> Any:
    """Apply the migration of each object's tag. Fields that the schema lacks are later ignored."""
    match tree:
        case list():
            return [item if type(item) is str else migrate_tree(item, migrations) for item in tree]
        case {"object": [old_tag, members]}:
            migration = migrations[old_tag]
            migrated = {
                migration.renamed.get(name, name): migrate_tree(member, migrations)
                for name, member in members.items()
            }
            return {"object": [migration.tag, migrated | dict(migration.added)]}
        case dict():
            return {tag: migrate_tree(body, migrations) for tag, body in tree.items()}
    return tree


# Version 1 tagged each object with its bare class name.
_V1_COMPONENTS = {
    "priors": "ConjugateRidge EmpiricalBayes G HyperG HyperGN NonConjugateCauchy "
    "NonConjugateNormal Robust StudentT ZellnerSiow",
    "model_priors": "BetaBinomial Dilution LossBased Poisson Uniform",
    "search": "Adaptive BAS Enumerate GVS KuoMallick MC3 SSVS",
}
V1_MIGRATIONS = {
    name: RecordMigration(f"{module}.{name}")
    for module, names in _V1_COMPONENTS.items()
    for name in names.split()
} | {
    "AIC": RecordMigration("priors.AIC", added={"uses_residual_df": False}),
    "BIC": RecordMigration("priors.BIC", added={"uses_residual_df": False}),
    "Bernoulli": RecordMigration("model_priors.Bernoulli", {"_names": "names"}),
    "_ChosenG": RecordMigration("priors.EstimatedG", {"scoring": "with_gradient"}),
    "_FullBased": RecordMigration("priors.FullModelReference", {"unexplained": "relative_rss"}),
    "Lists": RecordMigration("arrays.RaggedArray", {"items": "values", "ends": "end_offsets"}),
    "Terms": RecordMigration("data.Terms", added={"input_names": None}),
    "Design": RecordMigration(
        "data.Design",
        {
            "rows": "row_count",
            "offset": "mean_shift",
            "products": "response_cross_products",
            "keeps_gram": "stores_gram",
            "is_borrowed": "is_view",
        },
    ),
    "Units": RecordMigration(
        "data.Standardization",
        {"spreads": "centered_norms", "effects": "fixed_effects"},
        {"term_basis": None},
    ),
    "FixedEffects": RecordMigration("data.FixedEffects", {"swapped": "is_swapped"}),
    "Space": RecordMigration(
        "model.ModelSpace",
        {
            "structure": "constraints",
            "by_size": "log_prior_by_size",
            "max_columns": "max_column_count",
            "diluted": "is_diluted",
        },
        added={"order_prior": None},
    ),
    "Structure": RecordMigration(
        "model.ModelConstraints",
        {"rules": "heredity_constraints", "smallest": "minimal_model"},
        added={"orders": None},
    ),
    "Models": RecordMigration("results.TopModels"),
    "Ensemble": RecordMigration(
        "results.WeightedModelSample", {"doubts": "weight_se", "groups": "replicate_groups"}
    ),
    "Trace": RecordMigration("results.Trace", {"scores": "log_posteriors"}),
    "Sampling": RecordMigration("results.Sampling"),
    "Basis": RecordMigration(
        "posterior.FitState",
        {
            "stored": "stored_columns",
            "units": "standardization",
            "candidates": "candidate_count",
            "space": "model_space",
            "models": "top_models",
            "log_total": "log_normalizing_constant",
            "drawn": "model_sample",
        },
        {"covariance": None, "seed": None},
    ),
    "Posterior": RecordMigration("posterior.Posterior", {"_basis": "state"}),
}
