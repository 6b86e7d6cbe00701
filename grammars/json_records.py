"""A JSON list of records, as most applications ask for: `[{"text": "Oslo", "label": "city"}, ...]`."""

from collections.abc import Sequence
from typing import Any

from .json_format import JsonFormat, UnderOneKey, object_schema

_RECORD = '{"text": "value", "label": "label"}'


class _Records(JsonFormat):
    before_value = '{"text": "'
    after_value = '", "label": "LABEL"}'

    def is_item(self, item: dict[str, object]) -> bool:
        return item.keys() == {"text", "label"}

    def item_schema(self, labels: Sequence[str]) -> dict[str, Any]:
        return object_schema({"text": {"type": "string"}, "label": {"type": "string", "enum": list(labels)}})


class JsonRecordsObject(UnderOneKey, _Records):
    name = "json-records-object"
    instruction = f'Answer with JSON like {{"mentions": [{_RECORD}]}}; the list may be empty.'


class JsonRecords(_Records):
    name = "json-records"
    instruction = f"Answer with a JSON list like [{_RECORD}], or [] if there are none."
    schema_variant = JsonRecordsObject()
