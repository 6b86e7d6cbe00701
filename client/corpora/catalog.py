"""The named corpora: their files, terms and credit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..core import Task
from .options import ReadOptions

POOL = "all"
"""Stands for a split where files are unsplit, or say the split of each row themselves."""


@dataclass(frozen=True)
class NamedCorpus:
    about: str
    task: Task
    terms: str
    credit: str
    files: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By split, as paths under the data folder."""
    reading: ReadOptions = field(default_factory=ReadOptions)
    dev_size: int | None = None
    notes: tuple[str, ...] = ()


def _files(pattern: str, train: str, dev: str, test: str) -> dict[str, tuple[str, ...]]:
    return {"train": (pattern.format(train),), "dev": (pattern.format(dev),), "test": (pattern.format(test),)}


_UNSTATED = "None stated by its publishers"
_MASSIVE_CREDIT = "FitzGerald et al. 2022"
_SLURP = _files("slurp/{}.jsonl", "train", "devel", "test")

CATALOG = {
    "demo": NamedCorpus(
        "A small corpus that comes with slotbench",
        "slots",
        "Apache-2.0",
        "written and labelled by a language model",
        notes=("demo is model-labelled: use it to try the tool, not to rank models.",),
    ),
    "atis": NamedCorpus(
        "Flight queries",
        "slots",
        _UNSTATED,
        "Hemphill et al. 1990",
        _files("atis/{}/seq.in", "train", "dev", "test"),
    ),
    "snips": NamedCorpus(
        "Voice assistant commands",
        "slots",
        "CC0",
        "Coucke et al. 2018",
        _files("snips/{}/seq.in", "train", "dev", "test"),
    ),
    "slurp": NamedCorpus("Home assistant commands", "slots", "CC BY 4.0", "Bastianelli et al. 2020", _SLURP),
    "slurp-standin": NamedCorpus(
        "SLURP's dev and test, with MASSIVE's English train",
        "slots",
        "CC BY 4.0",
        f"Bastianelli et al. 2020; {_MASSIVE_CREDIT}",
        {**_SLURP, "train": ("massive/en-US.jsonl",)},
        notes=(
            "MASSIVE en-US's train partition stands in for SLURP's: the same utterances, lightly edited.",
        ),
    ),
    "media": NamedCorpus(
        "Hotel booking dialogues, in French",
        "slots",
        "Licensed by ELRA as ELRA-S0272; bring your own copy",
        "Bonneau-Maynard et al. 2005",
    ),
    "massive-en": NamedCorpus(
        "Voice assistant commands", "slots", "CC BY 4.0", _MASSIVE_CREDIT, {POOL: ("massive/en-US.jsonl",)}
    ),
    "massive-fr": NamedCorpus(
        "The same commands, in French",
        "slots",
        "CC BY 4.0",
        _MASSIVE_CREDIT,
        {POOL: ("massive/fr-FR.jsonl",)},
    ),
    "mit-restaurant": NamedCorpus(
        "Restaurant queries",
        "slots",
        _UNSTATED,
        "Liu et al. 2013",
        {
            "train": ("mit-restaurant/restauranttrain.bio",),
            # The mirror cut the published test set in two.
            "test": ("mit-restaurant/restauranttest.bio", "mit-restaurant/restaurantvalid.bio"),
        },
    ),
    "mit-movie": NamedCorpus(
        "Film queries",
        "slots",
        _UNSTATED,
        "Liu et al. 2013",
        _files("mit-movie/{}", "train", "valid", "test"),
    ),
    "conll2003": NamedCorpus(
        "News",
        "entities",
        "Reuters text, which needs an agreement with NIST; our source is an unofficial mirror",
        "Tjong Kim Sang and De Meulder 2003",
        _files("conll2003/eng.{}", "train", "testa", "testb"),
    ),
    "wikiner": NamedCorpus(
        "Wikipedia, labelled from its links",
        "entities",
        "CC BY",
        "Nothman et al. 2013",
        {POOL: ("wikiner/aij-wikiner-en-wp2.bz2",)},
        ReadOptions(keep_labels=("PER", "LOC", "ORG")),
        dev_size=500,
        notes=("PER, LOC and ORG are scored, as in the paper, and MISC is not. The paper's split differs.",),
    ),
    "wikigold": NamedCorpus(
        "Wikipedia",
        "entities",
        "CC BY 4.0",
        "Balasuriya et al. 2009",
        {POOL: ("wikigold/wikigold.conll.txt",)},
    ),
    "e3c": NamedCorpus(
        "Clinical cases, with overlapping spans",
        "entities",
        "CC BY-NC: no commercial use",
        "Magnini et al. 2021",
        notes=("Train and test are the publisher's documents. The paper's smaller split differs.",),
    ),
}
