"""From stored predictions to everything that is said about them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from .bootstrap import CONFIDENCE, RESAMPLES, estimate
from .cells import SCORED_CELLS, cells_by_split, measure, score_columns
from .comparisons import COMPARISONS, Row, Scored, compare
from .counts import METRICS, Metric, Tally
from .detail_tables import costs_table, decoding_table, details_table, errors_table, signatures_table
from .dev_tables import dev_tables
from .export import EXPORT_FORMATS, export
from .format_tables import format_tables
from .results import Results
from .selection import Selection
from .summary_tables import comparisons_table, scores_table, selection_table
from .table import Table
from .verdicts import across_models, verdict, with_caveats

LABELS = pl.Schema(
    {
        **dict.fromkeys(["cell", "label"], pl.String()),
        **dict.fromkeys(["gold", "predicted", "correct"], pl.Int32()),
        **dict.fromkeys(["precision", "recall", "f1"], pl.Float64()),
    }
)


@dataclass(frozen=True, eq=False)
class Report:
    """Scores run from 0 to 100, and rates from 0 to 1. Both are null for a cell without predictions."""

    cells: pl.DataFrame
    floors: pl.DataFrame
    comparisons: pl.DataFrame
    labels: pl.DataFrame
    selections: tuple[Selection, ...]
    metric: Metric
    seed: int
    drop_invalid: bool
    _verdicts: Mapping[tuple[str, str, str | None], str] = field(repr=False)
    _results: Results = field(repr=False)
    _tallies: Mapping[str, Tally] = field(repr=False)

    @property
    def complete(self) -> bool:
        return self.cells["complete"].all() and self.floors["complete"].all()

    @property
    def verdicts(self) -> list[str]:
        """For each corpus and split, a sentence for each model, after one that compares them."""
        return list(self._verdicts.values())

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

    def export(self, folder: str | Path, formats: Iterable[str] = EXPORT_FORMATS) -> list[Path]:
        """Write every table as any of "markdown", "latex", "csv" and "parquet", and return the files."""
        frames = {
            "all_cells": pl.concat([self.cells, self.floors]),
            "all_comparisons": self.comparisons,
            "all_labels": self.labels,
        }
        return export(self.tables, frames, Path(folder), formats)

    def write_html(self, path: str | Path) -> None:
        """Write one page that works offline."""
        # matplotlib and jinja2 are slow to import.
        from .page.write import write_page

        write_page(self, Path(path))

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        labels = self.labels.partition_by("cell", as_dict=True, include_key=False)

        def with_labels(cells: pl.DataFrame) -> list[dict[str, Any]]:
            return [
                row | {"labels": labels.get((row["id"],), pl.DataFrame()).to_dicts()}
                for row in cells.to_dicts()
            ]

        selected = [selection.to_dict() for selection in self.selections]
        return {
            "complete": self.complete,
            "metric": self.metric,
            "verdicts": self.verdicts,
            "notes": list(self.notes),
            "cells": with_labels(self.cells),
            "floors": with_labels(self.floors),
            "comparisons": self.comparisons.to_dicts(),
            **({"selected": selected} if selected else {}),
        }


def analyse(
    results: Results,
    *,
    metric: Metric = "micro",
    seed: int = 0,
    selections: Sequence[Selection] = (),
    drop_invalid: bool = False,
) -> Report:
    """Score every cell, and compare those of the same corpus and split on `metric`.

    With `drop_invalid`, pairs with an unknown label or a value that is not in the sentence are
    dropped before anything is scored.
    """
    if metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}: use one of {', '.join(METRICS)}")
    scoring = (
        f"match:pairs-caseless|invalid:{'dropped' if drop_invalid else 'wrong'}"
        f"|bootstrap:{RESAMPLES},{CONFIDENCE:.0%},seed={seed}"
    )
    rows: list[Row] = []
    tallies: dict[str, Tally] = {}
    labels = [pl.DataFrame(schema=LABELS)]
    comparisons: list[Row] = []
    verdicts: dict[tuple[str, str, str | None], str] = {}
    for cells in cells_by_split(results):
        here = []
        for cell in cells:
            name = cell.about["id"]
            tallies[name], row, by_label = measure(cell, drop_invalid)
            here.append(row | {"signature": "|".join(filter(None, [row["signature"], scoring]))})
            labels.append(by_label.select(pl.lit(name).alias("cell"), pl.all()))
        summaries = {each.winner.cell: each.summary for each in selections if _stands(each, here, metric)}
        compared, best = compare(_with_scores(here, tallies, metric, seed), summaries, metric, seed)
        rows += [row | {"best": row["id"] in best.values()} for row in here]
        comparisons += compared
        if len(best) > 1 and (between := across_models(best.values(), here, compared, metric)):
            verdicts[here[0]["data"], here[0]["split"], None] = between
        for model in dict.fromkeys(row["model"] for row in here if row["model"] is not None):
            verdicts[here[0]["data"], here[0]["split"], model] = (
                with_caveats(summaries[best[model]], best[model], here, compared, metric)
                if best.get(model) in summaries
                else verdict(model, best.get(model), here, compared, metric)
            )
    frame = pl.DataFrame([{key: row.get(key) for key in SCORED_CELLS} for row in rows], SCORED_CELLS)
    return Report(
        cells=frame.filter(pl.col("model").is_not_null()),
        floors=frame.filter(pl.col("model").is_null()),
        comparisons=pl.DataFrame(comparisons, COMPARISONS),
        labels=pl.concat(labels),
        selections=tuple(selections),
        metric=metric,
        seed=seed,
        drop_invalid=drop_invalid,
        _verdicts=verdicts,
        _results=results,
        _tallies=tallies,
    )


def _with_scores(
    rows: Sequence[Row], tallies: Mapping[str, Tally], metric: Metric, seed: int
) -> list[Scored]:
    """Add scores and intervals to the rows of the cells that have predictions, and return those cells."""
    answered = [row for row in rows if row["sentences"]]
    estimates = estimate([tallies[row["id"]] for row in answered], METRICS, seed)
    scored = []
    for row, scores in zip(answered, estimates, strict=True):
        row |= score_columns(scores)
        scored.append(Scored(row, tallies[row["id"]], scores[metric]))
    return scored


def _stands(selection: Selection, rows: Sequence[Row], metric: Metric) -> bool:
    """Whether it was made on just these cells of its model as they now are, and so can be their verdict."""
    own = [row for row in rows if row["model"] == selection.model]
    sizes = {candidate.cell: candidate.sentences for candidate in selection.candidates}
    same = sizes == {row["id"]: row["sentences"] for row in own}
    return same and selection.metric == metric and all(row["complete"] for row in own)
