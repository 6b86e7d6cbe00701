"""Spans from any layout: checking them, converting offsets to code points, and aligning tokenisations."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Unpack

from ...grammars.words import letters_of, single_spaced, with_selectors
from ..core import Prediction, Sentence, Span
from .files import MAX_LINE, BadRow, InputFile, excerpt
from .options import Offsets
from .records import Entry, Metadata, make_sentence

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_INSIDE_WORD = "spans start or end inside a word"
_FIRST_UNSPACED = "\u0e00"  # Thai. Scripts from here on may have no spaces, or attach particles to names.

_CRLF_AS_ONE = "texts have offsets that count a CRLF line end as one character, and were converted"
_CRLF_AS_TWO = (
    "texts have CRLF line ends, which were counted as two characters. "
    "To count them as one, pass --offsets crlf-as-one"
)


def checked_label(label: object) -> str:
    """Labels go into prompts, grammars and tables, where a control character would break a line."""
    if not isinstance(label, str) or not label.strip() or _CONTROL.search(label.strip()):
        raise BadRow(f"a label must be a name on one line, but found {excerpt(label)}")
    return label.strip()


def trimmed(text: str, span: Span) -> Span:
    value = text[span.start : span.end]
    start = span.end - len(value.lstrip())
    return Span(start, start + len(value.strip()), span.label, span.value)


def clean_sentence(
    text: str, spans: Iterable[Span], file: InputFile, line: int, **metadata: Unpack[Metadata]
) -> Sentence:
    """A sentence whose spans are sorted, distinct, and free of white space at their edges."""
    if len(text) > MAX_LINE:
        raise BadRow(f"the text is longer than the limit of {MAX_LINE:,} characters")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise BadRow("the text holds half of an emoji (a lone surrogate)") from None
    kept: set[Span] = set()
    for span in spans:
        if not span.label.isidentifier():  # Most labels are, and need no closer look.
            checked_label(span.label)
        value = text[span.start : span.end]
        if value != value.strip() or not value:
            if not value.strip():
                file.note(line, "spans of nothing but white space were dropped")
                continue
            file.note(line, "spans were trimmed of white space")
            span = trimmed(text, span)
        if span.value is not None and same_words(span.value, value):
            span = Span(span.start, span.end, span.label)
        if span in kept:
            file.note(line, "spans that repeat another were dropped")
        elif _cuts_word(text, span.start) or _cuts_word(text, span.end):
            file.note(line, _INSIDE_WORD)
        kept.add(span)
    return make_sentence(text, tuple(sorted(kept)), file, line, **metadata)


def check_on_words(file: InputFile, spans: int) -> None:
    """Offsets that count tokens or bytes, or that include their end, mostly fall inside words."""
    inside = file.times_noted(_INSIDE_WORD)
    if inside > spans / 2 and (inside >= 5 or inside == spans > 1):
        raise file.error(
            None,
            f"{inside:,} of {spans:,} {_INSIDE_WORD}. If a span includes its end offset, pass --offsets "
            "code-points-inclusive. If offsets count words, pass --offsets tokens or tokens-inclusive. "
            "If the spans are right as they are, pass --offsets code-points",
        )


def on_words(text: str, spans: Iterable[Span]) -> bool:
    """Whether every span lies in the text, and starts and ends at a word boundary."""
    return all(
        0 <= span.start < span.end <= len(text)
        and not (text[span.start].isspace() or text[span.end - 1].isspace())
        and not (_cuts_word(text, span.start) or _cuts_word(text, span.end))
        for span in spans
    )


def _cuts_word(text: str, at: int) -> bool:
    """The edge of a number, as in `10|mg`, is no sign of wrong offsets."""
    if not 0 < at < len(text) or " " in text[at - 1 : at + 1] or text[at - 1].isdigit() != text[at].isdigit():
        return False
    return all(
        (character.isalnum() or unicodedata.combining(character)) and character < _FIRST_UNSPACED
        for character in text[at - 1 : at + 1]
    )


@dataclass(frozen=True, slots=True)
class RawSpan:
    """A span as its file states it, with the text that the file says it covers."""

    start: int
    end: int
    label: str
    quote: str | None = None
    confidence: float | None = None
    value: str | None = None
    hint: str | None = None
    """A string that may be the span's text, or another name for it such as a normalised value."""


def from_utf16(text: str) -> Callable[[int], int]:
    """Converts offsets of JavaScript and Java, which count an emoji as two."""
    wide = [at for at, character in enumerate(text) if character > "\uffff"]
    units = [at + earlier for earlier, at in enumerate(wide)]
    return lambda offset: offset - bisect_left(units, offset)


