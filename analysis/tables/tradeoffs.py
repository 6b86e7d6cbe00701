"""Tables of what is gained by a constraint, a guide, lenient reading or a least confidence."""

import polars as pl

from ..matching import among
from ..replies import replied, tokens
from ..settings import guides
from .details import SECTIONS, identity
from .pairs import significance_note, significance_text
from .summary import interval_text
from .table import Table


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
            tokens=tokens(),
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
    note += significance_note(frame["significant"])
    return Table("Constrained minus free decoding", frame, note, decimals=1, sections=SECTIONS)


def guidance_table(cells: pl.DataFrame, comparisons: pl.DataFrame, f1: str) -> Table:
    """Each guided cell against its guide alone. `cells` holds the baselines too."""
    by_id = {row["id"]: row for row in cells.iter_rows(named=True)}
    pairs = comparisons.filter(among("a", cells.filter(decoding="guided")["id"]), kind="floor")
    alone = pl.Series(
        [guides(by_id[b], by_id[a]) for a, b in pairs.select("a", "b").rows()], dtype=pl.Boolean
    )
    gains = pairs.filter(alone).select("delta", "ci", id="a")
    rows = cells.filter(decoding="guided").drop_nulls("sent_share").join(gains, on="id", how="left")
    frame = rows.sort("data", "split", "model", "sent_share", "name").select(
        *identity(),
        (100 * pl.col("sent_share")).alias("sent%"),
        (100 * pl.col("model_share")).alias("model%"),
        pl.col(f1).alias("F1"),
        pl.col("delta").alias("gain"),
        interval_text("ci").alias("95% CI"),
    )
    note = "Sent%: sentences that needed the model. Model%: spans it decided. Gain: over the guide alone."
    return Table("F1 by share of sentences sent", frame, note, decimals=1, sections=SECTIONS)


def leniency_table(cells: pl.DataFrame, f1: str) -> Table:
    strict = pl.col(f"strict_{f1}")
    frame = cells.filter(strict.is_not_null(), (pl.col("valid_rate") < 1).any()).select(
        *identity(),
        (100 * pl.col("valid_rate")).alias("valid%"),
        pl.col(f1).alias("F1"),
        strict.alias("strict F1"),
        (pl.col(f1) - strict).alias("owed"),
    )
    note = "Strict F1: as if every reply that is not exactly in the format had been empty."
    return Table("F1 owed to lenient reading", frame, note, decimals=1, sections=SECTIONS)


def confidence_table(cells: pl.DataFrame, curves: pl.DataFrame) -> Table:
    points = curves.filter(pl.col("min_confidence").is_in([0.0, 0.5, 0.8, 0.9, 0.99]))
    frame = cells.join(
        points, left_on="id", right_on="cell", suffix="_kept", maintain_order="left_right"
    ).select(
        *identity(),
        pl.col("confidence_auroc").alias("AUROC"),
        pl.col("min_confidence").alias("at least"),
        (100 * pl.col("coverage")).alias("kept%"),
        pl.col("precision_kept").alias("precision"),
    )
    note = "What --min-confidence would keep of the spans that have a confidence."
    return Table("Precision by confidence", frame, note, sections=SECTIONS)
