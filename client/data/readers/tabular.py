"""CSV, xlsx and Parquet, with a sentence a row or a token a row."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from ..files import MAX_WHOLE, InputFile, Match, excerpt
from ..options import ReadOptions
from ..records import Entry
from ..tables import SEPARATORS, Row, csv_rows, field_key, headed_rows, header_index
from ..tags import is_tag
from . import conll
from .columns import looks_like_tokens
from .conll import HEAD_ROWS
from .fields import read_records
from .lines import OPENING
from .schema import KNOWN_FIELDS

if TYPE_CHECKING:
    import polars as pl


def match_csv(file: InputFile, options: ReadOptions) -> Match:
    if file.suffix in (".csv", ".tsv"):
        return Match.SUFFIX
    names = header_names(options)
    for line in file.head[:5]:
        cells = [field_key(cell.strip('" ')) for cell in re.split(f"[{SEPARATORS}]", line)]
        if names.intersection(cells) and not OPENING.search(line):
            return Match.POSSIBLE
    return Match.POSSIBLE.when(options.separator or all("\t" in line.strip() for line in file.head))


def read_csv(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    return read_rows(file, csv_rows(file, header_names(options), options.separator), options)


def match_xlsx(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(file.starts_with(b"PK\x03\x04"))


def read_xlsx(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    file.unit = "row"
    return read_rows(file, iter(sheet_rows(file, options.sheet)), options)


def header_names(options: ReadOptions) -> frozenset[str]:
    given = (options.text_column, options.label_column)
    return KNOWN_FIELDS | {field_key(name) for name in given if name and not name.isdecimal()}


def sheet_rows(file: InputFile, name: str | None) -> list[Row]:
    """The rows of the named sheet, or of the only visible one that is not empty."""
    import openpyxl

    content = io.BytesIO(file.read_bytes())
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > MAX_WHOLE:
            raise ValueError(f"it unpacks to more than the limit of {MAX_WHOLE // 10**6} MB")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            sheets = {}
            for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
                if sheet.title == name or (name is None and sheet.sheet_state == "visible"):
                    sheet.reset_dimensions()
                    rows = sheet.iter_rows(values_only=True)
                    sheets[sheet.title] = [
                        ["" if cell is None else str(cell) for cell in row] for row in rows
                    ]
    except Exception as error:  # openpyxl passes on whatever its parts raise
        raise file.error(None, f"cannot be read as an xlsx workbook ({error})") from None
    if name is not None and not sheets:
        raise file.error(None, f"there is no sheet named {excerpt(name)}")
    filled = {title: rows for title, rows in sheets.items() if any(map(any, rows))}
    headed = [title for title, rows in filled.items() if header_index(rows[:30], KNOWN_FIELDS) is not None]
    if len(filled) > 1 and len(headed) == 1:
        file.note(0, f"sheets other than {excerpt(headed[0])} have no known header and were skipped")
        filled = {headed[0]: filled[headed[0]]}
    if len(filled) > 1:
        raise file.error(None, f"choose one of the sheets {', '.join(map(excerpt, filled))} with --sheet")
    table = next(iter(filled.values()), [])
    width = max(map(len, table), default=0)
    return [(number, cells + [""] * (width - len(cells))) for number, cells in enumerate(table, 1)]


def read_rows(file: InputFile, rows: Iterator[Row], options: ReadOptions) -> Iterator[Entry]:
    head = list(islice(rows, HEAD_ROWS))
    filled = [row for row in head if any(cell.strip() for cell in row[1])]
    if looks_like_tokens([conll.trim_row(cells) for _, cells in filled]):
        return conll.read_table(file, chain(head, rows), options)
    names = header_names(options)
    if filled and header_index([cells for _, cells in filled[:30]], names) is None:
        widest = max(sum(map(bool, cells)) for _, cells in filled[:30])
        line, cells = next(row for row in filled if sum(map(bool, row[1])) == widest)
        is_data = any(_is_annotated(cell) or "O" in cell.split() or cell[:2] == "B-" for cell in cells)
        if not is_data and line <= next(_marked_lines(filled), line):
            file.note(line, "the first row has no labels, so it was taken as the header")
            names = frozenset(filter(None, map(field_key, cells)))
    return read_records(file, headed_rows(file, chain(head, rows), names), options)


def _marked_lines(rows: list[Row]) -> Iterator[int]:
    return (line for line, cells in rows if any(map(_is_annotated, cells)))


def _is_annotated(cell: str) -> bool:
    """Whether a cell holds marks, tags or a list, as no header does."""
    words = cell.split()
    return bool(OPENING.search(cell) or cell.startswith("[") or (len(words) > 1 and all(map(is_tag, words))))


def match_parquet(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(file.starts_with(b"PAR1"))


def read_parquet(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    frame, metadata = read_frame(file)
    return read_records(
        file,
        enumerate(frame.iter_rows(named=True), 1),
        options,
        lambda field: _names(metadata, field) or names_beside(file.path, field),
    )


def read_frame(file: InputFile) -> tuple["pl.DataFrame", str]:
    """The Parquet file's table, and the metadata that Hugging Face's `datasets` stored in it."""
    import polars as pl

    file.unit = "row"
    content = file.read_bytes()
    try:
        frame = pl.read_parquet(io.BytesIO(content))
        metadata = pl.read_parquet_metadata(io.BytesIO(content)).get("huggingface", "")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise file.error(None, f"not a Parquet file, or cut off ({str(error).splitlines()[0]})") from None
    return frame, metadata


def names_beside(path: Path, field: str) -> list[str]:
    """The names of a field's tags, from a `dataset_info.json` in the file's folder."""
    info = path.parent / "dataset_info.json"
    return _names(info.read_bytes(), field) if info.is_file() else []


def _names(metadata: str | bytes, field: str) -> list[str]:
    try:
        info = orjson.loads(metadata)
        features: dict[str, Any] = info.get("info", info)["features"]
        feature = {field_key(name): value for name, value in features.items()}[field]
        return [
            str(name) for name in (feature[0] if isinstance(feature, list) else feature["feature"])["names"]
        ]
    except (orjson.JSONDecodeError, LookupError, TypeError, AttributeError):
        return []  # The first integer tag then asks for --tag-names.
