"""CoNLL and its relatives: a token a row, and a blank row or a new sentence number between sentences."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from ...progress import counted
from ..files import BadRow, InputFile, Match
from ..options import ReadOptions
from ..records import (
    DOCUMENT_FIELDS,
    Entry,
    is_picked,
    is_truncated,
    make_sentence,
    metadata_of,
    numbered_document,
)
from ..spans import clean_sentence
from ..tables import Row, csv_rows, field_key, first_cells
from ..tags import BadTag, TagReader, is_tag
from .columns import Columns, find_columns, looks_like_tokens

HEAD_ROWS = 1000

_QUOTED = re.compile('".*"')
_WORD_RANGE = re.compile(r"\d+[-.]\d+")
_COMMENT = re.compile(r"#+(\s|$)|#.*=")


class Comments:
    """What the comments and document markers of a file say about its next sentence."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._documents = 0
        self._document: str | None = None
        self._fields: dict[str, str] = {}

    def start_document(self, marker: str) -> None:
        """At `-DOCSTART-`, `# newdoc` or `# newdoc id = NAME`."""
        self._documents += 1
        name = marker.partition("=")[2].strip()
        self._document = name or numbered_document(self._file.source, self._documents)

    def add(self, comment: str) -> None:
        if "=" in comment:
            name, _, value = comment.lstrip("#").partition("=")
            self._fields[field_key(name.rpartition(":")[2])] = value.strip()

    def take(self) -> dict[str, str]:
        """The sentence's fields. The next sentence starts without them, in the same document."""
        fields, self._fields = self._fields, {}
        if self._document and fields.keys().isdisjoint(DOCUMENT_FIELDS):
            return fields | {"document": self._document}
        return fields


def _is_comment(cells: list[str], columns: Columns, *, in_sentence: bool) -> bool:
    """`# O` and `#hashtag B-ORG` are tokens. Inside a sentence, only `# name = value` is a comment."""
    tag = cells[columns.tags[0]] if len(cells) == columns.width and columns.token == 0 else None
    if columns.ragged and len(cells) > 2 and cells[0].strip("#") and is_tag(cells[-1]):
        return bool(_COMMENT.match(cells[0]))
    if in_sentence and not re.match(r"#+ \S+ =", " ".join(cells)):
        return False
    return tag is None or (
        bool(_COMMENT.match(cells[0])) and not is_tag(tag) and tag not in columns.tags_seen
    )


def find_separator(file: InputFile) -> str | None:
    """What stands between the columns, if the file has this layout. A space means any white space."""
    head = file.peek(HEAD_ROWS)
    for separator in ",;|":
        if looks_like_tokens([trim_row(first_cells(line, separator)) for line in head]):
            return separator
        # Split at its spaces, `to Bern,O B-LOC` would pass for a token and its tag.
        if (
            sum(any(map(_is_tag_list, first_cells(line, separator)[1:])) for line in head)
            > len(file.head) / 2
        ):
            return None
    return " " if looks_like_tokens(list(map(_splitter(head), head))) else None


def _is_tag_list(cell: str) -> bool:
    return len(words := cell.split()) > 1 and all(word != "_" and is_tag(word) for word in words)


def match_conll(file: InputFile, options: ReadOptions) -> Match:
    return Match.LIKELY.when(find_separator(file))


