"""Boundaries that refine a text's words: cuts inside a word, as in `10|mg`, and invisible characters.

A set of boundaries is a set of names, which a trained tagger stores. The empty set gives `word_offsets`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

import regex

from .words import UNSPACED, folded, folded_words, stem_starts, visible, word_offsets

Boundaries = frozenset[str]
Offsets = tuple[int, int]

_CUTS = {
    "digit-letter": regex.compile(r"(?<=\d)(?=\p{L})"),  # 10|mg
    "letter-digit": regex.compile(r"(?<=[\p{L}\p{M}])(?=\d)"),  # EUR|50
    "case": regex.compile(r"(?<=\p{Ll}\p{M}*)(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{M}*\p{Ll}{2})"),  # Visit|Oslo
    "underscore": regex.compile(r"(?<=[^_])(?=_)|(?<=_)(?=[^_])"),  # to|_|Oslo
}
WHOLE_WORDS: Boundaries = frozenset()
AROUND_DIGITS: Boundaries = frozenset({"digit-letter", "letter-digit"})
ALL_CUTS: Boundaries = frozenset(_CUTS)
PREFIX: Boundaries = frozenset({"prefix"})
"""Cuts after the prefixes that Arabic and Hebrew join to a name."""
VISIBLE: Boundaries = frozenset({"invisible"})
"""Invisible characters are not words. They do not split a word either, except for the zero-width space."""
KNOWN = ALL_CUTS | PREFIX | VISIBLE

# A word with more cuts, such as a hash, is an identifier and stays whole.
_MAX_CUTS = 6
_HIDDEN = r"[\p{Default_Ignorable_Code_Point}--\p{M}]"
_LETTER = rf"[\w--{UNSPACED}--{_HIDDEN}]"
# The second half is one character with its marks, or one Korean syllable that is spelt as letters.
_VISIBLE_WORD = regex.compile(
    rf"{_LETTER}+(?:[{_HIDDEN}--\u200b]+{_LETTER}+)*|[^\s\x1c-\x1f{_HIDDEN}][\p{{M}}\u1161-\u11ff]*",
    regex.VERSION1,
)


def word_pieces(text: str, boundaries: Boundaries) -> Iterator[list[Offsets]]:
    """Each word, as the pieces that the cuts make of it."""
    if boundaries >= VISIBLE and not text.isascii():
        offsets = [word.span() for word in _VISIBLE_WORD.finditer(text)]
    else:
        offsets = word_offsets(text)
    for start, end in offsets:
        cuts = {at for name, at in _cuts_in(text[start:end]) if name in boundaries}
        yield list(pairwise([start, *sorted(start + at for at in cuts), end])) if cuts else [(start, end)]


def token_offsets(text: str, boundaries: Boundaries) -> list[Offsets]:
    """The pieces of all the words."""
    if not boundaries or (boundaries == VISIBLE and text.isascii()):
        return word_offsets(text)
    return [piece for pieces in word_pieces(text, boundaries) for piece in pieces]


def folded_tokens(text: str, boundaries: Boundaries) -> list[str]:
    """The tokens of `token_offsets`, each folded."""
    if not boundaries or (boundaries == VISIBLE and text.isascii()):
        return folded_words(text)
    tokens = (text[start:end] for start, end in token_offsets(text, boundaries))
    return [folded((visible(token) if boundaries >= VISIBLE else token) or token) for token in tokens]


def cut_counts(texts: Iterable[tuple[str, Iterable[int]]]) -> tuple[Counter[str], Counter[str]]:
    """For texts with the edges of their spans: how often each cut is possible, and how often it is made."""
    possible: Counter[str] = Counter()
    made: Counter[str] = Counter()
    for text, edges in texts:
        edges = set(edges)
        for start, end in word_offsets(text):
            for name, at in _cuts_in(text[start:end]):
                possible[name] += 1
                made[name] += start + at in edges
    return possible, +made


def _cuts_in(word: str) -> list[tuple[str, int]]:
    if word.isascii() and (word.isdigit() or (word.isalpha() and (word[1:].islower() or word.isupper()))):
        return []
    cuts = [(name, cut.start()) for name, pattern in _CUTS.items() for cut in pattern.finditer(word)]
    return [*(cuts if len(cuts) <= _MAX_CUTS else ()), *(("prefix", at) for at in stem_starts(word))]
