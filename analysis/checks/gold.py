"""Likely errors in the gold: spans on which different systems agree, with confidence, against it."""

from collections.abc import Mapping, Sequence

import polars as pl

from ..cells import Cell
from ..matching import among
from ..settings import COUNTING_SYSTEMS, Row

SUSPECT_GOLD = pl.Schema(
    {
        **dict.fromkeys(["data", "split"], pl.String()),
        "sentence": pl.Int32(),
        **dict.fromkeys(["text", "label", "value", "gold"], pl.String()),
        "systems": pl.Int64(),
        "confidence": pl.Float64(),
    }
)
LEAST_F1 = 50
LEAST_CONFIDENCE = 0.8


def suspect_gold(cells: Sequence[Cell], rows: Mapping[str, Row], sentences: pl.DataFrame) -> pl.DataFrame:
    """For one corpus and split, most confident first."""
    voters = _voters(cells, rows)
    if len(voters) < 2:
        return pl.DataFrame(schema=SUSPECT_GOLD)
    votes = pl.concat(
        cell.match(drop_invalid=True).predicted.filter("first", ~pl.col("correct")) for cell in voters
    )
    agreed = (
        votes.group_by("key")
        .agg(pl.first("sentence", "label", "value", "start", "end"), pl.min("confidence"), systems=pl.len())
        .filter(pl.col("systems") == len(voters), pl.col("confidence").fill_null(1) >= LEAST_CONFIDENCE)
    )
    gold = voters[0].split.gold.filter(among("sentence", agreed["sentence"]))
    instead = (
        agreed.join(gold, on="sentence", suffix="_gold", maintain_order="right")
        .filter(pl.col("start") < pl.col("end_gold"), pl.col("start_gold") < pl.col("end"))
        .group_by("key")
        .agg(gold=pl.format("{}: {}", "label_gold", "value_gold").str.join("; "))
    )
    own = sentences.filter(data=voters[0].about["data"], split=voters[0].about["split"]).drop("gold")
    return (
        agreed.join(instead, on="key", how="left")
        .join(own, on="sentence")
        .sort(-pl.col("confidence"), "sentence", "start", "label", nulls_last=True)
        .select(pl.col(name).cast(kind) for name, kind in SUSPECT_GOLD.items())
    )


def _voters(cells: Sequence[Cell], rows: Mapping[str, Row]) -> list[Cell]:
    """The best cell of each model and system: recipes of one model make the same mistakes."""
    voters: dict[object, Cell] = {}
    for cell in sorted(cells, key=lambda cell: -(rows[cell.about["id"]].get("micro_f1") or 0)):
        row = rows[cell.about["id"]]
        # A guided model repeats what its guide is sure of.
        own_mind = row["system"] not in COUNTING_SYSTEMS and row["decoding"] != "guided"
        if own_mind and row["main"] and row["complete"] and (row.get("micro_f1") or 0) >= LEAST_F1:
            voters.setdefault(
                row["model"] or (row["system"], row["system"] == "predictions" and row["id"]), cell
            )
    return list(voters.values())
