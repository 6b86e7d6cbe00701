"""The formats that are a JSON list. Each of them also parses the others' layouts."""

import json
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from .format import Format
from .json_parsing import documents_in, is_blank, pairs_in


class JsonFormat(Format):
    empty = "[]"
    opening = "["
    separator = ", "
    closing = "]"
    with_intent: str | None = '{"intent": "INTENT", "mentions": MENTIONS}'
    plain_character = r'[^\x00-\x20"\\]'
    escapes = (("\\", r'["\\bf]'), ("\\u00", "[01]", "[0-9a-f]"))

    @abstractmethod
    def is_item(self, item: dict[str, object]) -> bool:
        """Whether an object has the right keys."""

    @abstractmethod
    def item_schema(self, labels: Sequence[str]) -> dict[str, Any]: ...

    def escape(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=False)[1:-1]

    def find(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Iterator[tuple[str, str]]:
        for document, is_cut in documents_in(answer, truncated):
            yield from pairs_in(document, labels, is_cut)

    def begins(self, answer: str, labels: tuple[str, ...], text: str) -> bool:
        return answer.startswith(("[", "{", '"'))

    def says_nothing(self, answer: str, labels: tuple[str, ...], text: str) -> bool:
        blanks = [is_blank(document) and not is_cut for document, is_cut in documents_in(answer, False)]
        return all(blanks) if blanks else super().says_nothing(answer, labels, text)

    def is_well_formed(self, answer: str, labels: tuple[str, ...]) -> bool:
        try:
            items = self.items(orjson.loads(answer))
        except orjson.JSONDecodeError:
            return False
        return isinstance(items, list) and all(
            isinstance(item, dict) and self.is_item(item) and set(map(type, item.values())) == {str}
            for item in items
        )

    def items(self, document: object) -> object:
        return document


class UnderOneKey(JsonFormat):
    """The same list under one key, for hosted APIs, whose schemas need an object at the root."""

    empty = '{"mentions": []}'
    opening = '{"mentions": ['
    closing = "]}"

    def items(self, document: object) -> object:
        return document["mentions"] if isinstance(document, dict) and list(document) == ["mentions"] else None

    def schema(self, labels: Sequence[str]) -> dict[str, Any]:
        return object_schema({"mentions": {"type": "array", "items": self.item_schema(labels)}})


def object_schema(members: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": members, "required": list(members), "additionalProperties": False}


class _OneKeyItems(JsonFormat):
    before_value = '{"LABEL": "'
    after_value = '"}'

    def is_item(self, item: dict[str, object]) -> bool:
        return len(item) == 1

    def item_schema(self, labels: Sequence[str]) -> dict[str, Any]:
        return {"anyOf": [one_key_schema(label, {"type": "string"}) for label in labels]}


class JsonObject(UnderOneKey, _OneKeyItems):
    name = "json-object"
    instruction = 'Answer with JSON like {"mentions": [{"label": "value"}]}; the list may be empty.'


class JsonList(_OneKeyItems):
    name = "json"
    instruction = 'Answer with a JSON list like [{"label": "value"}], or [] if there are none.'
    schema_variant = JsonObject()


def one_key_schema(key: str, value: dict[str, Any]) -> dict[str, Any]:
    return object_schema({key: value})
