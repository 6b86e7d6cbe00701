"""What a file's offsets count, and whether they include their end. The spans' own texts decide, if any."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from ...core import Span
from ..files import BadRow, excerpt
from ..options import Offsets
from ..spans import RawSpan, on_words
from ..tags import gaps_between

_WORDS = {"words": re.compile(r"\S+"), "words and punctuation marks": re.compile(r"\w+|[^\w\s]")}
_ASK = "Pass --offsets tokens if they exclude their end, or --offsets tokens-inclusive if they include it"
_MIN_SPANS = 5  # for the absence of a kind of span to mean something


class Stated(NamedTuple):
    """A record's spans as it states them, with the text and tokens that their offsets may refer to."""

    text: str | None
    tokens: list[str] | None
    offset: int
    """Where the record starts in its document."""
    spans: list[RawSpan]


class Convention(NamedTuple):
    unit: str = "characters"
    """Or `tokens`, which the record lists, or a key of `_WORDS`."""
    inclusive: bool = False
    origin: str = ""
    """Or `from 1`, or `from the start of the document`."""

    def describe(self) -> str:
        end = "including" if self.inclusive else "excluding"
        return f"spans were read as counting {f'{self.unit} {self.origin}'.strip()}, and {end} their end"

    def in_characters(self, record: Stated) -> tuple[str, list[RawSpan]]:
        """The text, and its spans with half-open offsets of characters."""
        if self == PLAIN and record.text is not None:
            return record.text, record.spans
        text, units = self.units(record)
        spans = []
        for raw in record.spans:
            start, end = self.shifted(record, raw)
            if units is None:
                spans.append(replace(raw, start=start, end=end))
                continue
            if not 0 <= start < end <= len(units):
                cause = f"the span {raw.start}-{raw.end} is empty or outside the {len(units)} tokens"
                raise BadRow(f"{cause}. If spans count characters, pass --offsets code-points")
            start, end = units[start][0], units[end - 1][1]
            if raw.quote and _squeezed(raw.quote) != _squeezed(text[start:end]):
                covered = excerpt(text[start:end])
                raise BadRow(f"the span {raw.start}-{raw.end} covers {covered}, not {excerpt(raw.quote)}")
            spans.append(replace(raw, start=start, end=end, quote=None))
        return text, spans

    def units(self, record: Stated) -> tuple[str, list[tuple[int, int]] | None]:
        """The text, and where each of its tokens starts and ends, unless offsets count characters."""
        text, bounds = record.text or "", None
        if self.unit == "tokens" or record.text is None:
            tokens = record.tokens or []
            pieces = list(map(str.__add__, tokens, gaps_between(tokens)))
            starts = accumulate(map(len, pieces), initial=0)
            bounds = [(start, start + len(token)) for token, start in zip(tokens, starts, strict=False)]
            text = "".join(pieces).rstrip(" ")
        if self.unit in _WORDS:
            bounds = [word.span() for word in _WORDS[self.unit].finditer(text)]
        return text, None if self.unit == "characters" else bounds

    def shifted(self, record: Stated, raw: RawSpan) -> tuple[int, int]:
        first = 1 if self.origin == "from 1" else record.offset if self.origin else 0
        return raw.start - first, raw.end - first + self.inclusive


PLAIN = Convention()
_IN_DOCUMENT = "from the start of the document"


def find_convention(
    sample: Sequence[Stated], given: Offsets | None, text_field: str | None, token_field: str | None
) -> tuple[Convention, bool]:
    """The convention of a sample of records, and whether the spans' texts confirm it."""
    has_text, has_tokens, gliner = bool(text_field), bool(token_field), token_field == "tokenized_text"
    units = ["characters"] * has_text + ["tokens"] * has_tokens
    units += list(_WORDS) if has_text else ["characters"]
    ends = [False, True]
    if given:
        units = [unit for unit in units if (unit != "characters") == given.startswith("tokens")]
        ends = [given.endswith("inclusive")]
    origins = ["", _IN_DOCUMENT] if any(record.offset for record in sample) else [""]
    candidates = [Convention(unit, end, origin) for unit in units for end in ends for origin in origins]
    candidates += [Convention(unit, True, "from 1") for unit in units if True in ends]

    quoted = [(record, raw) for record in sample for raw in record.spans if _has_text(record, raw)]
    if 2 * len(quoted) > sum(len(record.spans) for record in sample):
        if best := _best_match(sample, candidates, len(quoted)):
            return best, True
        if not given:
            _check_hints(quoted)
    found = max(candidates[: len(origins)], key=lambda each: _in_range(sample, each))
    if given or not sample:
        return found._replace(inclusive=found.inclusive or (gliner and not given and not has_text)), False
    if found.unit == "tokens":
        return found._replace(inclusive=gliner or _includes_last_token(sample, found)), False
    if not any(raw.quote for record in sample for raw in record.spans):
        _check_characters(sample, has_tokens)
    return found, False


