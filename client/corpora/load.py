"""From a name, a folder or files to a corpus with train, dev and test."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from pathlib import Path

from ..core import SPLIT_OVER, Corpus, Task
from ..errors import InputError
from .catalog import CATALOG, POOL
from .entry import SPLIT_WORDS, SPLITS, Entry
from .files import plain_name
from .folders import split_of
from .frames import Frame, Table, as_source, by_split
from .options import ReadOptions
from .parts import Parts, is_name, read_source, read_splits
from .reading import DEFAULTS

_ENTITY_LABELS = {"per", "person", "loc", "location", "org", "organization", "organisation", "misc"}


def load_corpus(
    source: str | Path | Frame | Mapping[str, Frame] | None = None,
    *,
    train: Path | Frame | None = None,
    dev: Path | Frame | None = None,
    test: Path | Frame | None = None,
    reading: ReadOptions = DEFAULTS,
    seed: int = 0,
) -> Corpus:
    """Read a named corpus, a folder or a file. `train`, `dev` and `test` add to its splits or replace them.

    A missing dev or test is carved from train by `seed`; a named corpus has the same splits for every seed.
    A frame (polars, pandas or a Hugging Face dataset) may stand for a file, and a DatasetDict for a folder.
    """
    files = {split: each for split, each in zip(SPLITS, (train, dev, test), strict=True) if each is not None}
    if isinstance(source, Mapping):
        files = by_split(source) | files
        source = None
    given = {split: as_source(each, f"{split} frame") for split, each in files.items()}
    return _load(source if isinstance(source, str | None) else as_source(source), given, reading, seed)


def _load(
    source: str | Path | Table | None, given: Mapping[str, Path | Table], reading: ReadOptions, seed: int
) -> Corpus:
    own = read_splits({split: [path] for split, path in given.items()}, reading)
    if source is None:
        if not given:
            raise InputError("name a corpus, a folder or a file, or give train, dev or test files")
        return _corpus(_name(list(given.values())[-1]), None, own.completed(seed), reading)
    base = read_source(source, reading, replaced=given)
    notes = base.notes + own.notes + [f"The {split} split is {path.name}." for split, path in given.items()]
    if POOL in base.splits:
        vacant = next((split for split in ("train", "test", "dev") if split not in given), None)
        if vacant is None:
            raise InputError(f"{source} would not be used: train, dev and test are all given")
        base = base.with_pool_as(vacant)
        notes += [f"The {vacant} split is {Path(str(source)).name}."] if given else []
    name = "+".join(map(_name, [source, *given.values()]))
    return _corpus(name, source, Parts(base.splits | own.splits, notes).completed(seed), reading)


def load_as_found(source: str | Path, reading: ReadOptions, seed: int, needed: str | None = None) -> Corpus:
    """Like `load_corpus`, but data without splits stays whole, unless one of its splits is `needed`."""
    parts = read_source(source, reading)
    own_split = split_of(Path(source))
    if POOL in parts.splits and needed in (None, own_split):
        parts = parts.with_pool_as(own_split or POOL)
    else:
        parts = parts.with_pool_as("train").completed(seed)
    if needed:
        parts.require(needed, source)
    return _corpus(_name(source), source, parts, reading)


def read_split(
    source: str | Path | Table, split: str | None, reading: ReadOptions
) -> tuple[list[Entry], list[str]]:
    """One split, test by default, or all of data that has no splits. With the notes on it."""
    parts = read_source(source, reading)
    return parts.splits.get(POOL) or parts.require(split or "test", source), parts.notes


def read_predictions(
    source: str | Path | Table, split: str | None, reading: ReadOptions
) -> tuple[list[Entry], list[str]]:
    """Like `read_split`, for a system's output: every text is kept, so that it lines up with gold."""
    return read_split(source, split, replace(reading, as_predictions=True))


def _corpus(name: str, source: object, parts: Parts, reading: ReadOptions) -> Corpus:
    order = [split for split in (*SPLITS, POOL) if split in parts.splits]
    splits = {split: [entry.sentence for entry in parts.splits[split]] for split in order}
    labels = {span.label for split in order for sentence in splits[split] for span in sentence.spans}
    if absent := [
        label for label in reading.keep_labels if reading.new_names.get(label, label) not in labels
    ]:
        raise InputError(f"{name} has no span labelled {', '.join(absent)}, which --keep-labels names")
    notes = list(parts.notes)
    if reading.keep_labels:
        notes.append(f"Only spans labelled {', '.join(reading.keep_labels)} were kept.")
    if unused := [old for old, new in reading.new_names.items() if new not in labels]:
        notes.append(f"No span is labelled {', '.join(unused)}, which --label-names names.")
    if alike := _alike(labels):
        notes.append(f"Some labels differ only in letter case or Unicode form: {', '.join(alike)}.")
    task = reading.task or (CATALOG[str(source)].task if is_name(source) else _likely_task(labels))
    # A named corpus's published scores are of whole sentences, however long.
    return Corpus(
        name,
        splits,
        task,
        tuple(notes),
        _documents(parts),
        None if is_name(source) else SPLIT_OVER,
    )


def _documents(parts: Parts) -> dict[str, list[int | None]]:
    numbers: dict[Hashable, int] = {}
    return {
        split: [
            None if each.document is None else numbers.setdefault((each.file, each.document), len(numbers))
            for each in entries
        ]
        for split, entries in parts.splits.items()
    }


def _alike(labels: Collection[str]) -> list[str]:
    folded = {label: unicodedata.normalize("NFKC", label).casefold() for label in labels}
    counts = Counter(folded.values())
    return sorted(label for label in labels if counts[folded[label]] > 1)


def _likely_task(labels: Collection[str]) -> Task:
    """From the labels alone, so that the same data gets the same prompt in any layout."""
    entity_like = sum(label.isupper() or label.lower() in _ENTITY_LABELS for label in labels)
    return "entities" if 2 * entity_like >= len(labels) else "both"


def _name(source: str | Path | Table) -> str:
    """A file that is called after its split takes its folder's name too."""
    if isinstance(source, Table):
        return Table.name
    if is_name(source) or str(source) == "-":
        return str(source)
    path = Path(source).expanduser().absolute()
    if path.is_dir():
        return path.resolve().name
    stem = path.name[: len(plain_name(path).stem)]
    return f"{path.parent.name}/{stem}" if stem.lower() in (*SPLIT_WORDS, "seq") else stem
