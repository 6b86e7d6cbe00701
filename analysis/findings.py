"""All that an analysis found, as frames and tables. The page and `Report` are built on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from .choice import Selection
from .contests import Verdict
from .counts import Metric, Tally
from .matching import Match
from .notes import notes_on
from .results import Results
from .tables import details, tradeoffs
from .tables.dev import dev_choices, dev_tables
from .tables.formats import format_tables
from .tables.grids import curves_table, effects_table, stability_table
from .tables.pairs import MOST_PAIRS, comparisons_table
from .tables.summary import narrowed, scores_table, selection_table
from .tables.table import Table


@dataclass(frozen=True, eq=False)
class Findings:
    cells: pl.DataFrame
    floors: pl.DataFrame
    comparisons: pl.DataFrame
    labels: pl.DataFrame
    curves: pl.DataFrame
    """Each recipe's mean and spread over draws, at each size of train."""
    effects: pl.DataFrame
    """Every two values of each setting, with the others held equal."""
    format_stability: pl.DataFrame
    confidence: pl.DataFrame
    """Each cell's precision and coverage, by the least confidence kept."""
    suspect_gold: pl.DataFrame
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
        """For each corpus and split, a sentence for each model, after one that compares them.

        Those on learning curves and on the effects of settings come last.
        """
        return [verdict.text for verdict in self._verdicts]

    @property
    def results(self) -> Results:
        return self._results

    @cached_property
    def notes(self) -> tuple[str, ...]:
        own = notes_on(pl.concat([self.cells, self.floors]), self._results.predictions)
        return (*self._results.notes, *own)

    @cached_property
    def tables(self) -> dict[str, Table]:
        everything, f1 = pl.concat([self.cells, self.floors]), f"{self.metric}_f1"
        cells, baselines, main = (each.filter("main") for each in (self.cells, self.floors, everything))
        if_any = {
            "curves": curves_table(self.curves, self.complete),
            "effects": effects_table(self.effects, self.complete),
            "format_stability": stability_table(self.format_stability, self.complete),
            "decoding": tradeoffs.decoding_table(cells, self.comparisons, self._results.predictions),
            "guidance": tradeoffs.guidance_table(main, self.comparisons, f1),
            "leniency": tradeoffs.leniency_table(cells, f1),
            "confidence": tradeoffs.confidence_table(main, self.confidence),
            "suspect_gold": details.suspect_gold_table(self.suspect_gold),
        }
        return {
            "scores": scores_table(cells, baselines, self.metric, len(main) < len(everything)),
            "comparisons": comparisons_table(self.comparisons, main, self.metric),
            **({"selection": selection_table(self.selections)} if self.selections else {}),
            **format_tables(self.cells, self.floors, self.comparisons, f1),
            **dev_tables(self._dev_choices, baselines, self.metric, self.complete),
            **{name: table for name, table in if_any.items() if len(table.frame)},
            "details": details.details_table(everything, f1),
            "costs": details.costs_table(everything),
            "errors": details.errors_table(everything),
            "signatures": details.signatures_table(everything),
        }

    @property
    def main_tables(self) -> list[Table]:
        """The few tables to show where there is little room."""
        names = ["comparisons"] * (0 < len(self.tables["comparisons"].frame) <= MOST_PAIRS)
        names += ["selection", "curves"]
        names += ["effects"] * any(verdict.topic == "effects" for verdict in self._verdicts)
        return [
            narrowed(self.tables["scores"]),
            *(self.tables[name] for name in names if name in self.tables),
        ]

    @cached_property
    def _dev_choices(self) -> pl.DataFrame:
        return dev_choices(self.cells.filter("main"), self._tallies, self.metric, self.seed)
