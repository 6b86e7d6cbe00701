"""Scores of models that differ only in their seed."""

from collections.abc import Sequence

import polars as pl

from .tables.table import Table


def seeds_table(runs: Sequence[tuple[str, pl.DataFrame]]) -> Table:
    """From each model's setting, and its `Report.cells`."""
    cells = pl.concat(frame.with_columns(setting=pl.lit(setting)) for setting, frame in runs)
    frame = cells.group_by("setting", "split", "decoding", maintain_order=True).agg(
        seeds=pl.len(),
        sentences=pl.col("sentences").min(),
        micro_f1=pl.col("micro_f1").mean(),
        deviation=pl.col("micro_f1").std(),
        complete=pl.col("complete").all(),
    )
    return Table("Tuned models", frame, "The mean over seeds, and their sample standard deviation.", 1)
