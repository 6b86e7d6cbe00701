"""JSON and JSON Lines, with the wrappings that annotation tools put around their records."""

from collections.abc import Iterator
from typing import Any

from ..entry import SPLIT_WORDS, Entry
from ..files import BadRow, InputFile, excerpt
from ..options import ReadOptions
from ..records import is_text_pair, json_records
from . import label_studio
from .fields import INLINE_FIELDS, TEXT_FIELDS, TOKEN_FIELDS, Record, read_records
from .hugging_face import names_beside

_WRAPPERS = ("data", "examples", "annotations", "sentences", "records", "rasa_nlu_data", "common_examples")
_CONTENT = frozenset(TEXT_FIELDS + TOKEN_FIELDS + INLINE_FIELDS) - {"data"}


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    return read_records(file, _records(file, options), options, lambda field: names_beside(file.path, field))


def _records(file: InputFile, options: ReadOptions) -> Iterator[tuple[int, Record]]:
    for line, value in json_records(file):
        try:
            for record in _unwrapped(value):
                if not label_studio.is_task(record):
                    yield line, record
                elif flat := label_studio.flatten(record, options, file, line):
                    yield line, flat
        except BadRow as fault:
            raise file.error(line, fault) from None


def _unwrapped(value: Any, depth: int = 0) -> Iterator[Record]:
    if is_text_pair(value):
        text, labels = value
        yield {**labels, "text": text} if isinstance(labels, dict) else {"text": text, "entities": labels}
    elif isinstance(value, list) and 0 < depth < 4:
        for item in value:
            yield from _unwrapped(item, depth + 1)
    elif not isinstance(value, dict):
        raise BadRow(f"expected an object with a text and its spans, but found {excerpt(value)}")
    elif depth > 2 or _is_record(value):
        yield value
    elif splits := [name for name in value if name in SPLIT_WORDS and isinstance(value[name], list)]:
        for split in splits:
            yield from ({**record, "split": split} for record in _unwrapped(value[split], depth + 1))
    elif wrapper := next((name for name in _WRAPPERS if isinstance(value.get(name), list | dict)), None):
        yield from _unwrapped(value[wrapper], depth + 1)
    else:
        yield value


def _is_record(value: Record) -> bool:
    if not _CONTENT.isdisjoint(value) or label_studio.is_task(value):
        return True
    # Under any other name, a text is known by the spans beside it.
    first = next(iter(spans), None) if isinstance(spans := value.get("annotations"), list) else None
    return isinstance(first, dict) and _CONTENT.isdisjoint(first)
