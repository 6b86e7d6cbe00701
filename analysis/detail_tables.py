"""Tables of what lies behind the scores: constraints, errors and settings."""

import polars as pl

from .cells import ERRORS
from .summary_tables import FLOOR, interval_text, marked_incomplete, significance_text
from .table import Table


def decoding_table(cells: pl.DataFrame, comparisons: pl.DataFrame, predictions: pl.DataFrame) -> Table:
    """Each constrained cell against the free one that is otherwise the same."""
    pairs = comparisons.filter(kind="decoding").join(cells.filter(decoding="free").select(b="id"), on="b")
    replies = (
        predictions.lazy()
        .filter(~pl.col("rejected"))
        .select("cell", "sentence", "valid", "completion_tokens")
    )
    changes = (
        pairs.lazy()
        .select("a", "b")
        .join(replies, left_on="a", right_on="cell")
        .join(replies, left_on=["b", "sentence"], right_on=["cell", "sentence"], suffix="_free")
        .group_by("a", "b")
        .agg(
            valid=100 * (pl.mean("valid") - pl.mean("valid_free")),
            tokens=(pl.col("completion_tokens") - pl.col("completion_tokens_free")).mean(),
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
            pl.col("tokens").alias("reply tokens"),
        )
    )
    return Table(
        "Constrained minus free decoding", frame, "Changes on shared sentences; tokens are per sentence."
    )


def errors_table(cells: pl.DataFrame) -> Table:
    frame = cells.select(*_identity(), "sentences", *(pl.col("errors").struct[kind] for kind in ERRORS))
    note = "The first three kinds count replies, and the rest count pairs."
    return Table("Errors by kind", frame.rename(lambda name: name.replace("_", " ")), note)


def signatures_table(cells: pl.DataFrame) -> Table:
    return Table("Signatures", cells.select(*_identity(), "signature"), "The settings behind each score.")


def _identity() -> list[pl.Expr]:
    return [
        pl.format("{} {}", "data", "split").alias("corpus"),
        pl.col("model").fill_null(FLOOR),
        marked_incomplete(pl.col("name")).alias("recipe"),
    ]
