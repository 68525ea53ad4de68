"""Markdown tables of computed values, each with the published value in brackets."""

import argparse
import contextlib
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def format_comparisons(
    computed: Iterable[float], published: Iterable[float], digits: int | Sequence[int] = 3
) -> list[str]:
    pairs = list(zip(computed, published, strict=True))
    digit_counts = [digits] * len(pairs) if isinstance(digits, int) else digits
    return [
        f"{actual:z.{digit_count}f} ({expected:z.{digit_count}f})"
        for (actual, expected), digit_count in zip(pairs, digit_counts, strict=True)
    ]


def show(title: str, header: Iterable[object], rows: Mapping[Any, Iterable[object]]) -> None:
    """Prints a table. A key of `rows` that is a tuple spans several columns."""
    names = [name if isinstance(name, tuple) else (name,) for name in rows]
    lines = [
        [*[""] * len(names[0]), *header],
        *([*name, *cells] for name, cells in zip(names, rows.values(), strict=True)),
    ]
    lines.insert(1, ["---"] * len(lines[0]))
    print(
        f"\n### {title}\n",
        *(f"| {' | '.join(map(str, line))} |" for line in lines),
        sep="\n",
        flush=True,
    )


def save_figure(figure: Figure, name: str) -> None:
    figure.savefig(DOCS_DIRECTORY / "figures" / f"{name}.png", dpi=100, metadata={"Software": None})


def run_replication(print_tables: Callable[[], None], page_name: str) -> None:
    """With `--write`, the output replaces the page's text from its first level-3 heading on."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--write", action="store_true", help=f"update docs/{page_name}")
    if not parser.parse_args().write:
        print_tables()
        return
    with contextlib.redirect_stdout(io.StringIO()) as tables:
        print_tables()
    path = DOCS_DIRECTORY / page_name
    path.write_text(path.read_text("utf-8").partition("\n### ")[0] + tables.getvalue(), "utf-8")
