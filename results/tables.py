"""Rewrite each table of docs/results.md from the kept counts."""

import csv
import re
from itertools import product
from pathlib import Path

import numpy as np
from counts import Counted
from figures import find, floor_of, gain, markdown, matching, score, value

from slotbench.analysis.counts import METRICS, on_shared
from slotbench.client.recipe import PRESETS, Recipe

PAGE = Path(__file__).resolve().parents[1] / "docs/results.md"
SMALL, MEDIUM, LARGE = (f"SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
FORMATS = ("json", "kv", "xml")
BEST = PRESETS["best"]
STAND_INS = {"slurp-standin": "slurp", "wikigold": "wikiner", "massive-fr": "media"}
with Path(__file__).with_name("published.csv").open() as file:
    PUBLISHED = {
        (row["model"], row["dataset"], row["format"]): float(row["f1"]) for row in csv.DictReader(file)
    }


def asked(data: str, model: str = SMALL, split: str = "test", **recipe) -> Counted:
    return find(data=data, model=model, split=split, recipe=Recipe(**recipe).id)


def size_of(model: str) -> str:
    return model.split("-")[1]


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
        best, protocol = asked(data, **BEST), [asked(data, format=name) for name in FORMATS]
        columns[f"`{data}` ({len(best.tally)})"] = {
            "`--preset best`": score(best.tally),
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
        best = asked(data, model, **BEST)
        columns[f"`{data}` ({len(best.tally)}), {size_of(model)}"] = {
            "`--preset best`": score(best.tally),
            "Gain over `kv`, free": gain(best.tally, asked(data, model).tally),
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
        "`guided` decoding, which makes the preset": BEST,
    }
    cells = [asked("snips", split="dev", **recipe) for recipe in steps.values()]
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
        usual, saving = (asked("snips", split="dev", **each) for each in (recipe, recipe | change))
        differing = sum(usual.checksums[row] != each for row, each in saving.checksums.items())
        rows.append([name, f"{differing} of {len(saving.tally)}", gain(saving.tally, usual.tally)])
    return markdown(["`kv` on `snips` dev", "Replies that differ", "Change in F1"], rows)


def protocol_runs() -> list[tuple[str, str]]:
    """The models and corpora whose test split has been asked in all three formats."""
    corpora = ("atis", "snips", "conll2003", "e3c", *STAND_INS)
    return [
        (model, data)
        for model, data in product((SMALL, MEDIUM, LARGE), corpora)
        if all(matching(model=model, data=data, split="test", recipe=Recipe(format=f).id) for f in FORMATS)
    ]


def protocol() -> str:
    rows = []
    for (model, data), name in product(protocol_runs(), FORMATS):
        cell, paper = asked(data, model, format=name), PUBLISHED[model, STAND_INS.get(data, data), name]
        ours = [score(cell.tally), f"{value(cell.cleaned):.1f}", f"{value(floor_of(cell)):.1f}"]
        place = [size_of(model), f"`{data}` ({len(cell.tally)})", f"`{name}`"]
        rows.append([*place, *ours, f"{paper:.1f}" + "†" * (data in STAND_INS)])
    return markdown(["Model", "Corpus", "Format", "Ours", "Invalid dropped", "Copying", "The paper"], rows, 3)


def readings() -> str:
    same_data = [key for key in protocol_runs() if key[1] not in STAND_INS]
    cells = {
        (model, data, f): asked(data, model, format=f) for (model, data), f in product(same_data, FORMATS)
    }
    rows = []
    for metric, cleaned in product(METRICS, (False, True)):
        gaps = np.array(
            [
                value(cell.cleaned if cleaned else cell.tally, metric) - PUBLISHED[key]
                for key, cell in cells.items()
            ]
        )
        figures = (
            f"{gaps.mean():+z.1f}",
            f"{np.abs(gaps).mean():.1f}",
            f"{gaps.min():+z.1f}",
            f"{gaps.max():+z.1f}",
        )
        rows.append([metric, "dropped" if cleaned else "wrong", *figures])
    header = [
        "Average",
        "Invalid pairs",
        f"Ours − paper, over {len(cells)} cells",
        "Mean distance",
        "Least",
        "Most",
    ]
    return markdown(header, rows, 2)


def grammars() -> str:
    rows = []
    for (model, data), name in product(protocol_runs(), FORMATS):
        free = asked(data, model, format=name)
        held = asked(data, model, format=name, decoding="grammar", reuse_valid=True)
        valid = " → ".join(f"{cell.about['valid_rate']:.1%}" for cell in (free, held))
        gains = gain(held.tally, free.tally), gain(held.cleaned, free.cleaned)
        rows.append([size_of(model), f"`{data}`", f"`{name}`", *gains, valid])
    return markdown(["Model", "Corpus", "Format", "Grammar − free", "Invalid dropped", "Valid"], rows, 3)


def tuned() -> str:
    # The published figures are t5-base's, from Tables 1 and 3 of Kondragunta et al.
    models = [
        ("t5-base-restaurant", "free", "t5-base", 51.3),
        ("t5-base-restaurant", "grounded", "t5-base", 51.3),
        ("t5-small-restaurant", "grounded", "t5-small", 51.3),
        ("t5-small-restaurant-1to1", "grounded", "t5-small, `--negatives 1:1`", 18.3),
        ("t5-small-transfer", "grounded", "t5-small, from part of CoNLL-2003", 59.0),
        ("t5-small-movie", "grounded", "t5-small", 52.1),
    ]
    rows = []
    for model, decoding, name, paper in models:
        cell = find(model=model, decoding=decoding, split="test")
        corpus = f"`{cell.about['data']}` ({len(cell.tally):,})"
        rows.append([corpus, name, decoding, score(cell.tally), f"{value(floor_of(cell)):.1f}", paper])
    return markdown(["Whole test set", "Model", "Decoding", "F1", "Copying", "The paper's t5-base"], rows, 3)


TABLES = {
    table.__name__: table
    for table in (preset, elsewhere, parts, savings, protocol, readings, grammars, tuned)
}


def rewritten(page: str) -> str:
    """Each table stands below a comment with its name."""
    return re.sub(
        r"(?m)^(<!-- (\w+) -->\n)(?:\|.*\n)*", lambda found: f"{found[1]}{TABLES[found[2]]()}\n", page
    )


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))
