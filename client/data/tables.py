"""Tables as spreadsheets save them: any separator, a title above the header, any letter case."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from ..progress import counted
from .files import MAX_LINE, InputFile, excerpt

Row = tuple[int, list[str]]
"""A row's line number and its cells."""

SEPARATORS = "\t,;|"
_ONE_COLUMN = "\0"
_HEAD_ROWS = 30
_PEEK = 20_000  # characters
_QUOTE_ROWS = 1000  # examined from a TSV's first quote on, to tell CSV quoting from literal quotes
_QUOTED_CELL = re.compile(r'(?<![^\t])"[^\t\r\n]*')
_EXCEL_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)
_LITERAL_QUOTE = re.compile(r'(?:^|\t)"(?:(?:[^"\t]|"")*+"[^\t]|[^"\t]*\t[^"]*$)')


def field_key(name: object) -> str:
    """A field's name in the form that is compared: ` NER Tags` is `ner_tags`."""
    return "_".join(str(name).casefold().replace("-", " ").split())


def first_cells(line: str, separator: str) -> list[str]:
    """The first cells of a line, for trying a separator out."""
    return next(csv.reader([line[:_PEEK]], delimiter=separator), [])


def csv_rows(file: InputFile, names: Collection[str], separator: str | None = None) -> Iterator[Row]:
    """Every row, in constant memory. The header is likely to hold one of `names`, which are field keys."""
    head = file.peek(_HEAD_ROWS)
    hint = _EXCEL_HINT.fullmatch(head[0]) if head else None
    separator = separator or (hint[1] if hint else _separator(head, names))
    # Programs write TSV with bare quotes, and spreadsheets with CSV's quoting.
    bare = separator in ("\t", _ONE_COLUMN) and any(map(_LITERAL_QUOTE.search, head))
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    lines: Iterator[str] = (line for _, line in file.lines(keep_ends=True))
    if separator in ("\t", _ONE_COLUMN) and not bare:
        lines = _with_text_quotes_escaped(
            file, lines, _usual_width(line.split("\t") for line in head if line)
        )
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL,
        skipinitialspace=_is_padded(head, separator),
        strict=True,
    )
    while True:
        start = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            reach = f", up to line {reader.line_num}" * (reader.line_num > start)
            file.reject(
                start, f"a quoted cell is cut off, or a quote inside it is not doubled ({error}{reach})"
            )
            continue
        if not (hint and start == 1):
            yield start, cells


def _with_text_quotes_escaped(file: InputFile, lines: Iterator[str], width: int) -> Iterator[str]:
    """Escapes a TSV's quotes if they are part of the text. That is decided at the first quoted cell."""
    for number, line in enumerate(lines, 1):
        if '"' in line and _QUOTED_CELL.search(line):
            ahead = [line, *islice(lines, _QUOTE_ROWS)]
            rest: Iterator[str] = chain(ahead, lines)
            if _quotes_are_text(ahead, width):
                file.note(number, "quotes were read as part of the text")
                rest = (
                    _QUOTED_CELL.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', r) for r in rest
                )
            yield from rest
            return
        yield line


def _quotes_are_text(lines: list[str], width: int) -> bool:
    """Whether CSV's quoting would refuse, or join, lines that are each a whole row."""
    reader, start = csv.reader(lines, delimiter="\t", strict=True), 0
    with suppress(csv.Error):
        for _ in reader:
            if reader.line_num > start + 1:
                break
            start = reader.line_num
    odd = [line for line in lines[start : reader.line_num] if line.strip()]
    whole_rows = all(line.count("\t") == width - 1 for line in odd)
    return start < min(len(lines), _QUOTE_ROWS // 2) and whole_rows and (width > 1 or len(odd) == 1)


def headed_rows(
    file: InputFile, rows: Iterable[Row], names: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, by field key. The header is the first full row with one of `names`.

    Without such a row, the columns are named "1", "2" and so on, and every row is data.
    """
    filled = ((line, cells) for line, cells in rows if any(cell.strip() for cell in cells))
    head = list(islice(filled, _HEAD_ROWS))
    at = header_index([cells for _, cells in head], names)
    if at is None:
        keys = [str(n + 1) for n in range(_usual_width(cells for _, cells in head))]
    else:
        keys = _keys(file, head[at], names)
        for line, _ in head[:at]:
            file.note(line, "rows above the header were skipped")
        head = head[at + 1 :]
    for line, cells in chain(head, filled):
        if any(cell.strip() for cell in cells[len(keys) :]):
            cause = (
                f"{counted(len(cells), 'cells')} where the table has {len(keys)}: "
                "put quotes around any cell that contains the separator"
            )
            file.reject(line, cause)
            continue
        if at is not None and field_key(cells[0]) == keys[0] and list(map(field_key, cells)) == keys:
            file.note(line, "repeats of the header were skipped")
            continue
        if len(cells) < len(keys):
            file.note(line, "rows have fewer cells than the header")
        yield line, dict(zip(keys, cells, strict=False))


def header_index(head: list[list[str]], names: Collection[str]) -> int | None:
    """Where the header is among a table's first rows."""
    named = [at for at, cells in enumerate(head) if any(field_key(cell) in names for cell in cells)]
    # A title such as "Sentences" can look like a header, but fills one cell.
    wide = [at for at in named[:2] if sum(bool(cell.strip()) for cell in head[at]) > 1]
    return next(iter(wide or named), None)


def _keys(file: InputFile, header: Row, names: Collection[str]) -> list[str]:
    keys = [field_key(cell) or str(n + 1) for n, cell in enumerate(header[1])]
    for key, count in Counter(keys).items():
        if count > 1 and key in names:
            raise file.error(header[0], f"{count} columns are named {excerpt(key)}: rename all but one")
    return keys


def _is_padded(head: list[str], separator: str) -> bool:
    """Whether a space follows each separator. If not, a cell's first space is text, and offsets count it."""
    lines = [line for line in head if separator in line.rstrip(separator + " ")]
    return (
        bool(lines)
        and all(f"{separator} " in line for line in lines)
        and " " in lines[0].split(separator)[1][:1]
    )


def _usual_width(rows: Iterable[list[str]]) -> int:
    return next(iter(Counter(map(len, rows)).most_common(1)), (0, 0))[0]


def _separator(head: list[str], names: Collection[str]) -> str:
    head = [line for line in head if line.strip()]
    tables = {separator: [first_cells(line, separator) for line in head] for separator in SEPARATORS}
    headers = {
        separator: (len(rows[at]), -at)
        for separator, rows in tables.items()
        if (at := header_index(rows, names)) is not None
    }
    if headers:
        best = max(headers, key=lambda separator: headers[separator])
        return best if headers[best][0] > 1 else _ONE_COLUMN
    for separator, rows in tables.items():
        width = _usual_width(rows)
        if width > 1 and sum(len(cells) == width for cells in rows) >= 0.7 * len(rows):
            return separator
    return _ONE_COLUMN
