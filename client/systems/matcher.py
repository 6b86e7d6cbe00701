"""Finding the matches of word lists and regular expressions in a text."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

import regex

from ...grammars.boundaries import VISIBLE, Offsets, token_offsets
from ...grammars.occurrences import is_fragment
from ...grammars.words import UNSPACED, folded, single_spaced, visible
from ..core import Prediction, Span
from ..errors import InputError
from ..rules import Rules, compiled

PATTERN_SECONDS = 1.0
"""The time limit for one pattern on one text. Each further 100,000 characters add as much again."""

_LETTER = rf"[\w--{UNSPACED}]"
_IS_LETTER = regex.compile(_LETTER, regex.VERSION1)
_SPACE_BESIDE_A_MARK = regex.compile(rf" (?:(?!{_LETTER})|(?<!{_LETTER} ))", regex.VERSION1)
# It sorts before any other character, so an entry comes before the longer ones that start with it.
_END = "\0"


def entry_key(text: str) -> str:
    """What entries are compared by. Spaces count only between letters, so `St . Louis` is `St. Louis`."""
    return _SPACE_BESIDE_A_MARK.sub("", folded(visible(text)).replace("’", "'"))


class Matcher:
    """All lists share one sorted index, so a word costs a binary search however many entries there are."""

    def __init__(self, rules: Rules) -> None:
        self._index: list[str] = []
        for name, entries in rules.lists.items():
            # One call for the whole list is several times as fast as one for each entry.
            keys = entry_key(_END.join(entries)).split(_END)
            self._index += (f"{key}{_END}{name}" for key in keys if key)
        self._index.sort()
        self._patterns = [(name, compiled(each)) for name, some in rules.patterns.items() for each in some]

    def matches(self, text: str, tokens: Sequence[Offsets]) -> set[Span]:
        """Every match, labelled with its rule's name. They may overlap. An entry matches whole tokens."""
        return {*self._of_lists(text, tokens), *self._of_patterns(text)}

    def spans(self, text: str, names: Collection[str]) -> list[Prediction]:
        """These rules' matches, except list entries inside a number or name. The longest wins an overlap."""
        listed = self._of_lists(text, token_offsets(text, VISIBLE))
        found = [
            *self._of_patterns(text, names),
            *(
                span
                for span in listed
                if span.label in names and not is_fragment(text, (span.start, span.end))
            ),
        ]
        kept, taken = [], bytearray(len(text))
        for span in sorted(found, key=lambda span: (span.start - span.end, span.start)):
            start, end = span.start, span.end
            if 1 not in taken[start:end]:
                taken[start:end] = b"\1" * (end - start)
                kept.append(Prediction(span.label, single_spaced(text[start:end]), start, end, 1.0))
        return sorted(kept, key=lambda each: each.start or 0)

    def _of_lists(self, text: str, tokens: Sequence[Offsets]) -> Iterator[Span]:
        index = self._index
        words = [_token_key(text[start:end]) for start, end in tokens] if index else []
        for first, (key, _) in enumerate(words):
            at, last = 0, first
            while key and (at := bisect_left(index, key, at)) < len(index) and index[at].startswith(key):
                entry = key + _END
                while at < len(index) and index[at].startswith(entry):
                    yield Span(tokens[first][0], tokens[last][1], index[at][len(entry) :])
                    at += 1
                if (last := last + 1) == len(words):
                    break
                spaced = tokens[last - 1][1] < tokens[last][0] and words[last - 1][1] and words[last][1]
                key += " " * spaced + words[last][0]

    def _of_patterns(self, text: str, names: Collection[str] | None = None) -> Iterator[Span]:
        seconds = PATTERN_SECONDS * (1 + len(text) // 100_000)
        for name, pattern in self._patterns:
            if names is not None and name not in names:
                continue
            try:
                found = list(pattern.finditer(text, timeout=seconds))
            except (TimeoutError, MemoryError):
                # The text is not quoted, since a service may be labelling it together with others' texts.
                raise InputError(
                    f"The pattern `{pattern.pattern[:80]}` of {name} was stopped after {seconds:g} s "
                    f"on a text of {len(text):,} characters. It backtracks too much. Rewrite it without "
                    "nested repeats or overlapping alternatives, such as (a+)+ or (a|aa)+."
                ) from None
            for match in found:
                if value := match[0].strip():
                    start = match.start() + match[0].index(value)
                    yield Span(start, start + len(value), name)


@lru_cache(2)
def matcher_of(rules: Rules) -> Matcher:
    """Shared by the folds and systems of a run, since a long list takes seconds to index."""
    return Matcher(rules)


@lru_cache(1 << 16)
def _token_key(token: str) -> tuple[str, bool]:
    """Its key, and whether a space beside it counts."""
    return entry_key(token), _IS_LETTER.match(token) is not None
