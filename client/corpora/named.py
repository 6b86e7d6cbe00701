"""Reading a named corpus from the data folder."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ..errors import InputError
from .catalog import CATALOG
from .download import data_folders, download, find_file, is_altered, origins
from .entry import SPLITS
from .folders import find_splits

log = logging.getLogger(__name__)

_E3C_SPLIT = "e3c/train_test_split.txt"
_STAND_INS = {
    "massive/fr-FR.jsonl": (
        "massive/fr-FR.rebuilt.jsonl",
        "fr-FR.rebuilt.jsonl, a rebuilt copy, stands in for the publisher's fr-FR.jsonl.",
    )
}
_OTHER_WAY = {"slurp/train.jsonl": "The corpus slurp-standin takes its train split from MASSIVE instead"}


def terms_of(name: str) -> str:
    return f"{name}. Terms: {CATALOG[name].terms}. Credit: {CATALOG[name].credit}."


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
    # A train split that dev is carved from is needed even when replaced.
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
        try:
            paths[file] = path = _local(file) or download(file)
        except InputError as error:
            raise InputError(f"{error}. {_OTHER_WAY[file]}" if file in _OTHER_WAY else str(error)) from None
        if path.name != Path(file).name:
            notes.append(_STAND_INS[file][1])
        elif is_altered(file, path):
            notes.append(
                f"{file} is not the published file, so scores may differ. Delete it to download that."
            )
    return paths, notes


def _media() -> dict[str, list[Path]]:
    folder = find_file("media")
    splits = find_splits(folder)[0] if folder else {}
    if not splits:
        raise InputError(
            "MEDIA is licensed by ELRA and is never downloaded. Get ELRA-S0272 from ELRA's catalogue, "
            "and put its train, dev and test files, with a word and a tag a line, "
            f"in {data_folders()[0] / 'media'}"
        )
    return splits
