"""BM25 over a pool of sentences."""

from collections.abc import Iterable, Sequence

import bm25s
import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.int32]

# Weights are rounded to integers, so that sums and ties are the same on every machine.
_SCALE = 1024
_BLOCK = 64
# A term in more than this share of the rows is quicker to add as a whole vector.
_DENSE_SHARE = 1 / 64
EXCLUDED = -(2**30)


class Index:
    def __init__(self, documents: Iterable[Sequence[str]]) -> None:
        self._ids: dict[str, int] = {"": 0}
        # bm25s cannot index a row without terms.
        rows = [[self._ids.setdefault(term, len(self._ids)) for term in terms] or [0] for terms in documents]
        model = bm25s.BM25(auto_compile=False)
        model.index((rows, self._ids), show_progress=False)
        self._size = len(rows)
        # The sparse matrix that bm25s saves and loads. pyproject.toml pins the releases known to have it.
        self._starts = model.scores["indptr"]
        self._rows = model.scores["indices"].astype(np.intp)
        self._weights: Scores = np.ceil(model.scores["data"] * _SCALE).astype(np.int32)
        self._dense: dict[int, Scores] = {}

    def scores(self, terms: Iterable[str]) -> Scores:
        """The score of each row, padded with EXCLUDED to whole blocks."""
        scores = np.zeros(-(-self._size // _BLOCK) * _BLOCK, np.int32)
        scores[self._size :] = EXCLUDED
        for term in terms:
            self.add(scores, term)
        return scores

    def add(self, scores: Scores, term: str, share: float = 1) -> None:
        """Add a share of one term's weights to the scores."""
        if (number := self._ids.get(term)) is None:
            return
        postings = slice(self._starts[number], self._starts[number + 1])
        rows, weights = self._rows[postings], self._weights[postings]
        where: slice | NDArray[np.intp] = rows
        if len(rows) > self._size * _DENSE_SHARE:
            if number not in self._dense:
                self._dense[number] = np.zeros(self._size, np.int32)
                self._dense[number][rows] = weights
            where, weights = slice(self._size), self._dense[number]
        scores[where] += weights if share == 1 else (weights * share).astype(np.int32)


def best_rows(scores: Scores, count: int) -> list[int]:
    """By score, then by row."""
    # The count-th best of the blocks' maxima bounds the answer from below, which spares a full sort.
    maxima = np.sort(scores.reshape(_BLOCK, -1).max(axis=0))
    least = maxima[-count] if count <= len(maxima) else EXCLUDED
    rows = np.flatnonzero(scores >= max(least, EXCLUDED // 2))
    return list(rows[np.argsort(-scores[rows], kind="stable")[:count]].tolist())
