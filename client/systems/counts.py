"""`counts`: a tagger from bigram counts of the labelled sentences, decoded as a semi-Markov model.

A sentence is a sequence of symbols: its words outside spans, and a label in the place of each span.
Each label has its own bigram model of words, and counts of the whole values that it has had.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...grammars.boundaries import WHOLE_WORDS, Boundaries, folded_tokens, token_offsets
from ...grammars.guided import CandidateSpan
from ..core import Intent, Sentence
from ..digest import short_id
from .copy import vote_on_intent
from .lattice import Lattice
from .system import Plan, Segment, System

BOUNDARY = ""
"""The start or the end of a sequence."""
MAX_VALUE_WORDS = 24
# The assumed number of words that the pool lacks.
_UNSEEN_WORDS = 20_000
_SHAPE_SMOOTHING = 0.02

LogScores = NDArray[np.float64]

# TRUST and UNSHOWN_LABEL were tuned on dev splits.
# The model is overconfident, so its log probabilities are multiplied by this.
TRUST = 0.7
# The weight of a label that none of the examples shows.
UNSHOWN_LABEL = 0.02

# Raise it with any change to this file that moves a prediction.
VERSION = 1


class Label(NamedTuple):
    """A label as a symbol, which never equals a word of the same spelling."""

    name: str


Symbol = str | Label


class WittenBell:
    """Counts of events by context, with Witten-Bell smoothing."""

    def __init__(self) -> None:
        self.counts: dict[Hashable, Counter[Hashable]] = defaultdict(Counter)
        self._totals: Counter[Hashable] = Counter()

    def add(self, context: Hashable, event: Hashable, step: int) -> bool:
        """Returns whether the event appeared or vanished here. Only then do back-off counts change."""
        seen = self.counts[context]
        seen[event] += step
        self._totals[context] += step
        if not seen[event]:
            del seen[event]
            return True
        return seen[event] == step

    def probability(self, context: Hashable, event: Hashable, backoff: float) -> float:
        if not (seen := self.counts.get(context)):
            return backoff
        return (seen.get(event, 0) + len(seen) * backoff) / (self._totals[context] + len(seen))


class BigramModel:
    def __init__(self, sentences: Iterable[Sentence], cuts: Boundaries = WHOLE_WORDS) -> None:
        self._cuts = cuts
        self._symbols, self._values, self._value_words, self._shapes = (WittenBell() for _ in range(4))
        self._words = WittenBell()
        self.labels_of: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._value_lengths: Counter[int] = Counter()
        for sentence in sentences:
            self._count(sentence, 1)

    @property
    def longest_value(self) -> int:
        return min(MAX_VALUE_WORDS, max(+self._value_lengths, default=1))

    def tokens(self, text: str) -> tuple[list[str], list[tuple[int, int]]]:
        return folded_tokens(text, self._cuts), token_offsets(text, self._cuts)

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
        return self._symbols.probability(previous, symbol, self._symbols.probability(None, symbol, unseen))

    def value(self, label: str, words: tuple[str, ...], backoff: float) -> float:
        return self._values.probability(label, words, backoff)

    def value_word(self, label: str, previous: str, word: str) -> float:
        in_any_value = self._value_words.probability(None, word, self._word(word))
        return self._value_words.probability(
            (label, previous), word, self._value_words.probability(label, word, in_any_value)
        )

    def shape(self, label: str | None, shape: str) -> float:
        """How much likelier the shape is inside the label, or outside spans, than anywhere."""
        if not (anywhere := self._shapes.probability(BOUNDARY, shape, 0)):
            return 1
        return self._shapes.probability(label, shape, anywhere) / anywhere + _SHAPE_SMOOTHING

    def _word(self, word: str) -> float:
        return self._words.probability(None, word, 1 / _UNSEEN_WORDS)

    def _count(self, sentence: Sentence, step: int) -> None:
        words, offsets = self.tokens(sentence.text)
        shapes = _word_shapes(sentence.text, offsets)
        previous: Symbol = BOUNDARY
        for start, end, label in _segments(sentence, offsets):
            symbol = words[start] if label is None else Label(label)
            self._count_symbol(previous, symbol, step)
            previous = symbol
            if label is not None:
                self._count_value(label, tuple(words[start:end]), step)
            for at in range(start, end):
                self._shapes.add(label, shapes[at], step)
                self._shapes.add(BOUNDARY, shapes[at], step)
        self._count_symbol(previous, BOUNDARY, step)

    def _count_symbol(self, previous: Symbol, symbol: Symbol, step: int) -> None:
        if self._symbols.add(previous, symbol, step) and self._symbols.add(None, symbol, step):
            self._words.add(None, symbol, step)

    def _count_value(self, label: str, words: tuple[str, ...], step: int) -> None:
        self._value_lengths[len(words)] += step
        if self._values.add(label, words, step):
            self.labels_of[words] ^= {label}
            for previous, word in zip((BOUNDARY, *words), (*words, BOUNDARY), strict=True):
                self._value_words.add((label, previous), word, step)
                if self._value_words.add(label, word, step) and self._value_words.add(None, word, step):
                    self._words.add(None, word, step)


def _lattice(text: str, examples: Sequence[Sentence], counts: BigramModel, threshold: float) -> Lattice:
    words, offsets = counts.tokens(text)
    shown = {span.label for example in examples for span in example.spans}
    longest = counts.longest_value
    known = {
        label
        for start in range(len(words))
        for end in range(start + 1, min(len(words), start + longest) + 1)
        for label in counts.labels_of.get(tuple(words[start:end]), ())
    }
    if not words or not shown | known:
        outside = [CandidateSpan(at, at + 1, None) for at in range(len(words))]
        return Lattice(text, offsets, dict.fromkeys(outside, 1), outside)
    states: list[str | None] = [*sorted(shown | known), None]
    spans = _span_scores(words, _word_shapes(text, offsets), states, counts)
    spans += np.log([UNSHOWN_LABEL if label and label not in shown else 1 for label in states])
    transitions = _transition_scores(words, states, counts)
    spans, transitions = spans * TRUST, transitions * TRUST
    # Rounded, so that a last digit which differs between machines does not change a grammar.
    probabilities = _marginals(spans, transitions).round(6)
    best = _viterbi(spans, transitions)
    found = {
        (at, size, state): CandidateSpan(at, at + size + 1, states[state])
        for at, size, state in [*np.argwhere(probabilities >= threshold).tolist(), *best]
    }
    return Lattice(
        text,
        offsets,
        {span: float(probabilities[at]) for at, span in found.items()},
        [found[at] for at in best],
    )


def _word_shapes(text: str, offsets: Sequence[tuple[int, int]]) -> list[str]:
    """Each word's shape, such as "digits" or "capitalised", which helps with unknown words."""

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
    """(start, end, label) in words, with None outside spans. Of overlapping spans, the first is kept."""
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


