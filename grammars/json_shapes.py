"""The (label, value) pairs in a JSON document, in whichever shape a model gave them."""

from collections.abc import Iterator
from typing import Any

from .json_text import Members
from .labels import known_label
from .records import LABEL_FIELDS, VALUE_FIELDS

_REMARKS = {
    "start",
    "end",
    "offset",
    "index",
    "id",
    "confidence",
    "score",
    "reason",
    "reasoning",
    "explanation",
}


def pairs_in(document: object, labels: tuple[str, ...], is_cut: bool) -> Iterator[tuple[str, str]]:
    waiting: list[tuple[str, Any]] = [("", document)]  # each under the key that it belongs to
    while waiting:
        key, node = waiting.pop()
        if isinstance(node, str):
            if key:
                yield key, node
        elif isinstance(node, Members):
            waiting += reversed(_members(node, key, labels, is_cut))
        elif isinstance(node, list):
            pair = None if known_label(key, labels) else _tuple(node, labels)
            waiting += [pair] if pair else ((key, item) for item in reversed(node))


def is_blank(document: object) -> bool:
    """`{}`, `{"entities": []}`, `{"city": null}` and the like."""
    waiting = [document]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting += [value for _, value in node] if isinstance(node, Members) else node
        elif node:
            return False
    return True


def _members(members: Members, under: str, labels: tuple[str, ...], is_cut: bool) -> list[tuple[str, Any]]:
    if len(members) == 1 and members[0][0] in labels:
        return members
    if record := _record(members, labels):
        return [record]
    if known_label(under, labels) and (values := _under(VALUE_FIELDS, members)):
        return [(under, values[0][1])]  # {"city": {"text": "Oslo"}}
    wraps = any(isinstance(value, list) and not known_label(key, labels) for key, value in members)
    kept = []
    for key, value in members:
        if known_label(key, labels) or not isinstance(value, str):
            kept.append((key, value))
        elif is_cut and key.lower().endswith(LABEL_FIELDS + VALUE_FIELDS):
            continue  # half a record
        elif known_label(value, labels):
            kept.append((value, key))  # {"Oslo": "city"}
        elif not labels or len(members) == 1 or not (wraps or key.lower() in _REMARKS):
            kept.append((key, value))
    return kept


def _record(members: Members, labels: tuple[str, ...]) -> tuple[str, Any] | None:
    """An object with a key for the label and a key for the value. Labels may have those keys' names."""
    # Label Studio's `labels` is a list of one.
    lone = (
        (key, value[0] if isinstance(value, list) and len(value) == 1 else value)
        for key, value in _under(LABEL_FIELDS, members)
    )
    naming = [(key, value) for key, value in lone if isinstance(value, str)]
    known = [member for member in naming if known_label(member[1], labels)]
    for label in known or [member for member in naming if not known_label(member[0], labels)]:
        for value in _under(VALUE_FIELDS, members):
            if value[0] != label[0] and (known or not known_label(value[0], labels) or label[0] == "label"):
                return label[1], value[1]
    if len(members) == 2 and not any(known_label(key, labels) for key, _ in members):
        return _tuple([value for _, value in members], labels)
    return None


def _under(names: tuple[str, ...], members: Members) -> list[tuple[str, Any]]:
    keys = [member[0].lower() for member in members]
    return [member for name in names for key, member in zip(keys, members, strict=True) if key.endswith(name)]


def _tuple(items: list[Any], labels: tuple[str, ...]) -> tuple[str, str] | None:
    """`["Oslo", "city"]`, either way round, and perhaps with offsets."""
    if 2 <= len(items) <= 4 and all(isinstance(item, str) for item in items):
        first, second, *rest = items
        if all(map(str.isdigit, rest)) and bool(known_label(first, labels)) != bool(
            known_label(second, labels)
        ):
            return (first, second) if known_label(first, labels) else (second, first)
    return None
