"""From stored predictions to everything that is said about them."""

from collections.abc import Sequence

import polars as pl

from .bootstrap import CONFIDENCE, RESAMPLES, estimate
from .cells import SCORED_CELLS, Measured, cells_by_split, measure, score_columns
from .checks.gold import SUSPECT_GOLD, suspect_gold
from .choice import Selection
from .comparisons import COMPARISONS, Scored
from .confidence import CONFIDENCE_CURVES
from .contests import Verdict, contests, judge
from .counts import METRICS, Metric, check_metric
from .grids.curves import CURVES
from .grids.effects import EFFECTS
from .grids.grid import Grid
from .grids.stability import STABILITY
from .matching import Match, check_match
from .report import Report
from .results import Results
from .settings import Row, main_training, training_of

LABELS = pl.Schema(
    {
        **dict.fromkeys(["cell", "label"], pl.String()),
        **dict.fromkeys(["gold", "predicted", "correct"], pl.Int32()),
        **dict.fromkeys(["precision", "recall", "f1"], pl.Float64()),
    }
)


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
    check_metric(metric)
    check_match(match)
    scoring = (
        f"match:{'pairs-caseless' if match == 'pairs' else match}"
        f"|invalid:{'dropped' if drop_invalid else 'wrong'}"
        f"|bootstrap:{RESAMPLES},{CONFIDENCE:.0%},seed={seed}"
    )
    alike = [each for each in selections if (each.metric, each.match) == (metric, match)]
    measured: list[Measured] = []
    comparisons: list[Row] = []
    verdicts: list[Verdict] = []
    grid, suspects = Grid(), [pl.DataFrame(schema=SUSPECT_GOLD)]
    for cells in cells_by_split(results, match):
        here = [measure(cell, drop_invalid) for cell in cells]
        rows, scored = [each.row for each in here], _with_scores(here, metric, seed)
        compared, said = judge(rows, scored, alike, metric, seed)
        main = {training_of(own[0]) for own in contests(rows).values()} or {main_training(rows)}
        for row in rows:
            row["signature"] = "|".join(filter(None, [row["signature"], scoring]))
            row |= {"main": training_of(row) in main, "best": any(row["id"] == each.winner for each in said)}
        grid.add(scored, metric)
        suspects.append(suspect_gold(cells, {row["id"]: row for row in rows}, results.sentences))
        measured += here
        comparisons += compared
        verdicts += said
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
        suspect_gold=pl.concat(suspects),
        selections=tuple(selections),
        metric=metric,
        seed=seed,
        drop_invalid=drop_invalid,
        match=match,
        _verdicts=(*verdicts, *grid.verdicts),
        _results=results,
        _tallies={each.row["id"]: each.tally for each in measured},
    )


def _with_scores(cells: Sequence[Measured], metric: Metric, seed: int) -> list[Scored]:
    """Add scores and intervals to the rows of the cells that have predictions, and return those cells."""
    answered = [cell for cell in cells if len(cell.tally)]
    estimates = estimate([cell.tally for cell in answered], METRICS, seed)
    scored = []
    for cell, scores in zip(answered, estimates, strict=True):
        cell.row.update(score_columns(scores))
        scored.append(Scored(cell.row, cell.tally, scores[metric]))
    return scored
