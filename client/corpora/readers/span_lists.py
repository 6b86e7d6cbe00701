"""Lists of character spans, in the spellings of spaCy, Prodigy, doccano, Label Studio and others."""

from typing import Any

from ..files import BadRow, excerpt
from ..offsets import Claim
from ..spans import checked_label

# In order of preference. `entity` holds the value as often as the label.
LABEL_KEYS = (
    *("label", "labels", "entity_type", "entity_group", "tag", "slot", "slot_name"),
    *("type", "category", "class", "entity"),
)
_MEANINGS = {
    **dict.fromkeys(["start", "start_offset", "start_char", "begin", "startoffset"], "start"),
    **dict.fromkeys(["end", "end_offset", "end_char", "endoffset"], "end"),
    "score": "confidence",
}


def claims(items: list[Any], label_key: str | None = None) -> list[Claim]:
    found = []
    for item in items:
        start = end = labels = quote = confidence = None
        if isinstance(item, dict):
            keyed = {
                _MEANINGS.get(name := str(key).lower(), name): value
                for key, value in item.items()
                if value is not None
            }
            start, end, confidence = keyed.get("start"), keyed.get("end"), keyed.get("confidence")
            given = map(keyed.get, [label_key] if label_key else LABEL_KEYS)
            labels = next((each for each in given if each not in (None, "", [])), None)
            quote = keyed.get("text")  # Not "value": Rasa keeps a synonym there.
        elif isinstance(item, list | tuple) and len(item) >= 3:
            start, end, labels = item[:3]
            if isinstance(start, str) and not start.strip().isdecimal():  # Argilla's order
                labels, start, end = item[:3]
        if start is None or end is None or labels in (None, []):
            raise BadRow(f"a span needs a start, an end and a label, but found {excerpt(item)}")
        if not (isinstance(confidence, int | float) and 0 <= confidence <= 1):
            confidence = None
        for label in labels if isinstance(labels, list) else [labels]:
            is_id = type(label) is int or (type(label) is float and label.is_integer())
            name = checked_label(str(int(label)) if is_id else label)
            found.append(
                Claim(
                    _offset(start), _offset(end), name, quote if isinstance(quote, str) else None, confidence
                )
            )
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
