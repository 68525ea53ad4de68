"""Colors, axes, labels and legends that the plots share."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from numpy.typing import NDArray
lazy from matplotlib import pyplot

from bmakit._arrays import FloatSeries, IndexArray, as_list
from bmakit._data.frames import convert_to_vector, find_name_indices, read_aligned
from bmakit.tables import escape_control_characters

type LabelMap = Mapping[Any, str] | None

# Okabe and Ito's palette, which is safe for color-blind readers.
BLUE = "#0072b2"
ORANGE = "#d55e00"
GREEN = "#009e73"
PINK = "#cc79a7"
SKY_BLUE = "#56b4e9"
YELLOW = "#e69f00"
GREY = "0.45"
PALETTE = [BLUE, ORANGE, GREEN, PINK, YELLOW, SKY_BLUE, "black"]
# Users' labels must not be parsed as mathtext or TeX.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

_FIGURE_WIDTH_INCHES = 6.4
_MAX_ROW_COUNT = 45
_DATE_TYPES = ("datetime64", "datetime", "date", "period")


def get_or_create_axes(ax: Axes | None, row_count: int = 0) -> Axes:
    if ax is None:
        height = max(1.3 + 0.17 * row_count, 2.8) if row_count else 3.8
        _, ax = pyplot.subplots(figsize=(_FIGURE_WIDTH_INCHES, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def truncate_label(label: object, max_length: int = 40) -> str:
    text = escape_control_characters(str(label))
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"


def select_top_indices(
    values: FloatSeries, requested_labels: object, max_count: int = _MAX_ROW_COUNT
) -> IndexArray:
    """Return the indices of `requested_labels` or, if that is None, of the largest `values`."""
    if requested_labels is not None:
        return find_name_indices(as_list(requested_labels), values.index, "in the fit")
    count = len(values)
    if count > max_count:
        # Omit the tail of values near zero.
        count = min(max(int((values > 0.01).sum()), 15), max_count)
    return np.argsort(-values.to_numpy(), kind="stable")[:count]


def format_names(names: Iterable[object], labels: LabelMap) -> list[str]:
    return [truncate_label((labels or {}).get(name, name)) for name in names]


def label_rows(ax: Axes, names: Iterable[object], total_count: int, labels: LabelMap) -> None:
    texts = format_names(names, labels)
    ax.set_yticks(range(len(texts)), texts, fontsize="small", **LITERAL_TEXT)
    ax.set_ylim(len(texts) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    if len(texts) < total_count:
        ax.set_ylabel(f"{len(texts)} of {total_count:,} shown", color=GREY)


def read_axis_values(values: object, parameter: str, row_count: int) -> NDArray[Any]:
    """Return numbers or datetime64. Dates with a time zone are converted to their local time."""
    frame = read_aligned(values, parameter, None, row_count)
    column = frame.iloc[:, 0]
    if frame.shape[1] > 1 or pd.api.types.infer_dtype(column) not in _DATE_TYPES:
        return convert_to_vector(frame, parameter)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    return pd.to_datetime(column).dt.tz_localize(None).to_numpy()


def format_date_axis(ax: Axes, values: NDArray[Any]) -> None:
    if values.dtype.kind == "M":
        locator = AutoDateLocator(maxticks=9)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def get_axis_label(values: object, default: str) -> str:
    return truncate_label(getattr(values, "name", None) or default)


def add_legend(ax: Axes, handles: list[Any], labels: Iterable[object], **options: Any) -> None:
    legend = ax.legend(handles, [" "] * len(handles), frameon=False, fontsize="small", **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=truncate_label(label, 70), **LITERAL_TEXT)


def add_legend_above(
    ax: Axes, handles: list[Any], labels: Iterable[object], column_count: int = 3
) -> None:
    add_legend(
        ax,
        handles,
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=column_count,
        borderaxespad=0.2,
    )
