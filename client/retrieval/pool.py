"""The pool of labelled sentences: retrieving a text's examples, and statistics of the annotation."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, lru_cache, partial
from itertools import count, islice, pairwise

from ...grammars.boundaries import AROUND_DIGITS, WHOLE_WORDS, Boundaries, cut_counts
from ...grammars.placing import Placer
from ...grammars.words import is_punctuation
from ..config.recipe import Recipe
from ..core import Sentence
from ..data.copies import CopyKey, copy_key
from ..data.origin import learnable
from ..digest import digest
from .bm25 import EXCLUDED, Cover, Index, best_rows, words, words_and_pairs
from .grouped import Groups, SharedOrder
from .sampling import per_label_sample, sized_sample

_CACHED_RETRIEVALS = 4096
# If the pool has this many words such as `10mg` and no span cuts one, spans are taken never to cut them.
_MIN_UNCUT_WORDS = 10
_TEXTS_FITTED = 1024


class Pool:
    """The labelled sentences that a system may learn from. Exact repeats count once."""

    def __init__(
        self, sentences: Iterable[Sentence], *, allow_same_text: bool = False, key: CopyKey = copy_key
    ) -> None:
        self.sentences = learnable(sentences)
        self._label_counts = Counter(span.label for each in self.sentences for span in each.spans)
        self.labels = sorted(self._label_counts)
        self._whole = self.sentences
        self._allow_same_text, self._key = allow_same_text, key
        self._samples: dict[Recipe, Pool] = {}
        self._rows_by_text: dict[str, list[int]] = defaultdict(list)
        if not allow_same_text:
            for row, sentence in enumerate(self.sentences):
                self._rows_by_text[key(sentence.text)].append(row)
        self._retrievers: dict[str, Callable[[str], list[Sentence]]] = {}
        self._own_rows = lru_cache(_CACHED_RETRIEVALS)(lambda text: self._rows_by_text.get(key(text), []))
        self._groups = cache(partial(Groups, self.sentences))
        self.shared_order = lru_cache(8)(self._shared_order)

    def examples(self, text: str, recipe: Recipe) -> list[Sentence]:
        """Nearest first. A sentence is never its own example."""
        if not recipe.shots:
            return []
        # Recipes that differ only in format or decoding need the same examples, so they share a cache.
        if (key := recipe.examples.id) not in self._retrievers:
            retrieve = partial(self.limited(recipe)._retrieve, recipe=recipe)
            self._retrievers[key] = lru_cache(_CACHED_RETRIEVALS)(retrieve)
        return self._retrievers[key](text)

    def limited(self, recipe: Recipe) -> "Pool":
        """The sample of the pool that the recipe's `train_size` and `per_label` allow."""
        if not (draw := recipe.training).changes:
            return self
        if draw not in self._samples:
            allowed = filter(set(self.sentences).__contains__, self.drawn(recipe))
            self._samples[draw] = Pool(allowed, allow_same_text=self._allow_same_text, key=self._key)
        return self._samples[draw]

    def drawn(self, recipe: Recipe) -> list[Sentence]:
        """The recipe's sample, including any sentences that `without` has held out."""
        sample = self._whole
        if recipe.train_size:
            sample = sized_sample(sample, recipe.train_size, recipe.retrieval_seed)
        if recipe.per_label:
            sample = per_label_sample(sample, recipe.per_label, recipe.retrieval_seed)
        return sample

    def without(self, texts: Iterable[str]) -> "Pool":
        """The pool without these texts. Samples are drawn before the texts go, so they stay comparable."""
        excluded = {row for text in texts for row in self._own_rows(text)}
        if not excluded:
            return self
        pool = Pool((each for row, each in enumerate(self.sentences) if row not in excluded), key=self._key)
        pool._whole = self._whole
        return pool

    def matching(self, text: str) -> list[Sentence]:
        """The pool's copies of this text, which must not be used to label it."""
        return [self.sentences[row] for row in self._own_rows(text)]

    def labels_for(self, text: str) -> list[str]:
        """The pool's labels, without those that only this text has."""
        own = [span.label for row in self._own_rows(text) for span in self.sentences[row].spans]
        lost = {label for label in own if own.count(label) == self._label_counts[label]}
        return [label for label in self.labels if label not in lost] if lost else self.labels

    def nesting_for(self, text: str) -> int:
        """The maximum `nesting_of` over the pool, without this text."""
        if not any(self._nestings):
            return 0
        return max(self._nestings - Counter(map(nesting_of, self.matching(text))), default=0)

    def cuts_for(self, text: str) -> Boundaries:
        """Where a value may start or end inside a word, judged from the pool without this text.

        It may do so where the pool's spans do. It may also do so beside a digit, unless the pool shows that
        spans never do.
        """
        possible, made = self._cut_counts
        if own := self.matching(text):
            own_possible, own_made = cut_counts((each.text, span_edges(each)) for each in own)
            possible, made = possible - own_possible, made - own_made
        undecided = sum(possible[name] for name in AROUND_DIGITS) < _MIN_UNCUT_WORDS
        return frozenset(made) | (AROUND_DIGITS if undecided else WHOLE_WORDS)

    def has_punctuation_value(self, text: str) -> bool:
        """Whether a span of the pool, without this text, is punctuation alone."""
        return self._punctuation_values > _punctuation_values(self.matching(text))

    @cached_property
    def cuts(self) -> Boundaries:
        """The kinds of cut inside a word that its spans make, as in `10|mg`."""
        cutting = (each for each in self.sentences if _may_cut_a_word(each))
        return frozenset(cut_counts((each.text, span_edges(each)) for each in cutting)[1])

    @cached_property
    def repeated_labels(self) -> frozenset[str]:
        return repeated_labels(self.sentences)

    def _shared_order(self, texts: tuple[str, ...], recipe: Recipe) -> SharedOrder:
        """Fitted to the prompts of these texts. If none are known in advance, to the pool's own."""
        texts = texts or tuple(each.text for each in sized_sample(self.sentences, _TEXTS_FITTED, 0))
        return SharedOrder([self.examples(text, recipe) for text in texts])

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
            case "grouped":
                rows = self._groups(recipe.retrieval_seed).rows_for(text, shots, own)
            case _:
                draw = [recipe.retrieval_seed, text if recipe.retrieval == "random" else None]
                rows = list(islice(self._random_rows(draw, own), shots))
        return [self.sentences[row] for row in rows]

    @cached_property
    def _cut_counts(self) -> tuple[Counter[str], Counter[str]]:
        return cut_counts((each.text, span_edges(each)) for each in self.sentences)

    @cached_property
    def _punctuation_values(self) -> int:
        return _punctuation_values(self.sentences)

    @cached_property
    def _nestings(self) -> Counter[int]:
        return Counter(map(nesting_of, self.sentences))

    @cached_property
    def _by_words(self) -> Index:
        return Index(words(sentence.text) for sentence in self.sentences)

    @cached_property
    def _by_words_and_pairs(self) -> Index:
        return Index(words_and_pairs(sentence.text) for sentence in self.sentences)

    def _nearest(self, text: str, own: list[int], shots: int) -> list[int]:
        scores = self._by_words.scores(words(text))
        scores[own] = EXCLUDED
        return best_rows(scores, shots)

    def _covering(self, text: str, own: list[int]) -> Iterator[int]:
        """Each example is the nearest one, after the terms of the earlier examples have decayed."""
        cover = Cover(self._by_words_and_pairs, dict.fromkeys(words_and_pairs(text), 1.0), own)
        return cover.rows(lambda row: words_and_pairs(self.sentences[row].text))

    def _random_rows(self, draw: object, own: list[int]) -> Iterator[int]:
        seen = set(own)
        for attempt in count():
            row = int.from_bytes(digest([draw, attempt])) % len(self.sentences)
            if row not in seen:
                seen.add(row)
                yield row


