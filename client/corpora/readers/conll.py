"""A token a row, with a blank row or a new sentence number between sentences: CoNLL and its relatives."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from ..entry import Entry
from ..files import BadRow, InputFile
from ..options import ReadOptions
from ..tables import Row, csv_rows, glance
from ..tags import BadTag, TagReader, is_tag
from . import Match
from .conll_columns import HEAD_ROWS, Columns, find_columns, is_comment, looks_like_tokens

_QUOTED = re.compile('".*"')
_WORD_RANGE = re.compile(r"\d+[-.]\d+")


def find_separator(file: InputFile) -> str | None:
    """What stands between the columns, if the file has this layout. A space means any white space."""
    head = file.peek(HEAD_ROWS)
    for separator in ",;|":
        if looks_like_tokens([trimmed(glance(line, separator)) for line in head]):
            return separator
    return " " if looks_like_tokens(list(map(_splitter(head), head))) else None


def match(file: InputFile, options: ReadOptions) -> Match:
    return Match.LIKELY.when(find_separator(file))


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    separator = options.separator or find_separator(file) or " "
    if separator.isspace():
        split = _splitter(file.peek(HEAD_ROWS))
        return read_rows(file, ((number, split(line)) for number, line in file.lines()), options)
    return read_table(file, csv_rows(file, (), separator), options)


def read_table(file: InputFile, rows: Iterable[Row], options: ReadOptions) -> Iterator[Entry]:
    return read_rows(file, ((line, trimmed(cells)) for line, cells in rows), options)


def read_rows(file: InputFile, rows: Iterator[Row], options: ReadOptions) -> Iterator[Entry]:
    head = list(islice(rows, HEAD_ROWS))
    columns = find_columns(file, head, options)
    reader = TagReader(options.tag_names)
    sentences = longest = 0
    for document, block, error in _blocks(file, chain(head[columns.first_row :], rows), columns):
        tokens = [cells[columns.token] for _, cells in block]
        try:
            if "" in tokens and max(map(len, tokens)) == 1 and not "".join(tokens).isascii():
                tokens = [token or " " for token in tokens]  # a character a row, spaces too
            if "" in tokens:
                raise BadTag("the token is missing", tokens.index(""))
            sentence = reader.sentence(tokens, *([cells[at] for _, cells in block] for at in columns.tags))
            if "\n" in sentence.text:
                raise BadRow('a token spans several lines: write a quote as """"')
            reader.check_last_tag(file, block[-1][0])
        except BadRow as fault:
            file.reject(block[fault.index if isinstance(fault, BadTag) else 0][0], fault)
            continue
        sentences, longest = sentences + 1, max(longest, len(block))
        yield Entry(sentence, file.name, block[0][0], document, error=error)
    reader.check_share(file)
    if longest == 1 and sentences > 5 and options.layout is None:
        raise file.error(None, "a blank line follows every token. If each is a sentence, pass --layout conll")


def _blocks(
    file: InputFile, rows: Iterable[Row], columns: Columns
) -> Iterator[tuple[int, list[Row], str | None]]:
    """Each sentence without a bad row: its document's number, its rows, and the error that `extract` gave."""
    block: list[Row] = []
    document, sentence_id, sound = 0, "", True
    error = None
    for row in rows:
        line, cells = row
        new_document = bool(cells) and ("-DOCSTART-" in cells or cells[:2] == ["#", "newdoc"])
        if not cells and columns.sentence is not None:
            continue
        if not cells or new_document:
            if block and sound:
                yield document, block, error
            block, document, sound, error = [], document + new_document, True, None
            continue
        if not block and is_comment(cells, columns):
            error = " ".join(cells[3:]) if cells[:3] == ["#", "error", "="] else error
            continue
        if len(cells) != columns.width:
            try:
                row = line, cells = line, _refitted(cells, columns)
            except BadRow as fault:
                file.reject(line, fault)
                sound = False
                continue
        if cells == columns.header:
            file.note(line, "repeats of the header were skipped")
            continue
        if columns.sentence is not None and cells[columns.sentence] not in ("", sentence_id):
            if block and sound:
                yield document, block, error
            block, sentence_id, sound = [], cells[columns.sentence], sound or bool(block)
        if columns.numbered and _WORD_RANGE.fullmatch(cells[0]):
            file.note(line, "CoNLL-U's rows for word ranges and empty nodes were skipped")
        else:
            block.append(row)
    if block and sound:
        yield document, block, error


def _refitted(cells: list[str], columns: Columns) -> list[str]:
    """A row typed with spaces among rows with tabs, or one that lacks only columns that are not read."""
    if len(spaced := " ".join(cells).split()) == columns.width:
        return spaced
    last = max(columns.token, *columns.tags)
    if len(cells) > last and last < columns.width - 1 and all(is_tag(cells[at]) for at in columns.tags):
        return cells
    count = "1 column" if len(cells) == 1 else f"{len(cells)} columns"
    hint = "is the line cut off?" if len(cells) < columns.width else "does the token hold a separator?"
    raise BadRow(f"{count} where the other rows have {columns.width}: {hint}")


def _splitter(head: list[str]) -> Callable[[str], list[str]]:
    """Where the tag comes last, the rows that end in O show how many words of a longer row are its label."""
    plain = [cells for cells in map(_cells, head) if cells[-1:] == ["O"] and cells[0] != "-DOCSTART-"]
    last = Counter(map(len, plain)).most_common(1)[0][0] - 1 if plain else 0
    if any(" -X- _ " in line for line in head[:5] if "-DOCSTART-" not in line):  # Label Studio's
        last = 3

    def split(line: str) -> list[str]:
        cells = _cells(line)
        if 0 < last < len(cells) - 1 and "\t" not in line and cells[0] != "#":
            tag = " ".join(cells[last:])
            return [*cells[:last], tag] if is_tag(tag) else cells
        return cells

    return split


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
