"""The tables of the paper "Format Matters", for any study.

Its Tables 1 to 4 show how much the format matters, and Tables 5 and 6 what selecting on dev costs on test.
"""

import polars as pl

from ..comparisons import differing_settings, settings_of
from ..findings import Findings
from ..selection import DEV_PERCENTAGES, DEV_SLICES
from .columns import ReportTable, hints, marked_incomplete
from .table import Table

# Formats are compared within each group of cells that share these columns.
_FORMAT_GROUP = ["setting", "data", "model"]


def spread_tables(scores: pl.DataFrame, note: str = "") -> dict[str, Table]:
    """Spreads by corpus and by model, and wins by format, from the columns model, data, format and f1.

    Formats are compared within each value of a further column `setting`, if there is one.
    """
    return dict(_spread_tables(scores, note))


def _spread_tables(scores: pl.DataFrame, note: str) -> dict[str, ReportTable]:
    if "setting" not in scores.columns:
        scores = scores.with_columns(setting=pl.lit(""))
    f1 = pl.col("f1")
    scores = scores.filter(pl.len().over(_FORMAT_GROUP) > 1).sort(*_FORMAT_GROUP, "format")
    if scores.is_empty():
        return {}
    by_group = scores.group_by(_FORMAT_GROUP, maintain_order=True).agg(
        best=f1.max(), second=f1.top_k(2).min(), worst=f1.min(), mean=f1.mean()
    )
    spreads = [
        (pl.col("best") - pl.col(other)).mean().alias(f"best - {other}") for other in ("second", "worst")
    ]
    by_corpus = by_group.group_by("setting", corpus="data", maintain_order=True).agg(
        pl.len().alias("models"), *spreads, oracle=pl.col("best").mean(), random=pl.col("mean").mean()
    )
    by_model = by_group.group_by("setting", "model").agg(pl.len().alias("corpora"), *spreads)
    won = f1 > pl.col("second")
    wins = (
        scores.join(by_group, on=_FORMAT_GROUP)
        .group_by("setting", pl.col("data").alias("corpus"), "format")
        .agg(models=pl.len(), wins=won.sum(), margin=(f1 - pl.col("second")).filter(won).mean())
    )
    tables = {
        "spread_by_corpus": (
            "Spread between formats, by corpus",
            by_corpus.with_columns(hints(data="corpus")),
            "Each figure is a mean over models. Oracle: the F1 of a model's best format. "
            "Random: the mean F1 of its formats.",
        ),
        "spread_by_model": (
            "Spread between formats, by model",
            by_model.sort("setting", "best - worst", "model").with_columns(hints(model="model")),
            "Each figure is a mean over corpora.",
        ),
        "format_wins": (
            "Wins by format",
            wins.sort("setting", "corpus", "format").with_columns(hints(data="corpus")),
            "Margin: the mean lead over the second-best format, when this format won. A tie is not a win.",
        ),
    }
    return {
        name: ReportTable.of(
            title, _without_lone_setting(frame), f"{text} {note}".strip(), sections=("setting",)
        )
        for name, (title, frame, text) in tables.items()
    }


def format_tables(findings: Findings) -> dict[str, ReportTable]:
    cells, f1 = findings.cells, findings.f1
    scores = (
        _with_setting(cells.drop_nulls("model")).with_columns(f1=f1).filter(pl.len().over(_FORMAT_GROUP) > 1)
    )
    # A race scores some candidates on fewer sentences, so their F1s are not comparable.
    scores = scores.filter(pl.col("planned").n_unique().over(_FORMAT_GROUP) == 1)
    # A recipe that repeats a format within a setting has no column of its own.
    scores = scores.filter(pl.col("format").is_unique().all().over(_FORMAT_GROUP))
    if scores.is_empty():
        return {}
    comparable = (pl.col("complete").all() & (pl.col("sentences").n_unique() == 1)).over(_FORMAT_GROUP)
    left_out = scores.filter(~comparable).n_unique(_FORMAT_GROUP)
    note = (
        f"Left out as incomplete: {left_out} of {scores.n_unique(_FORMAT_GROUP)} sets of formats."
        if left_out
        else ""
    )
    copies = findings.floors.filter(system="copy").select(
        "data", "split", "examples", "train_size", "repeat", baseline_f1=f1
    )
    by_format = _formats_table(scores.with_columns(complete=comparable), copies, findings.comparisons)
    return {"formats": by_format, **_spread_tables(scores.filter(comparable), note)}


