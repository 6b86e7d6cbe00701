"""Intents: which cells can be scored on them, which intents are confused, and the paired differences."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from .bootstrap import estimate
from .cells import Cell
from .comparisons import COMPARISONS, Row, ScoredCell, compare
from .counts import INTENT_METRICS, Metric
from .results import Results
from .wording import METRIC_NAMES, join_names

INTENT_CONFUSIONS = pl.Schema(
    {**dict.fromkeys(["cell", "gold", "predicted"], pl.String()), "count": pl.Int64()}
)
INTENT_COMPARISONS = pl.Schema({"metric": pl.String(), **COMPARISONS})


def scorable(results: Results, metric: Metric) -> Results:
    """For intent or frame accuracy, keeps only the cells that predict intents and have gold intents."""
    if metric not in INTENT_METRICS:
        return results
    splits = results.sentences.drop_nulls("intent").select("data", "split")
    cells = results.cells.filter("intents").join(splits, on=["data", "split"], how="semi")
    if cells.is_empty():
        raise ValueError(f"{METRIC_NAMES[metric]} needs a run with --intents, on sentences that have intents")
    if len(cells) == len(results.cells):
        return results
    others = results.cells.join(cells, on="id", how="anti")["name"].unique().sort().to_list()
    note = (
        f"Left out, because they have no predicted intents or no gold intents: {join_names(others, 'and')}."
    )
    predictions = results.predictions.join(cells, left_on="cell", right_on="id", how="semi")
    return replace(results, cells=cells, predictions=predictions, notes=(*results.notes, note))


def intent_confusions(cell: Cell) -> pl.DataFrame:
    """Rows of INTENT_CONFUSIONS, the most frequent first. `predicted` is null where there is no intent."""
    wrong = cell.intents().filter(
        pl.col("gold").is_not_null(), pl.col("gold").ne_missing(pl.col("predicted"))
    )
    counts = wrong.group_by("gold", "predicted").len("count")
    return (
        counts.sort("count", "gold", "predicted", descending=[True, False, False])
        .select(pl.lit(cell.meta["id"]).alias("cell"), pl.all())
        .cast(INTENT_CONFUSIONS)
    )


def intent_comparisons(cells: Sequence[ScoredCell], seed: int) -> list[Row]:
    """Rows of INTENT_COMPARISONS, for the cells of one split that predict intents."""
    cells = [cell for cell in cells if cell.tally.has_intents]
    scores = estimate([cell.tally for cell in cells], INTENT_METRICS, seed)
    return [
        {"metric": metric, **row}
        for metric in INTENT_METRICS
        for row in compare(
            [replace(cell, score=each[metric]) for cell, each in zip(cells, scores, strict=True)],
            metric,
            seed,
        )
    ]
