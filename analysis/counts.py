"""Counts of correct, predicted and gold mentions in each sentence, and F1 from those counts.

Each sentence is reduced to counts once. A bootstrap resample is then only a weighted sum of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Metric = Literal["micro", "macro", "sentence", "intent", "frame"]
METRICS: tuple[Metric, ...] = ("micro", "macro", "sentence")
"""The kinds of F1."""
INTENT_METRICS: tuple[Metric, ...] = ("intent", "frame")
"""Accuracies: of the intent, and of the intent together with every span."""
ALL_METRICS = METRICS + INTENT_METRICS

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]

Scorer = Callable[[Floats], Floats]
"""Maps sentence weights (resamples by sentences) to F1 (resamples by systems)."""


@dataclass(frozen=True)
class Tally:
    """One system's counts for each sentence: the sufficient statistics of every F1."""

    sentences: Ints
    """The sentences' ids, in ascending order."""
    counts: Ints
    """A row for each sentence: correct, predicted, gold."""
    by_label: Ints = field(default_factory=lambda: np.empty((0, 5), np.int32))
    """Rows of sentence id, label number, correct, predicted, gold, to be summed. Only macro F1 reads them."""
    documents: Ints | None = None
    """A number for each sentence's document. None if each sentence stands alone."""
    intents: Ints | None = None
    """If intents are predicted, two flags for each sentence: its intent is right, and it has a gold one."""

    def __len__(self) -> int:
        return len(self.sentences)

    @cached_property
    def clusters(self) -> Ints:
        """For each sentence, the index of the unit that the bootstrap draws: its document, or else itself.

        If there is only one document, the bootstrap draws sentences.
        """
        if self.documents is not None:
            documents, clusters = np.unique(self.documents, return_inverse=True)
            if 1 < len(documents) < len(self):
                return clusters
        return np.arange(len(self))

    @property
    def has_documents(self) -> bool:
        """Whether the sentences come from more than one known document."""
        return self.documents is not None and bool((self.documents != self.documents[:1]).any())

    @property
    def has_intents(self) -> bool:
        return self.intents is not None and bool(self.intents[:, 1].any())

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return ALL_METRICS if self.has_intents else METRICS

    def right(self, metric: Metric) -> Ints:
        """For each sentence, 1 if its intent is right or, for "frame", its intent and its spans."""
        if self.intents is None:
            raise ValueError("a system that predicts no intents has no intent or frame accuracy")
        all_spans = (self.counts == self.counts[:, :1]).all(axis=1)
        right: Ints = self.intents[:, 0] * (all_spans | (metric == "intent"))
        return right

    def on(self, sentences: Ints) -> "Tally":
        """The counts of these sentences only."""
        kept = np.isin(self.sentences, sentences)
        by_label = self.by_label[np.isin(self.by_label[:, 0], sentences)]
        documents = None if self.documents is None else self.documents[kept]
        intents = None if self.intents is None else self.intents[kept]
        return Tally(self.sentences[kept], self.counts[kept], by_label, documents, intents)

    def without_predictions(self, sentences: Ints) -> "Tally":
        """The counts as if the system had predicted nothing in these sentences."""
        counts, by_label = self.counts.copy(), self.by_label.copy()
        emptied = np.isin(self.sentences, sentences)
        counts[emptied, :2] = 0
        by_label[np.isin(by_label[:, 0], sentences), 2:4] = 0
        intents = None if self.intents is None else self.intents * np.where(emptied[:, None], [0, 1], 1)
        return replace(self, counts=counts, by_label=by_label, intents=intents)


def check_metric(metric: Metric) -> None:
    if metric not in ALL_METRICS:
        raise ValueError(f"unknown metric {metric!r}: use one of {', '.join(ALL_METRICS)}")


def column_of(metric: Metric) -> str:
    """The column of a report's cells that holds this score."""
    return f"{metric}_accuracy" if metric in INTENT_METRICS else f"{metric}_f1"


def on_shared_sentences(tallies: Sequence[Tally]) -> list[Tally]:
    """Restricts the tallies to the sentences that all of them have."""
    shared = tallies[0].sentences
    for tally in tallies[1:]:
        if not np.array_equal(shared, tally.sentences):
            shared = np.intersect1d(shared, tally.sentences, assume_unique=True)
    return [tally if len(tally) == len(shared) else tally.on(shared) for tally in tallies]


