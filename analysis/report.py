"""`analyse` turns predictions into a `Report`, which can be printed, exported or written as a page."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import polars as pl

from .bootstrap import CONFIDENCE, RESAMPLES, estimate
from .cells import CONFIDENCE_CURVES, SCORED_CELLS, MeasuredCell, cells_by_split, measure, score_columns
from .charts import chart_files
from .comparisons import COMPARISONS, Row, ScoredCell, main_sample, training_sample
from .confusions import ERROR_CAUSES
from .corrections import label_studio_files
from .counts import INTENT_METRICS, METRICS, Metric, check_metric
from .curves import CURVES, mean_over_draws
from .effects import EFFECTS, STABILITY, Grid
from .findings import Findings
from .gold import SUSPECT_GOLD, GoldCheck, check_gold
from .intents import INTENT_COMPARISONS, INTENT_CONFUSIONS, intent_comparisons, intent_confusions, scorable
from .matching import Match, check_match
from .overwriting import check_page
from .recommendation import Recommender, Standings
from .results import Resample, Results
from .rules import RULE_GAINS, rule_gains
from .selection import Selection
from .tables import report_tables
from .tables.by_model import tables_by_model
from .tables.columns import ReportTable
from .tables.comparisons import MAX_PAIRS
from .tables.scores import scores_table
from .tables.table import EXPORT_FORMATS, Table, export
from .tuning import TUNING_GAINS, tuning_gains
from .verdicts import Verdict, candidates_by_model, compare_and_conclude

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

    @property
    def tables(self) -> dict[str, Table]:
        return dict(self._tables)

    @property
    def main_tables(self) -> list[Table]:
        """The tables that a terminal or a notebook shows by default."""
        names = ["comparisons"] * (0 < len(self._tables["comparisons"].frame) <= MAX_PAIRS)
        names += ["selection"] * any(len(each.candidates) > 1 for each in self.selections) + ["curves"]
        names += ["rule_gains", "tuning_gains", "intents"]
        names += ["effects"] * any(verdict.topic == "effects" for verdict in self._verdicts)
        return [
            scores_table(self, brief=True),
            *(self._tables[name] for name in names if name in self._tables),
        ]

    @property
    def conclusions(self) -> list[str]:
        """The sentences that a terminal or a notebook shows below the tables."""
        on_gold = [each.summary for each in self._gold_checks if len(each.suspects)]
        return [*(verdict.text for verdict in self.main_verdicts), *self.explanations, *on_gold]

    def export(self, folder: str | Path, formats: Iterable[str] = EXPORT_FORMATS) -> list[Path]:
        """Writes every table as any of "markdown", "latex", "csv" and "parquet", and returns the files.

        "svg" writes the charts, and "label-studio" the likely errors in the gold as tasks.
        """
        frames = {
            "all_cells": self.all_cells,
            "all_comparisons": self.comparisons,
            "all_labels": self.labels,
        } | {f"all_{name}": frame for name, frame in self._other_frames().items() if len(frame)}
        tasks = label_studio_files(self.suspect_gold, self.results.sentences)
        others = {"svg": chart_files(self), "label-studio": tasks}
        return export({**self.tables, **tables_by_model(self)}, frames, Path(folder), formats, others)

    def write_html(self, path: str | Path) -> None:
        """Writes one page that works offline."""
        # jinja2 is slow to import.
        from .page import write_page

        check_page(Path(path))
        write_page(self, self._tables, Path(path))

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
            "recommendations": [asdict(each) for each in self.recommendations],
            "verdicts": self.verdicts,
            "explanations": self.explanations,
            "notes": list(self.notes),
            "cells": with_labels(self.cells),
            "floors": with_labels(self.floors),
            "comparisons": self.comparisons.to_dicts(),
            **{name: frame.to_dicts() for name, frame in self._other_frames().items()},
            **({"selected": selected} if selected else {}),
        }

    def _repr_html_(self) -> str:
        """What a notebook shows. The full page would put megabytes of sentences into the notebook."""
        answers = [
            f"<p><strong>{'<br>'.join(map(escape, each.lines))}</strong></p>" for each in self.recommendations
        ]
        texts = [*self.conclusions, *self.notes]
        parts = [*answers, *(table._repr_html_() for table in self.main_tables)]
        parts += [f"<p>{escape(text)}</p>" for text in texts]
        # Those classes keep MathJax from reading a label with dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    @cached_property
    def _tables(self) -> dict[str, ReportTable]:
        return report_tables(self)

    def _other_frames(self) -> dict[str, pl.DataFrame]:
        names = ("curves", "effects", "format_stability", "confidence", "suspect_gold", "rule_gains")
        more = ("tuning_gains", "confusions", "error_causes", "intent_confusions", "intent_comparisons")
        return {name: getattr(self, name) for name in (*names, *more)}


def analyse(
    results: Results,
    *,
    metric: Metric = "micro",
    seed: int = 0,
    selections: Sequence[Selection] = (),
    drop_invalid: bool = False,
    match: Match = "pairs",
    resample: Resample = "documents",
    commands: Mapping[str, str] | None = None,
) -> Report:
    """Scores every cell, and compares those of the same corpus and split on `metric`.

    With `drop_invalid`, pairs with an unknown label or a value that is not in the sentence are
    dropped before anything is scored. With `match="offsets"`, a span must also be in the right place,
    and with "partial" it need only overlap a gold span of its label. The bootstrap draws whole documents
    where they are known, unless `resample` is "sentences". `commands` has, by cell id, the command that
    labels text with that cell, for the recommendations.
    """
    check_metric(metric)
    check_match(match)
    results = scorable(results.resampling(resample), metric)
    scoring = (
        f"match:{'pairs-caseless' if match == 'pairs' else match}"
        f"|invalid:{'dropped' if drop_invalid else 'wrong'}"
        f"|bootstrap:{RESAMPLES},{CONFIDENCE:.0%},seed={seed}"
    )
    matching_selections = [each for each in selections if (each.metric, each.match) == (metric, match)]
    measured: list[MeasuredCell] = []
    comparisons: list[Row] = []
    verdicts: list[Verdict] = []
    gains: list[Row] = []
    tunings: list[Row] = []
    standings: dict[tuple[str, str], Standings] = {}
    gold_checks: list[GoldCheck] = []
    confused, on_intents = [pl.DataFrame(schema=INTENT_CONFUSIONS)], list[Row]()
    grid = Grid()
    for cells in cells_by_split(results, match):
        in_split = [measure(cell, drop_invalid) for cell in cells]
        rows, scored = [each.row for each in in_split], _with_scores(in_split, metric, seed)
        compared, concluded = compare_and_conclude(rows, scored, matching_selections, metric, seed)
        ranked = Standings(mean_over_draws(scored), compared)
        if len(ranked.cells) < len(scored):
            ranked, concluded = _concluded_from_means(rows, ranked.cells, metric, seed)
        standings[rows[0]["data"], rows[0]["split"]] = ranked
        groups = candidates_by_model(rows).values()
        main = {training_sample(row) for group in groups for row in group} or {main_sample(rows)}
        winners = {verdict.winner for verdict in concluded}
        for row, each in zip(rows, in_split, strict=True):
            unit = "resample:documents" if each.tally.has_documents else None
            row["signature"] = "|".join(filter(None, [row["signature"], scoring, unit]))
            row |= {"main": training_sample(row) in main, "best": row["id"] in winners}
        grid.add(scored, metric)
        gains += rule_gains(scored, metric, seed)
        gold_checks.append(check_gold(cells, {row["id"]: row for row in rows}, results.sentences))
        confused += (intent_confusions(cell) for cell in cells if cell.meta["intents"])
        on_intents += intent_comparisons(scored, seed)
        measured += in_split
        comparisons += compared
        tuned, on_tuning = tuning_gains(scored, metric, seed)
        tunings += tuned
        verdicts += concluded + on_tuning
    frame = pl.DataFrame(
        [{key: each.row.get(key) for key in SCORED_CELLS} for each in measured], SCORED_CELLS
    )
    points = [point for each in measured for point in each.confidence]
    return Report(
        cells=frame.filter(~pl.col("baseline")),
        floors=frame.filter("baseline"),
        comparisons=pl.DataFrame(comparisons, COMPARISONS),
        labels=pl.concat([pl.DataFrame(schema=LABELS), *(each.labels for each in measured)]),
        curves=pl.DataFrame(grid.curves, CURVES),
        effects=pl.DataFrame(grid.effects, EFFECTS),
        format_stability=pl.DataFrame(grid.stability, STABILITY),
        confidence=pl.DataFrame(points, CONFIDENCE_CURVES, orient="row"),
        suspect_gold=pl.concat([pl.DataFrame(schema=SUSPECT_GOLD), *(each.suspects for each in gold_checks)]),
        rule_gains=pl.DataFrame(gains, RULE_GAINS),
        tuning_gains=pl.DataFrame(tunings, TUNING_GAINS),
        error_causes=pl.concat([pl.DataFrame(schema=ERROR_CAUSES), *(each.causes for each in measured)]),
        intent_confusions=pl.concat(confused),
        intent_comparisons=pl.DataFrame(on_intents, INTENT_COMPARISONS),
        selections=tuple(selections),
        metric=metric,
        seed=seed,
        drop_invalid=drop_invalid,
        match=match,
        _verdicts=(*verdicts, *grid.verdicts),
        _recommender=Recommender(
            standings, {each.winner.cell for each in matching_selections}, commands or {}, metric, seed
        ),
        _gold_checks=tuple(gold_checks),
        _results=results,
        _tallies={each.row["id"]: each.tally for each in measured},
    )


def _concluded_from_means(
    rows: Sequence[Row], means: Sequence[ScoredCell], metric: Metric, seed: int
) -> tuple[Standings, list[Verdict]]:
    """With several draws, systems are compared on their mean scores."""
    averaged = {cell.row["id"]: cell.row for cell in means}
    for cell in means:
        cell.row[f"{metric}_ci"] = list(cell.score.interval())
    first_draws = [averaged.get(row["id"], row) for row in rows if not row["repeat"]] or rows
    comparisons, verdicts = compare_and_conclude(first_draws, means, (), metric, seed)
    return Standings(means, comparisons), verdicts


def _with_scores(cells: Sequence[MeasuredCell], metric: Metric, seed: int) -> list[ScoredCell]:
    """Adds scores and intervals to the rows of the cells that have predictions, and returns those cells."""
    answered = [cell for cell in cells if len(cell.tally)]
    estimates = estimate([cell.tally for cell in answered], METRICS, seed)
    of_intents = iter(
        estimate([cell.tally for cell in answered if cell.tally.has_intents], INTENT_METRICS, seed)
    )
    scored = []
    for cell, scores in zip(answered, estimates, strict=True):
        scores |= next(of_intents) if cell.tally.has_intents else {}
        cell.row.update(score_columns(scores))
        if metric in scores:
            scored.append(ScoredCell(cell.row, cell.tally, scores[metric]))
    return scored
