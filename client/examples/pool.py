"""Choosing a sentence's examples from the labelled pool."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice, pairwise

from ...grammars.words import folded, folded_words, is_unspaced
from ..config.recipe import Recipe
from ..core import Sentence
from ..digest import digest
from ..systems.counts import Counts, Guide, guide_for
from .index import EXCLUDED, Index, best_rows
from .sampling import per_label_sample

# What is left of a term's weight each time that a chosen example holds it.
_COVERED_WEIGHT = 0.35


class Pool:
    """The sentences that examples are drawn from. Exact repeats count once."""

    def __init__(self, sentences: Iterable[Sentence], *, allow_same_text: bool = False) -> None:
        self.sentences = list(dict.fromkeys(sentences))
        self.labels = sorted({span.label for sentence in self.sentences for span in sentence.spans})
        self._samples: dict[tuple[int, int], Pool] = {}
        self._rows_by_text: dict[str, list[int]] = defaultdict(list)
        if not allow_same_text:
            for row, sentence in enumerate(self.sentences):
                self._rows_by_text[folded(sentence.text)].append(row)

    def examples(self, text: str, recipe: Recipe) -> list[Sentence]:
        """Nearest first. A sentence is never its own example."""
        return self.limited(recipe)._examples(text, recipe)

    def guide(self, text: str, examples: Sequence[Sentence], recipe: Recipe) -> Guide:
        """Nor is a sentence ever counted toward its own guide."""
        pool = self.limited(recipe)
        with pool._counts.without([pool.sentences[row] for row in pool._own_rows(text)]):
            return guide_for(text, examples, pool._counts)

    def limited(self, recipe: Recipe) -> "Pool":
        """The part of the pool that the recipe may draw on."""
        if recipe.per_label is None:
            return self
        if (draw := (recipe.per_label, recipe.retrieval_seed)) not in self._samples:
            sample = per_label_sample(self.sentences, *draw)
            self._samples[draw] = Pool(sample, allow_same_text=not self._rows_by_text)
        return self._samples[draw]

    def _own_rows(self, text: str) -> list[int]:
        return self._rows_by_text.get(folded(text), [])

    def _examples(self, text: str, recipe: Recipe) -> list[Sentence]:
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
    def nesting(self) -> int:
        """0 if no spans overlap, or else the most spans that start at one place."""
        spans = [sentence.spans for sentence in self.sentences]
        if not any(right.start < left.end for each in spans for left, right in pairwise(each)):
            return 0
        return max(sum(other.start == span.start for other in each) for each in spans for span in each)

    @cached_property
    def _counts(self) -> Counts:
        return Counts(self.sentences)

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
