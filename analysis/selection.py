"""Selects the candidate with the best dev score, and estimates how certain that choice is."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np
import polars as pl

from .bootstrap import (
    CONFIDENCE,
    TIE_TOLERANCE,
    Estimate,
    corrected,
    is_significant,
    resample_weights,
    simultaneous_intervals,
)
from .cells import Cell, cells_by_split
from .comparisons import competes_in, main_sample
from .counts import Floats, Metric, Tally, differing_sentences, f1, on_shared_sentences, scorer
from .matching import Match, check_match
from .results import Results
from .wording import METRIC_NAMES, join_names, subject, unit_of

Strategy = Literal["max-on-dev", "race"]

MIN_SLICE = 100
RACE_ROUNDS = 8
HOPELESS_F1 = 5
"""A candidate is dropped once it is significantly worse than the best so far, and this far behind."""
# To show how much dev is enough, selection is repeated on this many random slices of each size.
DEV_SLICES = 200
DEV_PERCENTAGES = range(10, 101, 10)
_CELL_KEYS = ("recipe", "name", "format", "decoding", "retrieval", "system", "sentences_per_second")


@dataclass(frozen=True)
class Candidate:
    cell: str
    recipe: str
    name: str
    format: str | None
    """None for a system without a language model, as is `decoding`."""
    decoding: str | None
    retrieval: str | None
    sentences: int
    f1: float
    """On the sentences that it answered, which are fewer if a race dropped it."""
    delta: float
    """Its F1 minus the winner's, on the sentences that both have."""
    chance_best: float
    expected_loss: float
    """The expected regret: the F1 by which it trails the best candidate, averaged over resamples."""
    tied: bool
    """Whether it is the winner, or not significantly worse than the winner."""
    tokens_per_sentence: float | None
    system: str = "prompt"
    sentences_per_second: float | None = None


