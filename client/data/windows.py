"""The overlapping windows in which a long text is labelled, and the joining of their spans.

A window is a sentence, or a bridge: the text on both sides of some cuts between sentences. Any cut may
fall inside a name, so every cut lies in a bridge, and a bridge adds only the spans that cross a cut.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ...grammars.placing import Placer
from ..core import Prediction, Sentence, Span
from .segments import cut_document, sentence_starts

VERSION = "2"
"""Part of the id of a cell that has long texts. Raise it whenever the windows change."""

_SHORT_LINE = 40

Range = tuple[int, int]


class Labelled(NamedTuple):
    """A window's place in its text, and its predictions. Their offsets count from the window's start."""

    start: int
    end: int
    predictions: Sequence[Prediction]
    placer: Placer | None = None
    """For a reply that lists values without their places."""


class _Found(NamedTuple):
    start: int
    end: int
    prediction: Prediction


def windows_of(text: str, split_over: int | None) -> list[tuple[int, str]]:
    """Each window with its offset, in order. None is longer than twice `split_over`.

    A span of up to a third of `split_over` is whole in some window, wherever it stands.
    """
    sentences = list(sentence_ranges(text, split_over))
    bridges = _bridges(text, sentences, split_over) if split_over else ()
    return [(start, text[start:end]) for start, end in sorted([*sentences, *bridges])]


def sentence_ranges(text: str, split_over: int | None) -> Iterator[Range]:
    """A short text is one range. A sentence of over twice `split_over` is cut too, at a space if possible."""
    if split_over is None or len(text) <= split_over:
        yield from [(0, len(text))] * bool(text.strip())
        return
    longest = 2 * split_over
    for start, end in pairwise([0, *sentence_starts(text), len(text)]):
        while start < end:
            cut = end
            if end - start > longest:
                cut = text.rfind(" ", start + split_over, start + longest) + 1 or start + longest
            if text[start:cut].strip():
                yield _trimmed(text, start, cut)
            start = cut


def _bridges(text: str, sentences: Sequence[Range], split_over: int) -> Iterator[Range]:
    """Each bridge takes as many cuts as fit, so that a text of short lines needs few."""
    margin, slack = max(1, split_over // 3), split_over // 15
    reach = 2 * (split_over - margin - slack)
    # No span of the promised length can cross a stretch of white space that is longer.
    cuts = [(end, start) for (_, end), (start, _) in pairwise(sentences) if start - end < margin]
    first = 0
    while first < len(cuts):
        left = cuts[first][0]
        first = max(first + 1, bisect_right(cuts, left + reach, key=lambda cut: cut[1]))
        start, end = max(0, left - margin), min(len(text), cuts[first - 1][1] + margin)
        # Out to whole words, if a space is near.
        starts, ends = range(start, start - slack - 1, -1), range(end, end + slack + 1)
        start = next((at for at in starts if at == 0 or text[at - 1].isspace()), start)
        end = next((at for at in ends if at == len(text) or text[at].isspace()), end)
        yield _trimmed(text, start, end)


def _trimmed(text: str, start: int, end: int) -> Range:
    part = text[start:end]
    return end - len(part.lstrip()), start + len(part.rstrip())


def are_bridges(windows: Iterable[tuple[int, int | None]]) -> Iterator[bool]:
    """For windows in order, whether each is a bridge: one that starts before the last sentence has ended."""
    reached = 0
    for start, end in windows:
        yield start < reached
        if start >= reached:
            reached = end or 0


def joined(text: str, windows: Sequence[Labelled]) -> list[Prediction]:
    """The predictions of a text's windows, which are in order, with offsets in the whole text.

    Where a bridge has a span that crosses a cut, its spans replace the fragments that the sentences have.
    """
    if len(windows) == 1 and not windows[0].start:
        return list(windows[0].predictions)
    kinds = list(zip(windows, are_bridges(each[:2] for each in windows), strict=True))
    sentences = [each for each, is_bridge in kinds if not is_bridge]
    bridges = [each for each, is_bridge in kinds if is_bridge]
    within = [each for window in sentences for each in _placed(window)]
    replaced, added = _across_cuts(text, bridges, [each.end for each in sentences], within)
    kept = [each for each in within if replaced.isdisjoint(range(each.start, each.end))]
    unplaced = [each for window in sentences for each in window.predictions if each.start is None]
    return [each.prediction for each in sorted(kept + added, key=lambda each: each.start)] + unplaced


def _across_cuts(
    text: str, bridges: Sequence[Labelled], ends: Sequence[int], within: Sequence[_Found]
) -> tuple[set[int], list[_Found]]:
    """The offsets that spans across cuts cover, and the bridges' spans there.

    `ends` are the sentences' ends, and `within` their spans.
    """
    crossing, size = [], max(ends, default=0)
    confidences = {
        at: each.prediction.confidence or 0 for each in within for at in range(each.start, each.end)
    }
    for number, bridge in enumerate(bridges):
        for each in _placed(bridge, everywhere=True):
            if bisect_right(ends, each.start) < bisect_left(ends, each.end) and not _joins_items(
                text, each, confidences
            ):
                # A span at a bridge's edge may be cut short, unless the text ends there too.
                before = each.start - bridge.start if bridge.start else size
                after = bridge.end - each.end if bridge.end < size else size
                crossing.append((-min(before, after), number, each))
    # Where two bridges overlap, the one with more context around the span decides.
    decided_by: dict[int, int] = {}
    added: dict[_Found, None] = {}
    for _, number, each in sorted(crossing, key=lambda each: each[:2]):
        if all(decided_by.get(at, number) == number for at in range(each.start, each.end)):
            decided_by.update(dict.fromkeys(range(each.start, each.end), number))
            added[each] = None
    for number, bridge in enumerate(bridges):
        for each in _placed(bridge):
            if any(decided_by.get(at) == number for at in range(each.start, each.end)):
                added[each] = None
    return set(decided_by), list(added)


def _joins_items(text: str, span: _Found, confidences: Mapping[int, float]) -> bool:
    """Whether a span continues past a short line, and has less confidence than a span that it overlaps.

    Such a line is a heading or a list's item, not wrapped text. A tagger sees no line breaks, and would
    merge the names on neighbouring lines.
    """
    line_end, confidence = text.find("\n", span.start, span.end), span.prediction.confidence
    if line_end < 0 or confidence is None:
        return False
    is_short = line_end < _SHORT_LINE or "\n" in text[line_end - _SHORT_LINE : line_end]
    return is_short and any(confidences.get(at, 0) > confidence for at in range(span.start, span.end))


def _placed(window: Labelled, *, everywhere: bool = False) -> Iterator[_Found]:
    """With `everywhere`, a listed value stands for each of its occurrences, as a reply may list it once."""
    for each in window.predictions:
        if each.start is not None and each.end is not None:
            others = window.placer.occurrences(each.value) if everywhere and window.placer else ()
            for start, end in dict.fromkeys([(each.start, each.end), *others]):
                start, end = start + window.start, end + window.start
                yield _Found(start, end, each._replace(start=start, end=end))


def training_windows(record: Sentence, split_over: int | None) -> list[Sentence]:
    """The sentences that `windows_of` gives, with their spans. Two are joined where a span crosses the cut.

    This keeps an example from teaching a fragment of a name. Scored texts are never cut in this way.
    """
    if split_over is None or len(record.text) <= split_over:
        return [record]
    return list(cut_document(record, [start for start, _ in sentence_ranges(record.text, split_over)]))


def windows_with_gold(record: Sentence, split_over: int | None) -> Iterator[Sentence]:
    """Each window of `windows_of`, with the spans that are whole in it: its right answer."""
    for start, text in windows_of(record.text, split_over):
        first, last = (
            bisect_left(record.spans, at, key=lambda s: s.start) for at in (start, start + len(text))
        )
        whole = (span for span in record.spans[first:last] if span.end <= start + len(text))
        yield record.with_text(text, tuple(Span(s.start - start, s.end - start, s.label) for s in whole))