def _span_scores(
    words: list[str], shapes: list[str], states: list[str | None], counts: BigramModel
) -> LogScores:
    """[start, size - 1, state]: the log probability of those words, given the state."""
    longest = counts.longest_value
    probabilities = np.zeros((len(words), longest, len(states)))
    probabilities[:, 0, -1] = [counts.shape(None, shape) for shape in shapes]
    for state, label in enumerate(filter(None, states)):
        shape_ratios = [counts.shape(label, shape) for shape in shapes]
        follows = [counts.value_word(label, *pair) for pair in zip([BOUNDARY, *words], words, strict=False)]
        ends = [counts.value_word(label, word, BOUNDARY) for word in words]
        for start, word in enumerate(words):
            chain, shape_ratio = counts.value_word(label, BOUNDARY, word), 1.0
            for size, last in enumerate(range(start, min(len(words), start + longest))):
                chain *= follows[last] if size else 1
                shape_ratio *= shape_ratios[last]
                value = tuple(words[start : last + 1])
                probabilities[start, size, state] = shape_ratio * counts.value(
                    label, value, chain * ends[last]
                )
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def _transition_scores(words: list[str], states: list[str | None], counts: BigramModel) -> LogScores:
    """[boundary, state before it, state after it]. The last state, "outside", also starts and ends."""
    labels: list[Symbol] = [Label(label) for label in filter(None, states)]
    transitions = np.empty((len(words) + 1, len(states), len(states)))
    transitions[:, :-1, :-1] = [[counts.symbol(before, after) for after in labels] for before in labels]
    for at, (before, after) in enumerate(zip([BOUNDARY, *words], [*words, BOUNDARY], strict=True)):
        transitions[at, -1] = [counts.symbol(before, symbol) for symbol in (*labels, after)]
        transitions[at, :-1, -1] = [counts.symbol(label, after) for label in labels]
    with np.errstate(divide="ignore"):
        return np.log(transitions)


