"""Choosing examples one at a time, each for the terms that the earlier ones lack."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from .index import EXCLUDED, Index
from .terms import VALUE

# What is left of a term's weight each time that a chosen example holds it.
_LEFT = 0.35


class Cover:
    def __init__(self, index: Index, weights: Mapping[str, float], excluded: list[int]) -> None:
        self._index = index
        self._weights: dict[str, float] = {}
        self.scores = index.scores(())
        self.scores[excluded] = EXCLUDED
        self.want(weights)

    def want(self, weights: Mapping[str, float]) -> None:
        """Takes terms that it does not have yet."""
        self._weights |= weights
        for term, weight in weights.items():
            self._index.add(self.scores, term, weight)

    def rows(self, terms_of: Callable[[int], Iterable[str]]) -> Iterator[int]:
        """Without end, so ask for no more than there are."""
        while True:
            yield (row := int(self.scores.argmax()))
            self.shown([row], terms_of(row), _LEFT)

    def shown(self, rows: list[int], terms: Iterable[str], left: float) -> None:
        """The terms keep the share `left` of their weight. A value keeps less, since once is enough."""
        self.scores[rows] = EXCLUDED
        for term in self._weights.keys() & terms:
            share = left * left if term.startswith(VALUE) else left
            self._index.add(self.scores, term, self._weights[term] * (share - 1))
            self._weights[term] *= share
