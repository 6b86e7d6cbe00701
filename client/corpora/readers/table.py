"""Tables, from CSV or xlsx, with a sentence a row or a token a row."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice

from ..entry import Entry
from ..files import MAX_WHOLE, InputFile, excerpt
from ..options import ReadOptions
from ..tables import Row, field_key, headed_rows, header_index
from . import conll
from .conll_columns import HEAD_ROWS, looks_like_tokens
from .field_names import KNOWN_FIELDS
from .fields import read_records
from .inline import OPENING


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
    if looks_like_tokens([conll.trimmed(cells) for _, cells in filled]):
        return conll.read_table(file, chain(head, rows), options)
    names = header_names(options)
    if filled and header_index([cells for _, cells in filled[:30]], names) is None:
        widest = max(sum(map(bool, cells)) for _, cells in filled[:30])
        line, cells = next(row for row in filled if sum(map(bool, row[1])) == widest)
        if not any(map(OPENING.search, cells)) and line <= next(_marked_lines(filled), line):
            file.note(line, "a row without marks was taken as the header")
            names = frozenset(filter(None, map(field_key, cells)))
    return read_records(file, headed_rows(file, chain(head, rows), names), options)


def _marked_lines(rows: list[Row]) -> Iterator[int]:
    return (line for line, cells in rows if any(map(OPENING.search, cells)))
