"""Grouped retrieval: like sentences share a block of examples, and each adds a few of its own.

The groups are clusters of the pool, so a prompt never depends on what other texts are labelled with it.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from math import ceil, sqrt

from ..core import Sentence
from .clusters import Clusters
from .covering import Cover
from .index import Index, best_rows
from .sampling import seeded_order
from .terms import LABEL, VALUE, Values, label_terms, words, words_and_pairs

# A block is computed once for each group. More groups fit their sentences hardly any better.
_GROUPS_BY_ROOT_OF_POOL = 1 / 12
_SENTENCES_CLUSTERED = 4096
_NEIGHBOURS = 8
_TERMS_OF_A_GROUP = 300
# Against 1 for a word, or a pair of them.
_VALUE_WEIGHT = _LABEL_WEIGHT = 3
_OWN_SHARE = 0.4
# An example of a sentence's own, after the first, must add this BM25 score to be worth its tokens.
_WORTH_ITS_TOKENS = 12


def shared_shots(shots: int) -> int:
    """How many examples at least, from the first, are the same for a whole group."""
    return shots - max(1, int(shots * _OWN_SHARE))


class Groups:
    def __init__(self, sentences: Sequence[Sentence], seed: int) -> None:
        self._sentences = sentences
        self._values = Values(sentences)
        self._index = Index(map(self._terms, range(len(sentences))))
        sample = seeded_order(len(sentences), seed)[:_SENTENCES_CLUSTERED]
        documents = [self._features(row) for row in sample]
        self._clusters = Clusters(documents, ceil(sqrt(len(sentences)) * _GROUPS_BY_ROOT_OF_POOL))
        self._members = dict(zip(sample, self._clusters.nearest(documents), strict=True))
        self._group_of = cache(self._nearest_group)
        self._block = cache(self._covering_block)

    def rows_for(self, text: str, shots: int, own: list[int]) -> list[int]:
        """Nearest first, so the block comes last. The pool must have that many beside the text's `own`."""
        likely = self._values.likely_in(text, [self._sentences[row] for row in own])
        weights = dict.fromkeys(words_and_pairs(text), 1.0)
        cover = Cover(self._index, weights | {term: _VALUE_WEIGHT * s for term, s in likely.items()}, own)
        nearness = cover.scores.copy()
        [(group, _)] = Counter(map(self._group_of, best_rows(nearness, _NEIGHBOURS))).most_common(1)
        block = {row: terms for row, terms in self._block(group, shots + len(own)) if row not in own}
        shared = list(block)[: shared_shots(shots)]
        cover.take(shared, set().union(*(block[row] for row in shared)))
        chosen: list[int] = []
        while len(shared) + len(chosen) < shots:
            row, gain = cover.best()
            if chosen and gain < _WORTH_ITS_TOKENS:
                break
            chosen.append(row)
            cover.take(row, self._terms(row))
        # An easy sentence is shown more of the block, which costs nothing.
        leading = [row for row in block if row not in chosen][: shots - len(chosen)]
        return [*sorted(chosen, key=lambda row: -nearness[row]), *reversed(leading)]

    def _covering_block(self, group: int, size: int) -> list[tuple[int, set[str]]]:
        """The rows, with their terms, that cover what the group's sentences most often hold."""
        members = [row for row, own in self._members.items() if own == group]
        holders = Counter(term for row in members for term in dict.fromkeys(self._terms(row)))
        weights = {
            term: _weight(term) * count / len(members)
            for term, count in holders.most_common(_TERMS_OF_A_GROUP)
        }
        cover, block = Cover(self._index, weights, []), []
        for _ in range(size):
            row, _ = cover.best()
            cover.take(row, terms := set(self._terms(row)))
            block.append((row, terms))
        return block

    def _nearest_group(self, row: int) -> int:
        return self._clusters.nearest([self._features(row)])[0]

    def _features(self, row: int) -> list[str]:
        return words(self._sentences[row].text) + label_terms(self._sentences[row])

    def _terms(self, row: int) -> list[str]:
        sentence = self._sentences[row]
        return words_and_pairs(sentence.text) + self._values.taught_by(sentence) + label_terms(sentence)


def _weight(term: str) -> int:
    return _LABEL_WEIGHT if term.startswith(LABEL) else _VALUE_WEIGHT if term.startswith(VALUE) else 1
