"""Pick the candidate that is best on dev, and say how sure that is."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl

from .bootstrap import CONFIDENCE, Estimate, bounds, centred, is_significant, resample_weights
from .cells import Cell, cells_by_split
from .choice import Candidate, Selection
from .choice import Strategy as Strategy
from .counts import Floats, Metric, Tally, f1, on_shared, scorer, sentences_apart
from .matching import Match, check_match
from .results import Results
from .settings import main_training, training_of

SMALLEST_SLICE = 100
RACE_ROUNDS = 8
_FROM_THE_CELL = ("recipe", "name", "format", "decoding", "retrieval", "system", "sentences_per_second")


def slice_size(dev_size: int, fraction: float = 0.2) -> int:
    """How many dev sentences to score: the fraction, but at least 100 where dev has that many."""
    if not 0 < fraction <= 1:
        raise ValueError(f"the dev fraction must be above 0 and at most 1, not {fraction}")
    return min(dev_size, max(SMALLEST_SLICE, math.ceil(round(dev_size * fraction, 6))))


def candidates_of(results: Results, match: Match) -> tuple[list[Cell], list[Tally]]:
    """The cells that may be chosen from: never a baseline, a test cell, or a smaller sample of train."""
    check_match(match)
    cells = results.cells.filter(~pl.col("baseline"), pl.col("split") != "test")
    if (found := cells.n_unique(["data", "split"]) * max(1, cells["model"].drop_nulls().n_unique())) != 1:
        raise ValueError(
            f"choosing needs the dev cells of one model on one corpus, but got {found} such sets"
        )
    (candidates,) = cells_by_split(Results(cells, results.sentences, results.predictions), match)
    training = main_training(cell.about for cell in candidates)
    candidates = [cell for cell in candidates if training_of(cell.about) == training]
    # Cheapest first, since the first of equal scores wins.
    candidates.sort(key=lambda cell: cell.tokens_per_sentence() or 0)
    return candidates, [cell.tally(cell.match(drop_invalid=False).counts()) for cell in candidates]


def leader(tallies: Sequence[Tally], metric: Metric, strategy: Strategy) -> int:
    """The position of the best tally, among those that a race has not dropped."""
    fewest = max(map(len, tallies)) if strategy == "race" else 1
    finalists = [number for number, tally in enumerate(tallies) if len(tally) >= fewest]
    shared = on_shared([tallies[number] for number in finalists])
    if not len(shared[0]):
        raise ValueError("no dev sentence has a reply from every candidate")
    return finalists[int(f1(shared, metric).argmax())]


def choose(
    results: Results,
    *,
    metric: Metric = "micro",
    seed: int = 0,
    strategy: Strategy = "max-on-dev",
    match: Match = "pairs",
) -> Selection:
    """The best dev cell on one corpus, among one model's and those of systems that need no model.

    For a race, call it once `race_round` gives None.
    """
    asked, counted = candidates_of(results, match)
    cells, tallies = [cell for cell in asked if len(cell.predictions)], list(filter(len, counted))
    if not cells:
        raise ValueError("no candidate has a reply to choose by")
    best = leader(tallies, metric, strategy)
    deltas = _deltas_from(tallies[best], tallies, metric, seed)
    draws = np.stack([delta.draws for delta in deltas])
    on_top = draws == draws.max(axis=0)
    # A race may have stopped at any of its rounds, so each gets a share of the error rate.
    confidence = 1 - (1 - CONFIDENCE) / (RACE_ROUNDS if strategy == "race" else 1)
    worse = _significantly_worse(tallies, deltas, best, metric, confidence)
    candidates = [
        Candidate(
            cell=cell.about["id"],
            **{key: cell.about[key] for key in _FROM_THE_CELL},
            sentences=len(tallies[number]),
            f1=float(f1([tallies[number]], metric)[0]),
            delta=deltas[number].value,
            chance_best=float((on_top[number] / on_top.sum(axis=0)).mean()),
            expected_loss=float((draws.max(axis=0) - draws[number]).mean()),
            tied=number not in worse,
            tokens_per_sentence=cell.tokens_per_sentence(),
        )
        for number, cell in enumerate(cells)
    ]
    winner = candidates.pop(best)
    return Selection(
        model=next((cell.about["model"] for cell in asked if cell.about["model"]), None),
        **{key: cells[0].about[key] for key in ("data", "split")},
        match=match,
        strategy=strategy,
        metric=metric,
        complete=all(len(cell.predictions) >= cell.about["planned"] for cell in asked),
        candidates=(winner, *sorted(candidates, key=lambda each: (-each.sentences, -each.delta))),
    )


def _deltas_from(winner: Tally, tallies: Sequence[Tally], metric: Metric, seed: int) -> list[Estimate]:
    """Each tally minus the winner, on their shared sentences within joint resamples of the winner's."""
    pairs = [on_shared([tally, winner]) for tally in tallies]
    scorers = [(scorer(pair, metric), np.isin(winner.sentences, pair[0].sentences)) for pair in pairs]

    def deltas(weights: Floats) -> Floats:
        scores = np.stack([score(weights[:, shared]) for score, shared in scorers])
        differences: Floats = scores[..., 0] - scores[..., 1]
        return differences

    values = deltas(np.ones((1, len(winner)), np.float32))[:, 0]
    draws = np.hstack([deltas(weights) for weights in resample_weights(len(winner), seed)])
    return [
        Estimate(float(value), centred(row, value, metric), len(pair[0]))
        for value, row, pair in zip(values, draws, pairs, strict=True)
    ]


def _significantly_worse(
    tallies: Sequence[Tally], deltas: Sequence[Estimate], best: int, metric: Metric, confidence: float
) -> set[int]:
    # Any candidate might have won, so the family is all pairs, not only the winner's.
    pairs = list(combinations([best, *(number for number in range(len(deltas)) if number != best)], 2))
    leads = bounds((deltas[a] - deltas[b] for a, b in pairs), confidence)
    return {
        b
        for (a, b), lead in zip(pairs, leads, strict=True)
        if a == best
        and lead.value > 0
        and is_significant(lead.together, sentences_apart(tallies[a], tallies[b], metric))
    }
