"""BRAT standoff: a document in NAME.txt and its spans in NAME.ann."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from ...core import Span
from ..documents import document_sentences, sentence_starts
from ..entry import Entry
from ..files import BadRow, InputFile, excerpt, open_input
from ..offsets import from_utf16, same_words
from ..options import ReadOptions
from ..spans import tidy_sentence
from . import Match

_TEXT_BOUND = re.compile(r"T\S*\s+(\S+) (\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*)\s(.*)")
# Relations, events, attributes, normalisations, notes and equivalences mark no text of their own.
_OTHER_KIND = re.compile(r"([REAMN]\d\S*|#\S*|\*)\s")


@dataclass(frozen=True)
class _Mention:
    line: int
    label: str
    fragments: list[tuple[int, int]]
    quote: str


def match(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(file.suffix == ".ann")


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    """`file` is the .ann file."""
    with open_input(file.path.with_suffix(".txt"), options.encoding) as document:
        text = document.read_text()
    mentions = list(_mentions(file))
    readings = list(_readings(text, mentions))
    text, mentions = min(readings, key=lambda reading: len(_misquoted(*reading)))
    misquoted = _misquoted(text, mentions)
    for mention in misquoted:
        start, end = mention.fragments[0][0], mention.fragments[-1][1]
        found = f"covers {excerpt(text[start:end])} of" if end <= len(text) else "is outside"
        file.reject(mention.line, f"the span of {excerpt(mention.quote)} {found} {document.path.name}")
    spans = []
    rejected_lines = {mention.line for mention in misquoted}
    for mention in mentions:
        if mention.line in rejected_lines:
            continue
        if any(text[end:start].strip() for (_, end), (start, _) in pairwise(mention.fragments)):
            file.note(mention.line, "discontinuous spans were read from their first part to their last")
        span = Span(min(mention.fragments)[0], max(end for _, end in mention.fragments), mention.label)
        spans.append(span)
    try:
        whole = tidy_sentence(text, spans, file, 0)
    except BadRow as fault:
        raise document.error(None, fault) from None
    rejected = [fragment for mention in misquoted for fragment in mention.fragments]
    sentences = document_sentences(whole, sentence_starts(text, options.splitter), rejected)
    return (Entry(sentence, document.name, 0, document=0) for sentence in sentences)


def _mentions(file: InputFile) -> Iterator[_Mention]:
    for number, line in file.lines():
        if match := _TEXT_BOUND.fullmatch(line.lstrip()):
            fragments = [(int(start), int(end)) for start, end in map(str.split, match[2].split(";"))]
            yield _Mention(number, match[1], fragments, match[3])
        elif line.strip() and not _OTHER_KIND.match(line.lstrip()):
            file.reject(number, f"expected 'T1<tab>LABEL START END<tab>text', but found {excerpt(line)}")


def _readings(text: str, mentions: list[_Mention]) -> Iterator[tuple[str, list[_Mention]]]:
    """The ways in which tools count: a line end as one or two, an emoji as one or two, a byte-order mark."""
    unix = text.replace("\r\n", "\n")
    for counted in dict.fromkeys([text, unix, unix.replace("\n", "\r\n")]):
        for convert in (int, from_utf16(counted)):
            for mark in (0, 1):
                yield (
                    counted,
                    [
                        _Mention(
                            m.line,
                            m.label,
                            [(convert(a - mark), convert(b - mark)) for a, b in m.fragments],
                            m.quote,
                        )
                        for m in mentions
                    ],
                )


def _misquoted(text: str, mentions: list[_Mention]) -> list[_Mention]:
    return [
        mention
        for mention in mentions
        if not all(0 <= start <= end <= len(text) for start, end in mention.fragments)
        or not same_words(" ".join(text[start:end] for start, end in mention.fragments), mention.quote)
    ]
