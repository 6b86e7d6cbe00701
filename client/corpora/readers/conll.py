"""A token a row, with a blank row or a new sentence number between sentences: CoNLL and its relatives."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ..entry import Entry
from ..files import BadRow, InputFile
from ..options import ReadOptions
from ..tables import Row, csv_rows, glance
from ..tags import BadTag, TagReader, is_tag
from .conll_columns import HEAD_ROWS, Columns, find_columns, is_comment, looks_like_tokens

_QUOTED = re.compile('".*"')
_WORD_RANGE = re.compile(r"\d+[-.]\d+")


def find_separator(file: InputFile) -> str | None:
    """What stands between the columns, if the file has this layout. A space means any white space."""
    head = file.peek(HEAD_ROWS)
    for separator in ",;|":
        if looks_like_tokens([trimmed(glance(line, separator)) for line in head]):
            return separator
    return " " if looks_like_tokens([_cells(line) for line in head]) else None


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    separator = options.separator or find_separator(file) or " "
    if separator.isspace():
        return read_rows(file, ((number, _cells(line)) for number, line in file.lines()), options)
    return read_table(file, csv_rows(file, (), separator), options)


def read_table(file: InputFile, rows: Iterable[Row], options: ReadOptions) -> Iterator[Entry]:
    return read_rows(file, ((line, trimmed(cells)) for line, cells in rows), options)


def read_rows(file: InputFile, rows: Iterator[Row], options: ReadOptions) -> Iterator[Entry]:
    head = list(islice(rows, HEAD_ROWS))
    columns = find_columns(file, head, options)
    reader = TagReader(options.tag_names)
    sentences = longest = 0
    for document, block in _blocks(file, chain(head[columns.first_row :], rows), columns):
        tokens = [cells[columns.token] for _, cells in block]
        try:
            if "" in tokens:
                raise BadTag("the token is missing", tokens.index(""))
            sentence = reader.sentence(tokens, *([cells[at] for _, cells in block] for at in columns.tags))
            if "\n" in sentence.text:
                raise BadRow('a token spans several lines: write a quote as """"')
        except BadRow as fault:
            raise file.error(block[fault.index if isinstance(fault, BadTag) else 0][0], fault) from None
        sentences, longest = sentences + 1, max(longest, len(block))
        yield Entry(sentence, file.name, block[0][0], document)
    reader.check_end(file)
    if longest == 1 and sentences > 5 and options.layout is None:
        raise file.error(None, "a blank line follows every token. If each is a sentence, pass --layout conll")


def _blocks(file: InputFile, rows: Iterable[Row], columns: Columns) -> Iterator[tuple[int, list[Row]]]:
    """The rows of each sentence, with the number of its document."""
    block: list[Row] = []
    document, sentence_id = 0, ""
    for row in rows:
        line, cells = row
        new_document = bool(cells) and ("-DOCSTART-" in cells or cells[:2] == ["#", "newdoc"])
        if not cells and columns.sentence is not None:
            continue
        if not cells or new_document:
            if block:
                yield document, block
            block, document = [], document + new_document
            continue
        if not block and is_comment(cells, columns):
            continue
        if len(cells) != columns.width:
            row = line, cells = line, _refitted(file, row, columns)
        if cells == columns.header:
            file.note(line, "repeats of the header were skipped")
            continue
        if columns.sentence is not None and cells[columns.sentence] not in ("", sentence_id):
            if block:
                yield document, block
            block, sentence_id = [], cells[columns.sentence]
        if columns.numbered and _WORD_RANGE.fullmatch(cells[0]):
            file.note(line, "CoNLL-U's rows for word ranges and empty nodes were skipped")
        else:
            block.append(row)
    if block:
        yield document, block


def _refitted(file: InputFile, row: Row, columns: Columns) -> list[str]:
    """A row typed with spaces among rows with tabs, or one that lacks only columns that are not read."""
    line, cells = row
    if len(spaced := " ".join(cells).split()) == columns.width:
        return spaced
    last = max(columns.token, *columns.tags)
    if len(cells) > last and last < columns.width - 1 and all(is_tag(cells[at]) for at in columns.tags):
        return cells
    count = "1 column" if len(cells) == 1 else f"{len(cells)} columns"
    hint = "is the line cut off?" if len(cells) < columns.width else "does the token hold a separator?"
    raise file.error(line, f"{count} where the other rows have {columns.width}: {hint}")


def _cells(line: str) -> list[str]:
    if "\t" in line:
        cells = trimmed(line.split("\t"))
        if '"' in line and ('""""' in cells or all(map(_QUOTED.fullmatch, cells))):  # as spreadsheets save it
            cells = trimmed(glance(line, "\t"))
        # Tabs may be doubled to line columns up, but a first empty cell is a sentence number left out.
        return cells[:1] + [cell for cell in cells[1:] if cell] if "" in cells else cells
    # Outside ASCII, str.split() would also cut at the no-break space in a French number.
    return line.split() if line.isascii() or line.isspace() else [cell for cell in line.split(" ") if cell]


def trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
