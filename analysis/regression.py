"""The regression check: whether a run is significantly worse than an earlier one, and on what."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Literal

import polars as pl

from .bootstrap import MIN_DIFFERING_SENTENCES, MIN_RELIABLE_SENTENCES, RESAMPLES, Interval, estimate
from .cells import Cell, Split, cells_by_split
from .counts import INTENT_METRICS, Metric, Tally, check_metric, differing_sentences, f1
from .intents import scorable
from .matching import Match, Matched, among, check_match, label_numbers, label_scores, with_keys
from .results import Results
from .tables.table import Table
from .verdicts import candidates_by_model
from .wording import METRIC_NAMES, join_names, plural

Outcome = Literal["worse", "not worse", "too few", "gold changed"]

ALPHA = 0.04
"""The significance level. The percentile bootstrap is slightly liberal, so false alarms stay near 5%."""
POWER = 0.8
MAX_UNDETECTED_LOSS = 5
"""The check is inconclusive if it lacks the power to detect a loss of this many F1 beyond the tolerance."""

_ROWS_SHOWN = 10
_TABLE_NOTES = {
    "labels": "New errors: the increase in false positives and false negatives since the earlier run.",
    "sentences": "Lost: gold spans that only the new run misses. Added: its new false positives.",
}


@dataclass(frozen=True)
class Change:
    """The change in F1 from one system to another, on the same sentences."""

    outcome: Outcome
    sentences: int
    before: float
    after: float
    delta: float
    ci: Interval
    """Each end is a one-sided bound."""
    detectable: float
    """The smallest loss that the test detects with 80% power."""


def one_sided_test(
    before: Tally,
    after: Tally,
    tolerance: float,
    metric: Metric,
    seed: int,
    alpha: float = ALPHA,
    resamples: int = RESAMPLES,
) -> Change:
    """Tests whether `after` is worse than `before` by more than `tolerance` F1."""
    old, new = (each[metric] for each in estimate([before, after], [metric], seed, resamples))
    delta = new - old
    low, high = delta.interval(1 - 2 * alpha)
    z_sum = NormalDist().inv_cdf(1 - alpha) + NormalDist().inv_cdf(POWER)
    detectable = tolerance + z_sum * float(delta.replicates.std())
    outcome: Outcome = "not worse"
    if high < -tolerance and differing_sentences(before, after, metric) >= MIN_DIFFERING_SENTENCES:
        outcome = "worse"
    elif (
        len(after) < MIN_RELIABLE_SENTENCES
        or high < -tolerance
        or (low < -tolerance and detectable > tolerance + MAX_UNDETECTED_LOSS)
    ):
        outcome = "too few"
    return Change(outcome, len(after), old.value, new.value, delta.value, (low, high), detectable)


@dataclass(frozen=True, eq=False)
class Check(Change):
    """One cell, compared with its counterpart in the earlier run."""

    data: str
    split: str
    name: str
    against: str
    labels: pl.DataFrame
    """The labels whose F1 fell, with the most new errors first."""
    broken: pl.DataFrame
    """The sentences with more errors than before, worst first."""

    def to_dict(self) -> dict[str, Any]:
        frames = {"labels": self.labels.to_dicts(), "broken": self.broken.to_dicts()}
        return vars(self) | {"ci": list(self.ci)} | frames


@dataclass(frozen=True, eq=False)
class Regression:
    checks: tuple[Check, ...]
    tolerance: float
    metric: Metric
    unchecked: tuple[str, ...]
    """The later cells that have no counterpart with the same sentences."""
    complete: bool = True
    """Whether the later run has every prediction that it was asked for."""

    @property
    def failed(self) -> bool:
        """Whether any cell is worse, inconclusive or unchecked, or the new run is incomplete."""
        outcomes = {check.outcome for check in self.checks}
        return outcomes != {"not worse"} or bool(self.unchecked) or not self.complete

    @property
    def summary(self) -> str:
        """A line for each check."""
        lines = [self._line(check) for check in self.checks]
        if self.unchecked:
            names = join_names(self.unchecked, "and")
            lines.append(f"Not checked, because the earlier run has no matching system: {names}.")
        if not self.complete:
            lines.append("The new run is incomplete.")
        if self.failed and all(check.outcome != "worse" for check in self.checks):
            lines.append("The check does not pass, because it cannot rule out a drop in the score.")
        return "\n".join(lines)

    @property
    def tables(self) -> dict[str, Table]:
        """The labels and sentences that broke, for each check that failed."""
        tables = {}
        for number, check in enumerate((each for each in self.checks if each.outcome == "worse"), 1):
            for kind, frame in (("labels", check.labels), ("sentences", check.broken)):
                title = f"{kind.capitalize()} that broke: {check.name} on {check.data} {check.split}"
                note = _TABLE_NOTES[kind]
                if len(frame) > _ROWS_SHOWN:
                    note += f" These are the worst {_ROWS_SHOWN} of {len(frame):,} {kind}."
                shown = frame.head(_ROWS_SHOWN).rename(lambda name: name.replace("_", " "))
                tables[f"broken_{kind}_{number}"] = Table(title, shown, note, decimals=1)
        return tables

    def to_dict(self) -> dict[str, Any]:
        checks = [check.to_dict() for check in self.checks]
        return vars(self) | {
            "failed": self.failed,
            "summary": self.summary,
            "checks": checks,
            "unchecked": list(self.unchecked),
        }

    def _line(self, check: Check) -> str:
        earlier = "it" if check.against == check.name else check.against
        text = (
            f"{check.name} scores {check.after:.1f} {METRIC_NAMES[self.metric]} on "
            f"{plural(check.sentences, 'sentence')} of {check.data} {check.split}. In the earlier run, "
            f"{earlier} scored {check.before:.1f} on the same sentences. The change is {check.delta:+z.1f} "
            f"(interval {check.ci[0]:+z.1f} to {check.ci[1]:+z.1f})."
        )
        if check.outcome == "worse":
            return f"Worse: {text} The drop is significantly larger than the tolerance of {self.tolerance:g}."
        if check.outcome == "gold changed":
            return (
                f"Cannot tell, because the gold labels have changed: {text} The earlier run scored higher "
                "against its own gold labels, so this comparison could hide a drop. "
                "Make a new reference run on the current data."
            )
        if check.ci[0] < -self.tolerance:
            text += f" The check could miss a drop of less than {check.detectable:.1f} points."
        if check.outcome == "too few":
            return f"Too few sentences to tell: {text} Score more sentences in both runs."
        return f"Not significantly worse: {text}"


def check_regression(
    before: Results,
    after: Results,
    *,
    tolerance: float = 0.5,
    metric: Metric = "micro",
    seed: int = 0,
    match: Match = "pairs",
) -> Regression:
    """Compares each cell with its counterpart in an earlier run, on the texts that both have.

    Both are scored against the later gold. A cell is worse if its loss significantly exceeds `tolerance` F1.
    """
    check_metric(metric)
    check_match(match)
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"the tolerance must be 0 or more, not {tolerance}")
    before, after = scorable(before, metric), scorable(after, metric)
    if not (pairs := list(paired_cells(before, after, metric, match))):
        raise ValueError("the two runs share no sentence, so they cannot be compared")
    checks = []
    for old, new, old_gold in pairs:
        old_matches, new_matches = old.match(drop_invalid=False), new.match(drop_invalid=False)
        tallies = old.tally(old_matches.counts()), new.tally(new_matches.counts())
        change = one_sided_test(*tallies, tolerance, metric, seed, ALPHA / len(pairs))
        if change.outcome == "not worse" and _gold_has_changed(old, old_gold, change.before, metric):
            as_it_was = _tally(replace(old, split=old_gold))
            again = one_sided_test(as_it_was, tallies[1], tolerance, metric, seed, ALPHA / len(pairs))
            change = change if again.outcome == "not worse" else replace(change, outcome="gold changed")
        place = {key: new.meta[key] for key in ("data", "split")}
        labels = broken_labels(old_matches, new_matches, new.split.labels)
        broken = broken_sentences(old_matches, new_matches, after.sentences.filter(**place))
        if metric in INTENT_METRICS:
            intents, sentences = broken_intents(old, new, after.sentences.filter(**place))
            labels = pl.concat([intents, labels], how="vertical_relaxed") if metric == "frame" else intents
            broken = pl.concat([sentences, broken]) if metric == "frame" else sentences
        checks.append(
            Check(**vars(change), **place, name=_name(new), against=_name(old), labels=labels, broken=broken)
        )
    checked = {new.meta["id"] for _, new, _ in pairs}
    unchecked = tuple(
        f"{_name(cell)} on {cell.meta['data']} {cell.meta['split']}"
        for cells in candidates(after, match)
        for cell in cells
        if cell.meta["id"] not in checked
    )
    complete = len(after.predictions) >= after.cells["planned"].sum()
    return Regression(tuple(checks), tolerance, metric, unchecked, complete)


def _gold_has_changed(old: Cell, own: Split, score: float, metric: Metric) -> bool:
    """Whether the later gold is unfair to the earlier cell, for example because a label was renamed.

    `score` is the earlier cell's score against the later gold. If it is too low, it could hide a loss.
    """
    shared = among("sentence", old.predictions["sentence"])
    earlier, later = (set(split.gold.filter(shared)["label_key"]) for split in (own, old.split))
    if later - set(own.labels["label_key"]) or earlier - set(old.split.labels["label_key"]):
        return True
    intents = [set(split.intents.filter(shared)["gold"]) for split in (own, old.split)]
    if metric in INTENT_METRICS and intents[0] != intents[1]:
        return True
    return bool(f1([_tally(replace(old, split=own))], metric)[0] > score + MAX_UNDETECTED_LOSS)


def _tally(cell: Cell) -> Tally:
    return cell.tally(cell.match(drop_invalid=False).counts())


def _name(cell: Cell) -> str:
    return " with ".join(filter(None, [cell.meta["model"], cell.meta["name"]]))


def candidates(results: Results, match: Match) -> list[list[Cell]]:
    """For each corpus and split, the cells that take part in a verdict and have predictions."""
    found = []
    for cells in cells_by_split(results, match):
        groups = candidates_by_model([cell.meta for cell in cells])
        ids = {row["id"] for group in groups.values() for row in group}
        found.append([cell for cell in cells if cell.meta["id"] in ids and len(cell.predictions)])
    return list(filter(None, found))


def paired_cells(
    before: Results, after: Results, metric: Metric, match: Match
) -> Iterator[tuple[Cell, Cell, Split]]:
    """Yields an earlier cell, its later counterpart and the earlier gold.

    Both cells are restricted to their shared sentences, and have the later gold.
    """
    earlier = candidates(before, match)
    for later in candidates(after, match):
        texts = _texts(after, later[0])
        shared = [
            (_texts(before, cells[0]).join(texts, on=["text", "copy"], suffix="_after"), cells)
            for cells in earlier
        ]
        numbers, cells = max(shared, key=lambda each: len(each[0]), default=(texts, []))
        renumbered = [_renumbered(cell, numbers, later[0]) for cell in cells]
        for old, new in _counterparts([cell for cell in renumbered if len(cell.predictions)], later, metric):
            old, new = _on_sentences_of(old, new), _on_sentences_of(new, old)
            if len(new.predictions):
                yield old, new, _own_gold(before, old, numbers)


def _texts(results: Results, cell: Cell) -> pl.DataFrame:
    """The split's texts. `copy` numbers the occurrences of a repeated text, so that they pair up in order."""
    texts = results.sentences.filter(data=cell.meta["data"], split=cell.meta["split"]).sort("sentence")
    return texts.select("sentence", "text", copy=pl.int_range(pl.len()).over("text"))


