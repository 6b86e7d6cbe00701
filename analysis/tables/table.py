"""`Table`, and how it is rendered: in a terminal, a notebook, Markdown, LaTeX, CSV and Parquet.

Every renderer escapes the text, since labels and names come from users and models.
"""

import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import groupby
from pathlib import Path
from typing import IO

import polars as pl
import polars.selectors as cs
from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table as RichTable
from rich.text import Text

from ..overwriting import check_export

# Short names stay on one line. A word that is longer than a model's name may be cut.
_SHORT_NAME, _MAX_WORD = 16, 36
_MIN_NAME = len("(incomplete)")
_HEADING_WIDTH = 10
# A long name, such as `encoder:publisher/model-v2`, is wrapped at the first of these that makes it fit.
_BREAKS = (re.compile(r"(?<= )"), re.compile(r"(?<=[/:|])"), re.compile(r"(?<=[-_=])"))
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "†": r"\dag{}"}
)
_LATEX_MARKS = {"*": r"\rlap{$^*$}", "†": r"\rlap{$^\dagger$}"}
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_|<>&~$]|(?<=\])\(")
# What a spreadsheet would run as a formula.
FORMULA = r"^(\s*[=+\-@]|[\t\r])"


@dataclass(frozen=True)
class Table:
    """A frame with a title and a note. `rich` can print it, and a notebook shows it."""

    title: str
    frame: pl.DataFrame
    note: str = ""
    decimals: int = 2
    sections: tuple[str, ...] = ()
    """A terminal groups the rows by these columns and prints them as headings, to save width."""

    def rows(self) -> list[list[str]]:
        """The frame's values as text."""
        decimals = [self.decimals_of(column) for column in self.frame.columns]
        return [list(map(_text, row, decimals)) for row in self.frame.iter_rows()]

    def decimals_of(self, column: str) -> int:
        return self.decimals

    def figure_columns(self) -> list[bool]:
        """For each column, whether it holds numbers or intervals. Those are aligned to the right."""
        return [dtype.is_numeric() or name.endswith("CI") for name, dtype in self.frame.schema.items()]

    def _repr_html_(self) -> str:
        def line(tag: str, texts: list[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"

        head, body = line("th", self.frame.columns), "".join(line("td", row) for row in self.rows())
        return (
            f"<table><caption>{escape(self.title)}</caption><thead>{head}</thead><tbody>{body}</tbody></table>"
            f"<p><small>{escape(self.note)}</small></p>"
        )

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        names, figures, rows = self.frame.columns, self.figure_columns(), self.rows()
        heads = [number for number, name in enumerate(names) if name in self.sections]
        sections = defaultdict(list)
        for row in rows:
            sections[" · ".join(row[number] for number in heads)].append(row)
        yield plain(self.title, "bold")
        for heading, section_rows in sections.items():
            if heading:
                yield Text()
                yield plain(heading, "cyan")
            columns = [
                Column.of(number, name, figures[number], [row[number] for row in section_rows])
                for number, name in enumerate(names)
                if number not in heads
            ]
            for number, grid in enumerate(grids(columns, section_rows, options.max_width)):
                if number:
                    yield Text()
                yield grid
        if self.note:
            yield plain(self.note, "dim")


@dataclass(frozen=True, kw_only=True)
class GroupedTable(Table):
    """A column of names, and then groups of columns. A place in it is a row's number and a column's name."""

    headings: Mapping[str, tuple[str, str]]
    """For each column but the first, its group and its name within the group."""
    bold: Collection[tuple[int, str]]
    marks: Mapping[tuple[int, str], str]
    """A * or a † to put after the value."""


def _text(value: object, decimals: int) -> str:
    if isinstance(value, float):
        return f"{value:z.{decimals}f}"
    return "" if value is None else str(value)


def plain(text: str, style: str = "") -> Text:
    """Text in which neither rich's markup nor terminal escape codes take effect."""
    return Text(_CONTROL.sub(" ", text), style)


@dataclass(frozen=True)
class Column:
    """The widths that a column needs in a terminal. A number is never wrapped."""

    number: int
    name: str
    figures: bool
    min_width: int
    max_width: int
    """The width at which no value wraps."""

    @classmethod
    def of(cls, number: int, name: str, figures: bool, values: Sequence[str]) -> "Column":
        lines = textwrap.wrap(name, _HEADING_WIDTH, break_long_words=False, break_on_hyphens=False)
        heading = max(map(cell_len, lines), default=1)
        widest = max(map(cell_len, values), default=0)
        word = max(
            (cell_len(word.strip()) for value in values for word in _words(value, _MAX_WORD)), default=0
        )
        min_width = widest if figures else max(min(widest, _SHORT_NAME), min(word, _MAX_WORD))
        return cls(number, name, figures, max(heading, min_width), max(heading, widest))

    def squeezed(self) -> "Column":
        return self if self.figures else replace(self, min_width=min(self.min_width, _MIN_NAME))


def _words(text: str, width: int, breaks: Sequence[re.Pattern[str]] = _BREAKS) -> list[str]:
    """Splits the text at each kind of break in turn, until every part fits the width."""
    if not breaks:
        return [text]
    return [
        word
        for part in breaks[0].split(text)
        for word in ([part] if cell_len(part.strip()) <= width else _words(part, width, breaks[1:]))
    ]


def _wrapped(text: str, width: int) -> Text:
    """rich wraps only at spaces, and would cut a long name in the middle of a word."""
    lines = [""]
    for word in _words(text, width):
        if lines[-1] and cell_len((lines[-1] + word).rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return Text("\n").join(plain(line.rstrip()) for line in lines)


def grids(columns: Sequence[Column], rows: Sequence[Sequence[str]], width: int) -> Iterator[RichTable]:
    """Lays the rows out as one grid. If that is too wide, as several that each repeat the first column."""
    if _spare(columns, width, gap=1) < 0:
        columns = [column.squeezed() for column in columns]
    part = list(columns[:1])
    for column in columns[1:]:
        if len(part) > 1 and _spare([*part, column], width, gap=1) < 0:
            yield _grid(part, rows, width)
            part = part[:1]
        part.append(column)
    yield _grid(part, rows, width)


def _spare(columns: Sequence[Column], width: int, gap: int) -> int:
    return width - sum(column.min_width for column in columns) - gap * (len(columns) - 1)


def _grid(columns: Sequence[Column], rows: Sequence[Sequence[str]], width: int) -> RichTable:
    gap = 2 if _spare(columns, width, gap=2) >= 0 else 1
    spare = _spare(columns, width, gap)
    widths = {}
    # Columns that need little extra width go first, so that the others get what they leave.
    for done, column in enumerate(sorted(columns, key=lambda column: column.max_width - column.min_width)):
        extra = min(column.max_width - column.min_width, max(spare, 0) // (len(columns) - done))
        widths[column], spare = column.min_width + extra, spare - extra
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, gap - 1, 0, 0))
    for column in columns:
        grid.add_column(
            plain(column.name),
            justify="right" if column.figures else "left",
            width=widths[column],
            overflow="fold",
        )
    for row in rows:
        grid.add_row(*(_wrapped(row[column.number], widths[column]) for column in columns))
    return grid


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))

    rule = ["---:" if figures else "---" for figures in table.figure_columns()]
    body = _marked_up(table, escape, bold="**{}**".format, mark=escape)
    rows = [f"| {' | '.join(row)} |" for row in [list(map(escape, table.frame.columns)), rule, *body]]
    return "\n".join([f"### {escape(table.title)}", "", *rows, "", escape(table.note), ""])


def latex(table: Table) -> str:
    """Needs the booktabs package."""
    columns = "".join("r" if figures else "l" for figures in table.figure_columns())
    kind, size, head = "table", [], [_latex_line(map(_latex_text, table.frame.columns))]
    if isinstance(table, GroupedTable):
        # Twelve scores and a model's name then fit the 16 cm of a two-column paper.
        font, gap = (r"\scriptsize", 3) if len(table.headings) > 9 else (r"\footnotesize", 4)
        kind, size = "table*", [font, rf"\setlength{{\tabcolsep}}{{{gap}pt}}"]
        head = _latex_grouped_head(table)
    body = _marked_up(table, _latex_text, bold=r"\textbf{{{}}}".format, mark=_LATEX_MARKS.__getitem__)
    lines = [
        rf"\begin{{{kind}}}",
        r"\centering",
        *size,
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        *head,
        r"\midrule",
        *map(_latex_line, body),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{_latex_text(f'{table.title}. {table.note}')}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join([*lines, ""])


def _latex_grouped_head(table: GroupedTable) -> list[str]:
    groups, rules, first = [""], [], 2
    for group, columns in groupby(table.headings.values(), key=lambda heading: heading[0]):
        width = len(list(columns))
        groups.append(rf"\multicolumn{{{width}}}{{c}}{{{_latex_text(group)}}}")
        rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    names = [table.frame.columns[0], *(name for _, name in table.headings.values())]
    return [_latex_line(groups), " ".join(rules), _latex_line(map(_latex_text, names))]


def _latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_ESCAPES)


def _latex_line(row: Iterable[str]) -> str:
    # The line break before would take a leading [ or * as its own option.
    return re.sub(r"^(?=[\[*])", "{}", " & ".join(row)) + r" \\"


def _marked_up(
    table: Table, escape: Callable[[str], str], bold: Callable[[str], str], mark: Callable[[str], str]
) -> list[list[str]]:
    """The escaped rows, with a grouped table's bold and marks."""
    rows = [list(map(escape, row)) for row in table.rows()]
    if isinstance(table, GroupedTable):
        column = table.frame.columns.index
        for row, name in table.bold:
            rows[row][column(name)] = bold(rows[row][column(name)])
        for (row, name), sign in table.marks.items():
            rows[row][column(name)] += mark(sign)
    return rows


def write_csv(frame: pl.DataFrame, path: Path | IO[bytes]) -> None:
    """Flattens lists and structs into columns, and quotes text that a spreadsheet would run as a formula."""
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


_TEXT_FORMATS: Mapping[str, tuple[str, Callable[[Table], str]]] = {
    "markdown": ("md", markdown),
    "latex": ("tex", latex),
}
_DATA_FORMATS: Mapping[str, Callable[[pl.DataFrame, Path], object]] = {
    "csv": write_csv,
    "parquet": pl.DataFrame.write_parquet,
}
EXPORT_FORMATS = (*_TEXT_FORMATS, *_DATA_FORMATS, "svg", "label-studio")


def export(
    tables: Mapping[str, Table],
    frames: Mapping[str, pl.DataFrame],
    folder: Path,
    formats: Iterable[str],
    others: Mapping[str, Mapping[str, str]],
) -> list[Path]:
    """Writes each table in each format, and returns the files. `frames` go only to CSV and Parquet.

    `others` has the files of the remaining formats, such as SVG: by format, each file's name and text.
    """
    formats = list(dict.fromkeys(formats))
    if unknown := [name for name in formats if name not in EXPORT_FORMATS]:
        raise ValueError(f"cannot export as {unknown[0]!r}: use any of {', '.join(EXPORT_FORMATS)}")
    files = {folder / name: text for kind in formats for name, text in others.get(kind, {}).items()}
    formats = [kind for kind in formats if kind not in others]
    for path in files:
        check_export(folder, [path.stem], path.suffix)
    for kind in formats:
        if kind in _TEXT_FORMATS:
            check_export(folder, list(tables), f".{_TEXT_FORMATS[kind][0]}")
        else:
            check_export(folder, [*tables, *frames], f".{kind}")
    folder.mkdir(parents=True, exist_ok=True)
    written = list(files)
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
    for kind in formats:
        if kind in _TEXT_FORMATS:
            suffix, render = _TEXT_FORMATS[kind]
            for name, table in tables.items():
                written.append(folder / f"{name}.{suffix}")
                written[-1].write_text(render(table), encoding="utf-8")
        else:
            for name, frame in {**{name: table.frame for name, table in tables.items()}, **frames}.items():
                written.append(folder / f"{name}.{kind}")
                _DATA_FORMATS[kind](frame, written[-1])
    return written
