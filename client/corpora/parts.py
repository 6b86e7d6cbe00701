"""The splits of a name, a folder or some files, while entries still know their documents and lines."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from ..errors import InputError
from .catalog import CATALOG, POOL
from .entry import SPLITS, Entry
from .folders import find_splits
from .frames import Table
from .named import named_files, terms_of
from .options import ReadOptions
from .reading import read_paths
from .splitting import HELD_OUT_SHARE, carve

_NAMED_SEED = 0
_MAX_LISTED = 10


@dataclass(frozen=True)
class Parts:
    """Entries by split, or under POOL where nothing says their split."""

    splits: dict[str, list[Entry]]
    notes: list[str]

    def with_pool_as(self, name: str) -> "Parts":
        return Parts(
            {name if split == POOL else split: each for split, each in self.splits.items()}, self.notes
        )

    def completed(self, seed: int, *, dev_size: int | None = None, skipped: Collection[str] = ()) -> "Parts":
        """With a missing test and dev carved from train."""
        missing = [split for split in ("test", "dev") if split not in self.splits and split not in skipped]
        if "train" not in self.splits or not missing:
            return self
        share = max(1, round(HELD_OUT_SHARE * len(self.splits["train"])))
        sizes = {split: min(dev_size or share, share) if split == "dev" else share for split in missing}
        carved, note = carve(self.splits["train"], sizes, seed)
        return Parts(self.splits | carved, [*self.notes, note])

    def require(self, split: str, source: object) -> list[Entry]:
        if split not in self.splits:
            raise InputError(f"{source} has no {split} split, only {' and '.join(self.splits)}")
        return self.splits[split]


def is_name(source: object) -> bool:
    """A name wins over a folder of that name, which `./atis` reaches."""
    return isinstance(source, str) and source in CATALOG


def read_source(source: str | Path | Table, reading: ReadOptions, replaced: Collection[str] = ()) -> Parts:
    """A named corpus with its fixed splits, or a path with those that it has."""
    if isinstance(source, Table):
        return read_splits({POOL: [source]}, reading)
    if is_name(source):
        return _read_named(str(source), reading, replaced)
    path = Path(source).expanduser()
    if not path.exists() and str(path) != "-":
        close = get_close_matches(str(source).lower(), CATALOG, 1)
        hint = f"Did you mean {close[0]}?" if close else "`client data` lists the names."
        raise InputError(f"{source}: there is no such file, folder or named corpus. {hint}")
    files, others = find_splits(path) if path.is_dir() else ({}, [])
    if not files:
        return read_splits({POOL: [path]}, reading)
    parts = read_splits({split: paths for split, paths in files.items() if split not in replaced}, reading)
    if others:
        names = ", ".join(other.name for other in others[:_MAX_LISTED])
        return Parts(parts.splits, [*parts.notes, f"Not read, as their names tell no split: {names}."])
    return parts


def read_splits(files: Mapping[str, Sequence[Path | Table]], options: ReadOptions) -> Parts:
    splits: dict[str, list[Entry]] = {}
    notes: list[str] = []
    skipped: list[str] = []
    for split, paths in files.items():
        found = read_paths(paths, options)
        notes += found.notes
        skipped += found.skipped
        stated = {entry.split for entry in found.entries}
        if None in stated or len(stated) == 1:
            splits[split] = found.entries
            continue
        if split != POOL:
            if split not in stated:
                raise InputError(f"{paths[0]}: its rows state their splits, and none is in {split}")
            notes.append(f"{paths[0].name} holds several splits: only its {split} rows were read as {split}.")
        for name in SPLITS:
            if name in stated and split in (name, POOL):
                splits[name] = [entry for entry in found.entries if entry.split == name]
    if len(notes) > _MAX_LISTED:
        notes[_MAX_LISTED:] = [f"There are {len(notes) - _MAX_LISTED} more such notes on other files."]
    return Parts(splits, notes + skipped)


def _read_named(name: str, reading: ReadOptions, replaced: Collection[str]) -> Parts:
    named = CATALOG[name]
    files, file_notes = named_files(name, replaced)
    notes = [terms_of(name), *named.notes, *file_notes]
    if name == "media":
        parts = read_splits(files, reading)
        notes += parts.notes
    else:
        # The published files are known: the user's options and the readers' remarks are for other files.
        kept = reading.keep_labels or named.reading.keep_labels
        known = replace(named.reading, keep_labels=kept, label_names=reading.label_names, trust_labels=True)
        parts = read_splits(files, known)
    skipped = [split for split in replaced if split in named.files and split not in files]
    whole = Parts(parts.splits, notes).with_pool_as("train")
    return whole.completed(_NAMED_SEED, dev_size=named.dev_size, skipped=skipped)
