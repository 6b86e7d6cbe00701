"""A text as tokens, for the tools that put spans on tokens."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from ....grammars.words import word_offsets
from ...core import Sentence, Span


@dataclass(frozen=True)
class Tokens:
    """As spaCy has them: one space after a token belongs to it, and any other white space is a token."""

    offsets: list[tuple[int, int]]
    words: list[str]
    spaces: list[bool]

    def of(self, span: Span) -> tuple[int, int]:
        """Half open."""
        return bisect_left(self.offsets, (span.start,)), bisect_left(self.offsets, (span.end,))


def tokens_of(sentence: Sentence) -> Tokens:
    """Words, cut where a span starts or ends inside one."""
    text, tokens = sentence.text, Tokens([], [], [])
    edges = {edge for span in sentence.spans for edge in (span.start, span.end)}
    for start, end in pairwise(sorted({0, len(text)}.union(edges, *word_offsets(text)))):
        if text[start] == " " and tokens.words and not tokens.words[-1].isspace() and not tokens.spaces[-1]:
            tokens.spaces[-1] = True
            start += 1
        if start < end:
            tokens.offsets.append((start, end))
            tokens.words.append(text[start:end])
            tokens.spaces.append(False)
    return tokens


def outermost(spans: Iterable[Span]) -> list[Span]:
    """Of spans that overlap, the first and longest."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    return kept
