"""The traces of a sampled fit, for tables, plots and ArviZ."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import arviz

from bmakit._arrays import IndexArray, invert_indices
from bmakit._errors import InputError
from bmakit._posterior.fit_state import FitState
from bmakit.search._model_sample import Trace


def require_traces(state: FitState) -> tuple[Trace, ...]:
    if not state.traces:
        raise InputError("This fit ran no chains. Pass search=MC3() or Adaptive() to get traces.")
    return state.traces


def build_trace_table(state: FitState) -> pd.DataFrame:
    tables = [
        pd.DataFrame(
            {
                "chain": chain_index,
                "draw": trace.interval * np.arange(1, len(trace.models) + 1),
                "size": state.terms.convert_to_terms(trace.models).lengths,
                "log_posterior": trace.log_posteriors,
            }
        )
        for chain_index, trace in enumerate(require_traces(state))
    ]
    return pd.concat(tables, ignore_index=True)


def build_inclusion_traces(state: FitState, terms: IndexArray) -> NDArray[np.int8]:
    """Return indicators with shape (chains, draws, terms)."""
    traces, positions = require_traces(state), invert_indices(terms, len(state.terms))
    indicators = np.zeros((len(traces), len(traces[0].models), len(terms)), np.int8)
    for chain_index, trace in enumerate(traces):
        models = state.terms.convert_to_terms(trace.models).relabel(positions)
        indicators[chain_index, models.row_indices, models.values] = 1
    return indicators


def convert_to_arviz(state: FitState, terms: IndexArray) -> Any:
    indicators, table = build_inclusion_traces(state, terms), build_trace_table(state)
    size, log_posterior = (
        table[name].to_numpy().reshape(indicators.shape[:2]) for name in ("size", "log_posterior")
    )
    try:
        return arviz.from_dict(
            {
                "posterior": {"included": indicators, "size": size},
                "sample_stats": {"lp": log_posterior},
            },
            coords={"term": list(map(str, state.terms.names[terms]))},
            dims={"included": ["term"]},
        )
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ: install bmakit with the extra 'arviz'.") from error
