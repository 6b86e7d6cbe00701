"""Unlabelled text, a record at a time: lines, JSON, CSV or xlsx."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from ..corpora import ReadOptions
from ..corpora.files import BadRow, InputFile, excerpt, plain_name
from ..corpora.readers.fields import TEXT_FIELDS
from ..corpora.readers.table import sheet_rows
from ..corpora.records import json_records
from ..corpora.tables import SEPARATORS, Row, csv_rows, field_key, glance, headed_rows, header_index

_HEAD_ROWS = 30
_JSON = re.compile(r"""\s*(\{\s*("|$)|\[\s*(\{|"|$))""")


@dataclass(frozen=True, slots=True)
class Document:
    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The record as it was read, which the output repeats."""


def read_documents(file: InputFile, layout: str | None, options: ReadOptions) -> Iterator[Document]:
    wanted = options.text_column
    names = [field_key(wanted)] if wanted and not wanted.isdecimal() else TEXT_FIELDS
    records: Iterator[tuple[int, Any]]
    match layout or _layout(file, options):
        case "json":
            records = json_records(file, exact=True)
        case "csv":
            records = _table(file, csv_rows(file, names, options.separator), names)
        case "xlsx":
            file.unit = "row"
            records = _table(file, iter(sheet_rows(file, options.sheet)), names)
        case _:
            records = ((number, line) for number, line in file.lines() if line.strip())
    for line, record in records:
        try:
            yield _document(record, wanted)
        except BadRow as fault:
            raise file.error(line, fault) from None


def _layout(file: InputFile, options: ReadOptions) -> str:
    suffix = plain_name(file.path).suffix
    if file.starts_with(b"PK\x03\x04"):
        return "xlsx"
    if suffix in (".json", ".jsonl", ".ndjson"):
        return "json"
    if suffix in (".csv", ".tsv") or options.separator:
        return "csv"
    # A pipe may be slow, so no more is looked at than the first line with text in it.
    first = next(filter(str.strip, (line for n in range(1, _HEAD_ROWS) for line in file.peek(n)[-1:])), "")
    if _JSON.match(first):
        return "json"
    cells = max((glance(first, separator) for separator in SEPARATORS), key=len)
    is_header = len(cells) > 1 and any(field_key(cell) in TEXT_FIELDS for cell in cells)
    return "csv" if options.text_column or (is_header and suffix != ".txt") else "text"


def _table(
    file: InputFile, rows: Iterator[Row], names: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Rows under the header's own spelling."""
    head = list(islice((row for row in rows if any(map(str.strip, row[1]))), _HEAD_ROWS))
    spelling: dict[str, str] = {}
    if (at := header_index([cells for _, cells in head], names)) is not None:
        line, header = head[at]
        for key, count in Counter(filter(None, map(field_key, header))).items():
            if count > 1:
                raise file.error(line, f"{count} columns are named {excerpt(key)}: rename all but one")
        spelling = {field_key(cell): cell.strip() for cell in header}
    for line, row in headed_rows(file, chain(head, rows), names):
        # A column without a name or a value is only a spreadsheet's padding.
        kept = (key for key in row if key in spelling or row[key] or not spelling)
        yield line, {spelling.get(key, key): row[key] for key in kept}


def _document(record: object, wanted: str | None) -> Document:
    if isinstance(record, str):
        return Document(_checked(record))
    if not isinstance(record, dict):
        raise BadRow(f"a record must be an object or a text, not {excerpt(record)}")
    if wanted and wanted.isdecimal():
        names = list(record)[int(wanted) - 1 : int(wanted)]
    else:
        keys = [field_key(wanted)] if wanted else TEXT_FIELDS
        names = [name for key in keys for name in record if field_key(name) == key]
    if not names:
        found = list(record.values()) if "1" in record else list(record)
        raise BadRow(f"no field is named {wanted or 'text'} among {excerpt(found)}. Give --text-column")
    text = record[names[0]]
    if not isinstance(text, str | None):
        raise BadRow(f"the field {excerpt(names[0])} holds {excerpt(text)}, which is not text")
    # A header's letter case makes no difference to the output.
    fields = {
        "text" if name == names[0] and field_key(name) == "text" else name: record[name] for name in record
    }
    return Document(_checked(text or ""), fields)


def _checked(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadRow("the text holds half of a surrogate pair, as when an emoji is cut in two") from None
    return text