def _forward(spans: LogScores, transitions: LogScores, combine: np.ufunc) -> tuple[LogScores, LogScores]:
    """By [boundary, state]: the score of the paths up to a span that ends there, and to one that starts."""
    ending, starting = np.full((2, *transitions.shape[:2]), -np.inf)
    ending[0, -1] = 0
    for at, step in enumerate(transitions):
        starting[at] = combine.reduce(ending[at, :, None] + step, axis=0)
        if len(reached := ending[at + 1 : at + 1 + spans.shape[1]]):
            combine(reached, starting[at] + spans[at, : len(reached)], out=reached)
    return ending, starting


def _marginals(spans: LogScores, transitions: LogScores) -> LogScores:
    """[start, size - 1, state]: the probability of that span, given the whole sentence."""
    _, starting = _forward(spans, transitions, np.logaddexp)
    length, longest, states = spans.shape
    rest = np.full((length + longest + 1, states), -np.inf)
    rest[length] = transitions[length, :, -1]
    onward = np.empty_like(spans)
    for at in reversed(range(length)):
        onward[at] = spans[at] + rest[at + 1 : at + 1 + longest]
        rest[at] = np.logaddexp.reduce(transitions[at] + np.logaddexp.reduce(onward[at], axis=0), axis=1)
    probabilities: LogScores = np.exp(starting[:-1, None] + onward - starting[-1, -1])
    return probabilities


def _viterbi(spans: LogScores, transitions: LogScores) -> list[tuple[int, int, int]]:
    ending, starting = _forward(spans, transitions, np.maximum)
    path, at, state = [], len(spans), -1
    while at:
        state = int((ending[at] + transitions[at, :, state]).round(6).argmax())
        sizes = np.arange(min(at, spans.shape[1]))
        size = int((starting[at - 1 - sizes, state] + spans[at - 1 - sizes, sizes, state]).round(6).argmax())
        at -= size + 1
        path.append((at, size, state))
    return path[::-1]


class CountingTagger(System):
    uses_examples = predicts_intents = True
    guide_threshold = 0.2

    @property
    def identity(self) -> Mapping[str, str]:
        cuts = sorted(self.spec.pool.limited(self.recipe).cuts)
        return {"counts": short_id([VERSION, self.guide_threshold, TRUST, UNSHOWN_LABEL, *cuts])[:8]}

    def prepare(self) -> None:
        self._counts  # noqa: B018

    def plans(self, segments: Sequence[Segment]) -> Iterator[Plan]:
        texts = [segment.text for segment in segments]
        for lattice in self.lattices(texts, 1):
            yield Plan(lattice.predictions(lattice.best), intents=self.rank_intents([lattice.text])[0])

    def rank_intents(self, texts: Sequence[str]) -> Sequence[Sequence[Intent]]:
        pool, recipe = self.spec.pool, self.recipe
        return [vote_on_intent(pool.examples(text, recipe)) if recipe.intents else () for text in texts]

    def lattices(self, texts: Sequence[str], threshold: float) -> Iterator[Lattice]:
        """Leave-one-out: a sentence is never counted toward its own lattice."""
        pool = self.spec.pool
        for text in texts:
            with self._counts.without(pool.limited(self.recipe).matching(text)):
                lattice = _lattice(text, pool.examples(text, self.recipe), self._counts, threshold)
            yield lattice

    @cached_property
    def _counts(self) -> BigramModel:
        pool = self.spec.pool.limited(self.recipe)
        return BigramModel(pool.sentences, pool.cuts)
