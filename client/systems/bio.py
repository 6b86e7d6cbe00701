"""What the CRF and the encoder share: BIO tags over words, and spans from the tags' scores.

Tag 0 is outside. Tag 2n + 1 begins a span of label n, and tag 2n + 2 continues it.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...grammars.boundaries import VISIBLE, WHOLE_WORDS, Boundaries, cut_counts, token_offsets
from ...grammars.guided import CandidateSpan
from ..core import Intent, Prediction, Sentence
from ..retrieval.pool import span_edges
from .lattice import Lattice
from .system import Tagger

Scores = NDArray[np.float64]
Marginals = dict[CandidateSpan, float]

# Log scores are clipped at this, so that some path always has a probability above zero.
_MIN_LOG_SCORE = -60

Offsets = list[tuple[int, int]]

_BATCH_CHARACTERS = 20_000


class BioModel(ABC):
    """A trained model that scores every tag of every word."""

    prediction_threshold = 0.3
    """With calibrated probabilities, the best threshold is a little under half of the F1 that it gives."""
    boundaries: Boundaries = WHOLE_WORDS
    """How texts were split into tokens in training: the result of `boundaries_of`."""

    def __init__(self, labels: Sequence[str], transitions: Scores | None = None) -> None:
        self.labels = list(labels)
        size = 2 * len(labels) + 1
        self.transitions = np.zeros((size, size)) if transitions is None else transitions

    @abstractmethod
    def scores(self, texts: Sequence[str], offsets: Sequence[Offsets]) -> Scores:
        """[word, tag], as logs, for the words of all the texts in turn."""

    def scores_and_intents(
        self, texts: Sequence[str], offsets: Sequence[Offsets]
    ) -> tuple[Scores, Sequence[Sequence[Intent]]]:
        """A model that also ranks each text's intents does both in one pass."""
        return self.scores(texts, offsets), [()] * len(texts)

    def tag(self, texts: Sequence[str]) -> list[list[Prediction]]:
        """A span's confidence is the probability of exactly that span with that label."""
        return [each.predictions(each.best) for each in self.lattices(texts, 1)]

    def lattices(self, texts: Sequence[str], threshold: float) -> Iterator[Lattice]:
        for batch in _batches(texts):
            offsets = [token_offsets(text, self.boundaries) for text in batch]
            lengths = list(map(len, offsets))
            nothing = np.empty((0, len(self.transitions))), [()] * len(batch)
            scores, intents = self.scores_and_intents(batch, offsets) if any(lengths) else nothing
            found = span_marginals(
                scores, lengths, self.transitions, self.labels, min(threshold, self.prediction_threshold)
            )
            for text, words, marginals, ranking in zip(batch, offsets, found, intents, strict=True):
                best = _best_path(marginals, len(words), self.prediction_threshold)
                likely = {
                    span: probability for span, probability in marginals.items() if probability >= threshold
                }
                likely |= {span: marginals.get(span, 0) for span in best}
                yield Lattice(text, words, likely, best, ranking)


class BioTagger(Tagger):
    """A tagger with a `BioModel`, which can also guide a language model and be exported."""

    guide_threshold = 0.3

    @abstractmethod
    def train(self) -> BioModel:
        """Trains the model, or loads it from the cache. Only real training sets `training_seconds`."""

    @abstractmethod
    def restore(self, exported: Mapping[str, Any]) -> BioModel:
        """The model that `export` described."""

    @cached_property
    def model(self) -> BioModel:
        return self.restore(self.spec.exported) if self.spec.exported else self.train()

    def prepare(self) -> None:
        self.model  # noqa: B018
        super().prepare()

    def tag(self, texts: Sequence[str]) -> list[list[Prediction]]:
        return self.model.tag(texts)

    def lattices(self, texts: Sequence[str], threshold: float) -> Iterator[Lattice]:
        return self.model.lattices(texts, threshold)


def labels_of(sentences: Sequence[Sentence]) -> list[str]:
    return sorted({span.label for sentence in sentences for span in sentence.spans})


