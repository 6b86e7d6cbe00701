"""Old doccano, which lists the spans of all its users in one record."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ...files import InputFile
from ...options import ReadOptions
from . import Record, Rewrite


def rewriter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    return _by_user if any(_users(record) for record in head) else None


def _users(record: Record) -> dict[str, list[Any]]:
    spans = record.get("annotations")
    users = defaultdict(list)
    if isinstance(spans, list) and all(isinstance(span, dict) and "user" in span for span in spans):
        for span in spans:
            users[str(span["user"])].append(span)
    return users


def _by_user(record: Record, line: int) -> Iterator[Record]:
    if not (users := _users(record)):
        yield record
    for user, spans in users.items():
        yield {"id": line} | record | {"annotations": spans, "annotator": user}
