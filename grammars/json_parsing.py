"""Finding the JSON in a reply, however broken.

json-repair repairs one object at a time. Given a whole reply, it would complete a value that was cut, drop a
repeated key, and turn `7.50` into `7.5`.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from .labels import LABEL_FIELDS, VALUE_FIELDS, known_label

_STRING = r""""(?:[^"\\\n]|\\.)*+"|(?<!\w)'(?:[^'\\\n]|\\.|(?<=\w)'(?!\s*+[,:}\]]))*+'"""
_ENDED = r"(?=\s*+[,}\]])"
_TOKEN = re.compile(
    rf"(?P<key>{_STRING}|[^\W\d][\w.-]*+)\s*+[:：]|(?P<value>{_STRING}|-?\d++(?:\.\d++)?{_ENDED})"
    rf"|(?P<null>(?:null|None|true|false){_ENDED})|(?P<open>[\[{{])|(?P<close>[\]}}])|\w[\w.-]*+|\\.|[^\s,，]"
)
# Members may come without their braces.
_START = re.compile(r"""[\[{](?=\s*+(?:[\[\]{}"'“/]|[\w.-]++\s*+:))|(?="[^"\n]{1,80}"\s*+:\s*+["\[\d])""")
_MAX_REPAIR_LENGTH = 400  # characters: the library's time grows faster than its input
_METADATA_KEYS = {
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


class Members(list[tuple[str, Any]]):
    """An object, in which a key may come twice. A value is text, None, a list or `Members`."""


_DECODER = json.JSONDecoder(object_pairs_hook=Members, parse_int=str, parse_float=str, parse_constant=str)


def documents_in(answer: str, truncated: bool) -> Iterator[tuple[object, bool]]:
    """Each JSON document, and whether it is truncated. A truncated one keeps only its complete values."""
    if "\\u" not in answer:  # `json` would let half a surrogate pair through
        with suppress(ValueError, RecursionError):
            if isinstance(document := _DECODER.decode(answer), list):
                yield document, False
                return
    ends_whole = not truncated and answer.rstrip().endswith(("}", "]"))
    cut_line = len(answer) if ends_whole else answer.rstrip().rfind("\n")
    reached = 0
    while start := _START.search(answer, reached):
        document, reached, is_cut = _document(answer, start.start(), cut_line)
        yield document, is_cut


def _document(answer: str, start: int, cut_line: int) -> tuple[object, int, bool]:
    """Parses the document at `start`, and returns it, its end, and whether it is truncated.

    Commas are ignored. A quote that stays open after the offset `cut_line` marks the truncation.
    """
    root: list[Any] = Members() if answer[start] == '"' else []
    unclosed, key = [root], None
    innermost, has_invalid_tokens = None, False  # where the last object opened, if none has closed since
    for token in _TOKEN.finditer(answer, start):
        kind = token.lastgroup
        if kind == "key":
            key = _text(token["key"])
        elif kind == "close":
            closed = unclosed.pop()
            if isinstance(closed, Members):
                if has_invalid_tokens and innermost is not None:
                    source = answer[innermost : token.end()]
                    # An object that cannot be parsed must not be mistaken for an empty one.
                    closed[:] = _repaired(source) or closed or [("", source)]
                innermost = None
            if len(unclosed) <= (not isinstance(root, Members)):
                return root, token.end(), False
        elif kind:
            value: Any = _text(token[0]) if kind == "value" else {"[": [], "{": Members()}.get(token[0])
            if not isinstance(unclosed[-1], Members):
                unclosed[-1].append(value if key is None else Members([(key, value)]))
            elif key is not None or kind == "open":
                unclosed[-1].append((key or "", value))
            else:
                has_invalid_tokens = True
            key = None
            if kind == "open":
                unclosed.append(value)
            if token[0] == "{":
                innermost, has_invalid_tokens = token.start(), False
        elif token[0] in "\"'" and token.start() > cut_line:
            break
        else:
            has_invalid_tokens = True
    return root, len(answer), True


def _repaired(source: str) -> Members | None:
    """Repairs an object with unquoted values, curly quotes, quotes inside a string, or comments."""
    import json_repair  # slow to import, and most runs never need it

    if len(source) <= _MAX_REPAIR_LENGTH:
        with suppress(ValueError, TypeError, RecursionError):
            document = _DECODER.decode(orjson.dumps(json_repair.loads(source, skip_json_loads=True)).decode())
            return document if isinstance(document, Members) else None
    return None


def _text(token: str) -> str:
    if token[0] not in "\"'":
        return token
    if "\\" in token:
        # A backslash that the model did not escape stands for itself.
        with suppress(orjson.JSONDecodeError):
            return str(orjson.loads('"' + token[1:-1] + '"'))
        return token[1:-1].replace("\\'", "'")
    return token[1:-1]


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
        elif not labels or len(members) == 1 or not (wraps or key.lower() in _METADATA_KEYS):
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