def _renumbered(cell: Cell, numbers: pl.DataFrame, like: Cell) -> Cell:
    """The earlier cell, with the sentence numbers and the gold of the later cell `like`."""
    joined = cell.predictions.join(numbers.select("sentence", "sentence_after"), on="sentence")
    predictions = joined.with_columns(sentence="sentence_after").sort("sentence")
    return replace(cell, predictions=predictions, split=like.split)


def _own_gold(results: Results, cell: Cell, numbers: pl.DataFrame) -> Split:
    """The gold that a renumbered cell was first scored against."""
    sentences = results.sentences.filter(data=cell.meta["data"], split=cell.meta["split"])
    joined = sentences.join(numbers.select("sentence", "sentence_after"), on="sentence")
    own = Split.of(joined.with_columns(sentence="sentence_after").sort("sentence"), cell.split.match)
    return replace(cell.split, gold=own.gold, labels=own.labels, intents=own.intents)


def _on_sentences_of(cell: Cell, other: Cell) -> Cell:
    shared = among("sentence", other.predictions["sentence"])
    return replace(cell, predictions=cell.predictions.filter(shared))


def _counterparts(earlier: Sequence[Cell], later: Sequence[Cell], metric: Metric) -> list[tuple[Cell, Cell]]:
    """Pairs each later cell with an earlier one of the same recipe, and of the same model if possible.

    The best cell with a new recipe is paired with the best earlier cell that is still unpaired.
    """

    def best(cells: Sequence[Cell]) -> Cell:
        return max(cells, key=lambda cell: f1([_tally(cell)], metric)[0])

    def with_same(cell: Cell, *keys: str) -> list[Cell]:
        return [old for old in earlier if all(old.meta[key] == cell.meta[key] for key in keys)]

    pairs, new = [], []
    for cell in later:
        if same := with_same(cell, "system", "recipe", "model") or with_same(cell, "system", "recipe"):
            pairs.append((best(same), cell))
        else:
            new.append(cell)
    unpaired = [cell for cell in earlier if all(cell is not old for old, _ in pairs)]
    return [*pairs, (best(unpaired), best(new))] if unpaired and new else pairs


