"""Text with its spans written in: `wake me at [time : five am]`."""

import re
from collections.abc import Iterator

from ...core import Span
from ..entry import Entry
from ..files import MAX_DEPTH, BadRow, InputFile, excerpt
from ..options import ReadOptions
from ..spans import tidy_sentence
from . import Match

# A label starts with a letter, so that [10:30] and [http://...] stay text.
OPENING = re.compile(r"\[\s*+([^\W\d][^\[\]:：\n]{0,99}?)\s?[:：](?!//)\s*")
_MARK = re.compile(rf"{OPENING.pattern}|[\[\]]")


def parse_inline(marked: str) -> tuple[str, list[Span]]:
    """The text without its marks, and its spans. Marks may nest; other brackets stay in the text."""
    text, at = "", 0
    spans = []
    opened: list[tuple[int, str | None]] = []
    for match in _MARK.finditer(marked):
        text += marked[at : match.start()]
        at = match.end()
        if match[0] != "]":
            opened.append((len(text), match[1] and match[1].strip()))
            text += "" if match[1] else "["
            if len(opened) > MAX_DEPTH:
                raise BadRow(f"brackets are nested past the limit of {MAX_DEPTH} levels")
            continue
        start, label = opened.pop() if opened else (0, None)
        if label is None:
            text += "]"
        elif text[start:].strip():
            text = text.rstrip()
            spans.append(Span(start, len(text), label))
        else:
            raise BadRow(f"the mark for {excerpt(label)} has no value")
    for _, label in opened:
        if label:
            raise BadRow(f"the mark for {excerpt(label)} has no closing ]: is the line cut off?")
    return text + marked[at:], spans


def marked_entry(marked: str, file: InputFile, line: int, split: str | None = None) -> Entry:
    text, spans = parse_inline(marked.strip())
    if "[" in text or "]" in text:
        file.note_unread(line, "sentences have brackets that are no [label : value] and were kept as text")
    return Entry(tidy_sentence(text, spans, file, line), file.name, line, split=split)


def match(file: InputFile, options: ReadOptions) -> Match:
    return Match.POSSIBLE.when(any(map(OPENING.search, file.head)))


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    for number, line in file.lines():
        if line.strip():
            try:
                yield marked_entry(line, file, number)
            except BadRow as fault:
                file.reject(number, fault)
