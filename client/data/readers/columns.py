"""In a table with a token a row: which columns hold the tokens and the tags, and how sentences end."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby, pairwise

from ..files import InputFile, excerpt
from ..options import ReadOptions
from ..records import DOCUMENT_FIELDS, INTENT_FIELDS
from ..tables import Row, field_key
from ..tags import OUTSIDE, PHRASES, UNSPACED, count_tags, is_tag

_TOKEN_NAMES = {"word", "words", "token", "tokens", "form", "text"}
_TAG_NAMES = {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "bio", "iob", "entity", "slot"}
_METADATA_NAMES = {*DOCUMENT_FIELDS, *INTENT_FIELDS, "labelled_by"}
_SENTENCE_NAME = re.compile(r"(sentence|sent|utterance)_?(#|id|idx|no|num|number|index)?")
_END = re.compile(r"(?:^|\|)(?:is_)?(?:end_?of_?sent(?:ence)?|sent(?:ence)?_?end|<?eos>?)(?:\||$)", re.I)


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
    metadata: dict[str, int]
    """The columns that describe the whole sentence, by field name."""
    ends: int | None
    """The column that marks a sentence's last token."""
    ragged: bool
    """Whether the tag is the last cell of a row of any width."""
    positions: bool
    """Whether each token is a character and its position in its word, as in `京1`."""
    underscores: bool
    """Whether the tokens are parts of words, and `_` stands for a space."""

    def ends_sentence(self, cells: list[str]) -> bool:
        if self.ends is None or self.ends >= len(cells):
            return False
        is_flag = cells[self.ends].lower() in ("1", "true", "yes")
        # A flag means it only where the header says so.
        mark = (
            field_key("".join((self.header or [])[self.ends : self.ends + 1]))
            if is_flag
            else cells[self.ends]
        )
        return bool(_END.search(mark))


def looks_like_tokens(head: list[list[str]]) -> bool:
    """Whether the rows hold single words, and one column, or each row's last cell, holds tags or numbers."""
    filled = [cells for cells in head if cells and not cells[0].startswith("#") and "-DOCSTART-" not in cells]
    rows = _usual(filled)
    if 2 * len(rows) <= len(filled):
        # A sentence with all its tags on one line ends in a tag too.
        single = [cells for cells in filled if not any(cell != "_" and is_tag(cell) for cell in cells[1:-1])]
        rows = [[cells[0], cells[-1]] for cells in single if len(cells) > 1 and is_tag(cells[-1])]
    if not rows or len(rows[0]) < 2 or 2 * len(rows) <= len(filled):
        return False
    spaced = (any(" " in c and not is_tag(c) for c in cells[1:]) or cells[0].count(" ") > 1 for cells in rows)
    if sum(spaced) >= len(rows) / 2:
        return False
    columns = list(zip(*rows, strict=True))
    numbers = columns[-1].count("0") > len(rows) / 3 and _share(columns[-1], r"\d+") > 0.8
    return numbers or any(count_tags(column) >= len(rows) / 4 for column in columns)


