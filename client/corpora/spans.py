"""Checking and tidying the spans of a sentence, whatever file they came from."""

import re
import unicodedata
from collections.abc import Iterable

from ..core import Sentence, Span
from .files import MAX_LINE, BadRow, InputFile, excerpt

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_INSIDE_WORD = "spans start or end inside a word"
_FIRST_UNSPACED = "\u0e00"  # Thai. Scripts from here on may have no spaces, or attach particles to names.


def checked_label(label: object) -> str:
    """Labels go into prompts, grammars and tables, where a control character would break a line."""
    if not isinstance(label, str) or not label.strip() or _CONTROL.search(label.strip()):
        raise BadRow(f"a label must be a name on one line, but found {excerpt(label)}")
    return label.strip()


def trimmed(text: str, span: Span) -> Span:
    value = text[span.start : span.end]
    start = span.end - len(value.lstrip())
    return Span(start, start + len(value.strip()), span.label)


def tidy_sentence(text: str, spans: Iterable[Span], file: InputFile, line: int) -> Sentence:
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
        checked_label(span.label)
        value = text[span.start : span.end]
        if value != value.strip() or not value:
            if not value.strip():
                file.note(line, "spans of nothing but white space were dropped")
                continue
            file.note(line, "spans were trimmed of white space")
            span = trimmed(text, span)
        if span in kept:
            file.note(line, "spans that repeat another were dropped")
        elif _cuts_word(text, span.start) or _cuts_word(text, span.end):
            file.note(line, _INSIDE_WORD)
        kept.add(span)
    return Sentence(text, tuple(sorted(kept)))


def check_on_words(file: InputFile, spans: int) -> None:
    """Offsets that count tokens or bytes, or that include their end, mostly fall inside words."""
    inside = file.times_noted(_INSIDE_WORD)
    if inside > spans / 2 and (inside >= 5 or inside == spans > 1):
        raise file.error(
            None,
            f"{inside:,} of {spans:,} {_INSIDE_WORD}. Offsets must count characters from 0 and exclude "
            "the end. If these do, pass --offsets code-points, and if they count words, --offsets tokens",
        )


def on_words(text: str, spans: Iterable[Span]) -> bool:
    return all(
        0 <= span.start < span.end <= len(text)
        and not (text[span.start].isspace() or text[span.end - 1].isspace())
        and not (_cuts_word(text, span.start) or _cuts_word(text, span.end))
        for span in spans
    )


def _cuts_word(text: str, at: int) -> bool:
    if not 0 < at < len(text) or " " in text[at - 1 : at + 1]:
        return False
    return all(
        (character.isalnum() or unicodedata.combining(character)) and character < _FIRST_UNSPACED
        for character in text[at - 1 : at + 1]
    )
