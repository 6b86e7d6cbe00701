"""Time paired intervals for every pair of systems, against scipy.stats.bootstrap pair by pair."""

import time
from itertools import combinations

import click
import numpy as np
from scipy import stats

from slotbench.analysis.bootstrap import RESAMPLES, estimate
from slotbench.analysis.counts import Tally


def simulate(systems, sentences):
    random = np.random.default_rng(0)
    gold = random.poisson(2.5, sentences)
    tallies = []
    for recall in np.linspace(0.7, 0.75, systems):
        correct = random.binomial(gold, recall)
        counts = np.stack([correct, correct + random.poisson(0.5, sentences), gold], axis=1)
        tallies.append(Tally(np.arange(sentences), counts.astype(np.int32)))
    return tallies


def with_slotbench(tallies, resamples):
    scores = [each["micro"] for each in estimate(tallies, ["micro"], 0, resamples)]
    return [(a - b).interval() for a, b in combinations(scores, 2)]


def with_scipy(tallies, resamples):
    """From the same counts, vectorised, and in batches that fit the processor's cache."""

    def difference(a_matched, a_mentioned, b_matched, b_mentioned, axis):
        a, b = a_matched.sum(axis) / a_mentioned.sum(axis), b_matched.sum(axis) / b_mentioned.sum(axis)
        return 100 * (a - b)

    halves = [(2 * tally.counts[:, 0], tally.counts[:, 1] + tally.counts[:, 2]) for tally in tallies]
    options = {"paired": True, "vectorized": True, "method": "percentile", "batch": 50, "rng": 1}
    return [
        stats.bootstrap((*a, *b), difference, n_resamples=resamples, **options).confidence_interval
        for a, b in combinations(halves, 2)
    ]


@click.command(help=__doc__)
@click.option("--systems", type=click.IntRange(2), default=6, show_default=True)
@click.option("--sentences", type=click.IntRange(2), default=14_398, show_default=True)
@click.option("--resamples", type=click.IntRange(2), default=RESAMPLES, show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True, help="The median is shown.")
def main(systems, sentences, resamples, repeats):
    tallies = simulate(systems, sentences)
    seconds, intervals = {with_slotbench: [], with_scipy: []}, {}
    for _ in range(repeats):
        for method, times in seconds.items():
            start = time.perf_counter()
            intervals[method] = np.array(method(tallies, resamples))
            times.append(time.perf_counter() - start)
    ours, theirs = (np.median(times) for times in seconds.values())
    apart = np.abs(intervals[with_slotbench] - intervals[with_scipy]).max()
    click.echo(f"{len(intervals[with_scipy])} pairs, {sentences:,} sentences, {resamples:,} resamples")
    click.echo(f"slotbench {ours:.2f} s, scipy {theirs:.2f} s: {theirs / ours:.1f} times as fast")
    click.echo(f"The intervals' ends differ by at most {apart:.3f} F1.")


if __name__ == "__main__":
    main()
