"""Cutting a labelled document into sentences, and never inside a span.

The spans thus decide some cuts. Texts that are scored are cut by windows.py, which does not see the spans.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import sentencex

from ..core import Sentence, Span
from ..progress import counted
from .records import Entry, numbered_document

# Characters. Outside ASCII, sentencex takes time quadratic in the length of what it is given.
_WINDOW, _MARGIN = 8000, 1000
_LINE = re.compile(r"[^\r\n]+")


def sentence_starts(text: str) -> Iterator[int]:
    """A line break ends a sentence too: lists, headings and logs have no full stops."""
    for line in _LINE.finditer(text):
        at, end = line.span()
        if at:
            yield at
        while at < end:
            found = sentencex.get_sentence_boundaries("en", text[at : min(at + _WINDOW, end)])
            starts = [at + sentence["start_index"] for sentence in found if sentence["start_index"]]
            if at + _WINDOW >= end:
                yield from starts
                break
            # The window may end inside a quotation or a word, so the next window decides the cuts there.
            sure = [start for start in starts if start <= at + _WINDOW - _MARGIN]
            yield from sure
            at = sure[-1] if sure else at + _WINDOW - 2 * _MARGIN


def cut_document(document: Sentence, starts: Iterable[int]) -> Iterator[Sentence]:
    """The text between the starts, trimmed. A start inside a span is skipped."""
    text, spans = document.text, document.spans
    begin = reach = first = last = 0
    for end in [*sorted(starts), len(text)]:
        while last < len(spans) and spans[last].start < end:
            reach = max(reach, spans[last].end)
            last += 1
        if reach > end:
            continue
        piece = text[begin:end].lstrip()
        shift = end - len(piece)
        if piece:
            moved = (Span(s.start - shift, s.end - shift, s.label, s.value) for s in spans[first:last])
            yield document.with_text(piece.rstrip(), tuple(moved))
        begin, first = end, last


def document_sentences(
    document: Sentence, starts: Iterable[int], rejected: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, Sentence]]:
    """Each sentence with its offset. One that a rejected span touches is left out, as it lacks a label."""
    size = len(document.text)
    marks = [Span(start, min(end, size), "") for start, end in rejected if 0 <= start < min(end, size)]
    marked = document.with_text(document.text, tuple(sorted([*document.spans, *marks])))
    end = 0
    for sentence in cut_document(marked, starts):
        start = document.text.index(sentence.text, end)
        end = start + len(sentence.text)
        if all(span.label for span in sentence.spans):
            yield start, sentence


def document_entries(document: Entry, rejected: Sequence[tuple[int, int]]) -> Iterable[Entry]:
    """The document as one record or, if some of its spans were rejected, its other sentences."""
    return _sentences(document, rejected) if rejected else [document._replace(whole_document=True)]


def in_sentences(entries: Iterable[Entry], *, every_record: bool) -> Iterator[Entry]:
    """The entries, with whole documents cut into sentences, and other records too if `every_record`."""
    for number, entry in enumerate(entries, 1):
        if not (every_record or entry.whole_document):
            yield entry
            continue
        document = entry.sentence.document or numbered_document(entry.sentence.file, number)
        yield from _sentences(entry._replace(sentence=replace(entry.sentence, document=document)), ())


def crossing_notes(documents: Iterable[Entry]) -> list[str]:
    """A warning if `in_sentences` would skip a cut, which tells a system where a span is."""
    crossing = 0
    for entry in documents:
        starts = list(sentence_starts(entry.sentence.text))
        crossing += sum(
            bisect_right(starts, s.start) < bisect_left(starts, s.end) for s in entry.sentence.spans
        )
    note = (
        f"Sentences were joined to keep {counted(crossing, 'spans')} whole. That hints at the answer, so "
        "a score on these sentences can be too high. Score the whole documents instead."
    )
    return [note] if crossing else []


def _sentences(entry: Entry, rejected: Sequence[tuple[int, int]]) -> Iterator[Entry]:
    whole = entry.sentence
    line_ends = [found.start() for found in re.finditer("\n", whole.text)] if entry.running_text else []
    for start, sentence in document_sentences(whole, sentence_starts(whole.text), rejected):
        yield Entry(replace(sentence, line=whole.line and whole.line + bisect_left(line_ends, start)))
