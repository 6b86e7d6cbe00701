"""JSON and JSON Lines, with the wrappings that annotation tools put around their records."""

import re
from collections.abc import Iterator
from typing import Any

from ..entry import SPLIT_WORDS, Entry
from ..files import InputFile, excerpt
from ..options import ReadOptions
from ..records import is_text_pair, json_records
from . import Match
from .field_names import INLINE_FIELDS, TEXT_FIELDS, TOKEN_FIELDS
from .fields import read_records
from .parquet import names_beside
from .tools import Record

_START = re.compile(r"""\{\s*("|'\w|\}|$)|\[\s*(\{|\[\s*"|"[^\n]*",|\]\s*$|$|null\b)""")
_WRAPPERS = ("data", "examples", "annotations", "sentences", "records", "rasa_nlu_data", "common_examples")
_CONTENT = frozenset(TEXT_FIELDS + TOKEN_FIELDS + INLINE_FIELDS) - {"data"}


def match(file: InputFile, options: ReadOptions) -> Match:
    if _START.match("\n".join(file.head[:3]).lstrip()):
        return Match.CERTAIN
    return Match.SUFFIX.when(file.suffix in (".json", ".jsonl", ".ndjson"))


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    return read_records(file, _records(file), options, lambda field: names_beside(file.path, field))


def _records(file: InputFile) -> Iterator[tuple[int, Record]]:
    for line, value in json_records(file):
        for record in _unwrapped(value):
            if isinstance(record, dict):
                yield line, record
            elif record is None:  # as NER Annotator writes them
                file.note(line, "texts that the annotator skipped (null) were left out")
            else:
                file.reject(
                    line, f"expected an object with a text and its spans, but found {excerpt(record)}"
                )


def _unwrapped(value: Any, depth: int = 0) -> Iterator[Any]:
    if is_text_pair(value):
        text, labels = value
        yield {**labels, "text": text} if isinstance(labels, dict) else {"text": text, "entities": labels}
    elif isinstance(value, list) and 0 < depth < 4:
        for item in value:
            yield from _unwrapped(item, depth + 1)
    elif not isinstance(value, dict) or depth > 2 or _is_record(value):
        yield value
    elif splits := [name for name in value if name in SPLIT_WORDS and isinstance(value[name], list)]:
        for split in splits:
            for record in _unwrapped(value[split], depth + 1):
                yield {**record, "split": split} if isinstance(record, dict) else record
    elif wrapper := next((name for name in _WRAPPERS if isinstance(value.get(name), list | dict)), None):
        yield from _unwrapped(value[wrapper], depth + 1)
    else:
        yield value


def _is_record(value: Record) -> bool:
    holds_labels = any(name in value for name in ("annotations", "completions", "predictions"))
    if not _CONTENT.isdisjoint(value) or (isinstance(value.get("data"), dict) and holds_labels):
        return True
    # Under any other name, a text is known by the spans beside it.
    first = next(iter(spans), None) if isinstance(spans := value.get("annotations"), list) else None
    return isinstance(first, dict) and _CONTENT.isdisjoint(first)
