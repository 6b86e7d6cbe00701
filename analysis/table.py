"""A table for people to read."""

import textwrap
from dataclasses import dataclass

import polars as pl
from rich import box
from rich.console import Group
from rich.table import Table as RichTable
from rich.text import Text


@dataclass(frozen=True)
class Table:
    """`rich` prints one as it is."""

    title: str
    frame: pl.DataFrame
    note: str = ""
    decimals: int = 2
    section: str | None = None
    """A column whose values can head sections instead, where width is scarce."""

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

    def __rich__(self) -> Group:
        parts: list[Text | RichTable] = [Text(self.title, style="bold")]
        if self.section is None:
            parts.append(self._grid())
        else:
            for (heading,), frame in self.frame.group_by(self.section, maintain_order=True):
                part = Table("", frame.drop(self.section), decimals=self.decimals)
                parts += [Text(f"\n{heading}", style="cyan"), part._grid()]
        return Group(*parts, Text(self.note, style="dim"))

    def _grid(self) -> RichTable:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        rows = self.rows()
        for number, (name, figures) in enumerate(zip(self.frame.columns, self.figure_columns(), strict=True)):
            # Only names wrap: a figure that is cut in two misleads.
            widest = max((len(row[number]) for row in rows), default=0)
            grid.add_column(
                Text(name),
                justify="right" if figures else "left",
                width=max(widest, len(max(textwrap.wrap(name, 9, break_long_words=False), key=len)))
                if figures
                else None,
                overflow="fold",
            )
        for row in rows:
            grid.add_row(*map(Text, row))
        return grid