def boundaries_of(sentences: Sequence[Sentence]) -> Boundaries:
    """The boundaries for `token_offsets` with which a tagger learns from these sentences.

    A kind of cut, such as between a digit and a letter, is made if any training span starts or ends at one.
    If the data has no word like `10mg`, that cut is made too, so that `10mg` is tagged like `10 mg`.
    """
    possible, made = cut_counts((each.text, span_edges(each)) for each in sentences)
    return VISIBLE.union(made, {"digit-letter"} - possible.keys())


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
    """The spans that the tags encode, with an unlabelled span for each word that is outside."""
    starts = [at for at, tag in enumerate(tags) if tag == 0 or tag % 2]
    return [
        CandidateSpan(start, end, labels[tags[start] // 2] if tags[start] else None)
        for start, end in pairwise([*starts, len(tags)])
    ]


def span_marginals(
    scores: Scores, lengths: Sequence[int], transitions: Scores, labels: Sequence[str], threshold: float
) -> list[Marginals]:
    """For each text, the spans and outside words whose probability reaches the threshold.

    `scores` holds the words of the texts in turn. Texts of one length are decoded together.
    """
    weights = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), _MIN_LOG_SCORE))
    tags = np.arange(len(transitions))
    continuation = tags + tags % 2
    allowed = (tags % 2 == 1) | (tags == 0) | (tags == continuation[:, None])
    transition_weights = np.exp(np.maximum(transitions - transitions.max(), _MIN_LOG_SCORE)) * allowed
    sizes = np.array(lengths)
    firsts = sizes.cumsum() - sizes
    names = [None, *labels]
    found: list[Marginals] = [{} for _ in lengths]
    for length in set(lengths) - {0}:
        rows = np.flatnonzero(sizes == length)
        batch = weights[firsts[rows] + np.arange(length)[:, None]]
        batch[0] *= allowed[0]
        texts = [found[row] for row in rows]
        for text, start, end, name, probability in _spans(
            *_forward_backward(batch, transition_weights), threshold
        ):
            texts[text][CandidateSpan(start, end, names[name])] = probability
    return found


def _forward_backward(weights: Scores, transition_weights: Scores) -> tuple[Scores, Scores]:
    """By [word, text, tag]: the tag's marginal, and the probability that the next word continues its span."""
    ahead, reach = weights.copy(), np.ones_like(weights)
    for at in reversed(range(len(weights))):
        ahead[at] *= reach[at]
        ahead[at] /= ahead[at].sum(axis=1, keepdims=True)
        if at:
            reach[at - 1] = ahead[at] @ transition_weights.T
    marginals = ahead.copy()
    for at in range(1, len(weights)):
        marginals[at] *= (marginals[at - 1] / reach[at - 1]) @ transition_weights
    inside = np.arange(1, len(transition_weights))
    continuation = inside + inside % 2
    continues = np.zeros_like(weights)
    continues[:-1, :, 1:] = (
        transition_weights[inside, continuation] * ahead[1:, :, continuation] / reach[:-1, :, 1:]
    )
    return marginals, continues


def _spans(
    marginals: Scores, continues: Scores, threshold: float
) -> Iterator[tuple[int, int, int, int, float]]:
    """(text, start, end, label from 1 or 0 for outside, probability). A span grows while it is likely."""
    start, text, tag = np.nonzero(marginals >= threshold)
    begins = (tag == 0) | (tag % 2 == 1)
    start, text, tag = start[begins], text[begins], tag[begins]
    prefix_probability, size = marginals[start, text, tag], 1
    while len(start):
        longer = prefix_probability * continues[start + size - 1, text, tag]
        # Rounded, so that a last digit which differs between machines does not change a grammar.
        exactly = (prefix_probability - longer).round(5)
        ends, grows = exactly >= threshold, longer >= threshold
        columns = text, start, start + size, (tag + 1) // 2, exactly
        yield from zip(*(column[ends].tolist() for column in columns), strict=True)
        start, text, tag, prefix_probability = (
            start[grows],
            text[grows],
            (tag + tag % 2)[grows],
            longer[grows],
        )
        size += 1


def _best_path(marginals: Marginals, length: int, threshold: float) -> list[CandidateSpan]:
    """The spans that reach the threshold and overlap no likelier one, and the words between them."""
    path = []
    free = set(range(length))
    for span in sorted(marginals, key=marginals.__getitem__, reverse=True):
        if span.label and marginals[span] >= threshold and free.issuperset(range(span.start, span.end)):
            path.append(span)
            free.difference_update(range(span.start, span.end))
    return sorted([*path, *(CandidateSpan(word, word + 1, None) for word in free)])


def _batches(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text)
        if size >= _BATCH_CHARACTERS or end == len(texts):
            yield texts[start:end]
            start, size = end, 0
