"""The test of whether one system's counts are worse than another's."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from ..bootstrap import FEW_SENTENCES, FEWEST_FOR_SIGNIFICANCE, RESAMPLES, Interval, estimate
from ..counts import Metric, Tally, sentences_apart

Outcome = Literal["worse", "not worse", "too few"]

FALSE_ALARMS = 0.04
"""The percentile bootstrap errs a little more often than it says, and the promise is 5%."""
POWER = 0.8
LARGEST_UNSEEN_LOSS = 5
"""With so few sentences that a loss of this many F1 could well pass, the check cannot tell."""


@dataclass(frozen=True)
class Change:
    """From one system's counts to another's, on the same sentences."""

    outcome: Outcome
    sentences: int
    before: float
    after: float
    delta: float
    ci: Interval
    """Each end is a one-sided bound."""
    detectable: float
    """The smallest loss that this many sentences would show four times in five."""


def judge_change(
    before: Tally,
    after: Tally,
    tolerance: float,
    metric: Metric,
    seed: int,
    false_alarms: float = FALSE_ALARMS,
    resamples: int = RESAMPLES,
) -> Change:
    """A one-sided test, since only a loss raises the alarm."""
    then, now = (each[metric] for each in estimate([before, after], [metric], seed, resamples))
    delta = now - then
    low, high = delta.interval(1 - 2 * false_alarms)
    errors = NormalDist().inv_cdf(1 - false_alarms) + NormalDist().inv_cdf(POWER)
    detectable = tolerance + errors * float(delta.draws.std())
    outcome: Outcome = "not worse"
    if high < -tolerance and sentences_apart(before, after, metric) >= FEWEST_FOR_SIGNIFICANCE:
        outcome = "worse"
    elif (
        len(after) < FEW_SENTENCES
        or high < -tolerance
        or (low < -tolerance and detectable > tolerance + LARGEST_UNSEEN_LOSS)
    ):
        outcome = "too few"
    return Change(outcome, len(after), then.value, now.value, delta.value, (low, high), detectable)
