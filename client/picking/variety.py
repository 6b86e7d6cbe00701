"""A batch of texts that are unlike each other, and unlike those that are labelled already."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

from ...grammars.words import folded_words

# These are not tuned. A term keeps this share of its worth each time that a chosen text holds it.
_DECAY = 0.5
_LENGTH_POWER = 0.5
_VARIETY_POWER = 0.5

_NEAR_DUPLICATE = 0.7
"""The share of their terms that two texts have in common."""
_DIGITS = re.compile(r"\d+")
Terms = frozenset[str]


def most_useful(
    texts: Sequence[str], count: int, labelled: Iterable[str], doubts: Sequence[float] | None = None
) -> list[int]:
    """Rows, best first. A text is worth its common terms that are still new, times the doubt about it."""
    terms, taken = list(map(_terms, texts)), list(map(_terms, labelled))
    seen = Counter(chain.from_iterable(taken))
    worth = {
        term: math.log1p(holders) * _DECAY ** seen[term]
        for term, holders in Counter(chain.from_iterable(terms)).items()
    }

    def gain(row: int) -> float:
        # A longer text takes longer to label.
        cost = len(terms[row]) ** _LENGTH_POWER or 1
        variety = math.fsum(map(worth.__getitem__, terms[row])) / cost
        return float(variety if doubts is None else variety**_VARIETY_POWER * doubts[row] / cost)

    # A gain can only fall, so only the best need be worked out again.
    queue, chosen = sorted((-gain(row), row) for row in range(len(texts))), list[int]()
    while queue and len(chosen) < count:
        _, row = heapq.heappop(queue)
        if queue and (now := (-gain(row), row)) > queue[0]:
            heapq.heappush(queue, now)
        elif not any(_are_near(terms[row], other) for other in taken):
            chosen.append(row)
            taken.append(terms[row])
            worth.update((term, worth[term] * _DECAY) for term in terms[row])
    return chosen


def _terms(text: str) -> Terms:
    """Words and pairs of words. Texts that differ only in numbers or punctuation have the same."""
    words = folded_words(_DIGITS.sub("0", text))
    words = [word for word in words if word[0].isalnum()] or words
    return frozenset([*words, *map(" ".join, pairwise(words))])


def _are_near(one: Terms, other: Terms) -> bool:
    shared = len(one & other)
    return shared >= _NEAR_DUPLICATE * (len(one) + len(other) - shared)
