"""Find kept cells, and put their scores into words."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from counts import FOLDER, Counted, read

from slotbench.analysis.bootstrap import estimate
from slotbench.analysis.counts import Metric, Tally, f1, on_shared_sentences
from slotbench.client.config.recipe import Recipe

SMALL, MEDIUM, LARGE = (f"SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
FOUR_CORPORA = ("atis", "snips", "conll2003", "mit-restaurant")
FORMATS = ("json", "kv", "xml")


@cache
def kept() -> list[Counted]:
    return [read(path) for path in sorted(FOLDER.glob("*/*.parquet"))]


def matching(**about: object) -> list[Counted]:
    return [cell for cell in kept() if about.items() <= cell.about.items()]


def find(**about: object) -> Counted:
    [cell] = matching(**about)
    return cell


def asked(run: str, data: str, model: str = SMALL, split: str = "test", **recipe) -> Counted:
    return find(run=run, data=data, model=model, split=split, recipe=Recipe(**recipe).id)


def size_of(model: str) -> str:
    return model.split("-")[1]


def floor_of(cell: Counted) -> Tally:
    """The baseline that copies the examples' values, on the cell's own sentences."""
    place = {name: cell.about[name] for name in ("run", "data", "split", "examples")}
    return find(model=None, decoding=None, **place).tally.on(cell.tally.sentences)


def pooled(tallies: Iterable[Tally]) -> Tally:
    """Several splits as one. Two results are paired only if their tallies had the same sentences."""
    counts = np.concatenate([tally.counts for tally in tallies])
    return Tally(np.arange(len(counts)), counts)


def value(tally: Tally, metric: Metric = "micro") -> float:
    return float(f1([tally], metric)[0])


def score(tally: Tally) -> str:
    [estimates] = estimate([tally], ["micro"], 0)
    return "{:.1f} [{:.1f}, {:.1f}]".format(estimates["micro"].value, *estimates["micro"].interval())


def gain(tally: Tally, over: Tally) -> str:
    a, b = (each["micro"] for each in estimate(on_shared_sentences([tally, over]), ["micro"], 0))
    return "{:+z.1f} [{:z.1f}, {:z.1f}]".format((a - b).value, *(a - b).interval())


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]], names: int = 1) -> str:
    """The first `names` columns hold text, and the rest figures."""
    lines = [f"| {' | '.join(map(str, row))} |" for row in [header, *rows]]
    lines.insert(1, "|" + "---|" * names + "---:|" * (len(header) - names))
    return "\n".join(lines)


def by_columns(corner: str, columns: dict[str, dict[str, str]]) -> str:
    names = next(iter(columns.values()))
    return markdown(
        [corner, *columns], ([name, *(each[name] for each in columns.values())] for name in names)
    )