def read_conll(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    separator = options.separator or find_separator(file) or " "
    if separator.isspace():
        split = _splitter(file.peek(HEAD_ROWS))
        tabs = sum("\t" in line for line in file.head) > len(file.head) / 2
        return read_rows(file, ((number, split(line)) for number, line in file.lines()), options, tabs=tabs)
    return read_table(file, csv_rows(file, (), separator), options)


def read_table(file: InputFile, rows: Iterable[Row], options: ReadOptions) -> Iterator[Entry]:
    return read_rows(file, ((line, trim_row(cells)) for line, cells in rows), options)


def read_rows(
    file: InputFile, rows: Iterator[Row], options: ReadOptions, *, tabs: bool = False
) -> Iterator[Entry]:
    head = list(islice(rows, HEAD_ROWS))
    columns = find_columns(file, head, options, tabs=tabs)
    if columns.positions:
        file.note(0, "the digits after each character were read as its position in a word, and left out")
    if columns.underscores:
        file.note(0, "the token _ was read as a space, and the other tokens were joined without one")
    reader = TagReader(options.tag_names)
    sentences = longest = 0
    for block, fields in _blocks(file, chain(head[columns.first_row :], rows), columns):
        tokens = [cells[columns.token] for _, cells in block]
        if columns.positions:
            tokens = [token[:1] + token[1:].rstrip("0123456789") for token in tokens]
        if columns.underscores:
            tokens = [" " if token == "_" else token for token in tokens]
        try:
            if "" in tokens and max(map(len, tokens)) == 1 and not "".join(tokens).isascii():
                tokens = [token or " " for token in tokens]  # a character a row, spaces too
            if "" in tokens:
                raise BadTag("the token is missing", tokens.index(""))
            layers = ([cells[at] for _, cells in block] for at in columns.tags)
            text, spans = reader.decode(
                tokens, *layers, gaps=[""] * len(tokens) if columns.underscores else None
            )
            if "\n" in text:
                raise BadRow(
                    'a token spans several lines, probably after a lone quote. In CSV, write a quote as """"'
                )
            reader.check_last_tag(file, block[-1][0])
        except BadRow as fault:
            file.reject(block[fault.index if isinstance(fault, BadTag) else 0][0], fault)
            continue
        sentences, longest = sentences + 1, max(longest, len(block))
        line, first = block[0]
        fields |= {name: first[at] for name, at in columns.metadata.items() if at < len(first)}
        make = clean_sentence if " " in tokens else make_sentence  # A tagged space may be a span's edge.
        sentence = make(text, spans, file, line, **metadata_of(fields, options.group_column))
        error, truncated, picked = fields.get("error"), is_truncated(fields), is_picked(fields)
        yield Entry(sentence, error=error, running_text=True, truncated=truncated, picked=picked)
    reader.check_share(file)
    if longest == 1 and sentences > 5 and options.layout is None:
        raise file.error(None, "a blank line follows every token. If each is a sentence, pass --layout conll")


def _blocks(
    file: InputFile, rows: Iterable[Row], columns: Columns
) -> Iterator[tuple[list[Row], dict[str, str]]]:
    """Each sentence without a bad row: its rows, and the fields in the comments above it."""
    block: list[Row] = []
    comments, sentence_id, valid, ended = Comments(file), "", True, False
    for row in rows:
        line, cells = row
        new_document = bool(cells) and ("-DOCSTART-" in cells or cells[:2] == ["#", "newdoc"])
        if not cells and columns.sentence is not None:
            continue
        if not cells or new_document:
            # A blank row ends the comments too, unless they stand above `# newdoc`.
            fields = comments.take() if block or not cells else {}
            if block and valid:
                yield block, fields
            block, valid, ended = [], True, False
            if new_document:
                comments.start_document(" ".join(cells))
            continue
        if ended or (columns.numbered and len(block) > 1 and _restarts(block, cells)):
            fields = comments.take()
            if valid:
                yield block, fields
            for name in fields.keys() & DOCUMENT_FIELDS:  # The document goes on until a blank row.
                comments.add(f"{name}={fields[name]}")
            block, valid, ended = [], True, False
        if cells[0].startswith("#") and _is_comment(cells, columns, in_sentence=bool(block)):
            comments.add(" ".join(cells))
            continue
        if cells == columns.header:
            file.note(line, "repeats of the header were skipped")
            continue
        if ended := columns.ends is not None and columns.ends_sentence(cells):
            row = line, cells = line, cells[: columns.width]  # The mark's column may be empty elsewhere.
        if len(cells) != columns.width:
            try:
                row = line, cells = line, _repaired(cells, columns)
            except BadRow as fault:
                if valid or columns.sentence is not None:  # A sentence is one bad record.
                    file.reject(line, fault)
                valid = False
                continue
        if columns.sentence is not None and cells[columns.sentence] not in ("", sentence_id):
            if block and valid:
                yield block, comments.take()
            block, sentence_id, valid = [], cells[columns.sentence], valid or bool(block)
        if columns.numbered and _WORD_RANGE.fullmatch(cells[0]):
            file.note(line, "CoNLL-U's rows for word ranges and empty nodes were skipped")
        else:
            block.append(row)
    if block and valid:
        yield block, comments.take()


def _restarts(block: list[Row], cells: list[str]) -> bool:
    """Whether the tokens have been numbered one by one, and this row has the first number again."""
    first, last = block[0][1][0], block[-1][1][0]
    return cells[0] == first and first in ("0", "1") and last == str(int(first) + len(block) - 1)


def _repaired(cells: list[str], columns: Columns) -> list[str]:
    """Fits a row to the usual width, if it has spaces for tabs or differs only in unread columns."""
    if columns.ragged and len(cells) > columns.token + 1 and cells[-1] != "_" and is_tag(cells[-1]):
        return [*(cells[:-1] + [""] * columns.width)[: columns.width - 1], cells[-1]]
    if len(spaced := " ".join(cells).split()) == columns.width:
        return spaced
    last = max(columns.token, *columns.tags)
    if len(cells) > last and last < columns.width - 1 and all(is_tag(cells[at]) for at in columns.tags):
        return cells
    count = counted(len(cells), "columns")
    hint = "is the line cut off?" if len(cells) < columns.width else "does the token hold a separator?"
    if len(cells) > 2 and is_tag(cells[-1]):
        hint += " If the tag is always the last cell, pass --label-column last"
    raise BadRow(f"{count} where the other rows have {columns.width}: {hint}")


def _splitter(head: list[str]) -> Callable[[str], list[str]]:
    """Splits a line into cells. Rows that end in O show where the tag starts, since it may hold spaces."""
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
        cells = trim_row(line.split("\t"))
        if '"' in line and ('""""' in cells or all(map(_QUOTED.fullmatch, cells))):  # as spreadsheets save it
            cells = trim_row(first_cells(line, "\t"))
        # Tabs may be doubled to line columns up, but a first empty cell is a sentence number left out.
        return cells[:1] + [cell for cell in cells[1:] if cell] if "" in cells else cells
    # Outside ASCII, str.split() would also cut at the no-break space in a French number.
    return line.split() if line.isascii() or line.isspace() else [cell for cell in line.split(" ") if cell]


def trim_row(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
