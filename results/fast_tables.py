"""What grouped retrieval and `--preset fast` save, and what they score."""

import numpy as np
from counts import Counted
from figures import asked, gain, markdown, score, value

from slotbench.analysis.counts import Tally
from slotbench.client.config.recipe import PRESETS

CORPORA = ("atis", "snips", "conll2003")


def computed(cells: list[Counted]) -> str:
    tokens = sum(cell.about["prompt_tokens"] - cell.about["cached_tokens"] for cell in cells)
    return f"{tokens / sum(len(cell.tally) for cell in cells):.0f}"


def pooled(tallies: list[Tally]) -> Tally:
    sentences = [tally.sentences + number * 10**6 for number, tally in enumerate(tallies)]
    return Tally(np.concatenate(sentences), np.concatenate([tally.counts for tally in tallies]))


def grouped() -> str:
    def cells(**recipe) -> list[Counted]:
        return [asked("grouped", data, max_tokens="auto", **recipe) for data in CORPORA]

    ways = {
        "`grouped`": cells(retrieval="grouped"),
        "`bm25`, `--shots 3`": cells(shots=3),
        "`fixed`": cells(retrieval="fixed"),
        "`bm25`†": [asked("paper", data) for data in CORPORA],
    }
    ours, rows = [cell.tally for cell in ways["`grouped`"]], []
    for name, own in ways.items():
        tallies = [cell.tally.on(other.sentences) for cell, other in zip(own, ours, strict=True)]
        each = (f"{value(tally):.1f} at {computed([cell])}" for cell, tally in zip(own, tallies, strict=True))
        lead = gain(pooled(ours), pooled(tallies)) if rows else ""
        rows.append([name, *each, f"{len(pooled(tallies)):,}", score(pooled(tallies)), lead])
    header = ["F1 at computed tokens", *(f"`{data}`" for data in CORPORA)]
    return markdown([*header, "Sentences", "Pooled F1", "Lead of `grouped`"], rows)


def fast() -> str:
    ours, protocol = asked("fast", "snips", **PRESETS["fast"]), asked("fast", "snips")
    ways = {
        "`--preset fast`, int8": (ours, ours.tally),
        "The protocol with `kv`, release 64a5e6c": (protocol, protocol.tally),
        "The same, with its invalid pairs dropped": (protocol, protocol.cleaned),
    }
    rows = [
        [name, computed([cell]), score(tally), "" if cell is ours else gain(ours.tally, tally)]
        for name, (cell, tally) in ways.items()
    ]
    return markdown([f"`snips` test ({len(ours.tally)})", "Computed tokens", "F1", "Lead of `fast`"], rows)
