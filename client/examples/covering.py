"""Choosing examples one at a time, each for the terms that the earlier ones lack."""

from collections.abc import Iterable, Mapping

from .index import EXCLUDED, SCALE, Index
from .terms import VALUE

# What is left of a term's weight each time that a chosen example holds it. A value need be shown only once.
_LEFT, _LEFT_OF_A_VALUE = 0.35, 0.1


class Cover:
    def __init__(self, index: Index, weights: Mapping[str, float], excluded: list[int]) -> None:
        self._index = index
        self._weights = dict(weights)
        self.scores = index.scores(())
        for term, weight in weights.items():
            index.add(self.scores, term, weight)
        self.scores[excluded] = EXCLUDED

    def best(self) -> tuple[int, float]:
        """The row, and its BM25 score under the weights as they are now."""
        row = int(self.scores.argmax())
        return row, int(self.scores[row]) / SCALE

    def take(self, rows: int | list[int], terms: Iterable[str]) -> None:
        self.scores[rows] = EXCLUDED
        for term in self._weights.keys() & terms:
            left = _LEFT_OF_A_VALUE if term.startswith(VALUE) else _LEFT
            self._index.add(self.scores, term, self._weights[term] * (left - 1))
            self._weights[term] *= left
