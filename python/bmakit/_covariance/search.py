"""Runs any search at each node of a quadrature rule for the covariance's parameter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bmakit._arrays import FloatArray
from bmakit._covariance.error_model import Whitener
from bmakit._covariance.evidence import MixtureEvaluator, ModelMixture, hash_models
from bmakit._covariance.lattice import Lattice, Mode, find_mode
from bmakit._covariance.pilot import PilotSearch
from bmakit._covariance.pooling import NodePool
from bmakit._covariance.quadrature import Quadrature, QuadratureRule
from bmakit._covariance.state import CovarianceState
from bmakit._errors import InputError
from bmakit._model.space import ModelSpace
from bmakit.search import BAS, SSVS, Adaptive, Enumerate, Search
from bmakit.search._context import SearchContext
from bmakit.search._mc3 import FixedLengthSearch
from bmakit.search._results import SearchInterrupted, SearchResult

# Of the quadrature, for the relative errors of the models' probabilities.
EXACT_TOLERANCE = 4e-5
_SAMPLED_TOLERANCE = 3e-3
# The search's own models, which did not determine the rule, may have this multiple of the error.
_VALIDATION_FACTOR = 5
_MAX_ROUND_COUNT = 4
_VALIDATED_MODEL_COUNT = 128
# With fewer free terms, another node costs less than the search for a smaller rule.
_MIN_COSTLY_TERM_COUNT = 16


@dataclass(frozen=True)
class IntegratedResult(SearchResult):
    covariance: CovarianceState | None = None


def validate_search(label: str, search: Search, model_space: ModelSpace) -> None:
    if isinstance(search, SSVS):
        raise InputError(
            f"search={search!r} does not support covariance={label}: with a spike, the models "
            "have no evidence by which to weigh its parameter. Use GVS or KuoMallick."
        )
    if model_space.is_diluted:
        raise InputError(
            f"model_prior=Dilution does not support covariance={label}: the correlations of the "
            "whitened columns would make the model prior depend on its parameter."
        )


def _scale_effort(search: Search, probability: float) -> Search:
    """With effort in proportion to the nodes' probabilities, the total is that of one search."""
    match search:
        case Adaptive():
            target_se = min(0.85 * search.target_se / math.sqrt(probability), 0.5)
            return replace(search, target_se=target_se)
        case FixedLengthSearch():
            draws = max(math.ceil(search.draws * max(probability, 0.05)), 10)
            return replace(search, draws=draws)  # type: ignore[type-var]
    return search


def _tilt_lattice(
    quadrature: Quadrature, rule: QuadratureRule, probabilities: FloatArray
) -> Lattice:
    """Correct the lattice, which has only some models, toward the nodes' actual probabilities."""
    lattice, structure = quadrature.lattice, quadrature.evaluator.structure
    parameters = structure.compute_parameters(np.vstack([lattice.positions, rule.positions]))
    point_count = len(lattice.probabilities)
    parameters -= lattice.probabilities @ parameters[:point_count]
    parameters /= np.sqrt(lattice.probabilities @ parameters[:point_count] ** 2)
    bounded = np.clip(parameters, -5, 5)
    powers = np.hstack([bounded[:, :1] ** 0, bounded, bounded**2])[:, : len(probabilities)]
    roots = np.sqrt(probabilities)
    log_ratios = np.log(
        (probabilities + 1e-300) / (quadrature.predict_probabilities(rule) + 1e-300)
    )
    slopes = np.linalg.lstsq(roots[:, None] * powers[point_count:], roots * log_ratios, 1e-2)[0]
    tilted = lattice.probabilities * np.exp(powers[:point_count] @ slopes)
    return replace(lattice, probabilities=tilted / tilted.sum())


