"""Encodes typed columns as a numeric matrix, for the fit and for new rows alike."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from formulaic import ModelSpec, SimpleFormula
lazy from formulaic.materializers import PandasMaterializer
lazy from formulaic.parser import types as formulaic_types
lazy from formulaic.utils.cast import as_columns

from bmakit._arrays import FloatArray, Labels, RaggedArray
from bmakit._data import frames
from bmakit._data.expressions import (
    analyze_expression,
    evaluate_expression,
    read_variable,
    translate_formula_errors,
)
from bmakit._data.finite_values import require_finite
from bmakit._data.formula import Factor, Formula, Term, get_variables, is_column
from bmakit._data.levels import Levels, encode_levels, find_levels
from bmakit._data.terms import Terms
from bmakit._errors import InputError

MAX_GENERATED_VALUE_COUNT = 1 << 30
MAX_GENERATED_COLUMN_COUNT = 200_000
MAX_CROSSED_FACTOR_COUNT = 7

type Encoding = ColumnEncoding | FormulaEncoding


def _require_size_within_limits(row_count: int, column_counts: Mapping[Hashable, int]) -> None:
    total = sum(column_counts.values())
    if total > MAX_GENERATED_COLUMN_COUNT or row_count * total > MAX_GENERATED_VALUE_COUNT:
        largest = max(column_counts, key=column_counts.__getitem__)
        raise InputError(
            f"Factors and transforms expand to {total:,} columns of {row_count:,} rows, "
            f"{column_counts[largest]:,} of them for {str(largest)!r}. The limits are "
            f"{MAX_GENERATED_COLUMN_COUNT:,} columns and {MAX_GENERATED_VALUE_COUNT:,} values. "
            "Pass a factor with many levels in fixed_effects."
        )


def _build_terms(
    columns_by_term: Mapping[Hashable, list[Hashable]], parents: dict[int, list[int]] | None = None
) -> Terms:
    columns = frames.make_labels(chain.from_iterable(columns_by_term.values()))
    frames.require_unique_names(columns)
    lengths = list(map(len, columns_by_term.values()))
    members = RaggedArray.from_lengths(np.arange(len(columns)), lengths)
    return Terms(columns, frames.make_labels(columns_by_term), members, parents)


@dataclass(frozen=True, eq=False)
class ColumnEncoding:
    """Numbers are unchanged, and a factor becomes a dummy for each level but the first."""

    input_columns: Labels  # the columns of X, in the order that an array of new rows must have
    selected_columns: Labels
    levels: dict[Hashable, Levels]

    @property
    def variables(self) -> Labels:
        return self.selected_columns

    @cached_property
    def terms(self) -> Terms:
        if not self.levels:
            return Terms.from_columns(self.selected_columns)
        return _build_terms(
            {
                name: [f"{name}[T.{level}]" for level in self.levels[name][1:]]
                if name in self.levels
                else [name]
                for name in self.selected_columns
            }
        )

    def encode(self, frame: pd.DataFrame) -> NDArray[Any]:
        frame = frames.select_columns(frame, self.selected_columns)
        if not self.levels:
            return frames.convert_to_numbers(frame)
        _require_size_within_limits(
            len(frame), {name: len(levels) - 1 for name, levels in self.levels.items()}
        )
        is_factor = self.selected_columns.isin(list(self.levels))
        first_columns = self.terms.members.end_offsets - self.terms.members.lengths
        values = np.zeros((len(frame), len(self.terms.columns)), order="F")
        _copy_numbers(frame.iloc[:, ~is_factor], values, first_columns[~is_factor])
        for index in np.flatnonzero(is_factor).tolist():
            codes = encode_levels(frame.iloc[:, index], self.levels[self.selected_columns[index]])
            rows = np.flatnonzero(codes)
            values[rows, first_columns[index] + codes[rows] - 1] = 1
        return values


def _copy_numbers(frame: pd.DataFrame, destination: FloatArray, columns: NDArray[Any]) -> None:
    for block in frames.make_column_blocks(*frame.shape):
        destination[:, columns[block]] = frames.convert_to_numbers(frame.iloc[:, block])


@dataclass(frozen=True, eq=False)
class FormulaEncoding:
    formula: Formula
    levels: dict[Hashable, Levels]  # by expression
    transform_state: dict[str, Any]  # of transforms such as center and bs

    @classmethod
    def fit(
        cls, formula: Formula, frame: pd.DataFrame, column_levels: Mapping[Hashable, Levels]
    ) -> tuple[FormulaEncoding, Terms, FloatArray]:
        """Learn the levels and the state of the transforms, and encode `frame`."""
        encoding = cls(formula, {}, {})
        levels_by_text = {str(name): levels for name, levels in column_levels.items()}
        for text, method in dict.fromkeys(chain.from_iterable(formula.terms)):
            name = analyze_expression(text).factor_column if method == "python" else text
            if name in levels_by_text:
                encoding.levels[text] = levels_by_text[name]
        columns_by_term, values = encoding._materialize(frame, is_fitting=True)
        names = {
            ":".join(text for text, _ in term): columns for term, columns in columns_by_term.items()
        }
        return encoding, _build_terms(names, _find_parents(list(columns_by_term))), values  # type: ignore[arg-type]

    @property
    def variables(self) -> Labels:
        return frames.make_labels(get_variables(self.formula.terms))

    def encode(self, frame: pd.DataFrame) -> FloatArray:
        encoding = FormulaEncoding(self.formula, dict(self.levels), deepcopy(self.transform_state))
        return encoding._materialize(frame, is_fitting=False)[1]

    def _materialize(
        self, frame: pd.DataFrame, is_fitting: bool
    ) -> tuple[dict[Term, list[Hashable]], FloatArray]:
        """Return the names of each term's columns, and their values."""
        terms = self.formula.terms
        # A numeric column that is in no interaction bypasses formulaic, which is slow per term.
        use_counts = Counter(chain.from_iterable(terms))
        copied = {
            term: [term[0][0]]
            for term in terms
            if is_column(term) and use_counts[term[0]] == 1 and term[0][0] not in self.levels
        }
        generated = [term for term in terms if term not in copied]
        context, widths = {}, {}
        for factor in dict.fromkeys(chain.from_iterable(generated)):
            if factor[1] != "literal":
                context[factor[0]], widths[factor] = self._evaluate(factor, frame, is_fitting)
        for term in generated:
            # formulaic's rank reduction takes exponential time in this count.
            if sum(text in self.levels for text, _ in term) > MAX_CROSSED_FACTOR_COUNT:
                raise InputError(
                    f"An interaction can cross at most {MAX_CROSSED_FACTOR_COUNT} factors, unlike "
                    f"{':'.join(text for text, _ in term)!r}."
                )
        _require_size_within_limits(
            len(frame),
            {
                ":".join(text for text, _ in term): math.prod(widths.get(item, 1) for item in term)
                for term in generated
            },
        )
        matrix = self._expand_terms(generated, context, len(frame))
        by_term: dict[Term, Any] = copied | {
            term: structure.columns
            for term, structure in zip(generated, matrix.model_spec.structure, strict=True)
        }
        by_term = {term: by_term[term] for term in terms[1:]}
        lengths = list(map(len, by_term.values()))
        is_copied = np.repeat(np.array([term in copied for term in by_term], bool), lengths)
        values = np.empty((len(frame), len(is_copied)), order="F")
        copied_frame = frames.select_columns(frame, [term[0][0] for term in copied])
        _copy_numbers(copied_frame, values, np.flatnonzero(is_copied))
        frames.require_unique_names(pd.Index(matrix.model_spec.column_names))
        for index, (_, column) in zip(
            np.flatnonzero(~is_copied), list(matrix.items())[1:], strict=True
        ):
            values[:, index] = column.to_numpy()
        return by_term, values

    def _evaluate(self, factor: Factor, frame: pd.DataFrame, is_fitting: bool) -> tuple[Any, int]:
        """Return the factor's values for formulaic, and its number of columns."""
        text, method = factor
        levels = self.levels.get(text)
        if method == "lookup":
            column = frames.select_columns(frame, [text]).iloc[:, 0]
            if levels is None:
                return frames.convert_to_vector(column, text), 1
            return read_variable(column, levels), len(levels)
        value = evaluate_expression(text, frame, levels, self.transform_state)
        metadata = getattr(value, "__formulaic_metadata__", None)
        has_encoder = metadata is not None and metadata.encoder is not None
        columns = value if has_encoder else as_columns(value)
        with translate_formula_errors(f"The expression {text!r}"):
            columns = getattr(columns, "__wrapped__", columns)
            table = pd.DataFrame(columns if isinstance(columns, dict) else {text: columns})
        if not (has_encoder or frames.find_nonnumeric_columns(table)):
            remedy = "Change the expression, or remove those rows."
            require_finite(table.to_numpy(float).sum(axis=1, keepdims=True), [text], remedy)
            return value, table.shape[1]
        if levels is None and not is_fitting:
            raise InputError(f"{text!r} was numeric in the fit, but is not numeric in new rows.")
        levels = self.levels.setdefault(text, find_levels(table[text]))
        categorical = read_variable(table[text], levels)
        return value if has_encoder else categorical, len(levels)

    def _expand_terms(self, terms: list[Term], context: dict[str, Any], row_count: int) -> Any:
        """Apply formulaic's contrasts and products to the evaluated factors in `context`."""
        factor_type = formulaic_types.Factor
        formula = SimpleFormula(
            formulaic_types.Term(
                factor_type(text, eval_method="lookup" if text in context else "literal")
                for text, _ in term
            )
            for term in terms
        )
        encoder_state: Any = {
            text: (factor_type.Kind.CATEGORICAL, {"categories": list(levels)})
            for text, levels in self.levels.items()
        }
        spec = ModelSpec(formula, na_action="ignore", output="pandas", encoder_state=encoder_state)
        with translate_formula_errors():
            materializer = PandasMaterializer(pd.DataFrame(index=range(row_count)), context)
            matrix: Any = materializer.get_model_matrix(spec)
        return matrix


def _find_parents(terms: list[Term]) -> dict[int, list[int]]:
    """An interaction's parents are the maximal terms that it contains."""
    indices = {frozenset(term): index for index, term in enumerate(terms)}

    @cache
    def find_maximal_subsets(key: frozenset[Factor]) -> set[frozenset[Factor]]:
        subsets = set[frozenset[Factor]]()
        for subset in (key - {factor} for factor in key if len(key) > 1):
            subsets |= {subset} if subset in indices else find_maximal_subsets(subset)
        return {subset for subset in subsets if not any(subset < other for other in subsets)}

    return {
        index: sorted(indices[subset] for subset in subsets)
        for key, index in indices.items()
        if len(key) > 1 and (subsets := find_maximal_subsets(key))
    }
