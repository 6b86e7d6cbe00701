"""Tables as files, in which text stays text."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import polars as pl
import polars.selectors as cs

from .table import Table

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_|<>&~$]|(?<=\])\(")
# What a spreadsheet would run as a formula.
FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))

    rule = ["---:" if figures else "---" for figures in table.figure_columns()]
    rows = [f"| {' | '.join(map(escape, row))} |" for row in [table.frame.columns, rule, *table.rows()]]
    return "\n".join([f"### {escape(table.title)}", "", *rows, "", escape(table.note), ""])


def latex(table: Table) -> str:
    """Needs the booktabs package."""

    def escape(text: str) -> str:
        return " ".join(text.split()).translate(_LATEX_ESCAPES)

    def line(row: Iterable[str]) -> str:
        # The line break before would take a leading [ or * as its own option.
        return re.sub(r"^(?=[\[*])", "{}", " & ".join(map(escape, row))) + r" \\"

    columns = "".join("r" if figures else "l" for figures in table.figure_columns())
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        line(table.frame.columns),
        r"\midrule",
        *map(line, table.rows()),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{escape(f'{table.title}. {table.note}')}}}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    columns = []
    for name, dtype in frame.schema.items():
        if dtype == pl.List(pl.String):
            columns.append(pl.col(name).list.join(", "))
        elif dtype == pl.List:
            ends = enumerate(["low", "high"])
            columns += [pl.col(name).list.get(index).alias(f"{name}_{end}") for index, end in ends]
        elif dtype == pl.Struct:
            columns.append(pl.col(name).name.prefix_fields(f"{name}_").struct.unnest())
        else:
            columns.append(pl.col(name))
    frame.select(columns).with_columns(cs.string().str.replace(FORMULA, "'$1")).write_csv(path)


_FOR_PEOPLE: Mapping[str, tuple[str, Callable[[Table], str]]] = {
    "markdown": ("md", markdown),
    "latex": ("tex", latex),
}
_FOR_PROGRAMS: Mapping[str, Callable[[pl.DataFrame, Path], object]] = {
    "csv": write_csv,
    "parquet": pl.DataFrame.write_parquet,
}
EXPORT_FORMATS = (*_FOR_PEOPLE, *_FOR_PROGRAMS)


def export(
    tables: Mapping[str, Table], frames: Mapping[str, pl.DataFrame], folder: Path, formats: Iterable[str]
) -> list[Path]:
    """Write a file for each table and format. `frames` go only to the formats that programs read."""
    formats = list(dict.fromkeys(formats))
    if unknown := [name for name in formats if name not in EXPORT_FORMATS]:
        raise ValueError(f"cannot export as {unknown[0]!r}: use any of {', '.join(EXPORT_FORMATS)}")
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for kind in formats:
        if kind in _FOR_PEOPLE:
            suffix, render = _FOR_PEOPLE[kind]
            for name, table in tables.items():
                written.append(folder / f"{name}.{suffix}")
                written[-1].write_text(render(table), encoding="utf-8")
        else:
            for name, frame in {**{name: table.frame for name, table in tables.items()}, **frames}.items():
                written.append(folder / f"{name}.{kind}")
                _FOR_PROGRAMS[kind](frame, written[-1])
    return written
