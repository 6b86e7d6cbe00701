"""What the CRF and the encoder share: BIO tags over words, and spans from the tags' scores.

Tag 0 is outside. Tag 2n + 1 begins a span of label n, and tag 2n + 2 continues it.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ...grammars.guided import CandidateSpan
from ...grammars.words import word_offsets
from ..core import Prediction, Sentence
from .lattice import Lattice
from .marginals import Chances, Scores, span_chances

Offsets = list[tuple[int, int]]

_CHARACTERS_AT_ONCE = 20_000


def labels_of(sentences: Sequence[Sentence]) -> list[str]:
    return sorted({span.label for sentence in sentences for span in sentence.spans})


def tag_names(labels: Sequence[str]) -> list[str]:
    return ["O", *(f"{position}-{label}" for label in labels for position in "BI")]


def tags_of(sentence: Sentence, offsets: Offsets, labels: Sequence[str]) -> list[int]:
    """A span takes the whole of each word that it touches. Of spans that overlap, the longest is kept."""
    tags = [0] * len(offsets)
    for span in sorted(sentence.spans, key=lambda span: span.start - span.end):
        first = bisect_right(offsets, span.start, key=lambda word: word[1])
        last = bisect_left(offsets, span.end, key=lambda word: word[0])
        if span.label in labels and first < last and not any(tags[first:last]):
            begin = 2 * labels.index(span.label) + 1
            tags[first:last] = [begin] + [begin + 1] * (last - first - 1)
    return tags


def spans_of(tags: Sequence[int], labels: Sequence[str]) -> list[CandidateSpan]:
    """The path that the tags stand for, with each word that is outside."""
    starts = [at for at, tag in enumerate(tags) if tag == 0 or tag % 2]
    return [
        CandidateSpan(start, end, labels[tags[start] // 2] if tags[start] else None)
        for start, end in pairwise([*starts, len(tags)])
    ]


def _best_path(chances: Chances, length: int, least: float) -> list[CandidateSpan]:
    """The spans that are likely enough and overlap no likelier one, and the words between them."""
    path = []
    free = set(range(length))
    for span in sorted(chances, key=chances.__getitem__, reverse=True):
        if span.label and chances[span] >= least and free.issuperset(range(span.start, span.end)):
            path.append(span)
            free.difference_update(range(span.start, span.end))
    return sorted([*path, *(CandidateSpan(word, word + 1, None) for word in free)])


class BioModel(ABC):
    """A trained model that scores every tag of every word."""

    likely_enough = 0.3
    """To be predicted. With calibrated chances, F1 is highest at a little under half of that F1."""

    def __init__(self, labels: Sequence[str], transitions: Scores | None = None) -> None:
        self.labels = list(labels)
        size = 2 * len(labels) + 1
        self.transitions = np.zeros((size, size)) if transitions is None else transitions

    @abstractmethod
    def scores(self, texts: Sequence[str], offsets: Sequence[Offsets]) -> Scores:
        """[word, tag], as logs, for the words of all the texts in turn."""

    def tag(self, texts: Sequence[str]) -> list[list[Prediction]]:
        """A span's confidence is the probability of exactly that span with that label."""
        return [each.predictions(each.best) for each in self.lattices(texts, 1)]

    def lattices(self, texts: Sequence[str], least: float) -> Iterator[Lattice]:
        for batch in _batches(texts):
            offsets = list(map(word_offsets, batch))
            lengths = list(map(len, offsets))
            scores = self.scores(batch, offsets) if any(lengths) else np.empty((0, len(self.transitions)))
            found = span_chances(
                scores, lengths, self.transitions, self.labels, min(least, self.likely_enough)
            )
            for text, length, chances in zip(batch, lengths, found, strict=True):
                best = _best_path(chances, length, self.likely_enough)
                likely = {span: chance for span, chance in chances.items() if chance >= least}
                yield Lattice(text, likely | {span: chances.get(span, 0) for span in best}, best)


def _batches(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text)
        if size >= _CHARACTERS_AT_ONCE or end == len(texts):
            yield texts[start:end]
            start, size = end, 0
