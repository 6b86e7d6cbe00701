"""The spans in a field, however it nests them: in lists or in maps by label, with two offsets or a pair."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ..files import BadRow, excerpt
from ..records import as_name
from ..spans import RawSpan, checked_label
from .paths import lookup
from .schema import LABEL_KEYS, SPAN_FIELDS, as_list

Keys = Mapping[str, str]
"""The paths that the user gave for a span's `start`, `end`, `label` or `text`."""

_UNIT = "(?:char(?:acter)?|tok(?:en)?|word|span|entity|offset|pos(?:ition)?|index|idx|ix|exclusive)*"
# Names are compared without underscores. In each role, an earlier pattern wins.
_ROLES = {
    "start": [f"{_UNIT}(start|begin){_UNIT}", "from", "offset"],
    "end": [f"{_UNIT}(end|stop){_UNIT}", "to"],
    "length": ["length", "len"],
    "label": [key.replace("_", "") for key in LABEL_KEYS],
    "text": ["text"],
    "hint": [
        "(span|entity|mention)(text|value)|surface(form)?|mention|word|phrase|string|span|name|entity|value"
    ],
    "name": ["name", "displayname"],
    "value": ["value", "kbid"],
    "confidence": ["confidence", "score"],
    "place": [f"{_UNIT}(range|loc|location|point|valuespan|textspan)?s?"],
}
_CONTAINERS = frozenset(SPAN_FIELDS) - {"label"}
_NATIVE = {"start", "end", "label"}
_NESTED = (dict, list, tuple)


class _Outer(NamedTuple):
    """What the objects and maps around a pair of offsets say about it."""

    label: Any = None
    quote: Any = None
    hint: Any = None
    confidence: Any = None
    value: Any = None


_NOTHING = _Outer()


def parse_spans(field: Any, keys: Keys | None = None) -> list[RawSpan]:
    items = [field] if isinstance(field, dict) else as_list(field)
    return [span for item in items for span in _spans(item, keys or {}, _NOTHING)]


def holds_spans(field: Any, keys: Keys | None = None) -> bool:
    """Whether at least one item of a field is a span."""
    if isinstance(field, list):
        return any(isinstance(item, _NESTED) and _are_spans([item], keys) for item in field)
    return isinstance(field, dict | str) and _are_spans(field, keys)


def _are_spans(field: Any, keys: Keys | None) -> bool:
    try:
        return bool(parse_spans(field, keys))
    except BadRow:
        return False


@lru_cache(1024)
def _roles(names: tuple[Any, ...]) -> dict[str, list[Any]]:
    """For each role, the keys that may have it, best first. Offsets of characters beat those of tokens."""
    plain = {name: re.sub("[-_ ]", "", str(name).lower()[:40]) for name in names}
    ranked = sorted(
        names, key=lambda name: ("char" not in plain[name], bool(re.search("tok|word", plain[name])))
    )
    return {
        role: [name for pattern in patterns for name in ranked if re.fullmatch(pattern, plain[name])]
        for role, patterns in _ROLES.items()
    }


def _scalar(item: dict[Any, Any], names: list[Any]) -> Any:
    for name in names:
        if (value := item[name]) is not None and not isinstance(value, _NESTED):
            return value
    return None


def _offsets(item: dict[Any, Any], roles: dict[str, list[Any]], keys: Keys) -> tuple[Any, Any]:
    start = lookup(item, keys["start"]) if "start" in keys else _scalar(item, roles["start"])
    end = lookup(item, keys["end"]) if "end" in keys else _scalar(item, roles["end"])
    if end is None and start is not None and (length := _scalar(item, roles["length"])) is not None:
        end = _offset(start) + _offset(length)
    elif start is None and end is not None and any(re.match("end[A-Z]", name) for name in roles["end"]):
        start = 0  # Protocol buffers, whose JSON has such names, leave out a zero.
    return start, end


def _has_offsets(value: Any, keys: Keys) -> bool:
    if isinstance(value, dict):
        roles = _roles(tuple(value))
        stated = (
            lookup(value, keys["end"]) if "end" in keys else _scalar(value, roles["end"] + roles["length"])
        )
        return stated is not None or any(_has_offsets(each, keys) for each in value.values())
    if isinstance(value, list | tuple):
        return any(_is_number(each) or _has_offsets(each, keys) for each in value)
    return False


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, str) and value.isdecimal())


def _spans(item: Any, keys: Keys, outer: _Outer) -> Iterator[RawSpan]:
    if isinstance(item, dict):
        if item.keys() == _NATIVE and not keys and isinstance(item["label"], str) and outer is _NOTHING:
            start, end = item["start"], item["end"]
            if type(start) is type(end) is int:  # Most spans are these, and need no search.
                return iter([RawSpan(start, end, checked_label(item["label"]))])
        return _from_object(item, keys, outer)
    if not isinstance(item, list | tuple):
        raise _incomplete(item)
    if all(isinstance(each, _NESTED) for each in item):
        return (span for each in item for span in _spans(each, keys, outer))
    return _from_tuple(item, keys, outer)


def _from_tuple(item: list[Any] | tuple[Any, ...], keys: Keys, outer: _Outer) -> Iterator[RawSpan]:
    cells = [*item[0], *item[1:]] if item[0] and isinstance(item[0], list | tuple) else list(item)
    if isinstance(cells[0], str) and not cells[0].strip().isdecimal():  # The label is first, as in Argilla.
        pair = cells[1] if len(cells) == 2 and isinstance(cells[1], list | tuple) else cells[1:3]
        cells = [*pair, cells[0], *cells[3:]]
    start, end, label, hint = (*cells, None, None, None)[:4]
    found = {"start": start, "end": end, "label": label, "text": None}
    found |= {role: lookup(item, path) for role, path in keys.items() if path.isdecimal()}
    if outer.label and not keys and type(start) is int and cells == list(range(start, start + len(cells))):
        found |= {"end": cells[-1], "label": None}  # the number of each token
    if found["label"] is not None:
        outer = _Outer(found["label"], found["text"], hint)
    return _labelled(item, found["start"], found["end"], outer)


