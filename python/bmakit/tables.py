"""Tables as plain text, Markdown, LaTeX, HTML or CSV. Labels are escaped in every format."""

import html
import re
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal

import pandas as pd

from bmakit._errors import require_choice, require_count

__all__ = ["render"]

type Format = Literal["text", "markdown", "latex", "html"]
type _Row = list[str]

_LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "`": r"\textasciigrave{}",
        "×": r"$\times$",
        "²": "$^2$",
    }
    | {character: "\\" + character for character in "&%$#_{}"}
)


def render(
    frame: pd.DataFrame,
    format: Format | Literal["csv"] = "text",
    *,
    digits: int | None = None,
    labels: Mapping[Any, str] | None = None,
) -> str:
    """Render `frame`, with its index as the first column.

    Args:
        digits: The number of decimal places. By default CSV keeps every digit, and the other
            formats keep four significant digits.
        labels: Replacements for the names of rows and columns. Other keys are ignored.
    """
    require_choice("format", format, "text", "markdown", "latex", "html", "csv")
    number_format = get_number_format(digits)
    frame = frame.rename(index=labels or {}, columns=labels or {})
    if format == "csv":
        return _render_csv(frame if digits is None else frame.round(digits))
    header = [_format_label(frame.index.names), *map(_format_label, frame.columns)]
    rows = [
        [_format_label(label), *(format_cell(cell, number_format) for cell in cells)]
        for label, *cells in frame.itertuples()
    ]
    return "\n".join(format_table(header, rows, format))


def get_number_format(digits: int | None, default: str = "z#.4g") -> str:
    return default if digits is None else f"z.{require_count('digits', digits, 0, 17)}f"


def format_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], format: Format = "text"
) -> list[str]:
    """Return the lines of a table. The first column is left-aligned, the others right-aligned."""
    escaped_header, *escaped_rows = (
        [escape(cell, format) for cell in row] for row in (header, *rows)
    )
    formatters = {
        "text": _format_text_table,
        "markdown": _format_markdown_table,
        "latex": _format_latex_table,
        "html": _format_html_table,
    }
    return formatters[format](escaped_header, escaped_rows)


def escape_control_characters(text: str) -> str:
    """Replace whitespace with spaces, and other control characters with escape sequences."""
    return text if text.isprintable() else "".join(map(_escape_control_character, text))


def escape(text: str, format: Format) -> str:
    text = escape_control_characters(text)
    if format == "latex":
        return text.translate(_LATEX_ESCAPES)
    if format == "markdown":
        return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", text)
    if format == "html":
        # Notebooks typeset text between dollar signs as mathematics, unless tags separate them.
        return re.sub(r"([$\\])", r"<span>\1</span>", html.escape(text))
    return text


def _escape_control_character(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else repr(character)[1:-1]


def _format_label(label: Any) -> str:
    if isinstance(label, tuple | list):
        return ", ".join(str(level) for level in label if level is not None)
    return str(label)


def format_cell(cell: Any, number_format: str) -> str:
    if cell is None:
        return ""
    if isinstance(cell, bool) or not isinstance(cell, Real):
        return _format_label(cell)
    if isinstance(cell, Integral):
        return f"{cell:,}"
    is_nan = cell != cell
    return "" if is_nan else f"{cell:{number_format}}".rstrip(".")


def _escape_csv_formula(label: Any) -> str:
    """A spreadsheet evaluates a cell that starts like a formula, unless a quote precedes it."""
    text = _format_label(label)
    is_formula = re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(r"-?[\d.]+", text)
    return "'" + text if is_formula else text


def _render_csv(frame: pd.DataFrame) -> str:
    escaped = (
        frame.map(lambda cell: _escape_csv_formula(cell) if isinstance(cell, str | tuple) else cell)
        .set_axis(list(map(_escape_csv_formula, frame.index)))
        .set_axis(list(map(_escape_csv_formula, frame.columns)), axis=1)
    )
    return escaped.to_csv(index_label=_escape_csv_formula(frame.index.names), lineterminator="\n")


def _format_text_table(header: _Row, rows: list[_Row]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def format_row(row: _Row) -> str:
        values = (cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True))
        return "  ".join([row[0].ljust(widths[0]), *values]).rstrip()

    rule = "-" * (sum(widths) + 2 * (len(widths) - 1))
    return [rule, format_row(header), rule, *map(format_row, rows), rule]


def _format_markdown_table(header: _Row, rows: list[_Row]) -> list[str]:
    alignments = ["---", *["--:"] * (len(header) - 1)]
    return [f"| {' | '.join(row)} |" for row in (header, alignments, *rows)]


def _format_latex_table(header: _Row, rows: list[_Row]) -> list[str]:
    def format_row(row: _Row) -> str:
        values = (re.sub(r"^-(?=\d)", "$-$", cell) for cell in row[1:])
        return " & ".join([row[0], *values]) + r" \\"

    return [
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        r"\hline",
        format_row(header),
        r"\hline",
        *map(format_row, rows),
        r"\hline",
        r"\end{tabular}",
    ]


def _format_html_table(header: _Row, rows: list[_Row]) -> list[str]:
    def format_row(row: _Row, tag: str) -> str:
        values = "".join(f"<{tag}>{cell}</{tag}>" for cell in row[1:])
        return f'<tr><{tag} style="text-align: left">{row[0]}</{tag}>{values}</tr>'

    return [
        '<table style="text-align: right">',
        f"<thead>{format_row(header, 'th')}</thead>",
        "<tbody>",
        *(format_row(row, "td") for row in rows),
        "</tbody>",
        "</table>",
    ]
