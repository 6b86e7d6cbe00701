"""Mends the tags of a classifier that may have learned another scheme, on longer words than ours.

What it says of the later pieces of such a word was never trained, and can be anything.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ...core import Sentence
from ..bio import Offsets
from ..marginals import Scores

_HYPHEN = re.compile(r"(?<=\w)-(?=\w)")


def joins_hyphenated(sentences: Iterable[Sentence]) -> bool:
    """Whether the data's spans take a word such as `Syrian-backed` whole, far more often than not."""
    whole = parted = 0
    for sentence in sentences:
        for hyphen in _HYPHEN.finditer(sentence.text):
            whole += any(span.start < hyphen.start() and hyphen.end() < span.end for span in sentence.spans)
            parted += any(span.end == hyphen.start() or span.start == hyphen.end() for span in sentence.spans)
    return whole > 10 * parted


def mend(chances: Scores, texts: Sequence[str], offsets: Sequence[Offsets], *, hyphenated: bool) -> None:
    """An I tag begins a span unless its label comes before it, and a B tag continues one that it is joined
    to. A mark right after a letter or digit begins none. A `hyphenated` word has its first part's label.
    """
    words = [(text, *word) for text, own in zip(texts, offsets, strict=True) for word in own]
    outside, begins, inside = chances[:, 0], chances[:, 1::2], chances[:, 2::2]
    for at, (text, start, _) in enumerate(words if hyphenated else ()):
        if start and (_HYPHEN.match(text, start) or _HYPHEN.match(text, start - 1)):
            outside[at], begins[at], inside[at] = outside[at - 1], 0, begins[at - 1] + inside[at - 1]
    before = np.roll(begins + inside, 1, axis=0)
    before[[at == 0 for own in offsets for at in range(len(own))]] = 0
    joined = [at > 0 and own[at - 1][1] == word[0] for own in offsets for at, word in enumerate(own)]
    moved = inside * (1 - before) - begins * before * np.array(joined)[:, None]
    begins += moved
    inside -= moved
    marks = [text[start - 1 : start].isalnum() and not text[start].isalnum() for text, start, _ in words]
    outside[marks] += begins[marks].sum(axis=1)
    begins[marks] = 0
