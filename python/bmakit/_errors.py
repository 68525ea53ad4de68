"""Exception types, and argument validation."""

import math
import sys
from collections.abc import Iterable
from inspect import isabstract
from numbers import Integral, Real

import numpy as np


class InputError(ValueError):
    """Invalid data or settings. The message names the cause."""


class ConvergenceWarning(UserWarning):
    """The search reached its maximum length before it converged."""


def require_number(
    name: str, value: object, above: float = -math.inf, below: float = math.inf
) -> None:
    if isinstance(value, Real) and not isinstance(value, bool) and above < float(value) < below:
        return
    bounds = [f"above {above:g}"] * (above > -math.inf) + [f"below {below:g}"] * (below < math.inf)
    expected = f"a finite number {' and '.join(bounds)}".strip()
    raise InputError(f"{name} must be {expected}, not {value!r}.")


def require_count(name: str, value: object, minimum: int, maximum: float = 1e15) -> int:
    """Return `value` as an int. A float with an integer value, such as 2e6, is accepted."""
    is_integer = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if is_integer and isinstance(value, Real) and not isinstance(value, bool):
        count = int(math.floor(value))
        if minimum <= count <= maximum:
            return count
    raise InputError(f"{name} must be an integer from {minimum} to {maximum:g}, not {value!r}.")


def require_choice(name: str, value: object, *choices: str) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} must be one of {format_list(choices)}, not {value!r}.")


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def require_instance(name: str, value: object, base_class: type) -> None:
    if isinstance(value, base_class):
        return
    module_name = base_class.__module__.partition("._")[0]
    module = sys.modules[module_name]
    choices = ", ".join(
        f"{class_name}()"
        for class_name in sorted(module.__all__)
        if issubclass(cls := getattr(module, class_name), base_class) and not isabstract(cls)
    )
    raise InputError(f"{name} must be one of {choices} from {module_name}, not {value!r}.")


def format_list(items: Iterable[object], max_count: int = 10, *, quoted: bool = True) -> str:
    texts = [repr(str(item)) if quoted else str(item) for item in items]
    remainder = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + remainder
