"""Two ways to give prompts a common prefix, which a server computes once.

`Groups` is `--retrieval grouped`: similar sentences share a block of examples, and each adds a few of its
own. The groups are clusters of the pool, so a prompt never depends on the other texts being labelled.
`SharedOrder` is `--shot-order shared`: it keeps each prompt's examples, and only reorders them.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from math import ceil, sqrt

import numpy as np
from numpy.typing import NDArray

from ...grammars.words import folded_words
from ..core import Sentence
from .bm25 import LABEL, VALUE, Cover, Index, best_rows, label_terms, words, words_and_pairs
from .sampling import seeded_order

Points = NDArray[np.float64]

# k-means
_VOCABULARY = 400
_ITERATIONS = 8
_SEEDS_PER_CLUSTER = 8
_CENTROID_NORM = 256

# The server computes each group's block once, and more groups would hardly fit the sentences better.
_GROUPS_PER_SQRT_SENTENCES = 1 / 12
_SENTENCES_CLUSTERED = 4096
_NEIGHBOURS = 8
_TERMS_PER_GROUP = 300
# A word or a pair of words has weight 1.
_VALUE_WEIGHT = _LABEL_WEIGHT = 3
# The shared block is less similar to the sentence than its own examples are, so it decays terms less.
_BLOCK_DECAY = 0.5
_SHOTS_PER_OWN_EXAMPLE = 5

_MAX_VALUE_WORDS = 12
_Words = tuple[str, ...]


def shared_shots(shots: int) -> int:
    """How many of the examples are the same for a whole group."""
    return shots - max(1, shots // _SHOTS_PER_OWN_EXAMPLE)


class KMeans:
    """Spherical k-means over term sets, in whole numbers so that every machine finds the same clusters."""

    def __init__(self, documents: Sequence[Collection[str]], count: int) -> None:
        """The initial centroids come from the first few documents, so their order is the seed."""
        frequencies = Counter(term for terms in documents for term in dict.fromkeys(terms))
        self._columns: Mapping[str, int] = {
            term: at for at, (term, _) in enumerate(frequencies.most_common(_VOCABULARY))
        }
        self._weights = [
            (len(documents) // frequencies[term]).bit_length() * (2 if term.startswith(LABEL) else 1)
            for term in self._columns
        ]
        points = self._points(documents)
        sums = _farthest_first(points[: _SEEDS_PER_CLUSTER * count], count)
        for _ in range(_ITERATIONS):
            self._centroids = _normalised(sums)
            nearest = (points @ self._centroids.T).argmax(axis=1)
            sums = np.stack([points[nearest == number].sum(axis=0) for number in range(count)])

    def nearest(self, documents: Sequence[Collection[str]]) -> list[int]:
        return list((self._points(documents) @ self._centroids.T).argmax(axis=1).tolist())

    def _points(self, documents: Sequence[Collection[str]]) -> Points:
        points = np.zeros((len(documents), len(self._columns)))
        for point, terms in zip(points, documents, strict=True):
            point[[self._columns[term] for term in terms if term in self._columns]] = 1
        points *= self._weights
        return points


class ValueStatistics:
    """How often each value is labelled in some sentences, and with which labels."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self._labels: dict[_Words, Counter[str]] = defaultdict(Counter)
        for sentence in sentences:
            for value, label in _labelled_values(sentence):
                self._labels[value][label] += 1
        self._prefixes = {
            value[: end + 1] for value in self._labels for end in range(len(value[:_MAX_VALUE_WORDS]))
        }
        self._occurrences = Counter(value for each in sentences for value in self._occurring(each.text))

    def typical_terms(self, sentence: Sentence) -> list[str]:
        """Terms for the sentence's values whose label there is at least half as common as their usual one."""
        return [
            _term(value)
            for value, label in _labelled_values(sentence)
            if 2 * self._labels[value][label] >= max(self._labels[value].values())
        ]

    def likely_in(self, text: str, left_out: Sequence[Sentence]) -> dict[str, float]:
        """Terms for the text's known values, each with the share of its occurrences that are labelled."""
        shares = {}
        for value in self._occurring(text):
            marked, occurrences = self._labels[value].total(), self._occurrences[value]
            for each in left_out:
                marked -= [labelled for labelled, _ in _labelled_values(each)].count(value)
                occurrences -= list(self._occurring(each.text)).count(value)
            shares[_term(value)] = min(1, marked / max(1, occurrences))
        return shares

    def _occurring(self, text: str) -> Iterator[_Words]:
        """The longest known value that starts at each word, unless it lies within the previous one."""
        found, reached = tuple(folded_words(text)), 0
        for start in range(len(found)):
            end, longest = start + 1, 0
            while end <= len(found) and found[start:end] in self._prefixes:
                longest = end if found[start:end] in self._labels else longest
                end += 1
            if longest > reached:
                reached = longest
                yield found[start:longest]


