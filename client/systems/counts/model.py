"""A word-pair model of the labelled sentences, made by counting.

A sentence is a chain of symbols: its words outside spans, and a label in the place of each span.
Each label then has a chain of words of its own, and a list of the whole values that it has had.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import NamedTuple

from ....grammars.words import folded_words, word_offsets
from ...core import Sentence

EDGE = ""
"""The start or the end of a chain."""
LONGEST_VALUE = 24
# Stands for the number of words that the language has and the pool lacks.
_UNSEEN_WORDS = 20_000
_SHAPE_DOUBT = 0.02


class Label(NamedTuple):
    """As a symbol, never equal to a word that is spelled like it."""

    name: str


Symbol = str | Label


class Followers:
    """What has followed each context, with Witten-Bell smoothing."""

    def __init__(self) -> None:
        self.counts: dict[Hashable, Counter[Hashable]] = defaultdict(Counter)
        self._totals: Counter[Hashable] = Counter()

    def add(self, context: Hashable, event: Hashable, step: int) -> bool:
        """Whether the event is new there, or now gone. Only that is passed on to a wider context."""
        seen = self.counts[context]
        seen[event] += step
        self._totals[context] += step
        if not seen[event]:
            del seen[event]
            return True
        return seen[event] == step

    def chance(self, context: Hashable, event: Hashable, otherwise: float) -> float:
        if not (seen := self.counts.get(context)):
            return otherwise
        return (seen.get(event, 0) + len(seen) * otherwise) / (self._totals[context] + len(seen))


class Counts:
    def __init__(self, sentences: Iterable[Sentence]) -> None:
        self._symbols, self._values, self._value_words, self._shapes = (Followers() for _ in range(4))
        self._words = Followers()
        self.labels_of: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._value_lengths: Counter[int] = Counter()
        for sentence in sentences:
            self._count(sentence, 1)

    @property
    def longest_value(self) -> int:
        return min(LONGEST_VALUE, max(+self._value_lengths, default=1))

    @contextmanager
    def without(self, sentences: Sequence[Sentence]) -> Iterator[None]:
        """Within the block, it is as if these had never been counted."""
        for sentence in sentences:
            self._count(sentence, -1)
        try:
            yield
        finally:
            for sentence in sentences:
                self._count(sentence, 1)

    def symbol(self, previous: Symbol, symbol: Symbol) -> float:
        unseen = 0 if isinstance(symbol, Label) else self._word(symbol)
        return self._symbols.chance(previous, symbol, self._symbols.chance(None, symbol, unseen))

    def value(self, label: str, words: tuple[str, ...], word_by_word: float) -> float:
        return self._values.chance(label, words, word_by_word)

    def value_word(self, label: str, previous: str, word: str) -> float:
        in_any_value = self._value_words.chance(None, word, self._word(word))
        return self._value_words.chance(
            (label, previous), word, self._value_words.chance(label, word, in_any_value)
        )

    def shape(self, label: str | None, shape: str) -> float:
        """How much likelier the shape is inside the label, or outside spans, than anywhere."""
        if not (anywhere := self._shapes.chance(EDGE, shape, 0)):
            return 1
        return self._shapes.chance(label, shape, anywhere) / anywhere + _SHAPE_DOUBT

    def _word(self, word: str) -> float:
        return self._words.chance(None, word, 1 / _UNSEEN_WORDS)

    def _count(self, sentence: Sentence, step: int) -> None:
        words, offsets = folded_words(sentence.text), word_offsets(sentence.text)
        shapes = shapes_of(sentence.text, offsets)
        previous: Symbol = EDGE
        for start, end, label in _segments(sentence, offsets):
            symbol = words[start] if label is None else Label(label)
            self._count_symbol(previous, symbol, step)
            previous = symbol
            if label is not None:
                self._count_value(label, tuple(words[start:end]), step)
            for at in range(start, end):
                self._shapes.add(label, shapes[at], step)
                self._shapes.add(EDGE, shapes[at], step)
        self._count_symbol(previous, EDGE, step)

    def _count_symbol(self, previous: Symbol, symbol: Symbol, step: int) -> None:
        if self._symbols.add(previous, symbol, step) and self._symbols.add(None, symbol, step):
            self._words.add(None, symbol, step)

    def _count_value(self, label: str, words: tuple[str, ...], step: int) -> None:
        self._value_lengths[len(words)] += step
        if self._values.add(label, words, step):
            self.labels_of[words] ^= {label}
            for previous, word in zip((EDGE, *words), (*words, EDGE), strict=True):
                self._value_words.add((label, previous), word, step)
                if self._value_words.add(label, word, step) and self._value_words.add(None, word, step):
                    self._words.add(None, word, step)


def shapes_of(text: str, offsets: Sequence[tuple[int, int]]) -> list[str]:
    """Capitals and digits, which say something of a word that was never seen."""

    def shape(word: str, first: bool) -> str:
        if any(map(str.isdigit, word)):
            return "digits"
        if word.isupper():
            return "capitals"
        return ("opening" if first else "capitalised") if word[0].isupper() else "plain"

    return [shape(text[start:end], at == 0) for at, (start, end) in enumerate(offsets)]


def _segments(
    sentence: Sentence, offsets: Sequence[tuple[int, int]]
) -> Iterator[tuple[int, int, str | None]]:
    """In words. Of spans that overlap, the first and longest is taken."""
    spans = sorted(sentence.spans, key=lambda span: (span.start, -span.end))
    at = 0
    for span in spans:
        first = bisect_right(offsets, span.start, key=itemgetter(1))
        inside = range(first, bisect_left(offsets, span.end, key=itemgetter(0)))
        if inside and inside[0] >= at:
            yield from ((outside, outside + 1, None) for outside in range(at, inside[0]))
            at = inside[-1] + 1
            yield inside[0], at, span.label
    yield from ((outside, outside + 1, None) for outside in range(at, len(offsets)))
