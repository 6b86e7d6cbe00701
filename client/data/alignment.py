"""Moving a system's predictions onto the gold records, which may cut the same text in other places."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from ..core import Prediction, Sentence, Span
from ..errors import InputError
from ..progress import counted
from .files import excerpt
from .records import Entry
from .spans import letters, predictions_on

_CONTEXT = 30


def aligned(gold: Sequence[Entry], predicted: Sequence[Entry]) -> list[list[Prediction]]:
    """Each gold record's predictions. A span that crosses records belongs to the one in which it starts."""
    found: list[list[Prediction]] = []
    for records, entries in _same_texts(gold, predicted):
        texts = [each.sentence.text for each in records]
        starts = list(accumulate((len(text) + 1 for text in texts[:-1]), initial=0))
        own: list[list[Prediction]] = [[] for _ in records]
        for each in predictions_on(" ".join(texts), concatenated(entries)):
            if each.start is None or each.end is None:
                own[0].append(each)
                continue
            row = bisect_right(starts, each.start) - 1
            own[row].append(each._replace(start=each.start - starts[row], end=each.end - starts[row]))
        found += own
    return found


def concatenated(entries: Sequence[Entry]) -> Entry:
    """One entry with all the texts, spaces between them, and their spans."""
    if len(entries) == 1:
        return entries[0]
    spans: list[Span] = []
    confidences, shift = {}, 0
    for entry in entries:
        for span in entry.sentence.spans:
            spans.append(replace(span, start=span.start + shift, end=span.end + shift))
            if entry.confidences and span in entry.confidences:
                confidences[spans[-1]] = entry.confidences[span]
        shift += len(entry.sentence.text) + 1
    whole = Sentence(" ".join(entry.sentence.text for entry in entries), tuple(spans))
    return Entry(whole, tuple(each for entry in entries for each in entry.unplaced), confidences)


def _same_texts(
    gold: Sequence[Entry], predicted: Sequence[Entry]
) -> Iterator[tuple[Sequence[Entry], Sequence[Entry]]]:
    """Pairs the shortest runs of records that hold the same letters, such as a document and its sentences."""
    ours, theirs = ([letters(each.sentence.text) for each in side] for side in (gold, predicted))
    ends, their_ends = list(accumulate(map(len, ours))), list(accumulate(map(len, theirs)))
    if (wanted := "".join(ours)) != (given := "".join(theirs)):
        pairs = enumerate(zip(wanted, given, strict=False))
        at = next((at for at, (a, b) in pairs if a != b), min(len(wanted), len(given)))
        raise InputError(
            f"The predictions have {_passage(predicted, their_ends, at)}, where the gold data has "
            f"{_passage(gold, ends, at)}. The gold has {counted(len(gold), 'records')}, and the predictions "
            f"{len(predicted):,}. Both sides must hold the same text in the "
            "same order, as sentences or documents"
        )
    # A record without letters joins the run before it.
    last, their_last = ({end: row for row, end in enumerate(each, 1)} for each in (ends, their_ends))
    first = their_first = 0
    for end, row in last.items():
        if end in their_last:
            yield gold[first:row], predicted[their_first : their_last[end]]
            first, their_first = row, their_last[end]


def _passage(entries: Sequence[Entry], ends: Sequence[int], at: int) -> str:
    """The text around a letter, with its file and line."""
    if (row := bisect_right(ends, at)) == len(entries):
        return "no more text"
    text, wanted = entries[row].sentence.text, at - (ends[row - 1] if row else 0)
    offset = bisect_right(list(accumulate(len(letters(each)) for each in text)), wanted)
    return f"{excerpt(text[max(0, offset - _CONTEXT) :])} ({entries[row].place})"
