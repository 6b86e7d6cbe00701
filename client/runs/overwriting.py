"""Writing to a path that the user names, without losing an input, a run or anyone's labels."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from ...server.settings import private_folder
from ..core import Sentence
from ..data import ReadOptions
from ..data.files import Skipped, open_input
from ..data.load import is_name
from ..data.named import named_roots
from ..data.readers import read_entries
from ..data.readers.lines import partner
from ..digest import short_id
from ..errors import InputError
from .folder import DATABASE_NAME, replacing

Kind = Literal["results", "round", "extractor"]
"""What is written: results, a round of `pick`, or an exported extractor."""

_EXTRACTOR = re.compile(rb'\{\s*"format": \d+,\s*"recipe"')
_SQLITE = b"SQLite format 3\0"
# Besides its database, what a run folder holds that no command could write again.
_RUN_FILES = ("record.json", "usage.jsonl", "unaccepted.json", "*.batches.json")
STDIN, STDOUT = 0, 1


def check_output(path: Path, inputs: Iterable[str | Path] = (), kind: Kind = "results") -> None:
    """Raises InputError if writing `path` would destroy something. Call it before any work.

    `inputs` are files, folders and names of corpora.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file's name.")
    if not path.is_file():
        return
    for read in (each for source in inputs for each in _files_of(source) if is_same(path, each)):
        name = "on standard input" if read == STDIN else read
        raise InputError(f"{path} is the input {name}, which would be lost. Write to another file.")
    if not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Write to another file.")
    if cause := _why_protected(path, kind):
        raise InputError(f"{path} {cause}, which would be lost. Write to another file, or delete it first.")


@contextmanager
def writing_to(path: Path, kind: Kind = "results") -> Iterator[Path]:
    """Like `replacing`, but follows a link, and writes straight to a pipe or a device."""
    if is_stream(path):
        yield path
        return
    with replacing(path.resolve()) as draft:
        yield draft
    with suppress(OSError):  # Without the checksum, the round's spans are still safe.
        if kind == "round":
            _round_checksum_file(path).write_text(_checksum(path))
        else:
            _round_checksum_file(path).unlink()


def is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()


def is_same(path: Path, other: Path | int) -> bool:
    """Through any kind of link. `other` may be a file descriptor."""
    try:
        return os.path.samestat(path.stat(), os.fstat(other) if isinstance(other, int) else other.stat())
    except OSError:
        return False


def files_behind(sentences: Iterable[Sentence]) -> set[str]:
    return {each.file for each in sentences if each.file}


def _files_of(source: str | Path) -> Iterator[Path | int]:
    if str(source) == "-":
        yield STDIN
        return
    for path in named_roots() if is_name(source) else [Path(source).expanduser()]:
        if path.is_dir():
            yield from path.rglob("*")
        elif path.name:
            yield from (path, partner(path))
            if path.suffix in (".ann", ".txt") and path.with_suffix(".ann").exists():
                yield from (path.with_suffix(".ann"), path.with_suffix(".txt"))


def _why_protected(path: Path, kind: Kind) -> str | None:
    target = path.resolve()
    with path.open("rb") as file:
        start = file.read(100)
    if not start or (kind == "extractor" and _EXTRACTOR.match(start)):
        return None
    if start.startswith(_SQLITE):
        return "is a database, such as that of a run"
    if (target.parent / DATABASE_NAME).exists() and any(map(target.match, _RUN_FILES)):
        return "is part of a run"
    with suppress(OSError):
        unchanged = _round_checksum_file(path).read_text() == _checksum(path)
        return None if unchanged else "is a round of `pick` that has since been changed"
    # A round from another machine may have been corrected in place, and still say that a model labelled it.
    return "holds labels" if _holds_labels(path, models_too=kind == "round") else None


def _holds_labels(path: Path, *, models_too: bool) -> bool:
    with suppress(InputError), open_input(path, skipped=Skipped(allowed=True)) as file:
        sentences = (entry.sentence for entry in read_entries(file, ReadOptions()))
        return any(each.spans and (models_too or each.labelled_by == "person") for each in sentences)
    return False


def _round_checksum_file(path: Path) -> Path:
    return private_folder("rounds") / short_id(os.fsencode(path.resolve()).hex())


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
