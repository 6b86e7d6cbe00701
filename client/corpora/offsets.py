"""Spans that a file gives as offsets: checked against the text, and counted in code points."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..core import Span
from .files import BadRow, InputFile, excerpt
from .options import Offsets
from .spans import on_words

_CRLF_AS_ONE = "texts have offsets that count a CRLF line end as one character, and were read so"
_CRLF_AS_TWO = (
    "texts have CRLF line ends, counted as two characters: if they are one, pass --offsets crlf-as-one"
)


@dataclass(frozen=True, slots=True)
class Claim:
    """A span as its file states it, with the text that the file says it covers."""

    start: int
    end: int
    label: str
    quote: str | None = None
    confidence: float | None = None


def from_utf16(text: str) -> Callable[[int], int]:
    """Converts offsets of JavaScript and Java, which count an emoji as two."""
    wide = [at for at, character in enumerate(text) if character > "\uffff"]
    units = [at + earlier for earlier, at in enumerate(wide)]
    return lambda offset: offset - bisect_left(units, offset)


def same_words(first: str, second: str) -> bool:
    return first == second or first.split() == second.split()


def placed(
    text: str, claims: Sequence[Claim], offsets: Offsets | None, file: InputFile, line: int
) -> list[Span]:
    """The claims as spans of `text`. Quotes, where there are any, decide how offsets count."""
    spans = _counted(text, claims, offsets, crlf_as_one=offsets == "crlf-as-one")
    if claims and offsets in (None, "utf-16") and "\r\n" in text:
        shifted = _counted(text, claims, offsets, crlf_as_one=True)
        if shifted != spans:
            fits, shifted_fits = _fits(text, claims, spans), _fits(text, claims, shifted)
            quoted = any(claim.quote for claim in claims)
            if shifted_fits and (not fits or (file.times_noted(_CRLF_AS_ONE) and not quoted)):
                file.note(line, _CRLF_AS_ONE)
                spans = shifted
            elif fits == shifted_fits and not quoted:
                file.note(line, _CRLF_AS_TWO)
    if claims and offsets is None and not text.isascii() and not _fits(text, claims, spans):
        ways = (_counted(text, claims, "utf-16", crlf_as_one=way) for way in (False, True))
        if converted := next((way for way in ways if _fits(text, claims, way)), None):
            if not any(claim.quote for claim in claims):
                raise BadRow(
                    "the offsets seem to count an emoji as two characters, as JavaScript does. "
                    "Pass --offsets utf-16 if so, or --offsets code-points if not"
                )
            spans = converted
    for claim, span in zip(claims, spans, strict=True):
        if not 0 <= span.start < span.end <= len(text):
            fault = (
                "is empty or reversed"
                if span.start >= span.end
                else f"is outside the text of {len(text)} characters"
            )
            raise BadRow(f"the span {claim.start}-{claim.end} ({excerpt(claim.label)}) {fault}")
    if cause := _misquoted(text, claims, spans):
        raise BadRow(cause)
    return spans


def _counted(text: str, claims: Sequence[Claim], offsets: Offsets | None, *, crlf_as_one: bool) -> list[Span]:
    """A browser, in which most tools run, shows CRLF as one character."""
    spans = [Span(claim.start, claim.end, claim.label) for claim in claims]
    if offsets == "utf-16":
        convert = from_utf16(text.replace("\r\n", "\n") if crlf_as_one else text)
        spans = [Span(convert(span.start), convert(span.end), span.label) for span in spans]
    if crlf_as_one:
        ends = [found.start() - earlier for earlier, found in enumerate(re.finditer("\r\n", text))]
        spans = [
            Span(
                span.start + bisect_left(ends, span.start), span.end + bisect_left(ends, span.end), span.label
            )
            for span in spans
        ]
    return spans


def _fits(text: str, claims: Sequence[Claim], spans: Sequence[Span]) -> bool:
    return not _misquoted(text, claims, spans) if any(c.quote for c in claims) else on_words(text, spans)


def _misquoted(text: str, claims: Sequence[Claim], spans: Sequence[Span]) -> str | None:
    for claim, span in zip(claims, spans, strict=True):
        value = text[span.start : span.end]
        # Label Studio writes a line break in a quote as the two characters \n.
        if claim.quote and not any(
            same_words(value, q) for q in (claim.quote, claim.quote.replace("\\n", "\n"))
        ):
            return f"the span {claim.start}-{claim.end} covers {excerpt(value)}, not {excerpt(claim.quote)}"
    return None
