"""Which files of a folder hold data, and which split each belongs to."""

import re
from collections import defaultdict
from pathlib import Path

from ..errors import InputError
from .entry import SPLIT_WORDS, SPLITS
from .files import plain_name
from .readers.seq import partner

_NOT_DATA = re.compile(
    r"[._~].*|(readme|licen[cs]e|notice|citation|changelog)\b.*|.*\.(md|py|sh|conf|cfg|ini|pdf|log|bak)|.*~"
    r"|dataset_(infos?|dict)\.json|state\.json|typesystem\.xml|thumbs\.db"
)
_GLUED = re.compile(r".*?(train|valid|dev|(?<!la)(?<!con)test)|(train|valid|dev|test)(?:set|data)")


def data_files(folder: Path) -> list[Path]:
    """Every data file under a folder, in a fixed order. A pair of files is listed once."""
    return [file for path in _children(folder) for file in (data_files(path) if path.is_dir() else [path])]


def find_splits(folder: Path) -> tuple[dict[str, list[Path]], list[Path]]:
    """The files or subfolders of each split, and those that belong to none. No splits: one pool."""
    children = _children(folder)
    found: dict[str, list[Path]] = defaultdict(list)
    others: list[Path] = []
    for path in children:
        (found[split] if (split := split_of(path)) else others).append(path)
    if not found and len(children) == 1 and children[0].is_dir():
        return find_splits(children[0])
    if not found or (
        len(found) == 1 and any(_kind(path) == _kind(next(iter(found.values()))[0]) for path in others)
    ):
        return {}, children
    for split, paths in found.items():
        # Shards and documents differ only in their numbers, or in the hash that Hugging Face adds.
        if len({re.sub(r"-[0-9a-f]{16}|\d+", "", path.name) for path in paths}) > 1:
            names = ", ".join(path.name for path in paths[:5])
            raise InputError(
                f"{folder}: {names} could each be the {split} split. Move all but one away, "
                "or name the files with --train, --dev and --test"
            )
    return {split: found[split] for split in SPLITS if split in found}, others


def split_of(path: Path) -> str | None:
    """The split that a name such as `eng.testb`, `train-00000.parquet` or `restauranttest.bio` tells."""
    words = re.findall(r"[^\W\d_]+", path.name.lower())
    splits = {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}
    if not splits:
        splits = {SPLIT_WORDS[match[1] or match[2]] for word in words if (match := _GLUED.fullmatch(word))}
    return splits.pop() if len(splits) == 1 else None


def _kind(path: Path) -> str:
    return "/" if path.is_dir() else plain_name(path).suffix


def _children(folder: Path) -> list[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if not _NOT_DATA.fullmatch(path.name.lower()))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror})") from None
    names = {path.name for path in paths}
    if "seq.in" in names:
        return [folder / "seq.in"]  # The files beside it hold intents and vocabularies.
    return [
        path
        for path in paths
        if not (path.suffix == ".txt" and f"{path.stem}.ann" in names)
        and not ("seq.out" in path.name and partner(path).name in names)
        and not (path.suffix == ".label" and f"{path.stem}.seq.in" in names)
        and not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve()))
    ]
