"""A reader turns an open file into entries. To add a layout: a module here, and its name in options.py.

A tool that writes JSON, Parquet or CSV records of its own shape goes in `tools` instead.
"""

from collections.abc import Iterator
from enum import IntEnum
from importlib import import_module
from itertools import islice
from typing import Protocol, cast

from ..entry import Entry
from ..files import InputFile, excerpt
from ..options import LAYOUTS, ReadOptions


class Match(IntEnum):
    """How sure a reader is that a file has its layout."""

    NONE = 0
    POSSIBLE = 1
    SUFFIX = 2
    LIKELY = 3
    CERTAIN = 4

    def when(self, evidence: object) -> "Match":
        return self if evidence else Match.NONE


class Reader(Protocol):
    def match(self, file: InputFile, options: ReadOptions) -> Match:
        """From the file's name and its first bytes or lines."""

    def read(self, file: InputFile, options: ReadOptions) -> Iterator[Entry]:
        """A fault in one record goes to `file.reject`, so that `--skip-bad` can pass it."""


def read_entries(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    return _reader(options.layout or _detect(file, options)).read(file, options)


def _reader(layout: str) -> Reader:
    return cast(Reader, import_module(f"{__name__}.{layout}"))


def _detect(file: InputFile, options: ReadOptions) -> str:
    if file.suffix in (".xls", ".arrow", ".pkl") and not file.starts_with((b"{", b"PK\x03\x04", b"PAR1")):
        raise file.error(None, f"{file.suffix} files are not read: save it as JSONL, CSV, xlsx or Parquet")
    matches = {}
    for layout in LAYOUTS:
        matches[layout] = _reader(layout).match(file, options)
        if matches[layout] == Match.CERTAIN:
            return layout
    if any(matches.values()):
        return max(matches, key=lambda layout: matches[layout])
    # Reading on finds a line that is too long, which is the likelier cause.
    (number, line), *_ = islice(file.lines(filled=True), len(file.head))
    raise file.error(
        number, f"no known layout of labelled text starts with {excerpt(line)}. If it has one, pass --layout"
    )
