"""A JSON list of one-key objects: `[{"label": "value"}, ...]`."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from .format import Format

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_NUMBER = r"-?\d+(?:\.\d+)?(?=\s*[,}\]])"
_SCALAR = re.compile(rf"{_STRING}|{_NUMBER}")
# Models also group a label's values in a list, and leave numbers unquoted.
_MEMBER = re.compile(rf"({_STRING})\s*:\s*({_STRING}|{_NUMBER}|\[(?:\s*(?:{_STRING}|{_NUMBER})\s*,?)+)")


class JsonList(Format):
    name = "json"
    instruction = 'Answer with a JSON list like [{"label": "value"}], or [] if there are none.'
    empty = "[]"
    opening = "["
    separator = ", "
    closing = "]"
    before_value = '{"LABEL": "'
    after_value = '"}'
    plain_character = r'[^\x00-\x20"\\]'
    escapes = (("\\", r'["\\bf]'), ("\\u00", "[01]", "[0-9a-f]"))

    def escape(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=False)[1:-1]

    def find(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Iterator[tuple[str, str]]:
        for key, values in _MEMBER.findall(answer):
            for value in _SCALAR.findall(values + "]") if values[0] == "[" else (values,):
                yield _text(key), _text(value)

    def is_well_formed(self, answer: str, labels: tuple[str, ...]) -> bool:
        try:
            items = self.items(orjson.loads(answer))
        except orjson.JSONDecodeError:
            return False
        return isinstance(items, list) and all(
            isinstance(item, dict) and [type(value) for value in item.values()] == [str] for item in items
        )

    def items(self, document: object) -> object:
        return document


class JsonObject(JsonList):
    """The same list under one key, for hosted APIs, whose schemas need an object at the root."""

    name = "json-object"
    instruction = 'Answer with JSON like {"mentions": [{"label": "value"}]}; the list may be empty.'
    empty = '{"mentions": []}'
    opening = '{"mentions": ['
    closing = "]}"

    def items(self, document: object) -> object:
        return document["mentions"] if isinstance(document, dict) and list(document) == ["mentions"] else None

    def schema(self, labels: Sequence[str]) -> dict[str, Any]:
        items = {"anyOf": [one_key_schema(label, {"type": "string"}) for label in labels]}
        return one_key_schema("mentions", {"type": "array", "items": items})


def one_key_schema(key: str, value: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": {key: value}, "required": [key], "additionalProperties": False}


def _text(scalar: str) -> str:
    if scalar[0] != '"':
        return scalar
    if "\\" in scalar:
        try:
            return str(orjson.loads(scalar))
        except orjson.JSONDecodeError:
            pass  # A backslash that the model did not escape stands for itself.
    return scalar[1:-1]
