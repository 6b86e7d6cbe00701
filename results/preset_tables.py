"""What decoding guided by counts gains, and what each of its parts adds."""

from counts import Counted
from figures import FORMATS, MEDIUM, SMALL, asked, floor_of, gain, markdown, score, size_of, value

from slotbench.analysis.counts import on_shared

BEST = {"format": "value-first", "decoding": "guided", "retrieval": "cover"}


def against_floors(cell: Counted) -> dict[str, str]:
    return {
        "Gain over copying the same examples' values": gain(cell.tally, floor_of(cell)),
        "Gain over the guide alone": gain(cell.tally, floor_of(cell, "guided")),
        "Spans that the model decided": f"{cell.about['model_share']:.0%}",
    }


def by_columns(corner: str, columns: dict[str, dict[str, str]]) -> str:
    names = next(iter(columns.values()))
    return markdown(
        [corner, *columns], ([name, *(each[name] for each in columns.values())] for name in names)
    )


def preset() -> str:
    columns = {}
    for data in ("atis", "snips"):
        best = asked("preset", data, **BEST)
        protocol = [asked("paper", data, format=name) for name in FORMATS]
        columns[f"`{data}` ({len(best.tally)})"] = {
            "Guided by counts": score(best.tally),
            "Gain over the best of `json`, `kv` and `xml`": gain(
                best.tally, max((each.tally for each in protocol), key=value)
            ),
            "The same, with their invalid pairs dropped": gain(
                best.tally, max((each.cleaned for each in protocol), key=value)
            ),
            **against_floors(best),
        }
    return by_columns("Test set", columns)


def elsewhere() -> str:
    columns = {}
    for data, model in (("conll2003", SMALL), ("massive-fr", SMALL), ("snips", MEDIUM)):
        best = asked("preset", data, model, **BEST)
        columns[f"`{data}` ({len(best.tally)}), {size_of(model)}"] = {
            "Guided by counts": score(best.tally),
            "Gain over `kv`, free": gain(best.tally, asked("preset", data, model).tally),
            **against_floors(best),
        }
    return by_columns("Sample of test", columns)


def parts() -> str:
    steps = {
        "`kv`, free, `bm25`": {},
        "`grammar` decoding": {"decoding": "grammar"},
        "`grounded` decoding": {"decoding": "grounded"},
        "`value-first`": {"decoding": "grounded", "format": "value-first"},
        "`cover` retrieval": BEST | {"decoding": "grounded"},
        "`guided` decoding": BEST,
    }
    cells = [asked("preset", "snips", split="dev", **recipe) for recipe in steps.values()]
    tallies = on_shared([cell.tally for cell in cells])
    rows = [
        [name, score(tally), gain(tally, tallies[at - 1]) if at else "", gain(tally, floor_of(cell))]
        for at, (name, cell, tally) in enumerate(zip(steps, cells, tallies, strict=True))
    ]
    header = [f"`snips` dev ({len(tallies[0])})", "F1", "Over the row above", "Over copying"]
    return markdown(header, rows)


def savings() -> str:
    changes = {
        "`--reuse-valid` with `grammar`": ({"decoding": "grammar"}, {"reuse_valid": True}),
        "`--reuse-valid` with `grounded`": ({"decoding": "grounded"}, {"reuse_valid": True}),
        "`--shot-order shared`": ({}, {"shot_order": "shared"}),
    }
    rows = []
    for name, (recipe, change) in changes.items():
        usual, saving = (asked("preset", "snips", split="dev", **each) for each in (recipe, recipe | change))
        differing = sum(usual.checksums[row] != each for row, each in saving.checksums.items())
        rows.append([name, f"{differing} of {len(saving.tally)}", gain(saving.tally, usual.tally)])
    return markdown(["`kv` on `snips` dev", "Replies that differ", "Change in F1"], rows)