def differing_sentences(a: Tally, b: Tally, metric: Metric) -> int:
    """The number of shared sentences on which two systems' counts differ. Those of a document count once."""
    a, b = on_shared_sentences([a, b])
    if metric in INTENT_METRICS:
        return len(np.unique(a.clusters[a.right(metric) != b.right(metric)]))
    if metric != "macro":
        return len(np.unique(a.clusters[(a.counts != b.counts).any(axis=1)]))
    signed = np.concatenate([a.by_label, b.by_label * [1, 1, -1, -1, -1]])
    labels = signed[:, 1].max(initial=0) + 1
    places, place = np.unique(signed[:, 0] * labels + signed[:, 1], return_inverse=True)
    differs = np.any([np.bincount(place, counts) for counts in signed[:, 2:].T], axis=0)
    return len(np.unique(a.clusters[np.searchsorted(a.sentences, places[differs] // labels)]))


def percent(part: Any, whole: Any) -> Floats:
    """100 * part / whole, with 0 for 0 / 0."""
    shares: Floats = 100 * np.asarray(part, np.float64) / np.maximum(whole, 1)
    return shares


def scorer(tallies: Sequence[Tally], metric: Metric) -> Scorer:
    """A function that scores the tallies, which must have the same sentences, under any weights.

    All sums are exact, so a system's scores do not depend on which other systems are scored with it.
    """
    if metric in INTENT_METRICS:
        return _accuracy(tallies, metric)
    return {"micro": _micro, "macro": _macro, "sentence": _sentence_mean}[metric](tallies)


def f1(tallies: Sequence[Tally], metric: Metric) -> Floats:
    """The F1, or the accuracy, of each tally. They must have the same sentences."""
    scores: Floats = scorer(tallies, metric)(np.ones((1, len(tallies[0])), np.float32))[0]
    return scores


def _f1_fractions(tallies: Sequence[Tally]) -> tuple[Ints, Ints]:
    """The numerator and the denominator of F1, each as a matrix of sentences by systems."""
    counts = np.stack([tally.counts for tally in tallies], axis=1)
    return 2 * counts[..., 0], counts[..., 1] + counts[..., 2]


def _micro(tallies: Sequence[Tally]) -> Scorer:
    columns = np.hstack(_f1_fractions(tallies)).astype(np.float32)
    return lambda weights: percent(*np.hsplit(weights @ columns, 2))


def _accuracy(tallies: Sequence[Tally], metric: Metric) -> Scorer:
    """Among the sentences that have a gold intent."""
    right = [tally.right(metric) for tally in tallies]
    known = [tally.intents[:, 1] for tally in tallies if tally.intents is not None]
    columns = np.stack([*right, *known], axis=1).astype(np.float32)
    return lambda weights: percent(*np.hsplit(weights @ columns, 2))


def _sentence_mean(tallies: Sequence[Tally]) -> Scorer:
    matched, mentioned = _f1_fractions(tallies)
    scores = np.where(mentioned == 0, 100, percent(matched, mentioned))
    # Multiples of a power of two add up exactly, in any order.
    scores = np.round(scores * 2**24) / 2**24
    return lambda weights: weights @ scores / np.maximum(weights.sum(axis=1, keepdims=True), 1)


def _macro(tallies: Sequence[Tally]) -> Scorer:
    systems = len(tallies)
    entries = np.concatenate([tally.by_label for tally in tallies])
    system_of = np.repeat(np.arange(systems), [len(tally.by_label) for tally in tallies])
    order = np.argsort(entries[:, 1], kind="stable")
    # Most labels occur in few sentences, so each multiplies only its own rows of the weights.
    blocks = []
    for chosen in np.split(order, np.flatnonzero(np.diff(entries[order, 1])) + 1):
        sentence, _, correct, predicted, gold = entries[chosen].T
        sentences, column = np.unique(sentence, return_inverse=True)
        place, size = system_of[chosen] * len(sentences) + column, systems * len(sentences)
        fraction = [np.bincount(place, term, size) for term in (2 * correct, predicted + gold)]
        block = np.concatenate([*fraction, np.bincount(column, gold)], dtype=np.float32)
        blocks.append((np.searchsorted(tallies[0].sentences, sentences), block.reshape(2 * systems + 1, -1)))

    def score(weights: Floats) -> Floats:
        by_sentence = np.ascontiguousarray(weights.T)
        total, labels = np.zeros((systems, len(weights))), np.zeros(len(weights))
        for rows, block in blocks:
            with np.errstate(invalid="ignore"):  # OpenBLAS can raise that flag on finite inputs.
                sums = block @ by_sentence[rows]
            total += percent(sums[:systems], sums[systems:-1])
            labels += sums[-1] > 0
        return (total / np.maximum(labels, 1)).T

    return score
