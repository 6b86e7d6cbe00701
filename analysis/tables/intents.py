"""Tables of intents: accuracy, its paired differences, and confusions."""

import polars as pl

from ..findings import Findings
from ..wording import METRIC_NAMES
from .columns import (
    BY_CORPUS_AND_MODEL,
    ReportTable,
    cell_columns,
    interval_column,
    model_columns,
    top_confusions,
    yes_or_no,
)

_MAX_CONFUSIONS = 10


def intents_table(findings: Findings) -> ReportTable:
    cells = findings.main_cells.drop_nulls("intent_accuracy")
    frame = cells.sort("data", "split", "model", -pl.col("intent_accuracy"), maintain_order=True).select(
        *cell_columns(),
        pl.col("intent_sentences").alias("n"),
        pl.col("intent_accuracy").alias("intent"),
        interval_column("intent_ci").alias("intent 95% CI"),
        pl.col("frame_accuracy").alias("frame"),
        interval_column("frame_ci").alias("frame 95% CI"),
    )
    note = (
        "Accuracy on the n sentences that have a gold intent. "
        "Frame accuracy counts a sentence only if its intent and all its spans are right."
    )
    note += " Only the first draw is shown." * bool(findings.all_cells["repeat"].max())
    return ReportTable.of("Intents", frame, note, 1, BY_CORPUS_AND_MODEL)


def intent_differences_table(findings: Findings) -> ReportTable:
    pairs = findings.intent_comparisons
    for side in "ab":
        names = findings.main_cells.select(pl.col("id").alias(side), pl.col("name").alias(f"name_{side}"))
        pairs = pairs.join(names, on=side, maintain_order="left")
    frame = pairs.select(
        *model_columns(value="delta", interval="ci", significant="simultaneous_significant"),
        pl.col("metric").replace(METRIC_NAMES).alias("score"),
        pl.col("name_a").alias("a"),
        pl.col("name_b").alias("b"),
        pl.col("delta").alias("a - b"),
        interval_column("ci"),
        yes_or_no("simultaneous_significant"),
    )
    note = "Each interval is from a paired bootstrap. Significance is corrected for multiple comparisons."
    return ReportTable.of("Differences in intent and frame accuracy", frame, note, 1, BY_CORPUS_AND_MODEL)


def intent_confusions_table(findings: Findings) -> ReportTable:
    frame = top_confusions(findings.main_cells, findings.intent_confusions, _MAX_CONFUSIONS)
    note = f"Count: sentences that were given the wrong intent. Each system has up to {_MAX_CONFUSIONS} rows."
    return ReportTable.of("Most confused intents", frame, note, sections=BY_CORPUS_AND_MODEL)
