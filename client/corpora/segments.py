"""Cutting a long text into the pieces that are asked about."""

from collections.abc import Iterator
from itertools import pairwise

from .documents import sentence_starts


def segments_of(text: str, split_over: int) -> Iterator[tuple[int, str]]:
    """Each with its offset. A sentence of over twice the length is cut too, at a space if it has one."""
    starts = sentence_starts(text) if len(text) > split_over else ()
    longest = 2 * split_over
    for start, end in pairwise([0, *starts, len(text)]):
        while start < end:
            cut = end
            if end - start > longest:
                cut = text.rfind(" ", start + split_over, start + longest) + 1 or start + longest
            if piece := text[start:cut].lstrip():
                yield cut - len(piece), piece.rstrip()
            start = cut
