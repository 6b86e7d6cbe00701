"""The named corpora: their terms and credit, and their files in the data folder."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..core import Task
from ..errors import InputError
from .download import data_folders, download, find_file, is_altered, origins
from .options import ReadOptions
from .records import SPLITS
from .splits import find_splits

UNSPLIT = "all"
"""Stands in for a split's name when the data has no splits, or when each row states its own."""

log = logging.getLogger(__name__)

_E3C_SPLIT = "e3c/train_test_split.txt"
_STAND_INS = {
    "massive/fr-FR.jsonl": (
        "massive/fr-FR.rebuilt.jsonl",
        "fr-FR.rebuilt.jsonl, a rebuilt copy, stands in for the publisher's fr-FR.jsonl.",
    )
}
_ALTERNATIVES = {"slurp/train.jsonl": "The corpus slurp-standin takes its train split from MASSIVE instead"}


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
    whole_documents: bool = False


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
        "Voice assistant commands", "slots", "CC BY 4.0", _MASSIVE_CREDIT, {UNSPLIT: ("massive/en-US.jsonl",)}
    ),
    "massive-fr": NamedCorpus(
        "The same commands, in French",
        "slots",
        "CC BY 4.0",
        _MASSIVE_CREDIT,
        {UNSPLIT: ("massive/fr-FR.jsonl",)},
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
        {UNSPLIT: ("wikiner/aij-wikiner-en-wp2.bz2",)},
        ReadOptions(keep_labels=("PER", "LOC", "ORG")),
        dev_size=500,
        notes=("PER, LOC and ORG are scored, as in the paper, and MISC is not. The paper's split differs.",),
    ),
    "wikigold": NamedCorpus(
        "Wikipedia",
        "entities",
        "CC BY 4.0",
        "Balasuriya et al. 2009",
        {UNSPLIT: ("wikigold/wikigold.conll.txt",)},
    ),
    "e3c": NamedCorpus(
        "Clinical cases, with overlapping spans",
        "entities",
        "CC BY-NC: no commercial use",
        "Magnini et al. 2021",
        notes=("Train and test are the publisher's documents. The paper's smaller split differs.",),
    ),
    "bc5cdr": NamedCorpus(
        "Whole PubMed abstracts: chemicals and diseases",
        "entities",
        "Released by NCBI for research; our source is a mirror, so check NCBI's terms",
        "Li et al. 2016",
        _files("bc5cdr/CDR_{}Set.PubTator.txt.gz", "Training", "Development", "Test"),
        whole_documents=True,
    ),
}


def terms_of(name: str) -> str:
    return f"{name} is a named corpus. Terms: {CATALOG[name].terms}. Credit: {CATALOG[name].credit}."


def named_roots() -> list[Path]:
    """The folders that hold the named corpora."""
    return [*data_folders(), Path(__file__).parent]


def is_present(name: str) -> bool:
    if name == "media":
        return find_file("media") is not None
    return all(_local(file) for file in _needed(name, ()))


def named_files(name: str, replaced: Collection[str]) -> tuple[Mapping[str, Sequence[Path]], list[str]]:
    """Each split's files, downloaded if need be, and notes on them. `replaced` splits may be left out."""
    if name == "demo":
        return {split: [Path(__file__).parent / "demo" / f"{split}.jsonl"] for split in SPLITS}, []
    if name == "media":
        return _media(), []
    # A train split that dev is held out from is needed even when replaced.
    skipped = replaced if "dev" in CATALOG[name].files else ()
    paths, notes = _fetched(name, _needed(name, skipped))
    if name == "e3c":
        train = set(re.findall(r"EN\d+", paths.pop(_E3C_SPLIT).read_text("utf-8", "replace")))
        return {
            "train": [path for path in paths.values() if path.stem in train],
            "test": [path for path in paths.values() if path.stem not in train],
        }, notes
    splits = CATALOG[name].files.items()
    return {split: [paths[file] for file in files] for split, files in splits if split not in skipped}, notes


def _needed(name: str, skipped: Collection[str]) -> list[str]:
    if name == "e3c":
        return [file for file in origins() if file.startswith("e3c/")]
    files = [file for split, files in CATALOG[name].files.items() if split not in skipped for file in files]
    return files + [file.replace("seq.in", "seq.out") for file in files if file.endswith("seq.in")]


def _local(file: str) -> Path | None:
    return find_file(file) or (find_file(_STAND_INS[file][0]) if file in _STAND_INS else None)


def _fetched(name: str, files: list[str]) -> tuple[dict[str, Path], list[str]]:
    if not all(map(_local, files)):
        log.warning("%s", terms_of(name))
    paths, notes = {}, []
    for file in files:
        is_new = not _local(file)
        try:
            paths[file] = path = _local(file) or download(file)
        except InputError as error:
            raise InputError(
                f"{error}. {_ALTERNATIVES[file]}" if file in _ALTERNATIVES else str(error)
            ) from None
        if path.name != Path(file).name:
            notes.append(_STAND_INS[file][1])
        elif is_altered(file, path):
            notes.append(
                f"{file} is not the published file, so scores may differ. Delete it to download it again."
            )
        if file.endswith("seq.in"):
            notes += _fetch_intents(file.replace("seq.in", "label"), is_new=is_new)
    return paths, notes


def _fetch_intents(file: str, *, is_new: bool) -> list[str]:
    """Intents are fetched only with a new download, so a copy without them still loads offline."""
    if is_new and not find_file(file):
        download(file)
    if not find_file(file):
        return [f"{file} is missing, so there are no intents. Delete its folder to download it again."]
    return []


def _media() -> dict[str, list[Path]]:
    folder = find_file("media")
    splits = find_splits(folder)[0] if folder else {}
    if not splits:
        raise InputError(
            "MEDIA is licensed by ELRA and is never downloaded. Get ELRA-S0272 from ELRA's catalogue, "
            "and put its train, dev and test files, with one word and its tag on each line, "
            f"in {data_folders()[0] / 'media'}"
        )
    return splits
