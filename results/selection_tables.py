"""Choosing among the paper's three formats on dev: its Tables 5 and 6, and the race."""

import runpy
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from figures import FORMATS, SMALL, asked, markdown, matching
from format_tables import corpus

from slotbench.analysis.counts import f1, on_shared
from slotbench.analysis.tables.dev import PERCENTAGES, Choice, max_on_dev
from slotbench.client.config.recipe import Recipe

CORPORA = ("snips", "slurp-standin", "massive-fr")
SHUFFLES = 300
# Table 6 of Lepagnol et al., over their 13 models and 7 corpora.
PUBLISHED_GAPS = (0.80, 0.64, 0.70, 0.61, 0.55, 0.54, 0.47, 0.48, 0.47, 0.45)


def choices() -> Iterator[Choice]:
    for data in CORPORA:
        if all(matching(run="paper", data=data, split="dev", recipe=Recipe(format=f).id) for f in FORMATS):
            dev, test = (
                on_shared([asked("paper", data, split=split, format=name).tally for name in FORMATS])
                for split in ("dev", "test")
            )
            yield Choice(SMALL, data, dev, f1(test, "micro"))


def strategies() -> str:
    rows = []
    for choice in choices():
        chosen = max_on_dev(choice, "micro", 0)
        scores = choice.test_f1.max(), choice.test_f1.mean(), chosen["100%"], chosen["20%"]
        rows.append([corpus(choice.data), len(choice.dev[0]), *(f"{score:.2f}" for score in scores)])
    return markdown(["Corpus", "Dev", "Oracle", "Random", "Max-on-Dev, 100%", "Max-on-Dev, 20%"], rows)


def shares() -> str:
    gaps = {
        corpus(choice.data): [choice.test_f1.max() - each for each in max_on_dev(choice, "micro", 0).values()]
        for choice in choices()
    }
    gaps["The paper, over all its models and corpora"] = PUBLISHED_GAPS
    rows = ([name, *(f"{gap:z.2f}" for gap in own)] for name, own in gaps.items())
    return markdown(["F1 lost, by share of dev", *(f"{share}%" for share in PERCENTAGES)], rows)


def race() -> str:
    replay = runpy.run_path(str(Path(__file__).resolve().parents[1] / "benchmarks/race.py"))
    cases = [replay["Case"](corpus(each.data), partial(replay["shuffled"], each)) for each in choices()]
    return "\n".join(replay["table"](cases, SHUFFLES))
