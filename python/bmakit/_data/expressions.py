"""Validates and evaluates the Python expressions in a formula, such as log(x).

A saved fit evaluates its formula on new rows, so an expression may use only columns, arithmetic,
formulaic's transforms and NumPy's elementwise functions. Loading a file then runs no foreign code.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
lazy from formulaic.errors import DataMismatchWarning
lazy from formulaic.transforms import TRANSFORMS
lazy from formulaic.utils.code import sanitize_variable_names
lazy from formulaic.utils.stateful_transforms import stateful_eval

from bmakit._arrays import AnySeries
from bmakit._data import frames
from bmakit._data.levels import Levels, encode_levels, find_codes, find_levels
from bmakit._data.rows import require_complete
from bmakit._dates import find_date_formats, parse_dates
from bmakit._errors import InputError, format_list

MAX_BASIS_SIZE = 1000
# A key in the transform state of format 1 fits, whose exp10(x) is formulaic's x**10.
LEGACY_EXP10_KEY = "legacy exp10"
_CODINGS = {"Treatment", "Poly", "Sum", "Helmert", "Diff"}
_BASES = {"bs", "cc", "cr", "cs", "poly"}
_FUNCTIONS = {
    *("log", "log10", "log2", "exp", "exp10", "exp2", "I", "C", "center", "scale", "standardize"),
    *_CODINGS,
    *_BASES,
}
_CONTRASTS = {"treatment", "SAS", "sum", "helmert", "diff", "poly"}
_SYNTAX = (
    *(ast.Name, ast.Load, ast.Constant, ast.keyword, ast.List, ast.Tuple),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


@contextmanager
def translate_formula_errors(subject: str = "The formula") -> Iterator[None]:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except InputError:
        raise
    except Exception as error:  # formulaic propagates whatever an expression raises
        reason = re.sub(r"\x1b\[[\d;]*m|They are being.*", "", str(error))
        raise InputError(f"{subject} cannot be used. {reason}") from error


@dataclass(frozen=True)
class Expression:
    variables: tuple[str, ...]
    categorical_variables: frozenset[str]  # passed to C(), or compared with a string
    factor_column: str | None  # x, if the expression is C(x, ...)


@lru_cache(1 << 14)
def analyze_expression(text: str) -> Expression:
    """Raise InputError unless `text` uses only the allowed syntax and functions."""
    aliases: dict[str, str] = {}
    with translate_formula_errors():
        root = ast.parse(sanitize_variable_names(text, {}, aliases), mode="eval").body
    function_nodes: set[ast.AST] = set()
    variables, categorical, factor_column = [], set(), None
    for node in ast.walk(root):
        if node in function_nodes:
            continue
        if not _is_allowed(node):
            raise InputError(
                f"The formula cannot use {text!r}. It may use arithmetic, NumPy's elementwise "
                f"functions and {format_list(sorted(_FUNCTIONS), 99, quoted=False)}. "
                "Compute anything else as a column first."
            )
        match node:
            case ast.Name(name):
                variables.append(aliases.get(name, name))
            case ast.BinOp(left, ast.BitXor()) if not isinstance(left, ast.Compare):
                raise InputError(f"In {text!r}, ^ is a bitwise operator. Write a power as x**2.")
            case ast.BinOp() if not any(isinstance(item, ast.Name) for item in ast.walk(node)):
                _evaluate_constant(node, text)
            case ast.Call(ast.Name("C"), [operand, *options], keywords):
                for option in (*options, *(keyword.value for keyword in keywords)):
                    if isinstance(option, ast.Name) and option.id in _CODINGS:
                        function_nodes.add(option)
                if isinstance(operand, ast.Name):
                    categorical.add(name := aliases.get(operand.id, operand.id))
                    factor_column = name if node is root else factor_column
            case ast.Call(ast.Name(name), [_, *options], keywords) if name in _BASES:
                options += [item.value for item in keywords if item.arg in ("df", "degree")]
                sizes = [item for item in options if isinstance(item, ast.Constant | ast.BinOp)]
                if any((_evaluate_constant(size, text) or 0) > MAX_BASIS_SIZE for size in sizes):
                    raise InputError(f"In {text!r}, df and degree are at most {MAX_BASIS_SIZE:,}.")
            case ast.Compare(ast.Name(name), _, [ast.Constant(str())]):
                categorical.add(aliases.get(name, name))
        if isinstance(node, ast.Call | ast.Attribute):
            function_nodes.update(ast.walk(node.func if isinstance(node, ast.Call) else node))
    return Expression(tuple(dict.fromkeys(variables)), frozenset(categorical), factor_column)


def _is_allowed(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(name)):
            return name in _FUNCTIONS
        case ast.Call(ast.Attribute() as function):
            return _is_allowed(function)
        case ast.Attribute(ast.Name("np"), name):
            return name in ("where", "clip") or isinstance(vars(np).get(name), np.ufunc)
        case ast.Attribute(ast.Name("contr"), name):
            return name in _CONTRASTS
        case ast.Constant(value):
            # formulaic inserts calls into its own code, where a quote would end a string.
            return not re.search(r"['\"`\\]", str(value))
    return isinstance(node, _SYNTAX)


def _evaluate_constant(node: ast.expr, text: str) -> Any:
    """Evaluate in floating point, where 9**9**9 overflows at once and [0] * 10**9 is an error."""
    code = re.sub(r"(?<![\w.])(?<!e[+-])\d+(?![\w.])", r"\g<0>.0", ast.unparse(node))
    with translate_formula_errors(f"The constant {ast.unparse(node)} in {text!r}"):
        return eval(code, {"__builtins__": {}})


def read_variable(column: AnySeries, levels: Levels | None = None) -> AnySeries:
    """Return a categorical, or else floats, since integers would overflow in products."""
    if levels is None and column.dtype.kind in frames.NUMERIC_KINDS:
        return pd.Series(column.to_numpy(np.float64, na_value=np.nan), copy=False)
    levels = find_levels(column) if levels is None else levels
    return pd.Series(pd.Categorical.from_codes(encode_levels(column, levels), pd.Index(levels)))


def _match_date_literals(dates: AnySeries, text: str) -> AnySeries:
    """Rename the levels of `dates` to the format in which the expression `text` quotes them."""
    levels = list(dates.cat.categories)
    for _, literal in re.findall(r"(['\"])(.*?)\1", text):
        parsed = parse_dates(pd.Index([literal]), find_date_formats(literal))
        if parsed and not parsed[0].equals(parsed[-1]):
            raise InputError(
                f"In {text!r}, {literal!r} fits both orders of day and month. Write it as "
                "year-month-day."
            )
        if (
            parsed
            and (code := find_codes(pd.Series([literal]), tuple(dates.cat.categories))[0]) >= 0
        ):
            levels[code] = literal
    return dates.cat.rename_categories(levels)


def evaluate_expression(
    text: str, frame: pd.DataFrame, levels: Levels | None, transform_state: dict[str, Any]
) -> Any:
    """`levels` are those of C(x). A stateful transform adds its state to `transform_state`."""
    expression = analyze_expression(text)
    columns = frames.select_columns(frame, list(expression.variables))
    require_complete(columns)  # a comparison or C() would hide NaN
    variables = {
        name: read_variable(column, levels if name == expression.factor_column else None)
        for name, column in columns.items()
    }
    for name, column in columns.items():
        if column.dtype.kind == "M" and name != expression.factor_column:
            variables[name] = _match_date_literals(variables[name], text)
    overrides = {} if LEGACY_EXP10_KEY in transform_state else {"exp10": lambda x: 10.0**x}
    with translate_formula_errors(f"The expression {text!r}"):
        value = stateful_eval(text, TRANSFORMS | overrides | variables, None, transform_state, None)
    if not variables:
        raise InputError(f"The expression {text!r} uses no column.")
    return value
