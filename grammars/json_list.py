"""A JSON list of one-key objects: `[{"label": "value"}, ...]`."""

from collections.abc import Sequence
from typing import Any

from .json_format import JsonFormat, UnderOneKey, object_schema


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
