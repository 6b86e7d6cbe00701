"""Lists of character spans, in the spellings of spaCy, Prodigy, doccano, Label Studio and others."""

from typing import Any

from ..files import BadRow, excerpt
from ..offsets import Claim, checked_label

_MEANINGS = {
    **dict.fromkeys(["start", "start_offset", "start_char", "begin", "startoffset"], "start"),
    **dict.fromkeys(["end", "end_offset", "end_char", "endoffset"], "end"),
    **dict.fromkeys(["label", "labels"], "label"),
    **dict.fromkeys(["entity", "entity_group", "entity_type", "type", "tag", "slot"], "type"),
    # Not "value": Rasa keeps a synonym there.
    "text": "text",
}


def claims(items: list[Any]) -> list[Claim]:
    found = []
    for item in items:
        start = end = labels = quote = None
        if isinstance(item, dict):
            keyed = {
                _MEANINGS.get(str(key).lower()): value for key, value in item.items() if value is not None
            }
            start, end = keyed.get("start"), keyed.get("end")
            labels = keyed.get("label") or keyed.get("type")
            quote = keyed.get("text")
        elif isinstance(item, list | tuple) and len(item) >= 3:
            start, end, labels = item[:3]
        if start is None or end is None or labels in (None, []):
            raise BadRow(f"a span needs a start, an end and a label, but found {excerpt(item)}")
        for label in labels if isinstance(labels, list) else [labels]:
            text = quote if isinstance(quote, str) else None
            found.append(Claim(_offset(start), _offset(end), checked_label(label), text))
    return found


def unplaced_pairs(items: list[Any]) -> tuple[tuple[str, str], ...]:
    for item in items:
        if not (isinstance(item, dict) and isinstance(item.get("value"), str)):
            raise BadRow(f"an unplaced value needs a label and a value, but found {excerpt(item)}")
    return tuple((checked_label(item.get("label")), item["value"]) for item in items)


def _offset(value: Any) -> int:
    if type(value) is int:
        return value
    if (isinstance(value, float) and value.is_integer()) or (
        isinstance(value, str) and value.strip().isdecimal() and len(value) < 20
    ):
        return int(value)
    raise BadRow(f"the offset {excerpt(value)} is not a whole number")