def find_columns(file: InputFile, head: list[Row], options: ReadOptions, *, tabs: bool) -> Columns:
    """`tabs` says that tabs separate the cells, so an extra cell cannot be the second word of a token."""
    at = _header_index(head, options)
    header = None if at is None else head[at][1]
    first_row = 0 if at is None else at + 1
    for line, cells in head[: at or 0]:
        if cells and not cells[0].startswith("#"):
            file.note(line, "rows above the header were skipped")
    body = [cells for _, cells in head[first_row:] if cells and "-DOCSTART-" not in cells]
    body = [cells for cells in body if not cells[0].startswith("#")] or body
    rows = _usual(body)
    if not rows or len(rows[0]) < 2:
        raise file.error(None, "no rows with a token and a tag were found. Check --layout and --separator")
    columns = list(zip(*rows, strict=True))
    width, names = len(columns), [field_key(cell) for cell in header or []]
    keys = names[:width]

    if options.label_column:
        tags = [_chosen(file, name, keys, width) for name in options.label_column.split(",")]
    else:
        tags = [_tag_column(file, columns, keys)]
    metadata = {key: at for at, key in enumerate(keys) if key in _METADATA_NAMES}
    group = field_key(options.group_column or "")
    if group in keys or group.isdecimal():  # Otherwise comments may hold it.
        metadata[group] = _chosen(file, group, keys, width)
    others = [at for at in range(width) if at not in tags and at != metadata.get(group)]
    if options.text_column:
        token = _chosen(file, options.text_column, keys, width)
    else:
        named = [at for at, key in enumerate(keys) if key in _TOKEN_NAMES]
        token = next(iter(named + [at for at in others if not _is_bookkeeping(columns[at])] + others), 0)
    sentence = next((at for at, key in enumerate(keys) if _SENTENCE_NAME.fullmatch(key)), None)
    if sentence is None and token and 0 in others and _runs(columns[0]) and _is_unbroken(head[first_row:]):
        sentence = 0
    if sentence is not None:
        metadata["id"] = sentence
    ends = (
        at
        for cells in [names, *body]
        for at in range(token + 1, len(cells))
        if at not in tags and _END.search(cells[at]) and cells[at].lower() != cells[token].lower()  # a lemma
    )
    # With two columns of tags, a row that lost its last tag would still end in a tag, and look whole.
    one_layer = not any(set(filter(is_tag, columns[at])) - OUTSIDE for at in others if at != token)
    tokens = columns[token]
    unspaced = sum(bool(UNSPACED.search(each)) for each in tokens) > len(tokens) / 2
    return Columns(
        width,
        token,
        tuple(tags),
        sentence,
        token > 0 and sentence != 0 and _share(columns[0], r"\d+") > 0.5,
        header,
        first_row,
        frozenset(columns[tags[0]]),
        metadata,
        ends=next(ends, None),
        ragged=(options.label_column == "last" and "last" not in keys)
        or (tabs and token == 0 and width > 2 and tags == [width - 1] and one_layer),
        positions=unspaced and _share(tokens, r".[0-9]+") > 0.9,
        underscores=unspaced and tokens.count("_") > len(tokens) / 20,
    )


def _usual(rows: list[list[str]]) -> list[list[str]]:
    """The rows that have the most common width."""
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
    if name == "last" or (name.strip().isdecimal() and 1 <= int(name) <= width):
        return width - 1 if name == "last" else int(name) - 1
    raise file.error(
        None, f"there is no column {excerpt(name)}: choose from {', '.join(keys) or f'1 to {width}'}"
    )


def _tag_column(file: InputFile, columns: list[tuple[str, ...]], keys: list[str]) -> int:
    labels = [list(dict.fromkeys(c for c in column if c not in OUTSIDE and c != "-")) for column in columns]
    labelled = [at for at, each in enumerate(columns) if labels[at] and count_tags(each) > 0.8 * len(each)]
    entities = [at for at in labelled if not {tag[2:] for tag in labels[at]} <= PHRASES]
    # Columns of links or remarks are mostly `_` too.
    entities = [at for at in entities if "O" in columns[at] or all(map(is_tag, labels[at]))] or entities
    if len(entities) > 1:
        first = min(entities, key=lambda at: sum(map(len, columns[at])))
        numbers = [str(at + 1) for at in entities]
        shown = "; ".join(f"{at + 1} has {excerpt(', '.join(labels[at][:3]))}" for at in entities)
        pairs = (pair for at in entities for pair in zip(columns[first], columns[at], strict=True))
        if not all(fine == coarse or fine.startswith(f"{coarse}.") for coarse, fine in pairs):
            raise file.error(
                None,
                f"columns {' and '.join(numbers)} hold tags ({shown}): choose one, as in --label-column "
                f"{numbers[0]}, or read nested spans with --label-column {','.join(numbers)}",
            )
        file.note(
            0, f"column {first + 1} was read. --label-column chooses a column of finer labels ({shown})"
        )
        return first
    named = [at for at, key in enumerate(keys) if key in _TAG_NAMES]
    bare = [at for at, each in enumerate(columns) if at not in labelled and each.count("O") >= len(each) / 4]
    return (entities or named or bare or labelled or [len(columns) - 1])[-1]


def _is_unbroken(rows: list[Row]) -> bool:
    """Whether no blank row stands between two others."""
    return sum(filled for filled, _ in groupby(bool(cells) for _, cells in rows)) == 1


def _is_bookkeeping(column: tuple[str, ...]) -> bool:
    """Numbers of tokens, offsets, or the name of a sentence or document."""
    return _share(column, r"\d+([-.]\d+)?") > 0.9 or _runs(column)


def _runs(column: tuple[str, ...]) -> bool:
    """Whether most cells are blank or repeat the cell above, as a sentence's number does."""
    return len(column) > 2 and sum(now in (before, "") for before, now in pairwise(column)) >= len(column) / 2


def _share(column: tuple[str, ...], pattern: str) -> float:
    return sum(bool(re.fullmatch(pattern, cell)) for cell in column) / len(column)
