"""CSV and TSV, read as a table."""

import re
from collections.abc import Iterator

from ..entry import Entry
from ..files import InputFile
from ..options import ReadOptions
from ..tables import SEPARATORS, csv_rows, field_key
from . import Match
from .inline import OPENING
from .table import header_names, read_rows


def match(file: InputFile, options: ReadOptions) -> Match:
    if file.suffix in (".csv", ".tsv"):
        return Match.SUFFIX
    names = header_names(options)
    for line in file.head[:5]:
        cells = [field_key(cell.strip('" ')) for cell in re.split(f"[{SEPARATORS}]", line)]
        if names.intersection(cells) and not OPENING.search(line):
            return Match.POSSIBLE
    return Match.POSSIBLE.when(options.separator or all("\t" in line.strip() for line in file.head))


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    return read_rows(file, csv_rows(file, header_names(options), options.separator), options)
