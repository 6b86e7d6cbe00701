"""From a stored reply to mentions with their places in the sentence."""

from collections.abc import Iterator, Sequence

import orjson

from ....grammars import FORMATS, Format, Mention
from ....grammars.aligning import aligned
from ....grammars.json_list import JsonObject
from ....grammars.placing import Offsets, Placer
from ...backends.messages import Reply

JSON_OBJECT = JsonObject()
REPLY_FORMATS: dict[str, Format] = FORMATS | {JSON_OBJECT.name: JSON_OBJECT}


def read_reply(
    text: str, outcome: str, format: Format, labels: Sequence[str], placer: Placer
) -> list[tuple[Mention, Offsets | None]]:
    if outcome == "rejected":
        return []
    if format.per_label:
        return placer.place(list(_label_by_label(text, format, placer)))
    return placer.place(format.parse(text, labels, truncated=outcome == "truncated"))


def is_valid(text: str, outcome: str, format: Format, labels: Sequence[str]) -> bool:
    if outcome != "finished":
        return False
    if format.per_label:
        return all(format.is_valid(reply, [label]) for label, reply, _ in _parts(text))
    return format.is_valid(text, labels)


def joined(labels: Sequence[str], replies: Sequence[Reply]) -> Reply:
    """The replies for each label as one: a JSON line each, of label, raw reply and outcome."""
    if rejected := next((reply for reply in replies if reply.outcome == "rejected"), None):
        return rejected

    def total(name: str) -> int | None:
        counts = [getattr(reply, name) for reply in replies]
        return None if None in counts else sum(counts)

    lines = (
        orjson.dumps([label, each.text, each.outcome]) for label, each in zip(labels, replies, strict=True)
    )
    return Reply(
        b"\n".join(lines).decode(),
        "truncated" if any(reply.outcome == "truncated" for reply in replies) else "finished",
        total("prompt_tokens"),
        total("cached_tokens"),
        total("completion_tokens"),
        max(reply.seconds or 0 for reply in replies),
    )


def _parts(text: str) -> Iterator[list[str]]:
    return map(orjson.loads, text.split("\n"))


def _label_by_label(text: str, format: Format, placer: Placer) -> Iterator[Mention]:
    for label, reply, outcome in _parts(text):
        for _, value in format.parse(reply, [label], truncated=outcome == "truncated"):
            if placer.occurrences(value):
                yield Mention(label, value)
            elif value.rstrip(".").casefold() != format.empty.casefold():
                yield Mention(label, aligned(value, placer.text))