class Groups:
    def __init__(self, sentences: Sequence[Sentence], seed: int) -> None:
        self._sentences = sentences
        self._values = ValueStatistics(sentences)
        self._index = Index(map(self._terms, range(len(sentences))))
        sample = seeded_order(len(sentences), seed)[:_SENTENCES_CLUSTERED]
        documents = [self._features(row) for row in sample]
        self._clusters = KMeans(documents, ceil(sqrt(len(sentences)) * _GROUPS_PER_SQRT_SENTENCES))
        self._members = dict(zip(sample, self._clusters.nearest(documents), strict=True))
        self._group_of = cache(self._nearest_group)
        self._block = cache(self._covering_block)

    def rows_for(self, text: str, shots: int, own: list[int]) -> list[int]:
        """Nearest first, with the shared block last. `own` are the text's own rows, which are excluded."""
        likely = self._values.likely_in(text, [self._sentences[row] for row in own])
        weights = dict.fromkeys(words_and_pairs(text), 1.0)
        cover = Cover(self._index, weights | {term: _VALUE_WEIGHT * s for term, s in likely.items()}, own)
        similarity = cover.scores.copy()
        neighbours = best_rows(similarity, _NEIGHBOURS)
        labels = Counter(term for row in neighbours for term in set(label_terms(self._sentences[row])))
        cover.add_terms({term: count / _NEIGHBOURS for term, count in labels.items()})
        [(group, _)] = Counter(map(self._group_of, neighbours)).most_common(1)
        block = self._block(group, shared_shots(shots) + len(own))
        shared = [row for row in block if row not in own][: shared_shots(shots)]
        cover.mark_shown(shared, set().union(*map(block.__getitem__, shared)), _BLOCK_DECAY)
        chosen = islice(cover.rows(self._terms), shots - len(shared))
        return [*sorted(chosen, key=lambda row: -similarity[row]), *shared]

    def _covering_block(self, group: int, size: int) -> dict[int, set[str]]:
        """The rows, with their terms, that best cover the group's terms. The most typical comes first."""
        members = [row for row, cluster in self._members.items() if cluster == group]
        frequencies = Counter(term for row in members for term in dict.fromkeys(self._terms(row)))
        weights = {
            term: _weight(term) * count / len(members)
            for term, count in frequencies.most_common(_TERMS_PER_GROUP)
        }
        rows = islice(Cover(self._index, weights, []).rows(self._terms), size)
        return {row: set(self._terms(row)) for row in rows}

    def _nearest_group(self, row: int) -> int:
        return self._clusters.nearest([self._features(row)])[0]

    def _features(self, row: int) -> list[str]:
        return words(self._sentences[row].text) + label_terms(self._sentences[row])

    def _terms(self, row: int) -> list[str]:
        sentence = self._sentences[row]
        return words_and_pairs(sentence.text) + self._values.typical_terms(sentence) + label_terms(sentence)


class SharedOrder:
    """Moves to the front the examples that many of the given prompts share. It can then order any prompt."""

    def __init__(self, prompts: Sequence[Sequence[Sentence]]) -> None:
        """Takes each prompt's examples nearest first."""
        self._numbers: dict[Sentence, int] = {}
        remaining = [
            [self._numbers.setdefault(each, len(self._numbers)) for each in reversed(examples)]
            for examples in prompts
        ]
        # A tree of shared prefixes. The earlier of two branches has the lower node number.
        self._branches: dict[tuple[int, int | None], int] = {}
        groups = [(0, list(range(len(prompts))))]
        while groups:
            node, group = groups.pop()
            for example, sharing in _split_by_commonest(group, remaining):
                for prompt in sharing:
                    remaining[prompt].remove(example)
                self._branches[node, example] = child = len(self._branches) + 1
                groups.append((child, sharing))

    def __call__(self, examples: Sequence[Sentence]) -> list[Sentence]:
        """Takes examples nearest first. Gives the shared ones first, and the rest nearest last."""
        node, leading, rest = 0, [], list(reversed(examples))
        while branches := [
            (child, at)
            for at, each in enumerate(rest)
            if (child := self._branches.get((node, self._numbers.get(each))))
        ]:
            node, at = min(branches)
            leading.append(rest.pop(at))
        return [*leading, *rest]


def _normalised(points: Points) -> Points:
    lengths = np.sqrt((points * points).sum(axis=1, keepdims=True))
    scaled: Points = np.rint(_CENTROID_NORM * points / lengths.clip(1))
    return scaled


def _farthest_first(points: Points, count: int) -> Points:
    points, chosen = _normalised(points), [0]
    while len(chosen) < count:
        chosen.append(int((points @ points[chosen].T).max(axis=1).argmin()))
    return points[chosen]


def _weight(term: str) -> int:
    return _LABEL_WEIGHT if term.startswith(LABEL) else _VALUE_WEIGHT if term.startswith(VALUE) else 1


def _split_by_commonest(group: list[int], remaining: list[list[int]]) -> list[tuple[int, list[int]]]:
    """Splits prompts that agree so far by the example that comes next, the commonest first."""
    prompts_with: dict[int, list[int]] = {}
    for prompt in group:
        for example in remaining[prompt]:
            prompts_with.setdefault(example, []).append(prompt)
    taken: set[int] = set()
    parts = []
    for example, _ in Counter({example: len(each) for example, each in prompts_with.items()}).most_common():
        if len(free := [prompt for prompt in prompts_with[example] if prompt not in taken]) > 1:
            taken.update(free)
            parts.append((example, free))
    return parts


def _labelled_values(sentence: Sentence) -> list[tuple[_Words, str]]:
    return [(tuple(folded_words(sentence.value(span))), span.label) for span in sentence.spans]


def _term(value: _Words) -> str:
    return VALUE + " ".join(value)
