"""What choosing on dev costs on test: Tables 5 and 6 of the paper, for any study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..counts import Floats, Metric, Tally, f1, on_shared, scorer
from .table import Table

PERCENTAGES = range(10, 101, 10)
SLICES = 200


@dataclass(frozen=True)
class Choice:
    """The recipes that one model completed on both dev and test of one corpus."""

    model: str
    data: str
    dev: Sequence[Tally]
    test_f1: Floats


def choices(cells: pl.DataFrame, tallies: Mapping[str, Tally], metric: Metric) -> Iterator[Choice]:
    key = ["data", "model", "recipe"]
    usable = cells.filter("complete", pl.col("model").is_not_null(), pl.col("sentences") > 0)
    both = usable.filter(split="dev").join(usable.filter(split="test"), on=key, suffix="_test").sort(key)
    for (data, model), recipes in both.group_by("data", "model", maintain_order=True):
        dev, test = (on_shared([tallies[name] for name in recipes[column]]) for column in ("id", "id_test"))
        if len(recipes) > 1 and len(dev[0]) and len(test[0]):
            yield Choice(model, data, dev, f1(test, metric))


def dev_tables(
    cells: pl.DataFrame, floors: pl.DataFrame, tallies: Mapping[str, Tally], metric: Metric, seed: int
) -> dict[str, Table]:
    rows = [
        {"corpus": choice.data, "oracle": choice.test_f1.max(), "random": choice.test_f1.mean()}
        | max_on_dev(choice, metric, seed)
        for choice in choices(cells, tallies, metric)
    ]
    if not rows:
        return {}
    frame = pl.DataFrame(rows)
    best_floor = (
        floors.filter("complete", split="test").group_by(corpus="data").agg(floor=pl.max(f"{metric}_f1"))
    )
    strategies = frame.group_by("corpus", maintain_order=True).agg(
        pl.len().alias("models"),
        pl.mean("oracle", "random"),
        *(pl.mean(share).alias(f"Max-on-Dev {share}") for share in ("100%", "20%")),
    )
    if len(best_floor):
        strategies = strategies.join(best_floor, on="corpus", how="left", maintain_order="left")
    gaps = frame.group_by("corpus", maintain_order=True).agg(
        (pl.col("oracle") - pl.col(f"{share}%")).mean().alias(f"{share}%") for share in PERCENTAGES
    )
    if len(gaps) > 1:
        gaps = pl.concat([gaps, gaps.mean().with_columns(corpus=pl.lit("all corpora"))])
    note = f"Means over models and {SLICES} seeded slices of the dev sentences that were scored."
    if not cells["complete"].all():
        note += " Incomplete cells are left out."
    return {
        "strategies": Table("Test F1 by way of choosing the recipe", strategies, note),
        "dev_fraction": Table("Test F1 lost to the oracle, by share of dev", gaps, note),
    }


def max_on_dev(choice: Choice, metric: Metric, seed: int) -> dict[str, float]:
    """The mean test F1 of the recipe that is best on a slice, by the slice's share of dev."""
    size, score = len(choice.dev[0]), scorer(choice.dev, metric)
    ranks = np.random.default_rng([seed % 2**64, size]).permuted(
        np.tile(np.arange(size), (SLICES, 1)), axis=1
    )
    chosen = {}
    for share in PERCENTAGES:
        scores = score((ranks < size * share / 100).astype(np.float32))
        on_top = scores == scores.max(axis=1, keepdims=True)
        chosen[f"{share}%"] = float((on_top @ choice.test_f1 / on_top.sum(axis=1)).mean())
    return chosen
