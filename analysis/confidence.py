"""How well a system's confidence tells its right spans from its wrong ones."""

import polars as pl

THRESHOLDS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
CONFIDENCE_CURVES = pl.Schema(
    {"cell": pl.String(), **dict.fromkeys(["min_confidence", "coverage", "precision"], pl.Float64())}
)


def rated(predicted: pl.DataFrame) -> pl.DataFrame:
    """The distinct mentions of `Matched.predicted` that have a confidence, each with its highest."""
    known = predicted.drop_nulls("confidence")
    return known.group_by("key").agg(pl.max("confidence"), pl.first("correct"))


def auroc(mentions: pl.DataFrame) -> float | None:
    """The chance that a right mention is rated above a wrong one, with a tie as half (Mann-Whitney)."""
    right = int(mentions["correct"].sum())
    if not 0 < right < len(mentions):
        return None
    ranks = float(mentions["confidence"].rank().filter(mentions["correct"]).sum())
    return (ranks - right * (right + 1) / 2) / (right * (len(mentions) - right))


def precision_by_coverage(cell: str, mentions: pl.DataFrame) -> list[tuple[str, float, float, float]]:
    """Rows of CONFIDENCE_CURVES: what is left of the mentions at each of THRESHOLDS that leaves any."""
    confidence, correct = mentions["confidence"].to_numpy(), mentions["correct"].to_numpy()
    kept = ((threshold, correct[confidence >= threshold]) for threshold in THRESHOLDS)
    return [(cell, least, len(each) / len(correct), 100 * each.mean()) for least, each in kept if len(each)]
