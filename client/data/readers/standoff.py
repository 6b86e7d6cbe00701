"""Documents with standoff annotations.

- BRAT: the text in NAME.txt and its spans in NAME.ann.
- PubTator: `ID|t|title` and `ID|a|abstract`, then a mention a line.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from ...core import Span
from ..files import BadRow, InputFile, Match, excerpt, open_input
from ..options import ReadOptions
from ..records import Entry
from ..segments import document_entries
from ..spans import RawSpan, checked_label, clean_sentence, from_utf16, resolve_offsets, same_words

_TEXT_BOUND = re.compile(r"(T\S*)\s+(\S+) (\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*)\s(.*)")
_NORMALISATION = re.compile(r"N\S*\s+\S+ (T\S*) (\S+)")
# Relations, events, attributes, normalisations, notes and equivalences mark no text of their own.
_OTHER_KIND = re.compile(r"([REAMN]\d\S*|#\S*|\*)\s")

_PASSAGE = re.compile(r"([^\s|]+)\|([a-z]\w*)\|(.*)")
_MENTION = re.compile(r"[^\s|]+\t(\d{1,12})\t(\d{1,12})\t([^\t]*)\t([^\t]+)(?:\t([^\t]*).*)?")
_RELATION = re.compile(r"[^\s|]+\t[^\W\d][^\t]*\t[^\t]+\t.+")
_ID = re.compile(r"[^\s|]*")
_NO_CONCEPT = ("", "-", "-1")


@dataclass(frozen=True)
class _Mention:
    line: int
    label: str
    fragments: list[tuple[int, int]]
    quote: str
    value: str | None


def match_brat(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(file.suffix == ".ann")


def read_brat(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    """`file` is the .ann file."""
    with open_input(file.path.with_suffix(".txt"), options.encoding) as document:
        text = document.read_text()
    mentions = list(_mentions(file))
    interpretations = list(_interpretations(text, mentions))
    text, mentions = min(interpretations, key=lambda each: len(_misquoted(*each)))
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
        span = Span(
            min(mention.fragments)[0], max(end for _, end in mention.fragments), mention.label, mention.value
        )
        spans.append(span)
    try:
        whole = clean_sentence(text, spans, file, 0)
    except BadRow as fault:
        raise document.error(None, fault) from None
    rejected = [fragment for mention in misquoted for fragment in mention.fragments]
    source = file.source.removesuffix(file.path.name) + document.path.name
    whole = replace(whole, file=source, line=1, document=source)
    yield from document_entries(Entry(whole, running_text=True), rejected)


def _mentions(file: InputFile) -> Iterator[_Mention]:
    lines = list(file.lines())
    values = {found[1]: found[2] for _, line in lines if (found := _NORMALISATION.match(line.lstrip()))}
    for number, line in lines:
        if match := _TEXT_BOUND.fullmatch(line.lstrip()):
            name, label, offsets, quote = match.groups()
            fragments = [(int(start), int(end)) for start, end in map(str.split, offsets.split(";"))]
            yield _Mention(number, label, fragments, quote, values.get(name))
        elif line.strip() and not _OTHER_KIND.match(line.lstrip()):
            file.reject(number, f"expected 'T1<tab>LABEL START END<tab>text', but found {excerpt(line)}")


def _interpretations(text: str, mentions: list[_Mention]) -> Iterator[tuple[str, list[_Mention]]]:
    """Each way in which a tool may have counted line ends, emoji and a byte-order mark."""
    unix = text.replace("\r\n", "\n")
    for counted in dict.fromkeys([text, unix, unix.replace("\n", "\r\n")]):
        for convert in (int, from_utf16(counted)):
            for mark in (0, 1):
                moved = [
                    replace(
                        each, fragments=[(convert(a - mark), convert(b - mark)) for a, b in each.fragments]
                    )
                    for each in mentions
                ]
                yield counted, moved


def _misquoted(text: str, mentions: list[_Mention]) -> list[_Mention]:
    return [
        mention
        for mention in mentions
        if not all(0 <= start <= end <= len(text) for start, end in mention.fragments)
        or not same_words(" ".join(text[start:end] for start, end in mention.fragments), mention.quote)
    ]


def match_pubtator(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(re.match(r"[^\s|]+\|t\|", file.head[0].lstrip()))


def read_pubtator(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    lines = ((number, line.lstrip()) for number, line in file.lines(filled=True))
    for pmid, group in groupby(lines, lambda row: _ID.findall(row[1])[0]):
        rows = list(group)
        text = _text([line for _, line in rows])
        spans, rejected = [], []
        for number, line in rows:
            if found := _MENTION.fullmatch(line):
                start, end = int(found[1]), int(found[2])
                concept = (found[5] or "").strip()
                value = None if concept in _NO_CONCEPT else concept
                try:
                    raw = RawSpan(start, end, checked_label(found[4]), found[3], value=value)
                    spans += resolve_offsets(text, [raw], options.offsets, file, number)
                except BadRow as fault:
                    file.reject(number, fault)
                    rejected.append((start, end))
            elif not (_PASSAGE.fullmatch(line) or _RELATION.fullmatch(line)):
                file.reject(number, f"expected ID, start, end, text and type between tabs: {excerpt(line)}")
        try:
            whole = clean_sentence(text, spans, file, rows[0][0], document=pmid)
        except BadRow as fault:
            file.reject(rows[0][0], fault)
            continue
        yield from document_entries(Entry(whole, running_text=True), rejected)


def _text(lines: list[str]) -> str:
    """The title and abstract, a line break apart. Trailing spaces stay only if the offsets count them."""
    passages = [found[3] for found in map(_PASSAGE.fullmatch, lines) if found]
    mentions = [(int(m[1]), int(m[2]), m[3]) for m in map(_MENTION.fullmatch, lines) if m]
    texts = ("\n".join(passages), "\n".join(map(str.rstrip, passages)))
    return max(texts, key=lambda text: sum(text[start:end] == quote for start, end, quote in mentions))
