"""Labelled text as Python objects. Each becomes a plain record, which is then read like a line of JSONL."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeGuard

from ..core import Sentence, Span
from ..errors import InputError
from .files import BadRow, excerpt
from .readers.schema import Record
from .readers.spacy import doc_record
from .records import native_metadata
from .tags import is_tag

_KINDS = 'a Sentence, a dict, a spaCy Doc, (text, {"entities": [...]}) or (tokens, tags)'
# What libraries call the parts of a span. spaCy's own `start` and `end` count tokens.
_SPAN_ATTRIBUTES = {
    "start": ("start_char", "start_position", "start"),
    "end": ("end_char", "end_position", "end"),
    "label": ("label_", "entity_type", "label", "tag", "type"),
    "confidence": ("confidence", "score"),
}


def is_collection(thing: object) -> TypeGuard[Iterable[Any]]:
    """Whether it may be a list of records. Frames of other libraries would give their columns' names."""
    is_other = isinstance(thing, str | bytes | Mapping) or is_doc(thing)
    return isinstance(thing, Iterable) and not (
        is_other or hasattr(thing, "collect") or hasattr(thing, "columns")
    )


def is_doc(thing: object) -> TypeGuard[Any]:
    return isinstance(thing, getattr(sys.modules.get("spacy.tokens"), "Doc", ()))


def is_sentence(thing: object) -> bool:
    """Whether it is a `Sentence` that can be used as it is."""
    return isinstance(thing, Sentence) and all(isinstance(span, Span) for span in thing.spans)


def records_of(things: Iterable[object], name: str) -> list[Record]:
    records = []
    for number, thing in enumerate(things, 1):
        try:
            records.append(record_of(thing))
        except BadRow as fault:
            raise InputError(f"{name}, row {number}: {fault}") from None
        except RecursionError:
            raise InputError(f"{name}, row {number}: a value is nested too deeply, or holds itself") from None
    return records


def record_of(thing: Any) -> Record:
    if isinstance(thing, Sentence):
        if to_dict := getattr(thing, "to_dict", None):  # An extraction also has confidences and errors.
            return dict(to_dict())
        record = {"text": thing.text, "spans": plain(thing.spans)} | native_metadata(thing)
        return record | {"split": thing.split} if thing.split else record
    if is_doc(thing):
        return doc_record(thing, "sc" if thing.spans.get("sc") else "ents")
    match value := plain(thing):
        case dict():
            return value
        case [_, *_] if is_tags(value):
            raise BadRow("tags alone have no text. Give (tokens, tags)")
        case [str(text), dict(labels)]:
            return labels | {"text": text}
        case [str(text), list(labels)]:
            return {"text": text, "tags" if labels and is_tags(labels) else "entities": labels}
        case [list(tokens), list(tags)] if is_tags(tags):
            return {"tokens": tokens, "tags": tags}
        case [_, *_] if all(isinstance(row, list) and len(row) > 1 and is_tags(row[-1:]) for row in value):
            return {"tokens": [row[0] for row in value], "tags": [row[-1] for row in value]}
        case [list(tokens), list(tags)] if len(tokens) == len(tags):  # numbers, or bare labels such as PER
            return {"tokens": tokens, "tags": tags}
    raise BadRow(f"expected {_KINDS}, but found the {type(thing).__name__} {excerpt(str(thing))}")


def plain(value: Any) -> Any:
    """With lists for tuples and arrays, Python's numbers for NumPy's, and dicts for any library's spans."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, Span):
        return _span_attributes(value) | {"value": value.value}
    if {"start", "end", "label"} <= (span := _span_attributes(value)).keys():
        return span
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return list(map(plain, value)) if isinstance(value, list | tuple | set | frozenset) else value


def _span_attributes(thing: object) -> Record:
    known = ((key, name) for key, names in _SPAN_ATTRIBUTES.items() for name in reversed(names))
    found = {key: getattr(thing, name) for key, name in known if hasattr(thing, name)}
    return {key: each.item() if hasattr(each, "item") else each for key, each in found.items()}


def is_tags(thing: object) -> bool:
    return isinstance(thing, list) and all(isinstance(each, str) and is_tag(each) for each in thing)


def are_tag_lists(things: object) -> bool:
    """As seqeval takes them: for each sentence its tags, without the tokens."""
    return isinstance(things, list) and bool(things) and all(is_tags(plain(each)) for each in things)


def tagged_sentence(tags: Sequence[str], like: object, text: str | None) -> Record:
    """A record for a bare list of tags. The tokens come from the spaCy Doc `like`, or else from `text`."""
    if text is None:  # No two tokens are equal, so matching values is matching positions.
        return {"tokens": [f"w{at}" for at in range(len(tags))], "tags": tags}
    if is_doc(like):
        return {"tokens": [token.text for token in like], "tags": tags}
    words = text.split()
    # Scripts without spaces are tagged by character.
    return {"tokens": words if len(tags) != len(letters := list("".join(words))) else letters, "tags": tags}
