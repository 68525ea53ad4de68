"""Parses a formula and expands its operators into terms, in linear time and within size limits."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

lazy from formulaic.parser import DefaultFormulaParser
lazy from formulaic.parser.types import ASTNode

from bmakit._data.expressions import analyze_expression, translate_formula_errors
from bmakit._errors import InputError

MAX_FORMULA_LENGTH = 1_000_000
MAX_INTERACTION_COUNT = 100_000
MAX_INTERACTION_ORDER = 10
_MAX_PRODUCT_COUNT = 10 * MAX_INTERACTION_COUNT

# An expression, and formulaic's method of evaluating it: "lookup", "python" or "literal".
type Factor = tuple[str, str]
type Term = tuple[Factor, ...]
# An ordered set, in which a:b equals b:a.
type _TermSet = dict[frozenset[Factor], Term]

INTERCEPT: Term = (("1", "literal"),)
_NAME = r"`[^`]+`|[^\W\d][\w.]*+"
_SUM_OF_NAMES = re.compile(rf"\s*({_NAME})\s*~\s*(\.|(?:{_NAME})(?:\s*\+\s*(?:{_NAME}))*+)\s*")


@dataclass(frozen=True)
class Formula:
    response: tuple[Term, ...]
    terms: tuple[Term, ...]  # the intercept is the first


def get_variables(terms: Iterable[Term]) -> list[str]:
    """Return the names of the columns that `terms` read."""
    factors = dict.fromkeys(chain.from_iterable(terms))
    return list(
        dict.fromkeys(
            name
            for expression, method in factors
            if method != "literal"
            for name in (
                [expression] if method == "lookup" else analyze_expression(expression).variables
            )
        )
    )


def is_column(term: Term) -> bool:
    return len(term) == 1 and term[0][1] == "lookup"


def parse_sum_of_names(text: str) -> tuple[str, list[str] | None] | None:
    """Parse "y ~ a + b", or "y ~ ." with None for the names, without the cost of the tokenizer."""
    if not (match := _SUM_OF_NAMES.fullmatch(text)):
        return None
    response = match[1].strip("`")
    if match[2] == ".":
        return response, None
    names = dict.fromkeys(name.strip("`") for name in re.findall(_NAME, match[2]))
    return None if response in names else (response, list(names))


def parse_formula(text: str, available_names: Collection[str]) -> tuple[Formula, set[str]]:
    """Return the formula, and the columns that it names. A dot stands for `available_names`."""
    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(
            f"The formula has {len(text):,} characters; the limit is {MAX_FORMULA_LENGTH:,}. "
            "Use a dot for the remaining columns."
        )
    with translate_formula_errors():
        root: Any = DefaultFormulaParser().get_ast(text, context={})
        expander = _Expander()
        is_two_sided = isinstance(root, ASTNode) and root.operator.symbol == "~" and root.args[1:]
        response = tuple(expander.expand(root.args[0]).values()) if is_two_sided else ()
        if len(response) != 1:
            raise InputError(f"A formula has one response, then ~, then the terms; got {text!r}.")
        response_names = set(get_variables(response))
        expander.dot_names = [name for name in available_names if name not in response_names]
        terms = expander.expand(root.args[1])
    if frozenset(response[0]) in terms:
        raise InputError(f"The response {response[0][0][0]!r} cannot be a term too.")
    if terms.pop(frozenset(INTERCEPT), None) is None:
        raise InputError("Every model has an intercept, so the formula cannot remove it.")
    for term in terms.values():
        if all(method == "literal" for _, method in term):
            raise InputError(f"The formula cannot use the constant {term[0][0]} as a term.")
    ordered = sorted(terms.values(), key=lambda term: sum(kind != "literal" for _, kind in term))
    return Formula(response, (INTERCEPT, *ordered)), set(get_variables([tuple(expander.named)]))


class _Expander:
    """formulaic's own expansion is quadratic in a sum, exponential in a power, and unbounded."""

    def __init__(self) -> None:
        self.dot_names: list[str] = []
        self.named: set[Factor] = set()
        self._product_count = 0

    def expand(self, node: Any) -> _TermSet:
        # Operators are left-associative, so a long sum is a deep tree.
        ancestors = []
        while isinstance(node, ASTNode) and len(node.args) == 2:
            ancestors.append(node)
            node = node.args[0]
        terms = self._expand_operand(node)
        for ancestor in reversed(ancestors):
            terms = self._apply(ancestor.operator.symbol, terms, self.expand(ancestor.args[1]))
        return terms

    def _expand_operand(self, node: Any) -> _TermSet:
        if not isinstance(node, ASTNode):
            factor = node.to_factor()
            factors = [(factor.expr, factor.eval_method.value)]
            self.named.update(factors)
        elif node.operator.symbol == ".":
            factors = [(name, "lookup") for name in self.dot_names]
        else:
            return self.expand(node.args[0]) if node.operator.symbol == "+" else {}
        return {frozenset([factor]): (factor,) for factor in factors}

    def _apply(self, symbol: str, left: _TermSet, right: _TermSet) -> _TermSet:
        match symbol:
            case "+":
                left |= right
            case "-":
                for key in right:
                    left.pop(key, None)
            case ":":
                return self._multiply(left, right)
            case "*":
                return left | right | self._multiply(left, right)
            case "/":
                product = tuple(dict.fromkeys(chain.from_iterable(left.values())))
                return left | self._multiply({frozenset(product): product}, right)
            case "in":
                return self._apply("/", right, left)
            case "**" | "^":
                exponent = "".join(f"{text} " for term in right.values() for text, _ in term)
                if not re.fullmatch(r"[1-9]\d* ", exponent):
                    raise InputError("The exponent of ** in a formula must be a positive integer.")
                base = left
                for _ in range(min(int(exponent), len(base)) - 1):
                    left = self._multiply(left, base)
            case _:
                raise InputError(
                    f"The formula cannot use the operator {symbol}. Pass fixed effects in "
                    "fixed_effects."
                )
        return left

    def _multiply(self, left: _TermSet, right: _TermSet) -> _TermSet:
        self._product_count += len(left) * len(right)
        products: _TermSet = {}
        for left_key, left_term in left.items():
            if self._product_count > _MAX_PRODUCT_COUNT or len(products) > MAX_INTERACTION_COUNT:
                raise InputError(
                    f"The formula expands to too many interactions: the limits are "
                    f"{MAX_INTERACTION_COUNT:,} terms from one operator, and "
                    f"{_MAX_PRODUCT_COUNT:,} products of terms in all."
                )
            for right_key, right_term in right.items():
                key = (left_key | right_key).difference(INTERCEPT) or left_key
                if len(key) > MAX_INTERACTION_ORDER:
                    raise InputError(
                        f"The formula has an interaction of {len(key)} variables; the limit is "
                        f"{MAX_INTERACTION_ORDER}."
                    )
                if key not in products:
                    products[key] = tuple(
                        filter(key.__contains__, dict.fromkeys(left_term + right_term))
                    )
        return products
