"""Paired differences: which to show, and in what words."""

import polars as pl

from ..bootstrap import FEWEST_FOR_SIGNIFICANCE, TIE
from ..counts import Metric
from ..matching import among
from ..wording import METRIC_NAMES
from .summary import interval_text, marked_incomplete, place, sectioned
from .table import Table

MOST_PAIRS = 30
SIGNIFICANCE = {
    "alone": "Alone: significant pair by pair, but not once the number of pairs is allowed for.",
    "too few": (
        f"Too few: the two differ on under {FEWEST_FOR_SIGNIFICANCE} sentences, "
        "which chance alone could put all on one side."
    ),
}


def significance_text() -> pl.Expr:
    """For rows of comparisons. SIGNIFICANCE says what the words mean."""
    low, high = pl.col("ci").list.first(), pl.col("ci").list.last()
    answer = (
        pl.when("simultaneous_significant")
        .then(pl.lit("yes"))
        .when("significant")
        .then(pl.lit("alone"))
        .when((low > TIE) | (high < -TIE))
        .then(pl.lit("too few"))
        .otherwise(pl.lit("no"))
    )
    return marked_incomplete(answer).alias("significant")


def significance_note(answers: pl.Series) -> str:
    return "".join(
        f" {meaning}" for word, meaning in SIGNIFICANCE.items() if answers.str.starts_with(word).any()
    )


def worth_showing(comparisons: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    """Pairs that differ in several ways at once say little. Of very many pairs, only the winner's do."""
    pairs, best = pl.len().over("model", "data", "split"), cells.filter("best")["id"]
    main = comparisons.filter(among("a", cells.filter("main")["id"]))
    plain = (pl.col("kind") != "other") | (pl.col("differs").list.len() < 2) | (pairs <= 6)
    few = plain.sum().over("model", "data", "split") <= MOST_PAIRS
    winners = among("a", best) | among("b", best)
    return main.filter(pl.when(few | (pl.col("kind") == "model")).then(plain).otherwise(winners))


def comparisons_table(comparisons: pl.DataFrame, cells: pl.DataFrame, metric: Metric) -> Table:
    """`cells` holds the baselines too."""
    shown = worth_showing(comparisons, cells)
    for side in "ab":
        about = cells.select(pl.col("id").alias(side), pl.col("name", "model").name.suffix(f"_{side}"))
        shown = shown.join(about, on=side, maintain_order="left")

    def name(side: str) -> pl.Expr:
        in_full = pl.format("{} {}", f"model_{side}", f"name_{side}")
        return pl.when(kind="model").then(in_full).otherwise(f"name_{side}").alias(side)

    # One difference shows in the names.
    several = (pl.col("kind") == "other") & (pl.col("differs").list.len() > 1)
    frame = shown.sort("data", "split", "model", "kind", nulls_last=True, maintain_order=True).select(
        place(pl.when(kind="model").then(pl.lit("Best recipes")).otherwise("model")),
        name("a"),
        name("b"),
        pl.col("sentences").alias("n"),
        pl.col("delta").alias("a - b"),
        interval_text("ci").alias("95% CI"),
        significance_text(),
        *[pl.when(several).then(pl.col("differs").list.join(", "))] * bool(len(shown.filter(several))),
    )
    note = "Paired bootstrap, pair by pair, on the sentences that both sides have."
    note += significance_note(frame["significant"])
    if len(shown) < len(comparisons):
        note += " The JSON and the exports have the other pairs."
    return sectioned(f"Differences in {METRIC_NAMES[metric]}", frame, note)
