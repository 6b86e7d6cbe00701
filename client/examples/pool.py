"""Choosing a sentence's examples from the labelled pool."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import count, islice, pairwise

from ...grammars.words import folded, folded_words, is_unspaced
from ..config.recipe import Recipe
from ..core import Sentence
from ..digest import digest
from .habits import nesting_of, repeated_labels
from .index import EXCLUDED, Index, best_rows
from .sampling import per_label_sample, sized_sample
from .sharing import shared_order

# What is left of a term's weight each time that a chosen example holds it.
_COVERED_WEIGHT = 0.35
_RETRIEVALS_KEPT = 4096


class Pool:
    """The labelled sentences that a system may learn from. Exact repeats count once."""

    def __init__(self, sentences: Iterable[Sentence], *, allow_same_text: bool = False) -> None:
        self.sentences = list(dict.fromkeys(sentences))
        self._label_counts = _count_labels(self.sentences)
        self.labels = sorted(self._label_counts)
        self._whole = self.sentences
        self._allow_same_text = allow_same_text
        self._samples: dict[Recipe, Pool] = {}
        self._rows_by_text: dict[str, list[int]] = defaultdict(list)
        if not allow_same_text:
            for row, sentence in enumerate(self.sentences):
                self._rows_by_text[folded(sentence.text)].append(row)
        # Recipes that differ only in how they ask come for the same examples, one soon after the other.
        self._examples = lru_cache(_RETRIEVALS_KEPT)(self._retrieve)
        self.in_shared_order = lru_cache(8)(self._in_shared_order)

    def examples(self, text: str, recipe: Recipe) -> list[Sentence]:
        """Nearest first. A sentence is never its own example."""
        return self.limited(recipe)._examples(text, recipe.examples if recipe.shots else recipe)

    def limited(self, recipe: Recipe) -> "Pool":
        """The part of the pool that the recipe may draw on."""
        if not (draw := recipe.training).changes:
            return self
        if draw not in self._samples:
            sample = self._whole
            if draw.train_size:
                sample = sized_sample(sample, draw.train_size, draw.retrieval_seed)
            if draw.per_label:
                sample = per_label_sample(sample, draw.per_label, draw.retrieval_seed)
            allowed = filter(set(self.sentences).__contains__, sample)
            self._samples[draw] = Pool(allowed, allow_same_text=self._allow_same_text)
        return self._samples[draw]

    def without(self, texts: Iterable[str]) -> "Pool":
        """Its samples are this pool's, less those texts, so that all systems learn from the same ones."""
        hidden = {row for text in texts for row in self._own_rows(text)}
        if not hidden:
            return self
        pool = Pool(each for row, each in enumerate(self.sentences) if row not in hidden)
        pool._whole = self._whole
        return pool

    def own(self, text: str) -> list[Sentence]:
        """The sentences with this very text, from which nothing about it may be learned."""
        return [self.sentences[row] for row in self._own_rows(text)]

    def labels_for(self, text: str) -> list[str]:
        if not (own := self.own(text)):
            return self.labels
        return sorted(self._label_counts - _count_labels(own))

    def nesting_for(self, text: str) -> int:
        """0 if no spans overlap, or else the most spans that start at one place."""
        return max(self._nestings - Counter(map(nesting_of, self.own(text))), default=0)

    @cached_property
    def repeated_labels(self) -> frozenset[str]:
        return repeated_labels(self.sentences)

    def _in_shared_order(self, texts: tuple[str, ...], recipe: Recipe) -> dict[str, list[Sentence]]:
        return dict(zip(texts, shared_order([self.examples(text, recipe) for text in texts]), strict=True))

    def _own_rows(self, text: str) -> list[int]:
        return self._rows_by_text.get(folded(text), [])

    def _retrieve(self, text: str, recipe: Recipe) -> list[Sentence]:
        own = self._own_rows(text)
        shots = min(recipe.shots, len(self.sentences) - len(own))
        if not shots:
            return []
        match recipe.retrieval:
            case "bm25":
                rows = self._nearest(text, own, shots)
            case "cover":
                rows = list(islice(self._covering(text, own), shots))
            case _:
                draw = [recipe.retrieval_seed, text if recipe.retrieval == "random" else None]
                rows = list(islice(self._drawn(draw, own), shots))
        return [self.sentences[row] for row in rows]

    @cached_property
    def _nestings(self) -> Counter[int]:
        return Counter(map(nesting_of, self.sentences))

    @cached_property
    def _by_words(self) -> Index:
        return Index(_words(sentence.text) for sentence in self.sentences)

    @cached_property
    def _by_words_and_pairs(self) -> Index:
        return Index(_words_and_pairs(sentence.text) for sentence in self.sentences)

    def _nearest(self, text: str, own: list[int], shots: int) -> list[int]:
        scores = self._by_words.scores(_words(text))
        scores[own] = EXCLUDED
        return best_rows(scores, shots)

    def _covering(self, text: str, own: list[int]) -> Iterator[int]:
        """Each example is the nearest once the terms that the earlier ones hold count for less."""
        index = self._by_words_and_pairs
        weights = dict.fromkeys(_words_and_pairs(text), 1.0)
        scores = index.scores(weights)
        scores[own] = EXCLUDED
        while True:
            row = int(scores.argmax())
            yield row
            scores[row] = EXCLUDED
            for term in weights.keys() & _words_and_pairs(self.sentences[row].text):
                index.add(scores, term, weights[term] * (_COVERED_WEIGHT - 1))
                weights[term] *= _COVERED_WEIGHT

    def _drawn(self, draw: object, own: list[int]) -> Iterator[int]:
        seen = set(own)
        for attempt in count():
            row = int.from_bytes(digest([draw, attempt])) % len(self.sentences)
            if row not in seen:
                seen.add(row)
                yield row


def _count_labels(sentences: Iterable[Sentence]) -> Counter[str]:
    return Counter(span.label for sentence in sentences for span in sentence.spans)


def _words(text: str) -> list[str]:
    """Short and common words stay: `to` and `at` are the cues for slots."""
    words = folded_words(text)
    if text.isascii():
        return words
    # One character of an unspaced script says little, and two are about a word.
    return words + [
        left + right for left, right in pairwise(words) if is_unspaced(left) and is_unspaced(right)
    ]


def _words_and_pairs(text: str) -> list[str]:
    words = folded_words(text)
    return words + [f"{left} {right}" for left, right in pairwise(words)]