def _with_setting(cells: pl.DataFrame) -> pl.DataFrame:
    """Adds `setting`, which is equal for cells that differ only in their format or model."""
    rows = cells.to_dicts()
    firsts = {row["decoding"]: row for row in rows}
    varied = {name for row in rows for name in differing_settings(row, firsts[row["decoding"]])} - {
        "model",
        "format",
    }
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


def _formats_table(scores: pl.DataFrame, baselines: pl.DataFrame, comparisons: pl.DataFrame) -> ReportTable:
    pairs = comparisons.filter(kind="format")
    sides = pl.concat([pairs.select("significant", id=side) for side in "ab"])
    starred = sides.group_by("id").agg(star=pl.col("significant").all())
    scores = scores.join(starred, on="id", how="left").join(
        baselines, on=["data", "split", "examples", "train_size", "repeat"], how="left", nulls_equal=True
    )
    figure = pl.col("f1").map_elements("{:.2f}".format, return_dtype=pl.String)
    scores = scores.with_columns(text=figure + pl.when("star").then(pl.lit("*")).otherwise(pl.lit("")))
    formats = scores["format"].unique().sort()
    best = pl.col("format").filter(pl.col("f1") == pl.col("f1").max(), "complete").sort().str.join(" = ")
    frame = (
        scores.group_by(_FORMAT_GROUP)
        .agg(
            *(pl.col("text").filter(pl.col("format") == name).first().alias(name) for name in formats),
            pl.col("baseline_f1", "complete").first(),
            best=best,
        )
        .sort(_FORMAT_GROUP)
        .select(
            hints(data="data", model="model"),
            "setting",
            pl.col("data").alias("corpus"),
            marked_incomplete(pl.col("model")),
            *formats,
            "best",
            baseline="baseline_f1",
        )
    )
    note = "A score with * differs significantly from every other format in its row, in pairwise tests."
    if len(baselines):
        note += " Baseline: the F1 of copying values from the retrieved examples."
    else:
        frame = frame.drop("baseline")
    return ReportTable.of("F1 by format", _without_lone_setting(frame), note, sections=("setting", "corpus"))


def _without_lone_setting(frame: pl.DataFrame) -> pl.DataFrame:
    return frame if frame["setting"].n_unique() > 1 else frame.drop("setting")


def dev_tables(findings: Findings) -> dict[str, ReportTable]:
    choices = findings.dev_choices
    if choices.is_empty():
        return {}
    strategies = choices.group_by("corpus", maintain_order=True).agg(
        pl.len().alias("models"),
        pl.mean("oracle", "random"),
        *(pl.mean(share).alias(f"Max-on-Dev {share}") for share in ("100%", "20%")),
    )
    if len(baselines := findings.floors.filter("main", "complete", split="test")):
        best = baselines.group_by(corpus="data").agg(baseline=pl.max(findings.f1))
        strategies = strategies.join(best, on="corpus", how="left", maintain_order="left")
    gaps = choices.group_by("corpus", maintain_order=True).agg(
        (pl.col("oracle") - pl.col(f"{share}%")).mean().round(9).alias(f"{share}%")
        for share in DEV_PERCENTAGES
    )
    if len(gaps) > 1:
        gaps = pl.concat([gaps, gaps.mean().with_columns(corpus=pl.lit("all corpora"))])
    left_out = "" if findings.complete else " Systems with incomplete results are left out."
    means = f"Each figure is a mean over models and over {DEV_SLICES} random samples of dev.{left_out}"
    by_corpus = hints(data="corpus")
    return {
        "strategies": ReportTable.of(
            "Test F1 by selection strategy", strategies.with_columns(by_corpus), means
        ),
        "dev_fraction": ReportTable.of(
            "Test F1 lost to the oracle, by share of dev", gaps.with_columns(by_corpus), means
        ),
    }
