"""One label's values, joined by ` | `. Each sentence needs one request per label."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from .format import Format
from .placing import Placer
from .words import Mention, single_spaced, word_offsets

_UNKNOWN = re.compile("(?:\ufffd|<unk>)+")
_UNWRITABLE_ASCII = "<{}\\^`~"
_LONGEST_VALUE = 200  # characters
QUESTION = "In the sentence, $text, the $label entities are"
"""From Kondragunta et al. (2023), "Improving and Simplifying Template-Based Named Entity Recognition"."""
_VALUE = r"(?:[^|\n]|\|\|)+"
_ABBREVIATIONS = {
    "per": "person",
    "pers": "person",
    "loc": "location",
    "org": "organization",
    "misc": "miscellaneous",
    "gpe": "country or city",
    "fromloc": "from location",
    "toloc": "to location",
    "stoploc": "stop location",
    "poi": "point of interest",
    "mod": "modifier",
}


def aligned(value: str, text: str) -> str:
    """Recovers from the text a value that T5 could not spell. Returns the value itself if no span fits.

    T5 has no token for `í`, `<` or `{`, and its tokenizer rewrites `½` and `ﬁ`.
    """
    if text.isascii() and not _UNKNOWN.search(value):
        return value
    parts = _UNKNOWN.split(_normalised(value))
    offsets = word_offsets(text)
    for at, (start, _) in enumerate(offsets):
        spans = [single_spaced(text[start:end]) for _, end in offsets[at:] if end - start <= _LONGEST_VALUE]
        if fitting := [span for span in spans if _spells(parts, _normalised(span))]:
            return fitting[-1]
    return value


def _spells(parts: list[str], span: str) -> bool:
    """Whether the span is these parts, with one or more unwritable characters between each two."""
    reached = {len(parts[0])} if span.startswith(parts[0]) else set()
    for part in parts[1:]:
        starts = set()
        for at in reached:
            while at < len(span) and (not span[at].isascii() or span[at] in _UNWRITABLE_ASCII):
                at += 1
                starts.add(at)
        reached = {at + len(part) for at in starts if span.startswith(part, at)}
    return len(span) in reached


def _normalised(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


class Template(Format):
    """Its methods take the one label that was asked for as their list of labels."""

    name = "template"
    instruction = (
        'Answer with the values of the one label asked for, joined by " | ", or None if there are none.'
    )
    per_label = True
    with_intent = "intent: INTENT\nMENTIONS"
    decodings = ("free", "grammar", "grounded")
    empty = "None"
    value_like_empty = "None |"
    separator = " | "
    before_value = after_value = ""
    plain_character = r"[^ \t\r\n|]"
    escapes = (("||",),)

    def escape(self, text: str) -> str:
        return text.replace("|", "||")  # T5 has no token for a backslash

    def render(self, mentions: Sequence[Mention]) -> str:
        reply = super().render(mentions)
        return self.value_like_empty if mentions and reply == self.empty else reply

    def repair(self, mention: Mention, sentence: Placer, labels: tuple[str, ...]) -> list[Mention]:
        spelt = aligned(mention.value, sentence.text)
        return super().repair(mention._replace(value=spelt), sentence, labels)

    def find(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Iterator[tuple[str, str]]:
        (label,) = labels
        if answer.strip() != self.empty:
            for value in re.finditer(_VALUE, answer):
                if not truncated or value.end() < len(answer):
                    yield label, value[0].replace("||", "|")

    def is_well_formed(self, answer: str, labels: tuple[str, ...]) -> bool:
        return answer == self.value_like_empty or bool(re.fullmatch(rf"{_VALUE}(?: \| {_VALUE})*", answer))


def in_words(label: str) -> str:
    """`fromloc.city_name` is "from location city name", and `PER` is "person"."""
    words = re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())
    return " ".join(_ABBREVIATIONS.get(word, word) for word in words if word) or label
