"""Terms: the sets of columns that enter and leave a model together."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral

import numpy as np
import pandas as pd

from bmakit._arrays import IndexArray, Labels, RaggedArray, as_list, invert_indices
from bmakit._data.frames import find_name_indices, make_labels, require_unique_names
from bmakit._errors import InputError, format_list


@dataclass(frozen=True, eq=False)
class Terms:
    columns: Labels
    names: Labels
    members: RaggedArray
    parents: dict[int, list[int]] | None = None  # known only from a formula
    grouped: dict[Hashable, int] = field(default_factory=dict)  # each grouped term's group
    input_names: Labels | None = None  # `names` and the constant terms, if any were left out

    @classmethod
    def from_columns(cls, columns: Labels) -> Terms:
        return cls(columns, columns, RaggedArray.from_singletons(len(columns)))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def term_of_column(self) -> IndexArray:
        terms = np.empty(len(self.columns), int)
        terms[self.members.values] = self.members.row_indices
        return terms

    def find_indices(self, requested: object, argument: str) -> IndexArray:
        """Find terms by name or, where the names are strings, by position in the input."""
        names = self._resolve_names(requested, argument)
        if omitted := [name for name in names if self._is_omitted(name)]:
            raise InputError(
                f"{argument} names {format_list(omitted)}, which is constant or redundant in the "
                "data. Remove it: every model has an intercept."
            )
        return find_name_indices(names, self.names, f"among the terms, as {argument} requires")

    def _is_omitted(self, name: Hashable) -> bool:
        return self.input_names is not None and name in self.input_names and name not in self.names

    def _resolve_names(self, requested: object, argument: str) -> list[Hashable]:
        names, spellings = as_list(requested), None
        input_names = self.names if self.input_names is None else self.input_names
        has_positions = names and input_names.inferred_type == "string" and not self.grouped
        for index, name in enumerate(names):
            if not isinstance(name, Hashable):
                raise InputError(f"{argument} must list names of terms, not {name!r}.")
            if name in self.grouped:
                names[index] = self.names[self.grouped[name]]
            elif has_positions and isinstance(name, Integral) and not isinstance(name, bool):
                if 0 <= int(name) < len(input_names):
                    names[index] = input_names[int(name)]
            elif self.parents is not None and name not in input_names:
                spellings = spellings or {_normalize_spelling(term): term for term in input_names}
                names[index] = spellings.get(_normalize_spelling(name), name)
        return names

    def get_columns(self, terms: IndexArray) -> list[int]:
        columns: list[int] = np.sort(self.members.take(terms).values).tolist()
        return columns

    def find_ancestors(self) -> dict[int, frozenset[int]]:
        """Return the terms that each interaction contains."""
        parents = self.parents or {}

        @cache
        def collect_ancestors(term: int) -> frozenset[int]:
            direct = parents.get(term, [])
            return frozenset(direct).union(*map(collect_ancestors, direct))

        return {term: collect_ancestors(term) for term in parents}

    def convert_to_terms(self, models: RaggedArray) -> RaggedArray:
        """Convert lists of columns to lists of terms."""
        return models.relabel(invert_indices(self.members.first_values, len(self.columns)))

    def select_columns(self, columns: IndexArray) -> Terms:
        """Omit the other columns, and any term that becomes empty."""
        members = self.members.relabel(invert_indices(columns, len(self.columns)))
        selected = np.flatnonzero(members.lengths)
        new_indices, old_parents = invert_indices(selected, len(self)).tolist(), self.parents or {}

        def find_parents(term: int) -> set[int]:
            """The parents of an omitted parent replace it."""
            return set().union(
                *(
                    {new_indices[parent]} if new_indices[parent] >= 0 else find_parents(parent)
                    for parent in old_parents.get(term, [])
                )
            )

        parents = {
            new_indices[term]: sorted(indices)
            for term in old_parents
            if new_indices[term] >= 0 and (indices := find_parents(term))
        }
        is_first_omission = self.input_names is None and len(selected) < len(self)
        return Terms(
            self.columns[columns],
            self.names[selected],
            members.take(selected),
            None if self.parents is None else parents,
            input_names=self.names if is_first_omission else self.input_names,
        )

    def _read_groups(self, groups: object) -> list[tuple[Hashable, IndexArray]]:
        is_mapping = isinstance(groups, Mapping)
        if not is_mapping and not all(
            isinstance(group, list | tuple | set | np.ndarray | pd.Index)
            for group in as_list(groups)
        ):
            raise InputError(
                "groups must map each group's name to its terms, or be a list of lists of terms."
            )
        named_groups = []
        for key, group in (
            groups.items() if isinstance(groups, Mapping) else enumerate(as_list(groups))
        ):
            names = self._resolve_names(group, "groups")
            if not names:
                raise InputError(f"Group {key!r} is empty.")
            if names := [name for name in names if not self._is_omitted(name)]:
                terms = np.sort(self.find_indices(names, "groups"))
                name = key if is_mapping else "+".join(map(str, self.names[terms]))
                named_groups.append((name, terms))
        return named_groups

    def regroup(self, groups: object) -> Terms:
        """Merge the terms of each group, at the index of its first term."""
        first_terms, names = np.arange(len(self)), self.names.tolist()
        group_counts = np.zeros(len(self), int)
        for name, terms in self._read_groups(groups):
            first_terms[terms], names[terms[0]] = terms[0], name
            np.add.at(group_counts, terms, 1)
        if (group_counts > 1).any():
            duplicates = format_list(self.names[group_counts > 1])
            raise InputError(f"A term can be in one group only, but {duplicates} repeats.")
        selected, new_indices = np.unique(first_terms, return_inverse=True)
        new_names = make_labels(names[term] for term in selected)
        require_unique_names(new_names)
        term_of_column = new_indices[self.term_of_column]
        parents: dict[int, list[int]] = {}
        for old_child, old_parents in (self.parents or {}).items():
            child = int(new_indices[old_child])
            if indices := {*parents.get(child, []), *new_indices[old_parents].tolist()} - {child}:
                parents[child] = sorted(indices)
        input_names = None
        if self.input_names is not None:
            renamed = dict(zip(self.names, new_names[new_indices], strict=True))
            input_names = make_labels(renamed.get(name, name) for name in self.input_names).unique()
        return Terms(
            self.columns,
            new_names,
            RaggedArray.from_lengths(
                np.argsort(term_of_column, kind="stable"), np.bincount(term_of_column)
            ),
            None if self.parents is None else parents,
            {
                self.names[term]: int(new_indices[term])
                for term in np.flatnonzero(group_counts).tolist()
                if self.names[term] not in new_names
            },
            input_names,
        )


def _normalize_spelling(name: Hashable) -> tuple[str, ...]:
    """Ignore spaces, the style of quotes, and the order of an interaction's factors."""
    return tuple(sorted("".join(str(name).replace('"', "'").split()).split(":")))
