"""What records call their text and their labels, and what a field holds."""

from collections.abc import Iterable
from typing import Any

from ..files import BadRow, excerpt
from ..tables import field_key
from ..tags import is_tag
from .cells import as_list
from .inline import OPENING
from .span_lists import LABEL_KEYS

INLINE_FIELDS = ("annot_utt", "sentence_annotation")
TEXT_FIELDS = ("text", "sentence", "utterance", "utt", "query", "content", "data", "input", "example")
TOKEN_FIELDS = ("tokens", "words", "token", "word", "tokenized_text")
TAG_FIELDS = ("ner_tags", "tags", "ner", "bio", "slot_tags", "slot_labels", "tag")
SPAN_FIELDS = ("spans", "entities", "ents", "labels", "label", "slots", "annotations", "annotation")
KNOWN_FIELDS = frozenset(INLINE_FIELDS + TEXT_FIELDS + TOKEN_FIELDS + TAG_FIELDS + SPAN_FIELDS)


def chosen_field(name: str | None, fields: list[str]) -> str | None:
    if name is None or field_key(name) in fields:
        return name and field_key(name)
    if name.isdecimal() and 1 <= int(name) <= len(fields):
        return fields[int(name) - 1]
    raise BadRow(f"there is no field {excerpt(name)} among {excerpt(', '.join(fields))}")


def kind_of(values: Iterable[Any]) -> str:
    """What a field holds. A `label` may as well be the class of the whole sentence."""
    kind = "empty"
    for value in values:
        if isinstance(value, str) and OPENING.search(value) and not value.lstrip().startswith(("[{", "[[")):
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
    if isinstance(value, str) and not value.startswith(("[", "{")):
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