def _squeezed(text: str) -> str:
    """A quote is spaced as the text was before it was tokenised."""
    return "".join(text.split()).casefold()


def _has_text(record: Stated, raw: RawSpan) -> bool:
    """Whether the span has a text to check. A hint counts only if it occurs in the record."""
    if raw.quote or not raw.hint:
        return bool(raw.quote)
    return raw.hint in (record.text or "") or _squeezed(raw.hint) in _squeezed("".join(record.tokens or ()))


def _best_match(sample: Sequence[Stated], candidates: list[Convention], quoted: int) -> Convention | None:
    """The convention under which the most spans cover their own texts, if more than half of them do."""
    best, most = None, quoted // 2
    for candidate in candidates:
        if (matches := sum(_matches(record, candidate) for record in sample)) > most:
            best, most = candidate, matches
        if most >= quoted * (0.9 if best == PLAIN else 1):
            break
    return best


def _matches(record: Stated, convention: Convention) -> int:
    text, units = convention.units(record)
    # An extra space must not make an offset that is off by one pass for another convention.
    plain = _squeezed if units is not None or convention == PLAIN else str.casefold
    count = 0
    for raw in record.spans:
        start, end = convention.shifted(record, raw)
        if (quote := raw.quote or raw.hint) and 0 <= start < end <= len(text if units is None else units):
            covered = text[start:end] if units is None else text[units[start][0] : units[end - 1][1]]
            count += plain(covered) == plain(quote)
    return count


def _check_hints(quoted: list[tuple[Stated, RawSpan]]) -> None:
    """Raises if most spans do not cover their hints. One wrong hint, unlike a quote, proves nothing."""
    wrong = []
    for record, raw in quoted:
        text, hint = record.text or "", raw.hint or ""
        covered = text[raw.start : raw.end]
        # Emoji and CRLF shift offsets in a way of their own, and a normalised value may be part of its span.
        if not raw.quote and text.isascii() and "\r" not in text and hint not in covered:
            wrong.append(raw)
    if len(wrong) > max(2, len(quoted) / 2):
        raise BadRow(
            f"the spans do not cover their own texts, such as {excerpt(wrong[0].hint)} at "
            f"{wrong[0].start}-{wrong[0].end}, whether they count characters or tokens. "
            "To read them anyway, name their unit with --offsets"
        )


def _in_range(sample: Sequence[Stated], convention: Convention) -> int:
    count = 0
    for record in sample:
        text, units = convention.units(record)
        bounds = (convention.shifted(record, raw) for raw in record.spans)
        count += sum(0 <= start <= end <= len(text if units is None else units) for start, end in bounds)
    return count


def _includes_last_token(sample: Sequence[Stated], exclusive: Convention) -> bool:
    found = [(len(r.tokens or ()), *exclusive.shifted(r, raw)) for r in sample for raw in r.spans]
    empty = any(start == end for _, start, end in found)
    past_the_last = any(end >= tokens for tokens, _, end in found)
    if empty != past_the_last:
        return empty
    if not empty and len(found) >= _MIN_SPANS and any(end == start + 1 for _, start, end in found):
        return False
    raise BadRow(f"the spans count tokens, and do not show whether the end token is included. {_ASK}")


def _check_characters(sample: Sequence[Stated], has_tokens: bool) -> None:
    """For spans without texts: raises if they seem to count tokens, or to include their end."""
    found = [(record, raw) for record in sample for raw in record.spans]
    if has_tokens and all(raw.end <= len(record.tokens or ()) for record, raw in found):
        cut = sum(not on_words(r.text or "", [Span(raw.start, raw.end, raw.label)]) for r, raw in found)
        # Text without spaces shows no cut words, but its spans would not all lie in its first part.
        longer = sum(len(record.text or "") > 1.3 * len(record.tokens or ()) for record, _ in found)
        if cut > len(found) / 2 or longer > max(4 * _MIN_SPANS, len(found) / 2):
            raise BadRow(
                f"the spans seem to count tokens. {_ASK}. "
                "If they count characters, pass --offsets code-points"
            )
    empty = sum(raw.start == raw.end for _, raw in found)
    if empty > max(1, len(found) / 100) and all(raw.end < len(record.text or "") for record, raw in found):
        raise BadRow(
            f"{empty:,} spans end where they start. If spans include their end, pass --offsets "
            "code-points-inclusive or tokens-inclusive. If they do not, pass --offsets code-points"
        )
