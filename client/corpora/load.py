"""From a name, a folder or files to a corpus with train, dev and test."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from ..errors import InputError
from ..sentence import Corpus, Task
from .catalog import CATALOG, POOL
from .entry import SPLITS, Entry
from .files import plain_name
from .folders import find_splits, split_of
from .named import named_files, terms_of
from .options import ReadOptions
from .reading import DEFAULTS, read_paths
from .splitting import HELD_OUT_SHARE, carve

_NAMED_SEED = 0
_MAX_FILE_NOTES = 10
_ENTITY_LABELS = {"per", "person", "loc", "location", "org", "organization", "organisation", "misc"}


@dataclass(frozen=True)
class Parts:
    """Entries by split, or under POOL where nothing says their split."""

    splits: dict[str, list[Entry]]
    notes: list[str]


def load_corpus(
    source: str | Path | None = None,
    *,
    train: Path | None = None,
    dev: Path | None = None,
    test: Path | None = None,
    reading: ReadOptions = DEFAULTS,
    seed: int = 0,
) -> Corpus:
    """Read a named corpus, a folder or a file. `train`, `dev` and `test` add to its splits or replace them.

    A missing dev or test is carved from train by `seed`; a named corpus has the same splits for every seed.
    """
    given = {split: Path(path) for split, path in zip(SPLITS, (train, dev, test), strict=True) if path}
    if source is None and not given:
        raise InputError("name a corpus, a folder or a file, or give train, dev or test files")
    base = Parts({}, []) if source is None else _read_source(source, reading, replaced=given)
    own = _read_splits({split: [path] for split, path in given.items()}, reading)
    splits = {**base.splits, **own.splits}
    notes = base.notes + own.notes
    if source is not None:
        notes += [
            f"{split} is {path.name}, in place of the corpus's own."
            for split, path in given.items()
            if _is_name(source) or split in base.splits
        ]
    if POOL in splits:
        vacant = next((split for split in ("train", "test", "dev") if split not in splits), None)
        if vacant is None:
            raise InputError(f"{source} would not be used: train, dev and test are all given")
        splits[vacant] = splits.pop(POOL)
        notes += [f"{source} is the {vacant} split."] if given else []
    names = [_name(source)] if source is not None else []
    names += (
        [_name(path) for path in given.values()]
        if names
        else [_name(given.get("test") or next(iter(given.values())))]
    )
    return _corpus("+".join(names), source, _completed(Parts(splits, notes), seed), reading)


def load_as_found(source: str | Path, reading: ReadOptions, seed: int, needed: str | None = None) -> Corpus:
    """Like `load_corpus`, but data without splits stays whole, unless one of its splits is `needed`."""
    parts = _read_source(source, reading)
    own_split = split_of(Path(source))
    if POOL in parts.splits and needed in (None, own_split):
        parts = Parts({own_split or POOL: parts.splits[POOL]}, parts.notes)
    else:
        parts = _completed(_pool_as_train(parts), seed)
    if needed:
        _require(parts, needed, source)
    return _corpus(_name(source), source, parts, reading)


def read_split(source: str | Path, split: str | None, reading: ReadOptions) -> tuple[list[Entry], list[str]]:
    """One split, test by default, or all of data that has no splits. With the notes on it."""
    parts = _read_source(source, reading)
    if POOL in parts.splits:
        return parts.splits[POOL], parts.notes
    return _require(parts, split or "test", source), parts.notes


def _require(parts: Parts, split: str, source: str | Path) -> list[Entry]:
    if split not in parts.splits:
        raise InputError(f"{source} has no {split} split, only {' and '.join(parts.splits)}")
    return parts.splits[split]


def _pool_as_train(parts: Parts) -> Parts:
    return Parts(
        {"train" if split == POOL else split: each for split, each in parts.splits.items()}, parts.notes
    )


def _read_source(source: str | Path, reading: ReadOptions, replaced: Collection[str] = ()) -> Parts:
    """A named corpus with its fixed splits, or a path with those that it has."""
    if _is_name(source):
        return _read_named(str(source), reading, replaced)
    path = Path(source).expanduser()
    if not path.exists() and str(path) != "-":
        close = get_close_matches(str(source).lower(), CATALOG, 1)
        hint = f"Did you mean {close[0]}?" if close else "`client data` lists the names."
        raise InputError(f"{source}: there is no such file, folder or named corpus. {hint}")
    files, others = find_splits(path) if path.is_dir() else ({}, [])
    if not files:
        return _read_splits({POOL: [path]}, reading)
    parts = _read_splits({split: paths for split, paths in files.items() if split not in replaced}, reading)
    unread = (
        [f"Not read, as their names tell no split: {', '.join(p.name for p in others[:10])}."]
        if others
        else []
    )
    return Parts(parts.splits, parts.notes + unread)


def _is_name(source: str | Path | None) -> bool:
    """A name wins over a folder of that name, which `./atis` reaches."""
    return isinstance(source, str) and source in CATALOG


def _read_named(name: str, reading: ReadOptions, replaced: Collection[str]) -> Parts:
    named = CATALOG[name]
    files, notes = named_files(name, replaced)
    # Options that describe the user's own files say nothing of ours. MEDIA's files are the user's.
    options = (
        reading
        if name == "media"
        else replace(named.reading, keep_labels=reading.keep_labels or named.reading.keep_labels)
    )
    parts = _read_splits(files, options)
    # What readers remark on in the published files is the same on every run, and is in the manual.
    notes = [terms_of(name), *named.notes, *notes, *(parts.notes if name == "media" else [])]
    skipped = [split for split in replaced if split in named.files and split not in files]
    return _completed(_pool_as_train(Parts(parts.splits, notes)), _NAMED_SEED, named.dev_size, skipped)


def _read_splits(files: Mapping[str, Sequence[Path]], options: ReadOptions) -> Parts:
    splits: dict[str, list[Entry]] = {}
    notes: list[str] = []
    for split, paths in files.items():
        found = read_paths(paths, options)
        notes += found.notes
        stated = {entry.split for entry in found.entries}
        if split == POOL and None not in stated and len(stated) > 1:
            splits |= {
                name: [e for e in found.entries if e.split == name] for name in SPLITS if name in stated
            }
        elif split in stated and None not in stated and len(stated) > 1:
            splits[split] = [entry for entry in found.entries if entry.split == split]
            notes.append(f"{paths[0].name} holds several splits: only its {split} rows were read as {split}.")
        else:
            splits[split] = found.entries
    if len(notes) > _MAX_FILE_NOTES:
        notes[_MAX_FILE_NOTES:] = [
            f"There are {len(notes) - _MAX_FILE_NOTES} more such notes on other files."
        ]
    return Parts(splits, notes)


def _completed(parts: Parts, seed: int, dev_size: int | None = None, skipped: Collection[str] = ()) -> Parts:
    missing = [split for split in ("test", "dev") if split not in parts.splits and split not in skipped]
    if "train" not in parts.splits or not missing:
        return parts
    share = max(1, round(HELD_OUT_SHARE * len(parts.splits["train"])))
    sizes = {split: min(dev_size or share, share) if split == "dev" else share for split in missing}
    carved, note = carve(parts.splits["train"], sizes, seed)
    return Parts({**parts.splits, **carved}, [*parts.notes, note])


def _corpus(name: str, source: str | Path | None, parts: Parts, reading: ReadOptions) -> Corpus:
    splits = {
        split: [entry.sentence for entry in parts.splits[split]]
        for split in (*SPLITS, POOL)
        if split in parts.splits
    }
    labels = {
        span.label for sentences in splits.values() for sentence in sentences for span in sentence.spans
    }
    notes = parts.notes
    if absent := [label for label in reading.keep_labels if label not in labels]:
        raise InputError(f"{name} has no span labelled {', '.join(absent)}, which --keep-labels names")
    if reading.keep_labels:
        notes = [*notes, f"Only spans labelled {', '.join(reading.keep_labels)} were kept."]
    task = reading.task or (CATALOG[str(source)].task if _is_name(source) else _likely_task(labels))
    return Corpus(name, splits, task, tuple(notes))


def _likely_task(labels: Collection[str]) -> Task:
    """From the labels alone, so that the same data gets the same prompt in any layout."""
    entity_like = sum(label.isupper() or label.lower() in _ENTITY_LABELS for label in labels)
    return "entities" if 2 * entity_like >= len(labels) else "slots"


def _name(source: str | Path) -> str:
    """A file that is called after its split takes its folder's name."""
    if _is_name(source):
        return str(source)
    path = Path(source).expanduser().absolute()
    if str(source) == "-":
        return "stdin"
    if path.is_dir():
        return path.resolve().name
    stem = path.name[: len(plain_name(path).stem)]
    return f"{path.parent.name}/{stem}" if stem.lower() in (*SPLITS, "valid", "validation", "seq") else stem
