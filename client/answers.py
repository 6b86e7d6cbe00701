"""From a stored reply to mentions with their places in the sentence."""

from collections.abc import Sequence

from ..grammars import FORMATS, Format, Mention
from ..grammars.json_list import JsonObject
from ..grammars.placing import Offsets, Placer

JSON_OBJECT = JsonObject()
REPLY_FORMATS: dict[str, Format] = FORMATS | {JSON_OBJECT.name: JSON_OBJECT}


def read_reply(
    text: str, outcome: str, format: Format, labels: Sequence[str], placer: Placer
) -> list[tuple[Mention, Offsets | None]]:
    if outcome == "rejected":
        return []
    return placer.place(format.parse(text, labels, truncated=outcome == "truncated"))
