"""The only wrappings that leave a reply valid: a think block, and a code fence."""

import re
from collections.abc import Callable

from .drafts import FENCED

Sides = Callable[[str], tuple[str, str]]

# Some chat templates open the think block themselves, so a reply may hold only its end.
_THINKING = re.compile(r"\A(?:\s*<think>.*?(?:</think>|\Z)|.*?^</think>[ \t\r]*$)", re.DOTALL | re.MULTILINE)


def unwrapped(reply: str, labels: tuple[str, ...], sides: Sides) -> str:
    if "think>" in reply and "think" not in labels and not _opens_with_a_value(reply, labels, sides):
        reply = _THINKING.sub("", reply, count=1)
    if "```" in reply and (fenced := FENCED.search(reply)):
        return fenced[1]
    return reply


def _opens_with_a_value(reply: str, labels: tuple[str, ...], sides: Sides) -> bool:
    """`<think>: tag` is a mention, in a format that puts the value first."""
    line = reply.partition("\n")[0]
    endings = [after for before, after in map(sides, labels) if after and not before]
    return "</think>" not in line and line.endswith((*endings, *(f": {label}" for label in labels)))
