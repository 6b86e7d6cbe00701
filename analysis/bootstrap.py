"""The percentile bootstrap over sentences. One matrix of weights serves every system and pair."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .counts import Floats, Metric, Tally, scorer

RESAMPLES = 3000
CONFIDENCE = 0.95
# If fewer sentences than this differ, not even a clean sweep of them is rarer than 5% by chance.
FEWEST_FOR_SIGNIFICANCE = 6
# Below this, bootstrap intervals are noticeably too narrow.
FEW_SENTENCES = 30
# Scores closer than this differ only by rounding.
TIE = 1e-9
_WEIGHTS_AT_ONCE = 4_000_000

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A score or a difference, with its value in each resample."""

    value: float
    draws: Floats
    sentences: int

    def __sub__(self, other: "Estimate") -> "Estimate":
        sentences = min(self.sentences, other.sentences)
        return Estimate(self.value - other.value, self.draws - other.draws, sentences)

    def __neg__(self) -> "Estimate":
        return Estimate(0 - self.value, 0 - self.draws, self.sentences)

    @classmethod
    def mean(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        """Of estimates on the same sentences."""
        draws = np.mean([each.draws for each in estimates], axis=0)
        return cls(sum(each.value for each in estimates) / len(estimates), draws, estimates[0].sentences)

    def interval(self, confidence: float = CONFIDENCE) -> Interval:
        low, high = np.quantile(self.draws, [(1 - confidence) / 2, (1 + confidence) / 2])
        return float(low), float(high)


@dataclass(frozen=True)
class Bounds:
    """A difference with its own interval, and with one that holds together with the rest of its family."""

    value: float
    sentences: int
    alone: Interval
    together: Interval


def excludes_zero(interval: Sequence[float]) -> bool:
    return interval[0] > TIE or interval[1] < -TIE


def is_significant(interval: Interval, sentences_apart: int) -> bool:
    """For an interval of the difference between two systems, whose counts differ on so many sentences."""
    return excludes_zero(interval) and sentences_apart >= FEWEST_FOR_SIGNIFICANCE


def resample_weights(sentences: int, seed: int, resamples: int = RESAMPLES) -> Iterator[Floats]:
    """How often each resample draws each sentence, in blocks of bounded size."""
    random = np.random.default_rng([seed % 2**64, sentences])
    step = max(1, _WEIGHTS_AT_ONCE // sentences)
    for done in range(0, resamples, step):
        drawn = random.integers(sentences, size=(min(step, resamples - done), sentences))
        weights = np.empty(drawn.shape, np.float32)
        for row, resample in zip(weights, drawn, strict=True):
            row[:] = np.bincount(resample, minlength=sentences)
        yield weights


def centred(draws: Floats, value: float, metric: Metric) -> Floats:
    """Resamples lose rare labels, which can shift every draw of macro F1 to one side of its value."""
    return draws + (value - float(draws.mean())) if metric == "macro" else draws


def estimate(
    tallies: Sequence[Tally], metrics: Sequence[Metric], seed: int, resamples: int = RESAMPLES
) -> list[dict[Metric, Estimate]]:
    """Each tally's scores. Tallies of the same sentences get the same resamples, which pairs them."""
    alike = defaultdict(list)
    for number, tally in enumerate(tallies):
        alike[tally.sentences.tobytes()].append(number)
    estimates: list[dict[Metric, Estimate]] = [{} for _ in tallies]
    for numbers in alike.values():
        size = len(tallies[numbers[0]])
        scorers = [scorer([tallies[number] for number in numbers], metric) for metric in metrics]
        blocks = [[score(block) for score in scorers] for block in resample_weights(size, seed, resamples)]
        for metric, score, parts in zip(metrics, scorers, zip(*blocks, strict=True), strict=True):
            values = score(np.ones((1, size), np.float32))[0]
            for number, value, draws in zip(numbers, values, np.vstack(parts).T.copy(), strict=True):
                draws = centred(draws, value, metric).clip(0, 100)
                estimates[number][metric] = Estimate(float(value), draws, size)
    return estimates


def bounds(differences: Iterable[Estimate], confidence: float = CONFIDENCE) -> list[Bounds]:
    """Intervals that all hold at once (max-t). None is narrower than its pair-by-pair interval.

    The differences are read once and not kept: 100 cells make 4,950 pairs.
    """
    seen, largest = [], np.zeros(1)
    for difference in differences:
        errors = difference.draws - difference.value
        if (spread := float(errors.std())) > TIE:
            largest = np.maximum(largest, np.abs(errors) / spread)
        seen.append((difference.value, difference.sentences, difference.interval(confidence), spread))
    critical = float(np.quantile(largest, confidence))
    found = []
    for value, sentences, (low, high), spread in seen:
        together = min(low, value - critical * spread), max(high, value + critical * spread)
        found.append(Bounds(value, sentences, (low, high), together if len(seen) > 1 else (low, high)))
    return found
