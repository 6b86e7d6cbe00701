"""A table for people to read."""

from collections import defaultdict
from dataclasses import dataclass
from html import escape

import polars as pl
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from .terminal import Column, grids, plain


@dataclass(frozen=True)
class Table:
    """`rich` prints one as it is, and a notebook shows it."""

    title: str
    frame: pl.DataFrame
    note: str = ""
    decimals: int = 2
    sections: tuple[str, ...] = ()
    """Columns whose values head sections instead in a terminal, where width is scarce."""

    def rows(self) -> list[list[str]]:
        """The frame's values as text."""
        return [[self._text(value) for value in row] for row in self.frame.iter_rows()]

    def figure_columns(self) -> list[bool]:
        """Which columns hold numbers or intervals, and so read best aligned to the right."""
        return [dtype.is_numeric() or name.endswith("CI") for name, dtype in self.frame.schema.items()]

    def _text(self, value: object) -> str:
        if isinstance(value, float):
            return f"{value:z.{self.decimals}f}"
        return "" if value is None else str(value)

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
        for heading, own in sections.items():
            if heading:
                yield Text()
                yield plain(heading, "cyan")
            columns = [
                Column.of(number, name, figures[number], [row[number] for row in own])
                for number, name in enumerate(names)
                if number not in heads
            ]
            for number, grid in enumerate(grids(columns, own, options.max_width)):
                if number:
                    yield Text()
                yield grid
        if self.note:
            yield plain(self.note, "dim")
