"""Recovering a value that a model could not spell, from the sentence.

T5 has no token for `í`, `<` or `{`, and its tokenizer rewrites `½` and `ﬁ`.
"""

import re
import unicodedata

from .mention import single_spaced
from .words import word_offsets

_UNKNOWN = re.compile("(?:\ufffd|<unk>)+")
_UNWRITABLE_ASCII = "<{}\\^`~"
_LONGEST_VALUE = 200  # characters


def aligned(value: str, text: str) -> str:
    """The first and longest span that the value spells as well as T5 can. Otherwise the value itself."""
    if text.isascii() and not _UNKNOWN.search(value):
        return value
    parts = _UNKNOWN.split(_normalised(value))
    offsets = word_offsets(text)
    for at, (start, _) in enumerate(offsets):
        spans = [single_spaced(text[start:end]) for _, end in offsets[at:] if end - start <= _LONGEST_VALUE]
        if fitting := [span for span in spans if _spells(parts, _normalised(span))]:
            return fitting[-1]
    return value


def _spells(parts: list[str], span: str) -> bool:
    """Whether the span is these parts, with one or more unwritable characters between each two."""
    reached = {len(parts[0])} if span.startswith(parts[0]) else set()
    for part in parts[1:]:
        starts = set()
        for at in reached:
            while at < len(span) and (not span[at].isascii() or span[at] in _UNWRITABLE_ASCII):
                at += 1
                starts.add(at)
        reached = {at + len(part) for at in starts if span.startswith(part, at)}
    return len(span) in reached


def _normalised(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
