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
    names: Sequence[str] = ()


def choices(cells: pl.DataFrame, tallies: Mapping[str, Tally], metric: Metric) -> Iterator[Choice]:
    key = ["data", "model", "recipe"]
    usable = cells.filter("complete", pl.col("model").is_not_null(), pl.col("sentences") > 0)
    both = usable.filter(split="dev").join(usable.filter(split="test"), on=key, suffix="_test").sort(key)
    for (data, model), recipes in both.group_by("data", "model", maintain_order=True):
        dev, test = (on_shared([tallies[name] for name in recipes[column]]) for column in ("id", "id_test"))
        if len(recipes) > 1 and len(dev[0]) and len(test[0]):
            yield Choice(model, data, dev, f1(test, metric), recipes["name"].to_list())


def dev_choices(cells: pl.DataFrame, tallies: Mapping[str, Tally], metric: Metric, seed: int) -> pl.DataFrame:
    """For each corpus and model: the recipes that are best on dev and on test, and each way's test F1."""
    return pl.DataFrame(
        {"corpus": choice.data, "model": choice.model}
        | {
            "chosen": choice.names[int(f1(choice.dev, metric).argmax())],
            "best": choice.names[int(choice.test_f1.argmax())],
        }
        | {"oracle": choice.test_f1.max(), "random": choice.test_f1.mean()}
        | max_on_dev(choice, metric, seed)
        for choice in choices(cells, tallies, metric)
    )


def dev_tables(
    frame: pl.DataFrame, baselines: pl.DataFrame, metric: Metric, complete: bool
) -> dict[str, Table]:
    """From `dev_choices`."""
    if frame.is_empty():
        return {}
    best_baseline = (
        baselines.filter("complete", split="test").group_by(corpus="data").agg(floor=pl.max(f"{metric}_f1"))
    )
    strategies = frame.group_by("corpus", maintain_order=True).agg(
        pl.len().alias("models"),
        pl.mean("oracle", "random"),
        *(pl.mean(share).alias(f"Max-on-Dev {share}") for share in ("100%", "20%")),
    )
    if len(best_baseline):
        strategies = strategies.join(best_baseline, on="corpus", how="left", maintain_order="left")
    gaps = frame.group_by("corpus", maintain_order=True).agg(
        (pl.col("oracle") - pl.col(f"{share}%")).mean().round(9).alias(f"{share}%") for share in PERCENTAGES
    )
    if len(gaps) > 1:
        gaps = pl.concat([gaps, gaps.mean().with_columns(corpus=pl.lit("all corpora"))])
    note = f"Means over models and {SLICES} seeded slices of the dev sentences that were scored."
    if not complete:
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