def same_words(first: str, second: str) -> bool:
    return first == second or first.split() == second.split()


def resolve_offsets(
    text: str, raw_spans: Sequence[RawSpan], offsets: Offsets | None, file: InputFile, line: int
) -> list[Span]:
    """The raw spans as spans of `text`. If they quote their texts, that decides how offsets count."""
    spans = _in_code_points(text, raw_spans, offsets, crlf_as_one=offsets == "crlf-as-one")
    if raw_spans and offsets in (None, "utf-16") and "\r\n" in text:
        shifted = _in_code_points(text, raw_spans, offsets, crlf_as_one=True)
        if shifted != spans:
            fits, shifted_fits = _fits(text, raw_spans, spans), _fits(text, raw_spans, shifted)
            quoted = any(raw.quote for raw in raw_spans)
            if shifted_fits and (not fits or (file.times_noted(_CRLF_AS_ONE) and not quoted)):
                file.note(line, _CRLF_AS_ONE)
                spans = shifted
            elif fits == shifted_fits and not quoted:
                file.note(line, _CRLF_AS_TWO)
    if raw_spans and offsets is None and not text.isascii() and not _fits(text, raw_spans, spans):
        ways = (_in_code_points(text, raw_spans, "utf-16", crlf_as_one=way) for way in (False, True))
        if converted := next((way for way in ways if _fits(text, raw_spans, way)), None):
            if not any(raw.quote for raw in raw_spans):
                raise BadRow(
                    "the offsets seem to count an emoji as two characters, as JavaScript does. "
                    "Pass --offsets utf-16 if so, or --offsets code-points if not"
                )
            spans = converted
    for raw, span in zip(raw_spans, spans, strict=True):
        if not 0 <= span.start < span.end <= len(text):
            fault = (
                "is empty or reversed"
                if span.start >= span.end
                else f"is outside the text of {len(text)} characters"
            )
            raise BadRow(f"the span {raw.start}-{raw.end} ({excerpt(raw.label)}) {fault}")
    if cause := _misquoted(text, raw_spans, spans):
        raise BadRow(cause)
    return spans


def _in_code_points(
    text: str, raw_spans: Sequence[RawSpan], offsets: Offsets | None, *, crlf_as_one: bool
) -> list[Span]:
    """A browser, in which most tools run, shows CRLF as one character."""
    bounds = [(raw.start, raw.end) for raw in raw_spans]
    if offsets == "utf-16":
        convert = from_utf16(text.replace("\r\n", "\n") if crlf_as_one else text)
        bounds = [(convert(start), convert(end)) for start, end in bounds]
    if crlf_as_one:
        breaks = [found.start() - earlier for earlier, found in enumerate(re.finditer("\r\n", text))]
        bounds = [
            (start + bisect_left(breaks, start), end + bisect_left(breaks, end)) for start, end in bounds
        ]
    return [
        Span(start, end, raw.label, raw.value) for raw, (start, end) in zip(raw_spans, bounds, strict=True)
    ]


def _fits(text: str, raw_spans: Sequence[RawSpan], spans: Sequence[Span]) -> bool:
    return (
        not _misquoted(text, raw_spans, spans) if any(c.quote for c in raw_spans) else on_words(text, spans)
    )


def _misquoted(text: str, raw_spans: Sequence[RawSpan], spans: Sequence[Span]) -> str | None:
    for raw, span in zip(raw_spans, spans, strict=True):
        value = text[span.start : span.end]
        # Label Studio writes a line break in a quote as the two characters \n.
        if raw.quote and not any(same_words(value, q) for q in (raw.quote, raw.quote.replace("\\n", "\n"))):
            return f"the span {raw.start}-{raw.end} covers {excerpt(value)}, not {excerpt(raw.quote)}"
    return None


def letters(text: str) -> str:
    """What two copies of a text share, whatever their case, spacing, invisible characters or Unicode form."""
    return letters_of(text)[0]


def predictions_on(text: str, entry: Entry) -> list[Prediction]:
    """The entry's spans, moved onto a text that has the same `letters`."""
    own = entry.sentence.text
    (_, ours), (_, theirs) = letters_of(text), letters_of(own)
    found = []
    for span in entry.sentence.spans:
        if (first := bisect_left(theirs, span.start)) < (last := bisect_left(theirs, span.end)):
            moved = ours[first], with_selectors(text, ours[last - 1] + 1)
            same = trimmed(own, span)
            start, end = (same.start, same.end) if own == text else moved
            confidence = (entry.confidences or {}).get(span)
            found.append(Prediction(span.label, single_spaced(text[start:end]), start, end, confidence))
    return found + [Prediction(label, value) for label, value in entry.unplaced]