class IntegratedSearch(Search):
    """A pilot chooses the rule, and the search's own models then validate it.

    Later runs, as for global empirical Bayes, start from the last rule.
    """

    def __init__(self, search: Search, whitener: Whitener) -> None:
        self._search, self._whitener = search, whitener
        self._plan: tuple[Quadrature, list[Mode], QuadratureRule] | None = None

    def create_pilot(self, term_count: int) -> Search:
        return IntegratedSearch(self._search.create_pilot(term_count), self._whitener)

    def _choose_tolerance(self, model_space: ModelSpace) -> float:
        search = self._search
        is_exhaustive = isinstance(search, BAS) and model_space.free_term_count <= math.log2(
            search.models
        )
        return (
            EXACT_TOLERANCE
            if isinstance(search, Enumerate) or is_exhaustive
            else _SAMPLED_TOLERANCE
        )

    def run(self, context: SearchContext) -> IntegratedResult:
        spec, pool, whitener = context.spec, context.worker_pool, self._whitener
        create_evaluator = partial(
            MixtureEvaluator, whitener, spec, cancellation_token=pool.cancellation_token
        )
        tolerance = self._choose_tolerance(spec.model_space)
        is_costly = (
            spec.model_space.free_term_count >= _MIN_COSTLY_TERM_COUNT
            or tolerance > EXACT_TOLERANCE
        )

        def integrate(
            mixture: ModelMixture, modes: Sequence[Mode], steps: FloatArray
        ) -> Quadrature:
            seeds = [mode.position for mode in modes]
            return Quadrature(create_evaluator(mixture), seeds, steps, tolerance)

        def plan() -> tuple[Quadrature, list[Mode], QuadratureRule]:
            # A rule that fails its validation repeats the search, so a long one gets a larger pilot.
            draw_count = 256 if is_costly and tolerance == EXACT_TOLERANCE else 32
            pilot = PilotSearch(whitener, spec, pool.cancellation_token, draw_count).run()
            quadrature = integrate(pilot.mixture, pilot.modes, pilot.modes[0].steps)
            return quadrature, pilot.modes, quadrature.compress(is_costly)

        planned, modes, rule = self._plan or pool.call(plan, "Integrating")
        for round_index in range(_MAX_ROUND_COUNT):
            store = context.checkpoint_store
            rule = QuadratureRule(
                **store.get_or_compute(f"rule {round_index}", partial(vars, rule))
            )
            node_pool = self._search_nodes(context, rule, round_index)
            result = node_pool.build_result(getattr(self._search, "target_se", 0.05))
            known = planned.evaluator.mixture.shift(-planned.log_total)
            mixture = node_pool.representatives or _represent_enumeration(
                result, node_pool.log_total, planned
            )
            best = ModelMixture(result.top_models.truncate(1).columns, np.zeros(1))
            mode = find_mode(
                create_evaluator(best).compute_log_density, modes[0].position, modes[0].steps
            )
            modes = [*modes, mode]
            validation = pool.call(partial(integrate, mixture, modes, planned.lattice.steps), None)
            error = validation.compute_error(rule)
            if error < _VALIDATION_FACTOR * tolerance or round_index == _MAX_ROUND_COUNT - 1:
                break
            both = ModelMixture.concatenate([known, mixture.shift(-validation.log_total)])
            planned = pool.call(
                partial(integrate, both, modes, validation.lattice.steps), "Integrating"
            )
            rule = planned.compress(minimizes_nodes=False)
        self._plan = planned, modes, rule
        if error >= _VALIDATION_FACTOR * tolerance:
            note = (
                f"The integral over the covariance's parameter has a relative error of {error:.1g}."
            )
            result = replace(result, notes=(*result.notes, note), warning=result.warning or note)
        state = CovarianceState(
            whitener.error_model,
            node_pool.build_nodes(spec.design.column_count),
            _tilt_lattice(validation, rule, node_pool.probabilities),
            mixture,
            node_pool.log_reference,
        )
        return IntegratedResult(**vars(result), covariance=state)

    def _search_nodes(
        self, context: SearchContext, rule: QuadratureRule, round_index: int
    ) -> NodePool:
        spec, whitener = context.spec, self._whitener
        results, log_null_evidence, scales = [], [], []
        for index, (position, probability) in enumerate(
            zip(rule.positions, rule.probabilities, strict=True)
        ):
            data = whitener.whiten(position)
            assert data is not None
            node_context = replace(
                context,
                spec=whitener.build_problem(spec, data),
                seed=int(np.random.default_rng([context.seed, round_index, index]).integers(2**63)),
                checkpoint_store=context.checkpoint_store.create_scope(
                    f"node {round_index} {index}"
                ),
            )
            try:
                results.append(_scale_effort(self._search, float(probability)).run(node_context))
            except SearchInterrupted:
                raise SearchInterrupted(None) from None  # one node is no estimate of the whole
            log_null_evidence.append(whitener.compute_log_null_evidence(spec.prior, data))
            scales.append(data.response_scale)
        token = context.worker_pool.cancellation_token
        return NodePool(
            rule,
            results,
            np.array(log_null_evidence),
            np.array(scales),
            spec.model_space.terms.members.first_values,
            partial(MixtureEvaluator, whitener, spec, cancellation_token=token),
        )


def _represent_enumeration(
    result: SearchResult, log_total: float, planned: Quadrature
) -> ModelMixture:
    """The top models have their own masses, and the pilot's other models share the remainder."""
    top, pilot = result.top_models.truncate(_VALIDATED_MODEL_COUNT), planned.evaluator.mixture
    mixture = ModelMixture(top.columns, top.log_prior - log_total)
    others = np.flatnonzero(~np.isin(hash_models(pilot.models), hash_models(top.columns)))
    remainder = 1 - top.probability.sum()
    if remainder < 1e-9 or not len(others):
        return mixture
    log_factor = math.log(remainder) - np.logaddexp.reduce(planned.log_masses[others])
    return ModelMixture.concatenate([mixture, pilot.take(others).shift(log_factor)])
