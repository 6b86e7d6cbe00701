"""Tables of what lies behind the scores: recall, costs, errors and settings."""

import polars as pl

from ..cells import ERRORS
from ..checks.gold import LEAST_CONFIDENCE
from .summary import NO_MODEL, marked_incomplete
from .table import Table

SECTIONS = ("corpus", "model")


def suspect_gold_table(suspects: pl.DataFrame) -> Table:
    frame = suspects.select(
        pl.format("{} {}", "data", "split").alias("corpus"),
        pl.col("sentence").alias("row"),
        "text",
        pl.format("{}: {}", "label", "value").alias("predicted"),
        pl.col("gold").fill_null("(nothing)"),
        "confidence",
    )
    note = f"Every good system predicts this span, and none with a confidence under {LEAST_CONFIDENCE}."
    return Table("Likely errors in the gold", frame, note, sections=("corpus",))


def details_table(cells: pl.DataFrame, f1: str) -> Table:
    recalls = {
        "seen_value_recall": "seen recall",
        "new_value_recall": "new recall",
        "nested_recall": "nested recall",
    }
    frame = cells.select(
        *identity(),
        "precision",
        "recall",
        *_if_known(cells, recalls),
        pl.col(f"cleaned_{f1}").alias("cleaned F1"),
        pl.col("in_train").alias("in train"),
        pl.col("unseen_micro_f1").alias("unseen F1"),
    )
    note = (
        "Seen, new: gold values that the training data labels, or does not. "
        "Nested: spans that overlap another. "
        "Cleaned: without unknown labels and values not in the sentence. "
        "In train: sentences that also occur in the pool of examples. Unseen F1: micro F1 without them."
    )
    return Table("Precision and recall", frame, note, decimals=1, sections=SECTIONS)


def costs_table(cells: pl.DataFrame) -> Table:
    cells = cells.filter(~pl.col("baseline") | pl.col("sentences_per_second").is_not_null())
    frame = cells.select(
        *identity(),
        pl.col("tokens_per_sentence").alias("tokens"),
        (100 * pl.col("cached_share")).alias("cached%"),
        pl.col("seconds_per_sentence").alias("latency"),
        *[1000 * pl.col("cost") / pl.col("sentences")] * bool(cells["cost"].count()),
        *_if_known(
            cells, {"sentences_per_second": "sentences a second", "training_seconds": "training seconds"}
        ),
    )
    note = (
        "Tokens: those of the prompt and the reply, for each sentence. Latency: mean seconds, with the time "
        "in the server's queue. Cost, where prices were given: for 1,000 sentences."
    )
    return Table("Tokens and cost", frame, note, sections=SECTIONS)


def errors_table(cells: pl.DataFrame) -> Table:
    frame = cells.select(*identity(), "sentences", *(pl.col("errors").struct[kind] for kind in ERRORS))
    note = "The first four kinds count replies, and the rest count pairs."
    return Table("Errors by kind", frame.rename(lambda name: name.replace("_", " ")), note, sections=SECTIONS)


def signatures_table(cells: pl.DataFrame) -> Table:
    frame = cells.select(*identity(), "signature")
    return Table("Signatures", frame, "The settings behind each score.", sections=SECTIONS)


def where() -> list[pl.Expr]:
    return [pl.format("{} {}", "data", "split").alias("corpus"), pl.col("model").fill_null(NO_MODEL)]


def identity() -> list[pl.Expr]:
    return [*where(), marked_incomplete(pl.col("name")).alias("recipe")]


def _if_known(cells: pl.DataFrame, headings: dict[str, str]) -> list[pl.Expr]:
    return [pl.col(name).alias(heading) for name, heading in headings.items() if cells[name].count()]
