"""Mentions, and where a value may start and end: at words, or at characters in unspaced scripts."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import regex

# Korean has spaces, but joins particles to the names that they follow.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_WORD = regex.compile(rf"[\w--{UNSPACED}]+|[^\s\x1c-\x1f]\p{{M}}*", regex.VERSION1)
_ASCII_WORD = re.compile(r"\w+|\S")  # the same on ASCII, and three times as fast
_UNSPACED_CHARACTER = regex.compile(UNSPACED)
# Arabic and Hebrew join "and", "that", prepositions and the article to the front of a name, in this order.
_PREFIXES = [
    regex.compile("".join(rf"((?:{prefix})[\p{{M}}\u0640]*+)?" for prefix in prefixes))
    for prefixes in (("و|ف", "ب|ك|ل", "ال"), ("ו", "כש|מש|ש", "ב|כ|ל|מ", "ה"))
]
_MIN_STEM_LENGTH = 2
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
# Currency signs, % and emoji do not count as punctuation, since each can be a value.
_PUNCTUATION = regex.compile(r"[[\p{P}\p{Sm}\p{Sk}\p{Cc}\p{Cf}\s]--[%‰％٪]]+", regex.VERSION1)


class Mention(NamedTuple):
    """A label and a value. White space inside the value is single spaces."""

    label: str
    value: str


def single_spaced(text: str) -> str:
    """Values are written and compared in this form, so no line break or padding can enter a reply."""
    return " ".join(text.split())


def word_offsets(text: str) -> list[tuple[int, int]]:
    """A mark of punctuation counts as a word."""
    return [word.span() for word in (_ASCII_WORD if text.isascii() else _WORD).finditer(text)]


def folded(text: str) -> str:
    """The text case-folded, with single spaces, and in Unicode's form NFC."""
    return unicodedata.normalize("NFC", single_spaced(text).casefold())


def visible(text: str) -> str:
    """The text without soft hyphens, zero-width spaces and the like, and with its accents composed."""
    return text if text.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def letters_of(text: str) -> tuple[str, list[int]]:
    """The text without case, white space, invisible characters or Unicode form, and each letter's offset."""
    if text.isascii():
        return "".join(text.lower().split()), [at for at, each in enumerate(text) if not each.isspace()]
    parts = list(map(_letters_in, text))
    # Normalising again only puts the marks of each letter in order.
    return unicodedata.normalize("NFD", "".join(parts)), [at for at, part in enumerate(parts) for _ in part]


@lru_cache(1 << 14)
def _letters_in(character: str) -> str:
    ignored = character.isspace() or _INVISIBLE.match(character)
    return "" if ignored else unicodedata.normalize("NFD", character.casefold())


def with_selectors(text: str, end: int) -> int:
    """The end of a span, moved past the variation selectors of its last letter."""
    while end < len(text) and unicodedata.category(text[end]) == "Mn" and _INVISIBLE.match(text[end]):
        end += 1
    return end


def is_punctuation(value: str) -> bool:
    return _PUNCTUATION.fullmatch(value) is not None


def folded_words(text: str) -> list[str]:
    """The words of `word_offsets`, each folded."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return [folded(word) for word in _WORD.findall(text)]


def is_unspaced(word: str) -> bool:
    return _UNSPACED_CHARACTER.match(word) is not None


def stem_starts(word: str) -> list[int]:
    """Where else in a word a value may start: after each letter that could be a prefix."""
    if word.isascii():
        return []
    found = filter(None, (prefixes.match(word) for prefixes in _PREFIXES))
    ends = {end for match in found for _, end in match.regs}
    return sorted(end for end in ends if 0 < end <= len(word) - _MIN_STEM_LENGTH)
