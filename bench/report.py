"""Stores benchmark results, and renders them as docs/performance.md and the README's headlines."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from measure import MIN_TOTAL_SECONDS, SINGLE_CALL_SECONDS

START_MARKER = "<!-- Start of the output of bench/run.py -->"
END_MARKER = "<!-- End of the output of bench/run.py -->"

_INTRODUCTION = """\
# Performance

`python bench/run.py --write` measures every suite, and writes this page and the README's figures.
`python bench/run.py --write sampling` updates one section. Without `--write` it only prints the tables, and
`--only PATTERN` selects cases. It needs the `test` extra, Debian's `r-cran-bms`, and an idle machine.
"""
_METHOD = f"""\
## Method

Cases run one at a time, each in a new process, with one thread unless stated. Generating the data is not
timed. A time is the shortest wall time of the calls made in {MIN_TOTAL_SECONDS} s, and of at least two
unless the first takes over {SINGLE_CALL_SECONDS} s. R peers report their own time, without R's start-up.
Peak memory is the resident size of the largest process, with the interpreter, the set-up and the data.

A speed-up is a ratio of rates where both rows have one, and otherwise of times. Below 1, the baseline is
faster. Each is labelled with its basis:

- **Side by side**: both were measured on this machine, in the same run.
- **Recorded, scaled**: the peer was not run. Its time was recorded on one AMD EPYC core (AVX2), as was BMS's
  rate on the growth data. That time is multiplied by BMS's rate there, and divided by BMS's rate in this
  run. Recorded times to accuracy were extrapolated from shorter runs, so allow a factor of two or three.

Each file in `bench/suites` is a suite. Its docstring is the method paragraph, `cases()` yields the rows
(`Case` in `bench/measure.py`), and it may set `TITLE`, `ORDER`, and `R_PACKAGES` whose versions to list.
`bench/results.json` holds the measurements from which this page is rendered.
"""


@dataclass(frozen=True)
class Row:
    name: str
    seconds: float | None = None  # None if the case was not measured; `remark` has the cause
    peak_megabytes: float | None = None
    remark: str = ""
    work: float = 0
    baselines: Sequence[str] = ()
    is_recorded: bool = False
    headline: str = ""
    target: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    order: float
    method: str
    date: str
    environment: dict[str, str]
    bms_rate: float | None  # None if no row depends on it
    rows: list[Row]


def update_pages(root: Path, updates: dict[str, Section], suite_names: Iterable[str]) -> None:
    """Replaces the sections in `updates`, and keeps the stored ones that are in `suite_names`."""
    results_path, readme_path = root / "bench" / "results.json", root / "README.md"
    stored = json.loads(results_path.read_text("utf-8")) if results_path.exists() else {}
    sections = {
        name: Section(**stored[name] | {"rows": [Row(**row) for row in stored[name]["rows"]]})
        for name in stored.keys() & suite_names
    } | updates
    sections = dict(sorted(sections.items(), key=lambda item: (item[1].order, item[0])))
    results = {name: asdict(section) for name, section in sections.items()}
    results_path.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n", "utf-8")
    (root / "docs" / "performance.md").write_text(format_page([*sections.values()]), "utf-8")

    headlines = f"{START_MARKER}\n\n{format_headlines([*sections.values()])}\n{END_MARKER}"
    readme, match_count = re.subn(
        f"(?s){START_MARKER}.*?{END_MARKER}", lambda _: headlines, readme_path.read_text("utf-8")
    )
    if match_count != 1:
        raise ValueError(f"{readme_path} must have {START_MARKER} and then {END_MARKER}, once.")
    readme_path.write_text(readme, "utf-8")


def format_page(sections: list[Section]) -> str:
    bodies = map(format_section, sections)
    return "\n".join([_INTRODUCTION, *bodies, _format_environments(sections), _METHOD])


def format_section(section: Section) -> str:
    provenance = f"Measured on {section.date}."
    if section.bms_rate:
        provenance += f" BMS made {section.bms_rate:,.0f} proposals a second on the growth data."
    table = _format_table(
        ["Case", "Seconds", "Millions a second", "Peak MB", "Speed-up", "Target"],
        [
            [
                f"{row.name} ({row.remark})" if row.remark else row.name,
                _format_number(row.seconds) if row.seconds else "",
                _format_number(row.work / row.seconds / 1e6) if row.work and row.seconds else "",
                f"{row.peak_megabytes:,.0f}" if row.peak_megabytes else "",
                _format_speedups(row, section),
                row.target,
            ]
            for row in section.rows
        ],
    )
    return f"## {section.title}\n\n{section.method}\n\n{table}\n{provenance}\n"


def format_headlines(sections: list[Section]) -> str:
    entries = [
        (row, section)
        for section in sections
        for row in section.rows
        if row.headline and row.seconds
    ]
    if not entries:
        return "See [performance](docs/performance.md).\n"
    table = _format_table(
        ["Workload", "Seconds", "Speed-up"],
        [
            [row.headline, _format_number(row.seconds), _format_speedups(row, section)]
            for row, section in entries
        ],
    )
    processors = sorted({section.environment["Processor"] for _, section in entries})
    footer = (
        f'One core of {" or ".join(processors)}. "Side by side" ratios were measured in one run. '
        "\"Recorded, scaled\" ratios use a peer's recorded time, scaled by BMS's rate in that run. "
        "[Performance](docs/performance.md) has the method and every figure."
    )
    return f"{table}\n{textwrap.fill(footer, 110)}\n"


def _format_environments(sections: list[Section]) -> str:
    """One table per distinct environment, since suites can be measured separately."""
    titles_by_table: dict[str, list[str]] = {}
    for section in sections:
        table = _format_table(["Item", "Value"], section.environment.items())
        titles_by_table.setdefault(table, []).append(section.title)
    blocks = [
        f"For: {'; '.join(titles)}.\n\n{table}" if len(titles_by_table) > 1 else table
        for table, titles in titles_by_table.items()
    ]
    return "\n".join(["## Hardware and software\n", *blocks])


def _format_speedups(row: Row, section: Section) -> str:
    if not row.seconds:
        return ""
    rows_by_name, speedups = {other.name: other for other in section.rows}, []
    for baseline in (rows_by_name[name] for name in row.baselines):
        if not baseline.seconds:
            speedups.append(f"{baseline.name}: not measured")
            continue
        ratio = baseline.seconds / row.seconds
        if row.work and baseline.work:
            ratio *= row.work / baseline.work
        basis = "recorded, scaled" if baseline.is_recorded else "side by side"
        speedups.append(f"{_format_number(ratio, 2)} × {baseline.name} ({basis})")
    return "; ".join(speedups)


def _format_number(value: float, significant_digits: int = 3) -> str:
    return f"{float(f'{value:.{significant_digits}g}'):,.10g}"


def _format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table without its empty columns."""
    columns = [
        (title, "---", *(cell.replace("|", r"\|") for cell in cells))
        for title, *cells in zip(header, *rows, strict=True)
        if any(cells)
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*columns, strict=True))
