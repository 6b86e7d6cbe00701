"""Spherical k-means over sets of terms. Every sum is of integers, so all machines find the same clusters."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .terms import LABEL

Points = NDArray[np.float64]

_TERMS = 400
_ROUNDS = 8
_TRIED_FOR_EACH = 8
_CENTRE_LENGTH = 256


class Clusters:
    def __init__(self, documents: Sequence[Collection[str]], count: int) -> None:
        """The centres start from the first few documents, so their order is the seed."""
        holders = Counter(term for terms in documents for term in dict.fromkeys(terms))
        self._columns: Mapping[str, int] = {
            term: at for at, (term, _) in enumerate(holders.most_common(_TERMS))
        }
        self._weights = [
            (len(documents) // holders[term]).bit_length() * (2 if term.startswith(LABEL) else 1)
            for term in self._columns
        ]
        points = self._points(documents)
        sums = _far_apart(points[: _TRIED_FOR_EACH * count], count)
        for _ in range(_ROUNDS):
            self._centres = _of_one_length(sums)
            nearest = (points @ self._centres.T).argmax(axis=1)
            sums = np.stack([points[nearest == number].sum(axis=0) for number in range(count)])

    def nearest(self, documents: Sequence[Collection[str]]) -> list[int]:
        return list((self._points(documents) @ self._centres.T).argmax(axis=1).tolist())

    def _points(self, documents: Sequence[Collection[str]]) -> Points:
        points = np.zeros((len(documents), len(self._columns)))
        for point, terms in zip(points, documents, strict=True):
            point[[self._columns[term] for term in terms if term in self._columns]] = 1
        points *= self._weights
        return points


def _of_one_length(points: Points) -> Points:
    lengths = np.sqrt((points * points).sum(axis=1, keepdims=True))
    scaled: Points = np.rint(_CENTRE_LENGTH * points / lengths.clip(1))
    return scaled


def _far_apart(points: Points, count: int) -> Points:
    points, chosen = _of_one_length(points), [0]
    while len(chosen) < count:
        chosen.append(int((points @ points[chosen].T).max(axis=1).argmin()))
    return points[chosen]
