"""Which of a file's columns hold the tokens and the tags."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby, pairwise

from ..files import InputFile, excerpt
from ..options import ReadOptions
from ..tables import Row, field_key
from ..tags import OUTSIDE, PHRASES, is_tag

HEAD_ROWS = 1000
_TOKEN_NAMES = {"word", "words", "token", "tokens", "form", "text"}
_TAG_NAMES = {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "bio", "iob", "entity", "slot"}
_SENTENCE_NAME = re.compile(r"(sentence|sent|utterance)_?(#|id|idx|no|num|number|index)?")


@dataclass(frozen=True)
class Columns:
    width: int
    token: int
    tags: tuple[int, ...]
    sentence: int | None
    """The column that numbers or names the sentences."""
    numbered: bool
    """Whether the first column numbers the tokens."""
    header: list[str] | None
    first_row: int
    tags_seen: frozenset[str]


def looks_like_tokens(head: list[list[str]]) -> bool:
    """Whether most rows are equally wide, with single words, and one column holds tags or their numbers."""
    filled = [cells for cells in head if cells and not cells[0].startswith("#") and "-DOCSTART-" not in cells]
    rows = _usual(filled)
    if not rows or len(rows[0]) < 2 or 2 * len(rows) <= len(filled):
        return False
    if (
        sum(
            any(" " in cell and not is_tag(cell) for cell in cells[1:]) or cells[0].count(" ") > 1
            for cells in rows
        )
        >= len(rows) / 2
    ):
        return False
    columns = list(zip(*rows, strict=True))
    numbers = columns[-1].count("0") > len(rows) / 3 and _share(columns[-1], r"\d+") > 0.8
    return numbers or any(sum(map(is_tag, column)) >= len(rows) / 4 for column in columns)


def is_comment(cells: list[str], columns: Columns) -> bool:
    """`# O` and `#hashtag B-ORG` are tokens."""
    if not cells[0].startswith("#"):
        return False
    if len(cells) != columns.width or columns.token > 0:
        return True
    tag = cells[columns.tags[0]]
    return not (is_tag(tag) or tag in columns.tags_seen or cells[0] != "#")


def find_columns(file: InputFile, head: list[Row], options: ReadOptions) -> Columns:
    at = _header_index(head, options)
    header = None if at is None else head[at][1]
    first_row = 0 if at is None else at + 1
    for line, cells in head[: at or 0]:
        if cells and not cells[0].startswith("#"):
            file.note(line, "rows above the header were skipped")
    body = [cells for _, cells in head[first_row:] if cells and "-DOCSTART-" not in cells]
    rows = _usual([cells for cells in body if not cells[0].startswith("#")] or body)
    if not rows or len(rows[0]) < 2:
        raise file.error(None, "no rows with a token and a tag were found")
    columns = list(zip(*rows, strict=True))
    keys = [field_key(cell) for cell in header or []][: len(columns)]

    if options.label_column:
        tags = [_chosen(file, name, keys, len(columns)) for name in options.label_column.split(",")]
    else:
        tags = [_tag_column(file, columns, keys)]
    others = [at for at in range(len(columns)) if at not in tags]
    if options.text_column:
        token = _chosen(file, options.text_column, keys, len(columns))
    else:
        named = [at for at, key in enumerate(keys) if key in _TOKEN_NAMES]
        token = next(iter(named + [at for at in others if not _is_bookkeeping(columns[at])] + others), 0)
    sentence = next((at for at, key in enumerate(keys) if _SENTENCE_NAME.fullmatch(key)), None)
    if (
        sentence is None
        and token > 0
        and 0 in others
        and _runs(columns[0])
        and _is_unbroken(head[first_row:])
    ):
        sentence = 0
    numbered = token > 0 and sentence != 0 and _share(columns[0], r"\d+") > 0.5
    return Columns(
        len(columns), token, tuple(tags), sentence, numbered, header, first_row, frozenset(columns[tags[0]])
    )


def _usual(rows: list[list[str]]) -> list[list[str]]:
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return [cells for cells in rows if len(cells) == width]


def _header_index(head: list[Row], options: ReadOptions) -> int | None:
    given = {
        field_key(name) for name in (options.text_column, options.label_column) if name and not name.isdigit()
    }
    for at, (_, cells) in enumerate(head[:30]):
        if any(map(is_tag, cells)):
            break
        keys = set(map(field_key, cells))
        if len(cells) > 1 and not cells[0].startswith("#") and keys & (_TOKEN_NAMES | _TAG_NAMES | given):
            following = next((row for _, row in head[at + 1 :] if row), [])
            # A title can hold the word "tags" too.
            if not set(map(field_key, following)) & _TAG_NAMES or any(map(is_tag, following)):
                return at
    return None


def _chosen(file: InputFile, name: str, keys: list[str], width: int) -> int:
    if field_key(name) in keys:
        return keys.index(field_key(name))
    if name.strip().isdecimal() and 1 <= int(name) <= width:
        return int(name) - 1
    raise file.error(
        None, f"there is no column {excerpt(name)}: choose from {', '.join(keys) or f'1 to {width}'}"
    )


def _tag_column(file: InputFile, columns: list[tuple[str, ...]], keys: list[str]) -> int:
    tagged = [at for at, column in enumerate(columns) if sum(map(is_tag, column)) > 0.8 * len(column)]
    labelled = [at for at in tagged if set(columns[at]) - OUTSIDE]
    entities = [at for at in labelled if not {tag[2:] for tag in set(columns[at]) - OUTSIDE} <= PHRASES]
    named = [at for at, key in enumerate(keys) if key in _TAG_NAMES]
    if len(entities) > 1:
        numbers = [str(at + 1) for at in entities]
        raise file.error(
            None,
            f"columns {' and '.join(numbers)} hold tags: choose with --label-column {numbers[-1]}, "
            f"or read nested spans with --label-column {','.join(numbers)}",
        )
    bare = [
        at for at, column in enumerate(columns) if at not in labelled and column.count("O") >= len(column) / 4
    ]
    return (entities or named or bare or labelled or [len(columns) - 1])[-1]


def _is_unbroken(rows: list[Row]) -> bool:
    """Whether no blank row stands between two others."""
    return sum(filled for filled, _ in groupby(bool(cells) for _, cells in rows)) == 1


def _is_bookkeeping(column: tuple[str, ...]) -> bool:
    """Numbers of tokens, offsets, or the name of a sentence or document."""
    return _share(column, r"\d+([-.]\d+)?") > 0.9 or _runs(column)


def _runs(column: tuple[str, ...]) -> bool:
    return len(column) > 2 and sum(now in (before, "") for before, now in pairwise(column)) >= len(column) / 2


def _share(column: tuple[str, ...], pattern: str) -> float:
    return sum(bool(re.fullmatch(pattern, cell)) for cell in column) / len(column)
