"""A sheet of an Excel workbook, read as a table."""

from collections.abc import Iterator

from ..entry import Entry
from ..files import InputFile
from ..options import ReadOptions
from . import Match
from .table import read_rows, sheet_rows


def match(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(file.starts_with(b"PK\x03\x04"))


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    file.unit = "row"
    return read_rows(file, iter(sheet_rows(file, options.sheet)), options)
