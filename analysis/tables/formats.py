"""How much the format matters: Tables 1 to 4 of the paper, for any study."""

import polars as pl

from ..settings import differing, settings_of
from .summary import marked_incomplete
from .table import Table

_CONTEST = ["setting", "data", "model"]


def spread_tables(scores: pl.DataFrame, note: str = "") -> dict[str, Table]:
    """Spreads by corpus and by model, and wins by format, from the columns model, data, format and f1.

    Formats are compared within each value of a further column `setting`, if there is one.
    """
    if "setting" not in scores.columns:
        scores = scores.with_columns(setting=pl.lit(""))
    f1 = pl.col("f1")
    scores = scores.filter(pl.len().over(_CONTEST) > 1).sort(*_CONTEST, "format")
    if scores.is_empty():
        return {}
    contests = scores.group_by(_CONTEST, maintain_order=True).agg(
        best=f1.max(), second=f1.top_k(2).min(), worst=f1.min(), mean=f1.mean()
    )
    spreads = [
        (pl.col("best") - pl.col(other)).mean().alias(f"best - {other}") for other in ("second", "worst")
    ]
    by_corpus = contests.group_by("setting", corpus="data", maintain_order=True).agg(
        pl.len().alias("models"), *spreads, oracle=pl.col("best").mean(), random=pl.col("mean").mean()
    )
    by_model = contests.group_by("setting", "model").agg(pl.len().alias("corpora"), *spreads)
    won = f1 > pl.col("second")
    wins = (
        scores.join(contests, on=_CONTEST)
        .group_by("setting", pl.col("data").alias("corpus"), "format")
        .agg(models=pl.len(), wins=won.sum(), margin=(f1 - pl.col("second")).filter(won).mean())
    )
    tables = {
        "spread_by_corpus": (
            "Spread between formats, by corpus",
            by_corpus,
            "Means over models. Oracle: the F1 of a model's best format. Random: the mean of its formats.",
        ),
        "spread_by_model": (
            "Spread between formats, by model",
            by_model.sort("setting", "best - worst", "model"),
            "Means over corpora.",
        ),
        "format_wins": (
            "Wins by format",
            wins.sort("setting", "corpus", "format"),
            "Margin: the mean lead over the second-best format where this one won. A draw is no win.",
        ),
    }
    return {
        name: Table(title, _without_lone_setting(frame), f"{about} {note}".strip(), sections=("setting",))
        for name, (title, frame, about) in tables.items()
    }


def format_tables(
    cells: pl.DataFrame, baselines: pl.DataFrame, comparisons: pl.DataFrame, f1: str
) -> dict[str, Table]:
    """From a report's frames and the name of the column of scores."""
    scores = _with_setting(cells.drop_nulls("model")).with_columns(f1=f1).filter(pl.len().over(_CONTEST) > 1)
    # A race asks some candidates for fewer sentences, which leaves nothing to tabulate.
    scores = scores.filter(pl.col("planned").n_unique().over(_CONTEST) == 1)
    # A recipe that repeats a format within a setting has no column of its own.
    scores = scores.filter(pl.col("format").is_unique().all().over(_CONTEST))
    if scores.is_empty():
        return {}
    level = (pl.col("complete").all() & (pl.col("sentences").n_unique() == 1)).over(_CONTEST)
    left_out = scores.filter(~level).n_unique(_CONTEST)
    note = (
        f"Left out as incomplete: {left_out} of {scores.n_unique(_CONTEST)} sets of formats."
        if left_out
        else ""
    )
    copies = baselines.filter(system="copy").select(
        "data", "split", "examples", "train_size", "repeat", floor=f1
    )
    grid = _grid(scores.with_columns(complete=level), copies, comparisons)
    return {"formats": grid, **spread_tables(scores.filter(level), note)}


def _with_setting(cells: pl.DataFrame) -> pl.DataFrame:
    """Name all that a cell shares with those that differ from it only in format."""
    rows = cells.to_dicts()
    firsts = {row["decoding"]: row for row in rows}
    varied = {name for row in rows for name in differing(row, firsts[row["decoding"]])} - {"model", "format"}
    repeated = cells["repeat"].fill_null(0).n_unique() > 1
    names = [
        ", ".join(
            [row["split"], row["decoding"]]
            + [f"{name}={value}" for name, value in settings_of(row).items() if name in varied]
            + [f"repeat={row['repeat'] or 0}"] * repeated
        )
        for row in rows
    ]
    return cells.with_columns(setting=pl.Series(names, dtype=pl.String))


def _grid(scores: pl.DataFrame, baselines: pl.DataFrame, comparisons: pl.DataFrame) -> Table:
    pairs = comparisons.filter(kind="format")
    sides = pl.concat([pairs.select("significant", id=side) for side in "ab"])
    starred = sides.group_by("id").agg(star=pl.col("significant").all())
    scores = scores.join(starred, on="id", how="left").join(
        baselines, on=["data", "split", "examples", "train_size", "repeat"], how="left", nulls_equal=True
    )
    figure = pl.col("f1").map_elements("{:.2f}".format, return_dtype=pl.String)
    scores = scores.with_columns(text=figure + pl.when("star").then(pl.lit("*")).otherwise(pl.lit("")))
    formats = scores["format"].unique().sort()
    on_top = pl.col("format").filter(pl.col("f1") == pl.col("f1").max(), "complete").sort().str.join(" = ")
    frame = (
        scores.group_by(_CONTEST)
        .agg(
            *(pl.col("text").filter(pl.col("format") == name).first().alias(name) for name in formats),
            pl.col("floor", "complete").first(),
            best=on_top,
        )
        .sort(_CONTEST)
        .select(
            "setting",
            pl.col("data").alias("corpus"),
            marked_incomplete(pl.col("model")),
            *formats,
            "best",
            "floor",
        )
    )
    note = "* differs significantly from every other format in its row, pair by pair."
    frame = _without_lone_setting(frame if len(baselines) else frame.drop("floor"))
    return Table("F1 by format", frame, note, sections=("setting", "corpus"))


def _without_lone_setting(frame: pl.DataFrame) -> pl.DataFrame:
    return frame if frame["setting"].n_unique() > 1 else frame.drop("setting")
