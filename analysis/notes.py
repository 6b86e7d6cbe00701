"""What a reader of the scores should know about the systems behind them."""

from collections.abc import Iterator

import polars as pl

from .wording import listing, subject


def notes_on(cells: pl.DataFrame, predictions: pl.DataFrame) -> Iterator[str]:
    """From scored cells and baselines."""
    flat = cells.filter("main", pl.col("recall_ceiling") < 100)
    for (data, split), own in flat.group_by("data", "split", maintain_order=True):
        ceiling = own.sort("sentences")["recall_ceiling"][-1]
        names = listing(own["name"].unique().sort().to_list(), "and")
        yield (
            f"{data} {split}: gold spans overlap, and {names} "
            f"cannot predict spans that do. That costs at least {100 - ceiling:.1f}% of the gold spans, "
            f"and caps F1 at about {200 * ceiling / (100 + ceiling):.1f}."
        )
    places = cells.select("model", "data", "split", cell="id")
    faults = predictions.select("cell", "fault").drop_nulls().join(places, on="cell").sort(places.columns[:3])
    for (model, data, split), own in faults.group_by("model", "data", "split", maintain_order=True):
        causes = ", ".join(
            f"{fault}: {count:,}" for fault, count in sorted(own["fault"].value_counts().rows())
        )
        where = subject(model, f"{data} {split}")
        yield f"{where}: no answer in {len(own):,} of its replies ({causes})."
