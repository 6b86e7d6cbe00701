"""All that an analysis found, as frames and tables. The page and `Report` are built on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from .contests import Verdict
from .counts import Metric, Tally
from .matching import Match
from .results import Results
from .selection import Selection
from .tables.details import costs_table, decoding_table, details_table, errors_table, signatures_table
from .tables.dev import dev_tables
from .tables.formats import format_tables
from .tables.summary import comparisons_table, scores_table, selection_table
from .tables.table import Table


@dataclass(frozen=True, eq=False)
class Findings:
    cells: pl.DataFrame
    floors: pl.DataFrame
    comparisons: pl.DataFrame
    labels: pl.DataFrame
    selections: tuple[Selection, ...]
    metric: Metric
    seed: int
    drop_invalid: bool
    match: Match
    _verdicts: tuple[Verdict, ...] = field(repr=False)
    _results: Results = field(repr=False)
    _tallies: Mapping[str, Tally] = field(repr=False)

    @property
    def complete(self) -> bool:
        return self.cells["complete"].all() and self.floors["complete"].all()

    @property
    def verdicts(self) -> list[str]:
        """For each corpus and split, a sentence for each model, after one that compares them."""
        return [verdict.text for verdict in self._verdicts]

    @property
    def notes(self) -> tuple[str, ...]:
        return self._results.notes

    @cached_property
    def tables(self) -> dict[str, Table]:
        everything = pl.concat([self.cells, self.floors])
        tables = {
            "scores": scores_table(self.cells, self.floors, self.metric),
            "comparisons": comparisons_table(self.comparisons, everything, self.metric),
            **({"selection": selection_table(self.selections)} if self.selections else {}),
            **format_tables(self.cells, self.floors, self.comparisons, f"{self.metric}_f1"),
            **dev_tables(self.cells, self.floors, self._tallies, self.metric, self.seed),
        }
        if len((decoding := decoding_table(self.cells, self.comparisons, self._results.predictions)).frame):
            tables["decoding"] = decoding
        return tables | {
            "details": details_table(everything),
            "costs": costs_table(self.cells),
            "errors": errors_table(everything),
            "signatures": signatures_table(everything),
        }
