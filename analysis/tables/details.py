"""Tables of what lies behind the scores: constraints, costs, errors and settings."""

import polars as pl

from ..cells import ERRORS, replied
from .summary import NO_MODEL, interval_text, marked_incomplete, significance_text
from .table import Table

_SECTIONS = ("corpus", "model")


def decoding_table(cells: pl.DataFrame, comparisons: pl.DataFrame, predictions: pl.DataFrame) -> Table:
    """Each constrained cell against the free one that is otherwise the same."""
    pairs = comparisons.filter(kind="decoding").join(cells.filter(decoding="free").select(b="id"), on="b")
    replies = (
        predictions.lazy()
        .filter(~pl.col("rejected"))
        .select(
            "cell",
            "sentence",
            valid=pl.when(replied()).then(pl.col("valid").cast(pl.Int32)),
            tokens=pl.col("prompt_tokens") + pl.col("completion_tokens"),
        )
    )
    changes = (
        pairs.lazy()
        .select("a", "b")
        .join(replies, left_on="a", right_on="cell")
        .join(replies, left_on=["b", "sentence"], right_on=["cell", "sentence"], suffix="_free")
        .group_by("a", "b")
        .agg(
            valid=100 * (pl.col("valid") - pl.col("valid_free")).mean(),
            tokens=(pl.col("tokens") - pl.col("tokens_free")).mean(),
        )
        .collect()
    )
    frame = (
        pairs.join(changes, on=["a", "b"], how="left")
        .join(cells.select("name", a="id"), on="a")
        .sort("data", "split", "model", "name")
        .select(
            pl.format("{} {}", "data", "split").alias("corpus"),
            "model",
            pl.col("name").alias("recipe"),
            pl.col("delta").alias("F1"),
            interval_text("ci").alias("95% CI"),
            significance_text(),
            pl.col("valid").alias("valid%"),
            "tokens",
        )
    )
    note = "Changes on shared sentences. Tokens: those of the prompt and the reply, for each sentence."
    return Table("Constrained minus free decoding", frame, note, decimals=1, sections=_SECTIONS)


def details_table(cells: pl.DataFrame) -> Table:
    frame = cells.select(
        *_identity(),
        "precision",
        "recall",
        pl.col("in_train").alias("in train"),
        pl.col("unseen_micro_f1").alias("unseen F1"),
    )
    note = "In train: sentences that also occur in the pool of examples. Unseen F1: micro F1 without them."
    return Table("Precision and recall", frame, note, decimals=1, sections=_SECTIONS)


def costs_table(cells: pl.DataFrame) -> Table:
    frame = cells.select(
        *_identity(),
        pl.col("tokens_per_sentence").alias("tokens"),
        (100 * pl.col("cached_share")).alias("cached%"),
        pl.col("seconds_per_sentence").alias("latency"),
        *[1000 * pl.col("cost") / pl.col("sentences")] * bool(cells["cost"].count()),
    )
    note = (
        "Tokens: those of the prompt and the reply, for each sentence. Latency: mean seconds, with the time "
        "in the server's queue. Cost, where prices were given: for 1,000 sentences."
    )
    return Table("Tokens and cost", frame, note, sections=_SECTIONS)


def errors_table(cells: pl.DataFrame) -> Table:
    frame = cells.select(*_identity(), "sentences", *(pl.col("errors").struct[kind] for kind in ERRORS))
    note = "The first three kinds count replies, and the rest count pairs."
    return Table(
        "Errors by kind", frame.rename(lambda name: name.replace("_", " ")), note, sections=_SECTIONS
    )


def signatures_table(cells: pl.DataFrame) -> Table:
    frame = cells.select(*_identity(), "signature")
    return Table("Signatures", frame, "The settings behind each score.", sections=_SECTIONS)


def _identity() -> list[pl.Expr]:
    return [
        pl.format("{} {}", "data", "split").alias("corpus"),
        pl.col("model").fill_null(NO_MODEL),
        marked_incomplete(pl.col("name")).alias("recipe"),
    ]