def _from_object(item: dict[Any, Any], keys: Keys, outer: _Outer) -> Iterator[RawSpan]:
    roles = _roles(tuple(item))
    start, end = _offsets(item, roles, keys)
    placed = start is not None and end is not None
    label = lookup(item, keys["label"]) if "label" in keys else _label(item, roles["label"], placed)
    if isinstance(label, str) and label == item.get("entity") and isinstance(item.get("role"), str):
        label = f"{label}.{item['role']}"  # as in Rasa's YAML
    if _is_columnar(item, roles):
        if len({len(column) for column in item.values()}) > 1:
            raise BadRow(f"the lists in {excerpt(item)} differ in length")
        return _spans(
            [dict(zip(item, row, strict=True)) for row in zip(*item.values(), strict=True)], keys, outer
        )
    lists = [] if placed else [item[n] for n in item if n in _CONTAINERS and isinstance(item[n], _NESTED)]
    if lists and (
        _has_offsets(lists, keys)
        or (label is None and not _has_offsets([item[name] for name in roles["place"]], keys))
    ):
        outer = outer if label is None else outer._replace(label=label)
        return _spans([each for each in lists if each is not label], keys, outer)
    if (
        not placed
        and label is None
        and all(each is None or isinstance(each, _NESTED) for each in item.values())
    ):
        return _from_map(item, keys, outer)
    if label is None:
        label = outer.label if outer.label is not None or "label" in keys else _inner_label(item, roles, keys)
    quote = lookup(item, keys["text"]) if "text" in keys else _scalar(item, roles["text"])
    hints = (item[name] for name in roles["hint"] if isinstance(item[name], str) and item[name] != label)
    confidence, value = _scalar(item, roles["confidence"]), _scalar(item, roles["value"])
    outer = _Outer(
        label,
        quote or outer.quote,
        next(hints, outer.hint),
        outer.confidence if confidence is None else confidence,
        outer.value if value is None or value == label else value,
    )
    if placed:
        return _labelled(item, start, end, outer)
    inner = [name for name in item if item[name] is not label and _has_offsets(item[name], keys)]
    inner = [name for name in roles["place"] if name in inner][:1] or inner
    if len(inner) != 1:
        raise _incomplete(item)
    return _spans(item[inner[0]], keys, outer)


def _from_map(item: dict[Any, Any], keys: Keys, outer: _Outer) -> Iterator[RawSpan]:
    """A map's keys are labels, and those of a map inside it are texts: {"city": {"Oslo": [[0, 4]]}}."""
    for name, inner in item.items():
        if inner is None:
            continue
        if outer.label is not None:
            yield from _spans(inner, keys, outer._replace(hint=name))
        else:
            is_label = len(item) > 1 or name not in ("span", "offsets")
            yield from _spans(inner, keys, outer._replace(label=name) if is_label else outer)


def _is_columnar(item: dict[Any, Any], roles: dict[str, list[Any]]) -> bool:
    """Hugging Face turns a list of objects into an object of lists."""
    if not all(isinstance(column, list) for column in item.values()):
        return False
    if roles["label"] and roles["start"] and set(roles["end"]) - {"to"}:
        return True
    labels = _label(item, roles["label"], placed=False)
    return labels is not None and all(len(column) == len(labels) for column in item.values())


def _label(item: dict[Any, Any], names: list[Any], placed: bool) -> Any:
    """Beside no offsets, `"type": [0, 4]` is a span in a map by label."""
    for name in names:
        value = item[name]
        if isinstance(value, list):
            if value and all(isinstance(each, str) or (placed and type(each) is int) for each in value):
                return value
        elif value is not None and value != "" and not isinstance(value, _NESTED):
            return value
    return None


def _inner_label(item: dict[Any, Any], roles: dict[str, list[Any]], keys: Keys) -> Any:
    """A nested label, as in {"infons": {"type": "city"}}, or else the span's own `name`."""
    for value in item.values():
        objects = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
        if objects and not _has_offsets(objects, keys):
            found = [_scalar(each, (own := _roles(tuple(each)))["label"] + own["name"]) for each in objects]
            if None not in found:
                return found
    return _scalar(item, roles["name"])


def _labelled(item: Any, start: Any, end: Any, outer: _Outer) -> Iterator[RawSpan]:
    if start is None or end is None or outer.label in (None, []):
        raise _incomplete(item)
    confidence = outer.confidence
    for label in outer.label if isinstance(outer.label, list) else [outer.label]:
        is_id = type(label) is int or (type(label) is float and label.is_integer())
        yield RawSpan(
            _offset(start),
            _offset(end),
            checked_label(str(int(label)) if is_id else label),
            outer.quote if isinstance(outer.quote, str) else None,
            confidence if isinstance(confidence, int | float) and 0 <= confidence <= 1 else None,
            as_name(outer.value),
            outer.hint if isinstance(outer.hint, str) else None,
        )


def _incomplete(item: Any) -> BadRow:
    return BadRow(f"a span needs a start, an end and a label, but found {excerpt(item)}")


def _offset(value: Any) -> int:
    if type(value) is int:
        return value
    if (isinstance(value, float) and value.is_integer()) or (
        isinstance(value, str) and value.strip().isdecimal() and len(value) < 20
    ):
        return int(value)
    raise BadRow(f"the offset {excerpt(value)} is not a whole number")
