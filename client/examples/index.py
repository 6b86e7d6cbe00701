"""BM25 over a pool of sentences, with Lucene's formula."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.int32]

_K1, _B = 1.5, 0.75
# Weights are rounded to integers, so that sums and ties are the same on every machine.
SCALE = 1024
_BLOCK = 64
# A term in more than this share of the rows is quicker to add as a whole vector.
_DENSE_SHARE = 1 / 64
EXCLUDED = -(2**30)


class Index:
    def __init__(self, documents: Iterable[Sequence[str]]) -> None:
        self._ids: dict[str, int] = defaultdict(count().__next__)
        numbered = [list(map(self._ids.__getitem__, terms or [""])) for terms in documents]
        size, lengths = len(numbered), np.array(list(map(len, numbered)))
        entries = np.fromiter(chain.from_iterable(numbered), np.int64) * size + np.arange(size).repeat(
            lengths
        )
        entries, times = np.unique(entries, return_counts=True)
        terms, self._rows = np.divmod(entries, size)
        holders = np.bincount(terms)
        rarity = np.array([math.log(1 + (size - n + 0.5) / (n + 0.5)) for n in holders.tolist()], np.float32)
        saturated = times / (_K1 * (1 - _B + _B * lengths / lengths.mean())[self._rows] + times)
        self._weights: Scores = np.ceil((rarity[terms] * saturated).astype(np.float32) * SCALE).astype(
            np.int32
        )
        self._starts = [0, *holders.cumsum().tolist()]
        self._blank = np.zeros(-(-size // _BLOCK) * _BLOCK, np.int32)
        self._blank[size:] = EXCLUDED
        self._dense: dict[str, Scores] = {}

    def scores(self, terms: Iterable[str]) -> Scores:
        """The score of each row, padded with EXCLUDED to whole blocks."""
        scores = self._blank.copy()
        for term in terms:
            self.add(scores, term)
        return scores

    def add(self, scores: Scores, term: str, share: float = 1) -> None:
        """Add a share of one term's weights to the scores."""
        if (weights := self._dense.get(term)) is not None:
            scores += _share_of(weights, share)
        elif (number := self._ids.get(term)) is not None:
            postings = slice(self._starts[number], self._starts[number + 1])
            rows, weights = self._rows[postings], self._weights[postings]
            scores[rows] += _share_of(weights, share)
            if len(rows) > len(scores) * _DENSE_SHARE:
                self._dense[term] = np.zeros_like(self._blank)
                self._dense[term][rows] = weights


def _share_of(weights: Scores, share: float) -> Scores:
    return weights if share == 1 else (weights * share).astype(np.int32)


def best_rows(scores: Scores, count: int) -> list[int]:
    """By score, then by row."""
    # The count-th best of the blocks' maxima bounds the answer from below, which spares a full sort.
    maxima = scores.reshape(_BLOCK, -1).max(axis=0)
    maxima.sort()
    least = int(maxima[-count]) if count <= len(maxima) else EXCLUDED
    [rows] = (scores >= max(least, EXCLUDED // 2)).nonzero()
    return list(rows[(-scores[rows]).argsort(kind="stable")[:count]].tolist())
