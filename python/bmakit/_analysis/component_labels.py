"""Labels for the priors and model priors that an analysis compares."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from bmakit._errors import InputError, require_instance


def format_component(component: Any) -> str:
    """Like `repr`, without the fields that have their default values."""
    arguments = [
        f"{field.name}={_format_value(getattr(component, field.name))}"
        for field in fields(component)
        if field.repr and getattr(component, field.name) != field.default
    ]
    return f"{type(component).__name__}({', '.join(arguments)})"


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "..." if isinstance(value, tuple) else repr(value)


def label_components(argument: object, parameter: str, expected_type: type) -> dict[str, Any]:
    """Return components by label. `argument` is one component, an iterable or a mapping."""
    if isinstance(argument, Mapping):
        components = list(argument.values())
    elif isinstance(argument, Iterable) and not isinstance(argument, str):
        components = list(argument)
    else:
        components = [argument]
    for component in components:
        require_instance(f"Each of {parameter}", component, expected_type)
    if isinstance(argument, Mapping):
        labels = list(map(str, argument))
    else:
        labels = list(map(format_component, components))
    if not labels or len(set(labels)) < len(labels):
        raise InputError(
            f"{parameter} must have at least one entry, and distinct labels; got {labels}. "
            "Pass a mapping to choose the labels."
        )
    return dict(zip(labels, components, strict=True))
