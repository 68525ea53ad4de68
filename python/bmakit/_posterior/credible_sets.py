"""Disjoint sets of correlated terms, of which at least one is probably in the model."""

import numpy as np
import pandas as pd

from bmakit._arrays import FloatArray
from bmakit._errors import require_number
from bmakit._posterior.joint_inclusion import build_indicator_matrix
from bmakit._posterior.parameter_posterior import ParameterPosterior

_MIN_LEAD_PIP = 0.005


def find_credible_sets(
    parameters: ParameterPosterior,
    pip: FloatArray,
    pip_se: FloatArray,
    level: float,
    min_correlation: float,
) -> pd.DataFrame:
    """Grow each set from the most probable unassigned term, by the largest gain in coverage."""
    require_number("level", level, 0, 1)
    require_number("min_correlation", min_correlation, -1e-300, 1)
    sample, terms = parameters.model_sample, parameters.state.terms
    models_by_term = build_indicator_matrix(sample, terms).T.tocsr()
    sampled = np.flatnonzero(np.diff(models_by_term.indptr))
    sampled = sampled[np.argsort(-pip[sampled], kind="stable")]
    models_by_term = models_by_term[sampled]
    design = parameters.build_restricted_design()
    positions = np.searchsorted(
        parameters.restricted.used_columns, terms.members.first_values[sampled]
    )
    is_single = terms.members.lengths[sampled] == 1
    is_unassigned = ~np.isin(sampled, parameters.state.model_space.constraints.forced)
    sets = []
    for lead in np.flatnonzero(pip[sampled] >= _MIN_LEAD_PIP).tolist():
        members, added, purity = [], lead, 1.0
        is_covered = np.zeros(len(sample.weights), bool)
        # Each candidate's smallest absolute correlation with the members.
        correlations = np.where(is_unassigned & is_single & is_single[lead], 1.0, -1.0)
        while is_unassigned[lead]:
            members.append(added)
            start, end = models_by_term.indptr[added : added + 2]
            is_covered[models_by_term.indices[start:end]] = True
            coverage, se = pip[sampled[lead]], pip_se[sampled[lead]]
            if len(members) > 1:
                coverage, se = sample.estimate_mean(is_covered.astype(float))
            if coverage >= level:
                is_unassigned[members] = False
                sets.append((tuple(terms.names[sampled[members]]), coverage, se, purity))
                break
            candidates = np.flatnonzero(correlations >= min_correlation)
            correlations[candidates] = np.minimum(
                correlations[candidates],
                np.abs(design.compute_correlations(positions[added], positions[candidates])),
            )
            gains = models_by_term @ (sample.weights * ~is_covered)
            gains[correlations < min_correlation] = 0
            if coverage + gains.sum() < level:
                break
            added = int(gains.argmax())
            purity = min(purity, correlations[added])
    return pd.DataFrame(sets, columns=["terms", "probability", "se", "min_correlation"])
