"""The paired percentile bootstrap over documents or sentences. All systems share its resample weights."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from .counts import Floats, Metric, Tally, scorer

RESAMPLES = 3000
CONFIDENCE = 0.95
# With fewer differing sentences, a sign test cannot reach p < 0.05 even if one system wins them all.
MIN_DIFFERING_SENTENCES = 6
# Below this, bootstrap intervals are noticeably too narrow.
MIN_RELIABLE_SENTENCES = 30
# Scores closer than this differ only by rounding.
TIE_TOLERANCE = 1e-9
_WEIGHTS_PER_BLOCK = 4_000_000

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A score or a difference of scores, with its bootstrap replicates: its value in each resample."""

    value: float
    replicates: Floats
    sentences: int

    def __sub__(self, other: "Estimate") -> "Estimate":
        sentences = min(self.sentences, other.sentences)
        return Estimate(self.value - other.value, self.replicates - other.replicates, sentences)

    def __neg__(self) -> "Estimate":
        return Estimate(0 - self.value, 0 - self.replicates, self.sentences)

    @classmethod
    def mean(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        """The mean of estimates that were made on the same sentences."""
        replicates = np.mean([each.replicates for each in estimates], axis=0)
        return cls(sum(each.value for each in estimates) / len(estimates), replicates, estimates[0].sentences)

    def interval(self, confidence: float = CONFIDENCE) -> Interval:
        low, high = np.quantile(self.replicates, [(1 - confidence) / 2, (1 + confidence) / 2])
        return float(low), float(high)


@dataclass(frozen=True)
class Intervals:
    """A difference, with its pairwise interval and the one corrected for multiple comparisons."""

    value: float
    sentences: int
    pairwise: Interval
    simultaneous: Interval


def excludes_zero(interval: Sequence[float]) -> bool:
    return interval[0] > TIE_TOLERANCE or interval[1] < -TIE_TOLERANCE


def is_significant(interval: Interval, differing_sentences: int) -> bool:
    """Whether a difference is significant: its interval excludes 0, and enough sentences differ."""
    return excludes_zero(interval) and differing_sentences >= MIN_DIFFERING_SENTENCES


def resample_weights(tally: Tally, seed: int, resamples: int = RESAMPLES) -> Iterator[Floats]:
    """Matrices of resamples by sentences, which count how often each sentence, or its document, is drawn.

    They come in blocks, to bound memory.
    """
    size = int(tally.clusters.max()) + 1
    random = np.random.default_rng([seed % 2**64, size])
    step = max(1, _WEIGHTS_PER_BLOCK // len(tally))
    for done in range(0, resamples, step):
        drawn = random.integers(size, size=(min(step, resamples - done), size))
        weights = np.empty(drawn.shape, np.float32)
        for row, resample in zip(weights, drawn, strict=True):
            row[:] = np.bincount(resample, minlength=size)
        yield weights.take(tally.clusters, axis=1) if tally.has_documents else weights


def corrected(replicates: Floats, value: float, metric: Metric, tally: Tally) -> Floats:
    """Corrects the replicates of a score on the tally's sentences, or of a difference, for two biases.

    Resamples lose rare labels, which shifts macro F1. With few documents, resamples vary too little.
    """
    if metric == "macro":
        replicates = replicates + (value - float(replicates.mean()))
    return value + (replicates - value) * _expansion(tally) if tally.has_documents else replicates


def _expansion(tally: Tally) -> float:
    """The factor that widens a bootstrap interval over documents to that of Student's t.

    Long documents dominate a score, so their number is Kish's effective sample size.
    """
    sizes = np.bincount(tally.clusters).astype(np.float64)
    degrees = max(1, float(sizes.sum() ** 2 / (sizes**2).sum()) - 1)
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    # The Cornish-Fisher series for the ratio of t's quantile to z.
    terms = ((z**2 + 1) / 4, (5 * z**4 + 16 * z**2 + 3) / 96, (3 * z**6 + 19 * z**4 + 17 * z**2 - 15) / 384)
    ratio = 1 + sum(term / degrees**power for power, term in enumerate(terms, 1))
    return ratio * math.sqrt(1 + 1 / degrees)


def estimate(
    tallies: Sequence[Tally], metrics: Sequence[Metric], seed: int, resamples: int = RESAMPLES
) -> list[dict[Metric, Estimate]]:
    """Each tally's scores. Tallies of the same sentences share resamples, so differences are paired."""
    by_sentences = defaultdict(list)
    for number, tally in enumerate(tallies):
        by_sentences[tally.sentences.tobytes(), tally.clusters.tobytes()].append(number)
    estimates: list[dict[Metric, Estimate]] = [{} for _ in tallies]
    for numbers in by_sentences.values():
        first = tallies[numbers[0]]
        size = len(first)
        scorers = [scorer([tallies[number] for number in numbers], metric) for metric in metrics]
        blocks = [[score(block) for score in scorers] for block in resample_weights(first, seed, resamples)]
        for metric, score, parts in zip(metrics, scorers, zip(*blocks, strict=True), strict=True):
            values = score(np.ones((1, size), np.float32))[0]
            for number, value, replicates in zip(numbers, values, np.vstack(parts).T.copy(), strict=True):
                replicates = corrected(replicates, value, metric, first).clip(0, 100)
                estimates[number][metric] = Estimate(float(value), replicates, size)
    return estimates


def simultaneous_intervals(
    differences: Iterable[Estimate], confidence: float = CONFIDENCE
) -> list[Intervals]:
    """Intervals corrected for multiple comparisons (max-t). None is narrower than its pairwise interval.

    The differences are read once and not kept, because 100 cells make 4,950 pairs.
    """
    summaries, largest = [], np.zeros(1)
    for difference in differences:
        errors = difference.replicates - difference.value
        if (standard_error := float(errors.std())) > TIE_TOLERANCE:
            largest = np.maximum(largest, np.abs(errors) / standard_error)
        summaries.append(
            (difference.value, difference.sentences, difference.interval(confidence), standard_error)
        )
    critical = float(np.quantile(largest, confidence))
    intervals = []
    for value, sentences, (low, high), standard_error in summaries:
        simultaneous = (
            min(low, value - critical * standard_error),
            max(high, value + critical * standard_error),
        )
        intervals.append(
            Intervals(value, sentences, (low, high), simultaneous if len(summaries) > 1 else (low, high))
        )
    return intervals
