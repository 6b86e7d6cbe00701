"""Tables of what a grid shows."""

import polars as pl

from .details import SECTIONS, where
from .summary import interval_text, yes_or_no
from .table import Table


def curves_table(curves: pl.DataFrame, complete: bool) -> Table:
    sized = curves["train_size"].n_unique() > 1
    frame = curves.select(
        *where(),
        pl.col("name").alias("recipe"),
        *[pl.col("train_sentences").alias("train")] * sized,
        "draws",
        pl.col("f1").alias("F1"),
        interval_text("ci").alias("95% CI"),
        *[pl.col("deviation").alias("SD"), pl.col("lowest", "highest")] * bool(curves["deviation"].count()),
    )
    note = (
        "F1: the mean over draws. The interval covers the choice of scored sentences, and SD that of a draw."
    )
    return _table("Learning curve" if sized else "Spread over draws", frame, note, complete)


def effects_table(effects: pl.DataFrame, complete: bool) -> Table:
    largest = effects.unique(["data", "split", "model", "axis"], keep="first", maintain_order=True)
    redrawn = [
        pl.col("redraw_deviation").alias("redraw SD"),
        pl.format("{} of {}", "draws_agreeing", "draws").alias("draws"),
    ]
    frame = largest.select(
        *where(),
        *("axis", "better", "worse", "effect"),
        interval_text("simultaneous_ci").alias("95% CI"),
        yes_or_no("significant"),
        *redrawn * bool(effects["redraw_deviation"].count()),
    )
    note = (
        "Each setting's largest gap in F1, averaged over the recipes that differ in nothing else. "
        "The intervals are paired, and hold together."
    )
    if "draws" in frame.columns:
        note += " Redraw SD: how much a recipe's F1 varies between draws. Draws: those that agree."
    return _table("Which setting matters", frame, note, complete)


def stability_table(stability: pl.DataFrame, complete: bool) -> Table:
    frame = stability.select(
        *where(),
        "setting",
        pl.col("best_here").alias("best here"),
        pl.format("{} - {}", "best_overall", "rival").alias("pair"),
        "lead",
        interval_text("simultaneous_ci").alias("95% CI"),
        yes_or_no("significant"),
    )
    note = (
        "The format that is best overall, minus its best rival in each setting. The intervals hold together."
    )
    return _table("Best format by setting", frame, note, complete)


def _table(title: str, frame: pl.DataFrame, note: str, complete: bool) -> Table:
    note += " Cells that are incomplete are left out." * (not complete)
    return Table(title, frame, note, decimals=1, sections=SECTIONS)
