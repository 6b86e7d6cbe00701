"""From stored predictions to everything that is said about them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from .bootstrap import CONFIDENCE, RESAMPLES, estimate
from .cells import SCORED_CELLS, cells_by_split, measure, score_columns
from .comparisons import COMPARISONS, Scored
from .contests import Verdict, judge
from .counts import METRICS, Metric, Tally
from .findings import Findings
from .matching import Match, check_match
from .results import Results
from .selection import Selection
from .settings import Row
from .tables.export import EXPORT_FORMATS, export

LABELS = pl.Schema(
    {
        **dict.fromkeys(["cell", "label"], pl.String()),
        **dict.fromkeys(["gold", "predicted", "correct"], pl.Int32()),
        **dict.fromkeys(["precision", "recall", "f1"], pl.Float64()),
    }
)


@dataclass(frozen=True, eq=False)
class Report(Findings):
    """Scores run from 0 to 100, and rates from 0 to 1. Both are null for a cell without predictions."""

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
                row
                | {
                    "settings": json.loads(row["settings"]),
                    "labels": labels.get((row["id"],), pl.DataFrame()).to_dicts(),
                }
                for row in cells.to_dicts()
            ]

        selected = [selection.to_dict() for selection in self.selections]
        return {
            "complete": self.complete,
            "metric": self.metric,
            "match": self.match,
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
    match: Match = "pairs",
) -> Report:
    """Score every cell, and compare those of the same corpus and split on `metric`.

    With `drop_invalid`, pairs with an unknown label or a value that is not in the sentence are
    dropped before anything is scored. With `match="offsets"`, a span must also be in the right place.
    """
    if metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}: use one of {', '.join(METRICS)}")
    check_match(match)
    scoring = (
        f"match:{'pairs-caseless' if match == 'pairs' else match}"
        f"|invalid:{'dropped' if drop_invalid else 'wrong'}"
        f"|bootstrap:{RESAMPLES},{CONFIDENCE:.0%},seed={seed}"
    )
    rows: list[Row] = []
    tallies: dict[str, Tally] = {}
    labels = [pl.DataFrame(schema=LABELS)]
    comparisons: list[Row] = []
    verdicts: list[Verdict] = []
    alike = [each for each in selections if (each.metric, each.match) == (metric, match)]
    for cells in cells_by_split(results, match):
        here = []
        for cell in cells:
            name = cell.about["id"]
            tallies[name], row, by_label = measure(cell, drop_invalid)
            here.append(row | {"signature": "|".join(filter(None, [row["signature"], scoring]))})
            labels.append(by_label.select(pl.lit(name).alias("cell"), pl.all()))
        compared, said = judge(here, _with_scores(here, tallies, metric, seed), alike, metric, seed)
        rows += [row | {"best": any(row["id"] == each.winner for each in said)} for row in here]
        comparisons += compared
        verdicts += said
    frame = pl.DataFrame([{key: row.get(key) for key in SCORED_CELLS} for row in rows], SCORED_CELLS)
    return Report(
        cells=frame.filter(~pl.col("baseline")),
        floors=frame.filter("baseline"),
        comparisons=pl.DataFrame(comparisons, COMPARISONS),
        labels=pl.concat(labels),
        selections=tuple(selections),
        metric=metric,
        seed=seed,
        drop_invalid=drop_invalid,
        match=match,
        _verdicts=tuple(verdicts),
        _results=results,
        _tallies=tallies,
    )


def _with_scores(
    rows: Sequence[dict[str, Any]], tallies: Mapping[str, Tally], metric: Metric, seed: int
) -> list[Scored]:
    """Add scores and intervals to the rows of the cells that have predictions, and return those cells."""
    answered = [row for row in rows if row["sentences"]]
    estimates = estimate([tallies[row["id"]] for row in answered], METRICS, seed)
    scored = []
    for row, scores in zip(answered, estimates, strict=True):
        row |= score_columns(scores)
        scored.append(Scored(row, tallies[row["id"]], scores[metric]))
    return scored
