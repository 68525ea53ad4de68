"""Forced terms, groups, heredity and the size limit, which determine the allowed models."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np

from bmakit._arrays import IndexArray, Labels, RaggedArray, invert_indices
from bmakit._data.terms import Terms
from bmakit._errors import InputError, require_choice, require_count


def _compute_orders(parents: dict[int, list[int]], min_orders: IndexArray) -> IndexArray:
    """Return the lowest orders of interaction at which each term is above all its parents."""
    orders = min_orders.copy()
    try:
        for term in TopologicalSorter(parents).static_order():
            orders[term] = max([orders[term], *(orders[parents.get(term, [])] + 1)])
    except CycleError as error:
        raise InputError(
            "These groups would each need the other under heredity. Merge them, or pass "
            "heredity='none'."
        ) from error
    return orders


@dataclass(frozen=True, eq=False)
class ModelConstraints:
    """Indices are of terms. A heredity constraint lists a term, then those it requires one of."""

    terms: Terms
    forced: IndexArray
    free: IndexArray
    heredity_constraints: RaggedArray
    minimal_model: IndexArray  # an allowed model
    max_size: int | None
    orders: IndexArray | None = None  # of interaction, by term; None if all terms count as order 1

    @classmethod
    def from_arguments(
        cls,
        terms: Terms,
        always: object = None,
        groups: object = None,
        heredity: str | None = None,
        max_size: int | None = None,
    ) -> ModelConstraints:
        if heredity is not None:
            require_choice("heredity", heredity, "strong", "weak", "none")
            if heredity != "none" and terms.parents is None:
                raise InputError(
                    "heredity needs a formula with interactions: the names of columns are never parsed."
                )
        orders = _compute_orders(terms.parents, np.ones(len(terms), int)) if terms.parents else None
        if groups is not None:
            ungrouped, terms = terms, terms.regroup(groups)
            if orders is not None:
                column_orders = orders[ungrouped.term_of_column][terms.members.values]
                starts = terms.members.end_offsets - terms.members.lengths
                orders = np.minimum.reduceat(column_orders, starts)
                if heredity != "none":
                    orders = _compute_orders(terms.parents or {}, orders)
        is_forced = np.zeros(len(terms), bool)
        is_forced[terms.find_indices(always, "always")] = True

        heredity_constraints = []
        for child, parents in ({} if heredity == "none" else terms.parents or {}).items():
            requirements = [parents] if heredity == "weak" else [[parent] for parent in parents]
            heredity_constraints += [
                [child, *alternatives]
                for alternatives in requirements
                if not is_forced[alternatives].any()
            ]
        is_in_minimal_model = is_forced.copy()
        while violated := [
            alternatives
            for child, *alternatives in heredity_constraints
            if is_in_minimal_model[child] and not is_in_minimal_model[alternatives].any()
        ]:
            is_in_minimal_model[violated[0][0]] = True
        if max_size is not None:
            max_size = require_count("max_size", max_size, 0)
            if max_size < is_in_minimal_model.sum():
                raise InputError(
                    f"max_size is {max_size}, but it counts forced terms, and every model has "
                    f"{is_in_minimal_model.sum()}."
                )
        return cls(
            terms,
            np.flatnonzero(is_forced),
            np.flatnonzero(~is_forced),
            RaggedArray.from_lists(heredity_constraints),
            np.flatnonzero(is_in_minimal_model),
            max_size,
            orders,
        )

    @classmethod
    def from_columns(cls, names: Labels) -> ModelConstraints:
        return cls.from_arguments(Terms.from_columns(names))

    @property
    def free_members(self) -> RaggedArray:
        return self.terms.members.take(self.free) if len(self.forced) else self.terms.members

    @property
    def free_orders(self) -> IndexArray:
        return np.ones(len(self.free), int) if self.orders is None else self.orders[self.free]

    def sort_topologically(self) -> IndexArray:
        """Return the indices into `free`, with parents before their children."""
        graph: TopologicalSorter[int] = TopologicalSorter()
        for index in range(len(self.heredity_constraints)):
            graph.add(*self.heredity_constraints[index])
        constrained = np.array(list(graph.static_order()), int)
        constrained = np.searchsorted(self.free, constrained[~np.isin(constrained, self.forced)])
        return np.concatenate([np.setdiff1d(np.arange(len(self.free)), constrained), constrained])

    def select_columns(self, columns: IndexArray) -> tuple[ModelConstraints, IndexArray]:
        """Drop the other columns and any emptied terms. Also return each term's new index, or -1."""
        terms = self.terms
        members = terms.members.relabel(invert_indices(columns, len(terms.columns)))
        selected = np.flatnonzero(members.lengths)
        new_indices = invert_indices(selected, len(terms))
        heredity_constraints = self.heredity_constraints.take(
            np.flatnonzero(new_indices[self.heredity_constraints.first_values] >= 0)
        ).relabel(new_indices)
        forced, free, minimal_model = (
            new_indices[indices][new_indices[indices] >= 0]
            for indices in (self.forced, self.free, self.minimal_model)
        )
        constraints = ModelConstraints(
            Terms(terms.columns[columns], terms.names[selected], members.take(selected)),
            forced,
            free,
            heredity_constraints.take(np.flatnonzero(heredity_constraints.lengths > 1)),
            minimal_model,
            self.max_size,
            None if self.orders is None else self.orders[selected],
        )
        return constraints, new_indices
