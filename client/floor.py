"""The no-model floor: copy the examples' values that occur in the sentence."""

from collections.abc import Sequence

from ..grammars import Mention
from ..grammars.placing import Placer
from .prompts import mentions_of
from .sentence import Sentence, Span


def copy_from_examples(text: str, examples: Sequence[Sentence], *, nested: bool = False) -> list[Mention]:
    """A value takes its label from the nearest example that has it. Longer values win where spans overlap."""
    placer = Placer(text)
    labels: dict[tuple[int, int], str] = {}
    for example in examples:
        for label, value in mentions_of(example):
            for offsets in placer.occurrences(value):
                labels.setdefault(offsets, label)
    spans: list[Span] = []
    for start, end in sorted(labels, key=lambda offsets: offsets[0] - offsets[1]):
        if nested or not any(span.start < end and start < span.end for span in spans):
            spans.append(Span(start, end, labels[start, end]))
    return mentions_of(Sentence(text, tuple(sorted(spans))))
