"""The options that save the server work, and what they do to F1."""

from counts import Counted
from figures import asked, gain, markdown, pooled, score, value

from slotbench.client.config.recipe import PRESETS

CORPORA = ("atis", "snips", "conll2003")


def computed(cells: list[Counted]) -> str:
    tokens = sum(cell.uncached_tokens for cell in cells)
    return f"{tokens / sum(len(cell.tally) for cell in cells):.0f}"


def grouped() -> str:
    ways = {
        "`bm25`": {},
        "`grouped`, `--shots 16`": {"retrieval": "grouped", "shots": 16},
        "`grouped`": {"retrieval": "grouped"},
        "`bm25`, `--shots 3`": {"shots": 3},
        "`fixed`": {"retrieval": "fixed"},
    }
    cells = {
        name: [asked("grouped", data, max_tokens="auto", **recipe) for data in CORPORA]
        for name, recipe in ways.items()
    }
    tallies = {name: pooled(cell.tally for cell in own) for name, own in cells.items()}
    rows = [
        [name, *(f"{value(cell.tally):.1f} at {computed([cell])}" for cell in own)]
        + [f"{value(tallies[name]):.1f} at {computed(own)}"]
        + ["" if name == other else gain(tallies[name], tallies[other]) for other in ("`bm25`", "`grouped`")]
        for name, own in cells.items()
    ]
    header = ["F1 at computed tokens", *(f"`{data}`" for data in CORPORA)]
    return markdown([*header, f"Pooled ({len(tallies['`bm25`']):,})", "Over `bm25`", "Over `grouped`"], rows)


def fast() -> str:
    protocol, preset = asked("fast", "snips"), asked("fast", "snips", **PRESETS["fast"])
    rows = [
        ["The protocol's `kv`", computed([protocol]), score(protocol.tally), ""],
        ["`--preset fast`", computed([preset]), score(preset.tally), gain(preset.tally, protocol.tally)],
    ]
    return markdown([f"`snips` test ({len(preset.tally)})", "Computed tokens", "F1", "Difference"], rows)


def savings() -> str:
    changes = {
        "`--reuse-valid`": (
            "savings",
            "snips",
            {"decoding": "grammar"},
            {"reuse_valid": True},
        ),
        "`--shot-order shared`": ("savings", "snips", {}, {"shot_order": "shared"}),
        "`--shot-order nearest-first`": ("paper", "atis", {}, {"shot_order": "nearest-first"}),
    }
    rows = []
    for name, (run, data, recipe, change) in changes.items():
        usual, changed = (asked(run, data, split="dev", **each) for each in (recipe, recipe | change))
        differing = sum(usual.checksums[row] != each for row, each in changed.checksums.items())
        rows.append(
            [name, f"`{data}`", f"{differing} of {len(changed.tally)}", gain(changed.tally, usual.tally)]
        )
    return markdown(["With `kv`", "Dev", "Replies that differ", "Change in F1"], rows, 2)
