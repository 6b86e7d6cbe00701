"""Lay a table out for a terminal's width, without cutting a figure in two."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich import box
from rich.cells import cell_len
from rich.table import Table as RichTable
from rich.text import Text

# Short names stay on one line. A word longer than a model's name, such as a signature, may be cut.
_SHORT_NAME, _LONGEST_WORD = 16, 36
_NARROWEST_NAME = len("(incomplete)")
_HEADING_WIDTH = 10
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def plain(text: str, style: str = "") -> Text:
    """Neither markup nor a terminal's escape codes."""
    return Text(_CONTROL.sub(" ", text), style)


@dataclass(frozen=True)
class Column:
    number: int
    name: str
    figures: bool
    least: int
    most: int
    """The width at which no value wraps."""

    @classmethod
    def of(cls, number: int, name: str, figures: bool, values: Sequence[str]) -> "Column":
        lines = textwrap.wrap(name, _HEADING_WIDTH, break_long_words=False, break_on_hyphens=False)
        heading = max(map(cell_len, lines), default=1)
        widest = max(map(cell_len, values), default=0)
        word = max((cell_len(word) for value in values for word in value.split()), default=0)
        least = widest if figures else max(min(widest, _SHORT_NAME), min(word, _LONGEST_WORD))
        return cls(number, name, figures, max(heading, least), max(heading, widest))

    def squeezed(self) -> "Column":
        return self if self.figures else replace(self, least=min(self.least, _NARROWEST_NAME))


def grids(columns: Sequence[Column], rows: Sequence[Sequence[str]], width: int) -> Iterator[RichTable]:
    """One grid, or several that repeat the first column where the rest do not fit beside it."""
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
    return width - sum(column.least for column in columns) - gap * (len(columns) - 1)


def _grid(columns: Sequence[Column], rows: Sequence[Sequence[str]], width: int) -> RichTable:
    gap = 2 if _spare(columns, width, gap=2) >= 0 else 1
    spare = _spare(columns, width, gap)
    widths = {}
    # The least needy first, so that what one does not use goes to the others.
    for done, column in enumerate(sorted(columns, key=lambda column: column.most - column.least)):
        extra = min(column.most - column.least, max(spare, 0) // (len(columns) - done))
        widths[column], spare = column.least + extra, spare - extra
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, gap - 1, 0, 0))
    for column in columns:
        grid.add_column(
            plain(column.name),
            justify="right" if column.figures else "left",
            width=widths[column],
            overflow="fold",
        )
    for row in rows:
        grid.add_row(*(plain(row[column.number]) for column in columns))
    return grid