@dataclass(frozen=True)
class Selection:
    """The choice for one model and corpus."""

    model: str | None
    """The model whose recipes were candidates. None if no candidate uses a language model."""
    data: str
    split: str
    strategy: Strategy
    metric: Metric
    complete: bool
    candidates: tuple[Candidate, ...]
    """The candidates that have predictions, with the winner first."""
    match: Match = "pairs"

    @property
    def winner(self) -> Candidate:
        return self.candidates[0]

    @property
    def tie(self) -> bool:
        return any(candidate.tied for candidate in self.candidates[1:])

    @property
    def cheapest(self) -> Candidate | None:
        """The tied candidate with the fewest tokens, then the fastest. None if tokens were not counted."""
        tied = [each for each in self.candidates if each.tied]
        return min(
            (each for each in tied if each.tokens_per_sentence is not None or each.format is None),
            key=lambda each: (each.tokens_per_sentence or 0, -(each.sentences_per_second or 0)),
            default=None,
        )

    @property
    def summary(self) -> str:
        winner, others = self.winner, self.candidates[1:]
        opening = subject(self.model, self.data) + " (incomplete)" * (not self.complete)
        text = (
            f"{opening}: chose {winner.name} "
            f"({winner.f1:.1f} {METRIC_NAMES[self.metric]} on {winner.sentences:,} {self.split} sentences)"
        )
        if not others:
            return f"{text}, the only candidate."
        probability = f"{winner.chance_best:.0%}" if winner.chance_best < 0.995 else "over 99%"
        text += (
            f". The probability that it is the best candidate is {probability}, and the expected loss "
            f"from choosing it is {winner.expected_loss:.2f} {unit_of(self.metric)}"
        )
        if not self.tie:
            return f"{text}. It is significantly better than every other candidate."
        if equal := [other.name for other in others if other.tied and abs(other.delta) < TIE_TOLERANCE]:
            text += f". It ties with {join_names(equal, 'and')}"
        if close := [other.name for other in others if other.tied and other.name not in equal]:
            text += f". It is not significantly better than {join_names(close)}"
        if cheapest := self.cheapest:
            tokens = (
                f"{cheapest.tokens_per_sentence:,.0f} tokens per sentence" if cheapest.format else "no tokens"
            )
            text += f". The cheapest of these candidates is {cheapest.name} ({tokens})"
        return f"{text}."

    def to_dict(self) -> dict[str, Any]:
        """The winner's keys are repeated at the top level."""
        winner = {key: value for key, value in asdict(self.winner).items() if key not in ("delta", "tied")}
        return {
            **asdict(self),
            **winner,
            "candidates": [asdict(candidate) for candidate in self.candidates],
            "requests": sum(candidate.sentences for candidate in self.candidates),
            "tie": self.tie,
            "cheapest": self.cheapest and self.cheapest.cell,
            "summary": self.summary,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Selection":
        about = {key: stored[key] for key in ("model", "data", "split", "strategy", "metric", "complete")}
        candidates = tuple(Candidate(**each) for each in stored["candidates"])
        return cls(**about, candidates=candidates, match=stored.get("match", "pairs"))


def slice_size(dev_size: int, fraction: float = 0.2) -> int:
    """How many dev sentences to score: the fraction, but at least 100 where dev has that many."""
    if not 0 < fraction <= 1:
        raise ValueError(f"the dev fraction must be above 0 and at most 1, not {fraction}")
    return min(dev_size, max(MIN_SLICE, math.ceil(round(dev_size * fraction, 6))))


def candidates_of(results: Results, match: Match, on_test: bool = False) -> tuple[list[Cell], list[Tally]]:
    """The cells that can be selected. Baselines, test cells and smaller training samples cannot."""
    check_match(match)
    cells = results.cells.filter(~pl.col("baseline"), (pl.col("split") != "test") | on_test)
    if (found := cells.n_unique(["data", "split"]) * max(1, cells["model"].drop_nulls().n_unique())) != 1:
        raise ValueError(
            f"a selection needs the dev cells of one model on one corpus, but these results have {found} "
            "combinations of model, corpus and split"
        )
    (candidates,) = cells_by_split(Results(cells, results.sentences, results.predictions), match)
    training = main_sample(cell.meta for cell in candidates)
    candidates = [cell for cell in candidates if competes_in(cell.meta, training)]
    # Cheapest first, since the first of equal scores wins.
    candidates.sort(key=lambda cell: cell.tokens_per_sentence() or 0)
    return candidates, [cell.tally(cell.match(drop_invalid=False).counts()) for cell in candidates]


def leader(tallies: Sequence[Tally], metric: Metric, strategy: Strategy) -> int:
    """The index of the best tally, among those that a race has not dropped."""
    min_sentences = max(map(len, tallies)) if strategy == "race" else 1
    finalists = [number for number, tally in enumerate(tallies) if len(tally) >= min_sentences]
    shared = on_shared_sentences([tallies[number] for number in finalists])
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
    on_test: bool = False,
) -> Selection:
    """Selects the best dev cell of one corpus, among one model's recipes and the systems without a model.

    In a race, call it once `race_round` returns None. `on_test` allows test cells, to rank them.
    """
    asked, all_tallies = candidates_of(results, match, on_test)
    cells, tallies = [cell for cell in asked if len(cell.predictions)], list(filter(len, all_tallies))
    if not cells:
        raise ValueError("no candidate has any prediction, so none can be chosen")
    best = leader(tallies, metric, strategy)
    deltas = _deltas_from(tallies[best], tallies, metric, seed)
    replicates = np.stack([delta.replicates for delta in deltas])
    is_best = replicates == replicates.max(axis=0)
    # A race may stop at any round, so the significance level is divided among them (Bonferroni).
    confidence = 1 - (1 - CONFIDENCE) / (RACE_ROUNDS if strategy == "race" else 1)
    worse = _significantly_worse(tallies, deltas, best, metric, confidence)
    candidates = [
        Candidate(
            cell=cell.meta["id"],
            **{key: cell.meta[key] for key in _CELL_KEYS},
            sentences=len(tallies[number]),
            f1=float(f1([tallies[number]], metric)[0]),
            delta=deltas[number].value,
            chance_best=float((is_best[number] / is_best.sum(axis=0)).mean()),
            expected_loss=float((replicates.max(axis=0) - replicates[number]).mean()),
            tied=number not in worse,
            tokens_per_sentence=cell.tokens_per_sentence(),
        )
        for number, cell in enumerate(cells)
    ]
    winner = candidates.pop(best)
    return Selection(
        model=next((cell.meta["model"] for cell in asked if cell.meta["model"]), None),
        **{key: cells[0].meta[key] for key in ("data", "split")},
        match=match,
        strategy=strategy,
        metric=metric,
        complete=all(len(cell.predictions) >= cell.meta["planned"] for cell in asked),
        candidates=(winner, *sorted(candidates, key=lambda each: (-each.sentences, -each.delta))),
    )


