"""Keep each complete cell of some run folders as counts for each sentence, with none of its text.

Each run's counts go to a folder of its name: replies vary between machines, and a table should compare like
with like. A cell that is already kept is replaced only by one with at least as many sentences.
"""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import polars as pl

from slotbench.analysis import Match, analyse
from slotbench.analysis.cells import Cell, cells_by_split
from slotbench.analysis.counts import Tally
from slotbench.analysis.matching import label_numbers, to_tally
from slotbench.client import load_results

FOLDER = Path(__file__).with_name("counts")
COUNTS = ("correct", "predicted", "gold")
ABOUT = (
    *("model", "data", "split", "recipe", "examples", "format", "decoding", "signature", "sentences"),
    *("valid_rate", "strict_micro_f1", "truncated_rate", "model_share", "errors"),
    *("system", "name", "train_size", "sent_share", "confidence_auroc"),
    *("prompt_tokens", "cached_tokens", "completion_tokens"),
)


@dataclass(frozen=True)
class Counted:
    about: dict[str, Any]
    tally: Tally
    cleaned: Tally
    """With unknown labels, and values that are not in the sentence, dropped."""
    checksums: dict[int, int]
    """Of each sentence's reply, to tell where two cells differ."""

    @property
    def uncached_tokens(self) -> int:
        return self.about["prompt_tokens"] - self.about["cached_tokens"]


def counts_of(cell: Cell, cleaned: bool) -> pl.DataFrame:
    """A row for each sentence and gold label. Other labels become null: a model may write text there."""
    counts = cell.match(cleaned).counts().join(cell.split.labels, on="label_key", how="left")
    # A sentence without mentions still needs a row.
    rows = cell.predictions.select("sentence").join(counts, on="sentence", how="left")
    summed = rows.group_by("sentence", "label").agg(pl.sum(*COUNTS)).sort("sentence", "label")
    checksum = pl.col("reply").map_elements(lambda reply: zlib.crc32(reply.encode()), pl.UInt32)
    replies = cell.predictions.select("sentence", checksum=checksum)
    return summed.join(replies, on="sentence", maintain_order="left").with_columns(cleaned=cleaned)


def keep(run: Path, folder: Path, match: Match = "pairs") -> list[Path]:
    folder.mkdir(exist_ok=True)
    results = load_results([run])
    report = analyse(results, match=match)
    rows = {row["id"]: row for row in pl.concat([report.cells, report.floors]).to_dicts()}
    written = []
    for cell in (cell for cells in cells_by_split(results, match) for cell in cells):
        row = rows[cell.meta["id"]]
        about = {name: row[name] for name in ABOUT}
        if row["model"]:
            # A tuned model is named by its folder, whose place is nobody else's concern.
            about["model"] = Path(row["model"]).name
            about["signature"] = row["signature"].replace(row["model"], about["model"])
        about["signature"] = about["signature"].replace(f"{Path.cwd()}/", "")
        path = folder / f"{row['data']}.{row['split']}.{about['model'] or 'floor'}.{row['recipe']}.parquet"
        if row["complete"] and not (path.exists() and len(read(path).tally) > row["sentences"]):
            frame = pl.concat(counts_of(cell, cleaned) for cleaned in (False, True))
            frame.write_parquet(path, metadata={"cell": json.dumps(about)})
            written.append(path)
    return written


def read(path: Path) -> Counted:
    frame = pl.read_parquet(path).with_columns(label_key="label")
    sentences, labels = frame["sentence"].unique().sort().to_numpy(), label_numbers(frame.drop_nulls())
    tallies = (to_tally(frame.filter(cleaned=each), sentences, labels) for each in (False, True))
    checksums = dict(frame.select("sentence", "checksum").iter_rows())
    about = json.loads(pl.read_parquet_metadata(path)["cell"])
    return Counted(about | {"run": path.parent.name}, *tallies, checksums)


@click.command(help=__doc__)
@click.argument("runs", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--match", default="pairs", type=click.Choice(["pairs", "offsets"]))
def main(runs, match):
    for run in runs:
        click.echo(f"Kept {len(keep(run, FOLDER / run.name, match))} cells in {FOLDER / run.name}")


if __name__ == "__main__":
    main()
