"""Reading the texts to label, one record at a time.

They come from lines, JSON, CSV, xlsx, Parquet or a folder of text files. Other layouts go through the readers
of labelled data.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..data import ReadOptions
from ..data.files import MAX_LINE, BadRow, InputFile, excerpt, open_input, plain_name
from ..data.readers.json import json_records
from ..data.readers.schema import TEXT_FIELDS
from ..data.readers.tabular import read_frame, sheet_rows
from ..data.readers.tools import ESCAPED, exact_text
from ..data.records import metadata_of
from ..data.splits import data_files
from ..data.tables import SEPARATORS, Row, csv_rows, field_key, first_cells, headed_rows, header_index
from ..errors import InputError
from ..progress import counted
from .documents import Document, document_of
from .labelled import RECORD_LAYOUTS, are_marked, labelled_documents, markup_layout
from .result import unused_name

_HEAD_ROWS = 30
_TEXT_SUFFIXES = (".txt", ".md")
_JSON = re.compile(r"""\s*(\{\s*("|$)|\[\s*(\{|\[\s*"|"|$))""")


def _visible_files(folder: Path) -> list[Path]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [
        path for path in files if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def files_in(folder: Path) -> list[Path]:
    """The folder's text files, or its data files if it has no text but a README or the like."""
    texts = [path for path in _visible_files(folder) if plain_name(path).suffix in _TEXT_SUFFIXES]
    if any(not path.name.lower().startswith(("readme", "license", "licence")) for path in texts):
        return texts
    return data_files(folder) or texts


def folder_documents(
    folder: Path, layout: str | None, options: ReadOptions, notes: list[str]
) -> Iterator[Document]:
    """A text file is one document, with its own line ends, so that offsets are valid in the file."""
    if not (paths := files_in(folder)):
        raise InputError(f"{folder} holds no {' or '.join(_TEXT_SUFFIXES)} file, and no data file.")
    for path in paths:
        name = {"file": path.relative_to(folder).as_posix()}
        with open_input(path, options.encoding) as file:
            if file.suffix not in _TEXT_SUFFIXES or (layout or _layout_of_text_file(file, options)) != "text":
                for each in file_documents(file, layout, options):
                    yield replace(each, fields=name | dict(each.fields))
            elif len(text := file.read_text()) > MAX_LINE:
                raise file.error(None, f"the text is longer than the limit of {MAX_LINE:,} characters")
            else:
                yield Document(text, name, file.name, 1)
    if others := sorted(set(_visible_files(folder)) - set(paths)):
        example = others[0].relative_to(folder)
        notes[:] = [f"Skipped {counted(len(others), 'files')} of other kinds, such as {example}."]


def _layout_of_text_file(file: InputFile, options: ReadOptions) -> str:
    """A .txt or .md file is one document unless it has markup, even if it starts like a table."""
    if any(len(line) >= MAX_LINE for line in file.peek(_HEAD_ROWS)):
        return "text"
    return markup_layout(file, options, _first_line(file)) or "text"


def file_documents(file: InputFile, given: str | None, options: ReadOptions) -> Iterator[Document]:
    """Reads plain records, with all their fields.

    If the first ones have inline marks, or have no text field, the file is read again as labelled data.
    """
    layout = given or _layout(file, options)
    if layout not in ("text", *RECORD_LAYOUTS):
        yield from labelled_documents(file, options, layout)
        return
    file.mark()
    plain, head, fault = _plain_documents(file, layout, options), [], None
    try:
        for document in islice(plain, 1 if file.is_pipe else _HEAD_ROWS):
            head.append(document)  # one by one, to keep those before a fault
    except InputError as error:
        fault = error
    is_marked = not (given == "text" or options.text_column) and are_marked([each.text for each in head])
    if not (is_marked or (fault and not head and layout != "text")):
        file.unmark(rewind=False)
        yield from head
        if fault:
            raise fault
        yield from plain
        return
    file.unmark(rewind=True)
    labelled = labelled_documents(file, options, "inline" if layout == "text" else layout)
    try:
        first = list(islice(labelled, 1))
    except InputError as error:
        raise fault or error from None
    if fault and not first:
        raise fault
    yield from chain(first, labelled)


def _plain_documents(file: InputFile, layout: str, options: ReadOptions) -> Iterator[Document]:
    wanted = options.text_column
    names = [field_key(wanted)] if wanted and not wanted.isdecimal() else TEXT_FIELDS
    records: Iterator[tuple[int, Any]]
    match layout:
        case "json":
            records = json_records(file)
        case "csv":
            records = _table(file, csv_rows(file, names, options.separator), names)
        case "xlsx":
            file.unit = "row"
            records = _table(file, iter(sheet_rows(file, options.sheet)), names)
        case "parquet":
            # JSON has no NaN.
            records = enumerate(read_frame(file)[0].fill_nan(None).iter_rows(named=True), 1)
        case _:
            records = ((number, line) for number, line in file.lines() if line.strip())
    for line, record in records:
        try:
            document = document_of(_unwrapped(record), wanted)
            fields = _with_document(document.fields, options.group_column)
            yield Document(document.text, fields, file.name, line)
        except BadRow as fault:
            raise file.error(line, fault) from None


def _unwrapped(record: Any) -> Any:
    """A task of Label Studio has its fields in `data`, and our own CSV may hold an escaped text."""
    if not isinstance(record, dict):
        return record
    if isinstance(record.get("data"), dict) and "text" not in record:
        return {name: value for name, value in record.items() if name != "data"} | record["data"]
    return record | {"text": exact_text(record), ESCAPED: ""} if record.get(ESCAPED) else record


def _with_document(fields: Mapping[str, Any], group_column: str | None) -> Mapping[str, Any]:
    """The output repeats `--group-column` as `document`, so that it reads back without the flag."""
    if group_column is None or field_key(group_column) == "document":
        return fields
    keyed = {field_key(name): value for name, value in fields.items()}
    document = metadata_of(keyed, group_column).get("document")
    if document is None and field_key(group_column) not in keyed:
        raise BadRow(f"there is no field {excerpt(group_column)}, which --group-column names")
    kept = {
        unused_name(name, fields) if name == "document" else name: value for name, value in fields.items()
    }
    return kept | {"document": document}


def _layout(file: InputFile, options: ReadOptions) -> str:
    suffix = plain_name(file.path).suffix
    if file.starts_with(b"PK\x03\x04"):
        return "xlsx"
    if file.starts_with(b"PAR1") and suffix != ".txt":
        return "parquet"
    if file.starts_with(b"\x78\x9c"):
        return "spacy"
    if suffix in (".json", ".jsonl", ".ndjson"):
        return "json"
    is_table = suffix in (".csv", ".tsv") or options.separator
    first = _first_line(file)
    if _JSON.match(first) and not is_table:
        return "json"
    if not options.text_column and (markup := markup_layout(file, options, first)):
        return markup
    if is_table:
        return "csv"
    cells = max((first_cells(first, separator) for separator in SEPARATORS), key=len)
    is_header = len(cells) > 1 and any(field_key(cell) in TEXT_FIELDS for cell in cells)
    return "csv" if options.text_column or (is_header and suffix != ".txt") else "text"


def _first_line(file: InputFile) -> str:
    """The first line that is not blank. A pipe may be slow, so no later line is read."""
    return next(filter(str.strip, (line for n in range(1, _HEAD_ROWS) for line in file.peek(n)[-1:])), "")


def _table(
    file: InputFile, rows: Iterator[Row], names: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row as a dict, whose keys are spelt as in the header."""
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