def broken_labels(before: Matched, after: Matched, labels: pl.DataFrame) -> pl.DataFrame:
    errors = pl.col("gold") + pl.col("predicted") - 2 * pl.col("correct")
    old, new = (label_scores(each.counts(), labels).with_columns(errors=errors) for each in (before, after))
    return (
        new.join(old, on="label", how="left", suffix="_before")
        .filter(pl.col("f1") < pl.col("f1_before"))
        .select(
            "label", "gold", "f1_before", f1_after="f1", new_errors=pl.col("errors") - pl.col("errors_before")
        )
        .sort(-pl.col("new_errors"), "label")
    )


def broken_sentences(before: Matched, after: Matched, sentences: pl.DataFrame) -> pl.DataFrame:
    """The sentences with more errors than before. `lost`: newly missed gold. `added`: new false positives."""
    old, current = _errors(before), _errors(after)
    pairs = pl.when(value="").then("label").otherwise(pl.format("{}: {}", "label", "value"))
    new = (
        current.filter(~among("key", old["key"]))
        .group_by("sentence")
        .agg(lost=pairs.filter("missed").str.join("; "), added=pairs.filter(~pl.col("missed")).str.join("; "))
    )
    signed = pl.concat([old.select("sentence", change=-1), current.select("sentence", change=1)])
    return (
        signed.group_by("sentence")
        .agg(pl.sum("change"))
        .filter(pl.col("change") > 0)
        .join(new, on="sentence")
        .join(sentences, on="sentence")
        .sort(-pl.col("change"), "sentence")
        .select("sentence", "text", "lost", "added")
    )


def broken_intents(before: Cell, after: Cell, sentences: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """As `broken_labels` and `broken_sentences`, with each sentence's intent in place of its spans."""
    old, new = (_intents_as_mentions(cell) for cell in (before, after))
    return broken_labels(old, new, label_numbers(new.gold)), broken_sentences(old, new, sentences)


def _intents_as_mentions(cell: Cell) -> Matched:
    scored = cell.intents().drop_nulls("gold")
    sides = (
        scored.drop_nulls(side).select("sentence", label=pl.format("intent {}", side), value=pl.lit(""))
        for side in ("predicted", "gold")
    )
    predicted, gold = (with_keys(side, "pairs", exact_labels=True) for side in sides)
    return Matched.of(predicted, gold)


def _errors(matched: Matched) -> pl.DataFrame:
    return pl.concat(
        side.filter("first", ~pl.col("correct")).select("sentence", "key", "label", "value", missed=missed)
        for side, missed in ((matched.gold, True), (matched.predicted, False))
    )
