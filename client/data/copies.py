"""Which texts are copies of one another. A system never learns from a copy of the text that it labels."""

import unicodedata
from collections.abc import Callable

import regex

from ...grammars.words import folded
from ..core import Corpus

CopyKey = Callable[[str], str]

# Currency signs, % and emoji carry meaning, so they are not ignored.
_IGNORED = regex.compile(
    r"[[\p{P}\p{Sm}\p{Sk}\p{Cc}\p{Default_Ignorable_Code_Point}\s]--[%]]+", regex.VERSION1
)
_IGNORED_ASCII = bytes(code for code in range(128) if _IGNORED.match(chr(code)))


def copy_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing, punctuation, invisible marks or Unicode form."""
    if text.isascii():
        key = text.encode().translate(None, _IGNORED_ASCII).lower().decode()
    else:
        key = _IGNORED.sub("", unicodedata.normalize("NFKC", folded(text)).casefold())
    return key or folded(text)


def copy_key_of(corpus: Corpus) -> CopyKey:
    return copy_key if corpus.near_copies else folded


def has_near_copies(corpus: Corpus) -> bool:
    """Whether it has copies that are not exact ones."""
    texts = {each.text for split in corpus.splits.values() for each in split} if corpus.near_copies else ()
    return len(set(map(copy_key, texts))) < len(set(map(folded, texts)))
