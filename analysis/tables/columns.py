"""`ReportTable`, and the columns that several of the report's tables share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from .table import Table

NO_MODEL = "no language model"
BY_CORPUS_AND_MODEL = ("corpus", "model")
RUN = "run"
_HINTS = "_hints"


@dataclass(frozen=True)
class ReportTable(Table):
    """A table with what the page needs to filter and decorate its rows."""

    hints: Sequence[Mapping[str, object]] = field(default=(), repr=False)
    """For each row, the values of `hints`."""
    column_decimals: Mapping[str, int] = field(default_factory=dict)
    """Overrides `decimals` for some columns."""

    @classmethod
    def of(
        cls, title: str, frame: pl.DataFrame, note: str, decimals: int = 2, sections: tuple[str, ...] = ()
    ) -> "ReportTable":
        """From a frame that has a `hints` column, which does not become a column of the table."""
        return cls(title, frame.drop(_HINTS), note, decimals, sections, frame[_HINTS].to_list())

    @classmethod
    def by_run(cls, title: str, frame: pl.DataFrame, note: str) -> "ReportTable":
        """A section for each value of the `run_column`. If there is only one, it goes into the title."""
        if frame[RUN].n_unique() > 1:
            return cls.of(title, frame, note, decimals=1, sections=(RUN,))
        return cls.of(": ".join([title, *frame[RUN].unique()]), frame.drop(RUN), note, decimals=1)

    def decimals_of(self, column: str) -> int:
        return self.column_decimals.get(column, self.decimals)


def hints(**columns: str | pl.Expr) -> pl.Expr:
    """A column that only the page reads. Each of its fields is optional.

    data, split, model: the page's menus filter by these. A row with a null passes every filter.
    cell, other: the ids of the cells that the first and second columns name.
    value, interval: drawn as a bar before the "95% CI" column.
    significant: marks the bar as a difference, and colours it.
    """
    return pl.struct(schema=None, eager=False, **columns).alias(_HINTS)


def corpus_column() -> pl.Expr:
    return pl.format("{} {}", "data", "split").alias("corpus")


def run_column(model: str | pl.Expr) -> pl.Expr:
    """For example "MODEL on atis test"."""
    return pl.concat_str(model, corpus_column(), separator=" on ", ignore_nulls=True).alias(RUN)


def model_columns(**more_hints: str | pl.Expr) -> list[pl.Expr]:
    """The columns of BY_CORPUS_AND_MODEL, with their hints."""
    row_hints = hints(data="data", split="split", model="model", **more_hints)
    return [row_hints, corpus_column(), pl.col("model").fill_null(NO_MODEL)]


def cell_columns(**more_hints: str | pl.Expr) -> list[pl.Expr]:
    """The columns that identify a cell: its corpus, model and recipe."""
    return [*model_columns(cell="id", **more_hints), marked_incomplete(pl.col("name")).alias("recipe")]


def top_confusions(cells: pl.DataFrame, confusions: pl.DataFrame, limit: int) -> pl.DataFrame:
    """A table's frame with each cell's first `limit` rows of `confusions`, of labels or of intents."""
    top = confusions.filter(pl.int_range(pl.len()).over("cell") < limit)
    rows = cells.join(top, left_on="id", right_on="cell", maintain_order="left_right")
    return rows.select(*cell_columns(), "gold", pl.col("predicted").fill_null("(none)"), "count")


def yes_or_no(column: str) -> pl.Expr:
    return pl.when(column).then(pl.lit("yes")).otherwise(pl.lit("no")).alias("significant")


def interval_column(column: str) -> pl.Expr:
    def text(interval: Sequence[float]) -> str:
        return f"[{interval[0]:z.1f}, {interval[1]:z.1f}]"

    return pl.col(column).map_elements(text, return_dtype=pl.String).alias("95% CI")


def marked_incomplete(text: pl.Expr) -> pl.Expr:
    return pl.when("complete").then(text).otherwise(text + " (incomplete)")
