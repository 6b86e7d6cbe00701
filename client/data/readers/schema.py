"""The usual names of a record's fields, and parsing the lists that they hold, in JSON or in a cell."""

import ast
import re
from collections.abc import Callable, Iterable
from typing import Any

import orjson

from ..files import BadRow, excerpt
from ..spans import checked_label
from ..tags import is_tag
from .lines import OPENING

Record = dict[str, Any]
Rewrite = Callable[[Record, int], Iterable[Record]]
"""Converts a tool's record, given with its line, to plain records."""

INLINE_FIELDS = ("annot_utt", "sentence_annotation")
TEXT_FIELDS = ("text", "sentence", "utterance", "utt", "query", "content", "data", "input", "example")
TOKEN_FIELDS = ("tokens", "words", "token", "word", "tokenized_text")
WORD_KEYS = ("text", "word", "orth", "form", "token")  # of a token that is an object
TAG_FIELDS = ("ner_tags", "tags", "ner", "bio", "slot_tags", "slot_labels", "tag")
SPAN_FIELDS = ("spans", "entities", "ents", "labels", "label", "slots", "annotations", "annotation")
KNOWN_FIELDS = frozenset(INLINE_FIELDS + TEXT_FIELDS + TOKEN_FIELDS + TAG_FIELDS + SPAN_FIELDS)

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMPY = re.compile(rf"\[\s*+(?:(?:{_QUOTED}|-?\d++)\s*+)++\]")
_ITEM = re.compile(rf"{_QUOTED}|-?\d+")
_LIST_START = re.compile(r"""\[\s*(['"\[{(\]]|-?\d+\s*[,\]\s])""")

# In order of preference. `entity` holds the value as often as the label.
LABEL_KEYS = (
    *("label", "labels", "entity_type", "entity_group", "tag", "slot", "slot_name"),
    *(
        "type",
        "category",
        "class",
        "entity",
        "entity_label",
        "label_name",
        "ent_type",
        "slot_type",
        "ner",
        "obj",
    ),
)


def kind_of(values: Iterable[Any]) -> str:
    """What a field holds: `spans`, `tags`, `empty` or `other`, such as the class of the whole sentence."""
    kind = "empty"
    for value in values:
        if (
            isinstance(value, str)
            and OPENING.search(value)
            and not value.lstrip().startswith(("[{", "[[", "{"))
        ):
            return "other"
        try:
            items = as_list(value)
        except BadRow:
            kind = "other"
            continue
        if items and isinstance(items[0], dict | list | tuple):
            return "spans"
        numbers = all(str(item).isdigit() for item in items) and (len(items) > 1 or isinstance(value, list))
        spelled = items != ["null"] and all(is_tag(str(item)) for item in items)
        if items and (numbers or spelled or "O" in items):
            return "tags"
        kind = "other" if items else kind
    return kind


def holds_annotations(value: Any) -> bool:
    """Whether a field of any name holds spans, values with labels, or tags."""
    if isinstance(value, str) and not value.startswith("[") and not is_tag(value.partition(" ")[0]):
        return False
    try:
        items = as_list(value)
    except BadRow:
        return False
    first = next(iter(items), None)
    if isinstance(first, dict):
        return len(first) > 1 and any(key in first for key in LABEL_KEYS) and not isinstance(value, dict)
    if isinstance(first, list | tuple):
        return len(first) == 3 and list(map(type, first)) == [int, int, str]
    return len(items) > 1 and set(map(str, items)) != {"O"} and all(is_tag(str(item)) for item in items)


def as_list(value: Any, *, words: bool = False) -> list[Any]:
    """A field's items, also from a cell's text. With `words`, that text is never split at commas."""
    if isinstance(value, list):
        return value
    if value is None or value != value:  # pandas writes NaN for an empty cell
        return []
    if isinstance(value, dict):
        return [value] if value else []
    if not isinstance(value, str):
        raise BadRow(f"expected a list, but found {excerpt(value)}")
    value = value.strip()
    if value.startswith(('{"', "{'", "{}")) and not words:
        return [item for item in _parsed(f"[{value}]") if item]
    if _LIST_START.match(value) and (value.endswith("]") or not words):
        return _parsed(value)
    if not words and "," in value and any(is_tag(item.strip()) for item in value.split(",")):
        return [item.strip() for item in value.split(",")]
    return str.split(value)


def _parsed(cell: str) -> list[Any]:
    try:
        value = orjson.loads(cell)
    except orjson.JSONDecodeError:
        # NumPy leaves the commas out, and Python would join the strings.
        literal = f"[{','.join(_ITEM.findall(cell))}]" if _NUMPY.fullmatch(cell) else cell
        try:
            value = ast.literal_eval(literal)
        except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            raise BadRow(f"the list {excerpt(cell)} is not well formed, or is cut off") from None
    return list(value)


def unplaced_pairs(items: list[Any]) -> tuple[tuple[str, str], ...]:
    for item in items:
        if not (isinstance(item, dict) and isinstance(item.get("value"), str)):
            raise BadRow(f"an unplaced value needs a label and a value, but found {excerpt(item)}")
    return tuple((checked_label(item.get("label")), item["value"]) for item in items)
