"""Selection in rounds: spend dev sentences only on the candidates that may still win."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from .bootstrap import estimate
from .counts import Metric, Tally, on_shared
from .matching import Match
from .results import Results
from .selection import RACE_ROUNDS, candidates_of, slice_size

BUDGET = 0.4
"""The most that a race spends, as a share of every candidate on all of dev."""
TOLERANCE = 0.04
"""The expected F1 that dropping one candidate may cost."""
SMALLEST_FIRST_ROUND = 50
# Only a spread is read from them, which takes far fewer resamples than a tail.
_RESAMPLES = 300


@dataclass(frozen=True)
class Round:
    """Bring these cells up to the first `sentences` of the race's order of dev."""

    cells: tuple[str, ...]
    sentences: int


def race_round(
    results: Results, dev_size: int, *, metric: Metric = "micro", seed: int = 0, match: Match = "pairs"
) -> Round | None:
    """The next round, or None when the race is over and `choose(strategy="race")` can name the winner.

    `results` holds every candidate's cell, with no predictions at first. Later it holds exactly the
    sentences that the rounds so far asked for: a candidate with fewer than the rest counts as dropped.
    """
    cells, tallies = candidates_of(results, match)
    going_on, sentences = next_round(tallies, dev_size, metric, seed)
    return Round(tuple(cells[number].about["id"] for number in going_on), sentences) if going_on else None


def next_round(tallies: Sequence[Tally], dev_size: int, metric: Metric, seed: int) -> tuple[list[int], int]:
    """The positions of the tallies that go on (none once it is over), and up to how many sentences."""
    seen = max(map(len, tallies))
    budget = len(tallies) * slice_size(dev_size, BUDGET)
    running = [number for number, tally in enumerate(tallies) if len(tally) == seen]
    if not seen:
        return running, min(dev_size, max(SMALLEST_FIRST_ROUND, _step(budget, len(running))))
    if seen >= dev_size:
        return [], seen
    gains = _gains([tallies[number] for number in running], dev_size, metric, seed)
    going_on = [number for number, gain in zip(running, gains, strict=True) if gain >= TOLERANCE]
    affordable = (budget - sum(map(len, tallies))) // len(going_on)
    if len(going_on) == 1 or affordable < 1:
        return [], seen
    return going_on, min(dev_size, seen + min(affordable, _step(budget, len(going_on))))


def _step(budget: int, running: int) -> int:
    return math.ceil(budget / RACE_ROUNDS / running)


def _gains(tallies: Sequence[Tally], dev_size: int, metric: Metric, seed: int) -> list[float]:
    """By how much each is expected to overtake the leader if both finish dev. The leader's is infinite.

    This is a posterior expectation, so unlike a p-value it keeps its meaning however often one looks.
    """
    scores = [each[metric] for each in estimate(on_shared(tallies), [metric], seed, _RESAMPLES)]
    best = max(scores, key=lambda score: score.value)
    normal = NormalDist()

    def gain(behind: float, variance: float) -> float:
        # Candidates that have agreed so far may yet differ: count half a sentence of disagreement.
        variance += (50 / best.sentences) ** 2
        spread = math.sqrt(variance * (1 - best.sentences / dev_size))
        return spread * normal.pdf(behind / spread) - behind * normal.cdf(-behind / spread)

    return [
        math.inf if score is best else gain(best.value - score.value, float((best - score).draws.var()))
        for score in scores
    ]