def span_edges(sentence: Sentence) -> list[int]:
    return [edge for span in sentence.spans for edge in (span.start, span.end)]


def _punctuation_values(sentences: Iterable[Sentence]) -> int:
    return sum(is_punctuation(each.value(span)) for each in sentences for span in each.spans)


def _may_cut_a_word(sentence: Sentence) -> bool:
    text = sentence.text
    return any(0 < at < len(text) and text[at - 1] != " " != text[at] for at in span_edges(sentence))


def nesting_of(sentence: Sentence) -> int:
    """0 if no spans overlap, or else the maximum number of spans that start at one offset."""
    if not any(right.start < left.end for left, right in pairwise(sentence.spans)):
        return 0
    return max(Counter(span.start for span in sentence.spans).values())


def repeated_labels(sentences: Iterable[Sentence]) -> frozenset[str]:
    """Labels that usually mark every occurrence of a value. One with no evidence follows the majority."""
    labels: set[str] = set()
    balance: Counter[str] = Counter()
    for sentence in sentences:
        labels.update(span.label for span in sentence.spans)
        values = {(span.label, sentence.value(span)) for span in sentence.spans}
        if repeated := [(label, value) for label, value in values if sentence.text.count(value) > 1]:
            placer, marked = Placer(sentence.text), {(s.start, s.end, s.label) for s in sentence.spans}
            for label, value in repeated:
                places = placer.free_standing(value)
                if len(places) > 1:
                    balance[label] += 1 if all((*place, label) in marked for place in places) else -1
    return frozenset(label for label in labels if balance.get(label, balance.total()) > 0)
