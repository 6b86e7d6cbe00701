"""Cutting a long text into the segments that a system labels, alike in `evaluate` and in `extract`."""

from collections.abc import Iterator
from itertools import pairwise

from ..core import Sentence
from .documents import cut_document, sentence_starts


def segments_of(text: str, split_over: int | None) -> Iterator[tuple[int, str]]:
    """Each with its offset. A sentence of over twice the length is cut too, at a space if it has one."""
    if split_over is None or len(text) <= split_over:
        yield from [(0, text)] * bool(text.strip())
        return
    longest = 2 * split_over
    for start, end in pairwise([0, *sentence_starts(text), len(text)]):
        while start < end:
            cut = end
            if end - start > longest:
                cut = text.rfind(" ", start + split_over, start + longest) + 1 or start + longest
            if segment := text[start:cut].lstrip():
                yield cut - len(segment), segment.rstrip()
            start = cut


def labelled_segments(sentence: Sentence, split_over: int | None) -> list[Sentence]:
    """The same cuts, but for those that would break a span."""
    if split_over is None or len(sentence.text) <= split_over:
        return [sentence]
    return list(cut_document(sentence, [start for start, _ in segments_of(sentence.text, split_over)]))