def _deltas_from(winner: Tally, tallies: Sequence[Tally], metric: Metric, seed: int) -> list[Estimate]:
    """Each tally's F1 minus the winner's, on their shared sentences and with the same resamples."""
    pairs = [on_shared_sentences([tally, winner]) for tally in tallies]
    scorers = [(scorer(pair, metric), np.isin(winner.sentences, pair[0].sentences)) for pair in pairs]

    def deltas(weights: Floats) -> Floats:
        scores = np.stack([score(weights[:, shared]) for score, shared in scorers])
        differences: Floats = scores[..., 0] - scores[..., 1]
        return differences

    values = deltas(np.ones((1, len(winner)), np.float32))[:, 0]
    replicates = np.hstack([deltas(weights) for weights in resample_weights(winner, seed)])
    return [
        Estimate(float(value), corrected(row, value, metric, winner), len(pair[0]))
        for value, row, pair in zip(values, replicates, pairs, strict=True)
    ]


def _significantly_worse(
    tallies: Sequence[Tally], deltas: Sequence[Estimate], best: int, metric: Metric, confidence: float
) -> set[int]:
    # Any candidate might have won, so the family is all pairs, not only the winner's.
    pairs = list(combinations([best, *(number for number in range(len(deltas)) if number != best)], 2))
    leads = simultaneous_intervals((deltas[a] - deltas[b] for a, b in pairs), confidence)
    return {
        b
        for (a, b), lead in zip(pairs, leads, strict=True)
        if a == best
        and lead.value > 0
        and is_significant(lead.simultaneous, differing_sentences(tallies[a], tallies[b], metric))
    }


@dataclass(frozen=True)
class DevAndTest:
    """The recipes that one model completed on both dev and test of one corpus."""

    model: str
    data: str
    dev: Sequence[Tally]
    test_f1: Floats
    draws: Sequence[int] = ()
    """For each recipe, how many consecutive tallies of `dev` are its draws. By default, each has one."""


def dev_and_test(cells: pl.DataFrame, tallies: Mapping[str, Tally], metric: Metric) -> Iterator[DevAndTest]:
    key = ["data", "model", "recipe"]
    usable = cells.filter("complete", pl.col("model").is_not_null(), pl.col("sentences") > 0)
    both = usable.filter(split="dev").join(usable.filter(split="test"), on=key, suffix="_test").sort(key)
    for (data, model), recipes in both.group_by("data", "model", maintain_order=True):
        dev, test = (
            on_shared_sentences([tallies[name] for name in recipes[column]]) for column in ("id", "id_test")
        )
        if len(recipes) > 1 and len(dev[0]) and len(test[0]):
            yield DevAndTest(model, data, dev, f1(test, metric))


def dev_choices(cells: pl.DataFrame, tallies: Mapping[str, Tally], metric: Metric, seed: int) -> pl.DataFrame:
    """For each corpus and model: the test F1 of each way to choose among its recipes."""
    return pl.DataFrame(
        {
            "corpus": recipes.data,
            "model": recipes.model,
            "oracle": recipes.test_f1.max(),
            "random": recipes.test_f1.mean(),
        }
        | max_on_dev(recipes, metric, seed)
        for recipes in dev_and_test(cells, tallies, metric)
    )


def max_on_dev(recipes: DevAndTest, metric: Metric, seed: int) -> dict[str, float]:
    """For each share of dev, the test F1 of the recipe that wins on a random slice, averaged over slices."""
    size, score = len(recipes.dev[0]), scorer(recipes.dev, metric)
    ranks = np.random.default_rng([seed % 2**64, size]).permuted(
        np.tile(np.arange(size), (DEV_SLICES, 1)), axis=1
    )
    chosen, draws = {}, np.array(recipes.draws or [1] * len(recipes.dev))
    for share in DEV_PERCENTAGES:
        by_draw = score((ranks < size * share / 100).astype(np.float32))
        scores = np.add.reduceat(by_draw, draws.cumsum() - draws, axis=1) / draws
        is_best = scores == scores.max(axis=1, keepdims=True)
        chosen[f"{share}%"] = float((is_best @ recipes.test_f1 / is_best.sum(axis=1)).mean())
    return chosen
