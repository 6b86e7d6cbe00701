"""Which cells are comparable, which settings differ between them, and their paired differences in F1."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from .bootstrap import Estimate, estimate, is_significant, simultaneous_intervals
from .counts import Metric, Tally, differing_sentences, on_shared_sentences

Row = Mapping[str, Any]
"""A row of `Results.cells`, or of a report's cells."""

TrainingSample = tuple[float, int]
"""The size of the training sample, and which draw it is. Cells are compared only if both are equal."""

EXAMPLE_SETTINGS = {"examples", "retrieval", "shots", "per_label", "retrieval_seed"}
# Settings that change along with another one, and so do not count as a second difference.
_DEPENDENT_SETTINGS = {
    "decoding": {"guide", "guide_threshold", "guide_version"},
    "guide": {"guide_version"},
    "guide_threshold": {"guide_version"},
    "template": {"prompt_version"},
}
COUNTING_SYSTEMS = ("copy", "counts")
"""The systems that only look up values in the labelled sentences."""
# The user's own function, and another tool's predictions. They do not learn from the training sample.
_EXTERNAL_SYSTEMS = ("function", "predictions")

COMPARISONS = pl.Schema(
    {
        **dict.fromkeys(["a", "b", "kind", "model", "data", "split"], pl.String()),
        "differs": pl.List(pl.String),
        "sentences": pl.Int64(),
        "sentences_apart": pl.Int64(),
        "complete": pl.Boolean(),
        "delta": pl.Float64(),
        "ci": pl.List(pl.Float64),
        "significant": pl.Boolean(),
        "simultaneous_ci": pl.List(pl.Float64),
        "simultaneous_significant": pl.Boolean(),
    }
)


def settings_of(cell: Row) -> Mapping[str, str]:
    return _parsed(cell["settings"])


@lru_cache(4096)
def _parsed(settings: str) -> dict[str, str]:
    return {name: str(value) for name, value in json.loads(settings).items() if value is not None}


def differing_settings(a: Row, b: Row) -> list[str]:
    """The names of the settings that differ between two cells."""
    first, second = settings_of(a), settings_of(b)
    if a["system"] != b["system"]:
        # Different systems have no other setting in common.
        return ["system", *["per_label"] * (_per_label(a) != _per_label(b))]
    names = [name for name in {**first, **second} if first.get(name) != second.get(name)]
    names = [name for name in names if not any(name in _DEPENDENT_SETTINGS.get(other, ()) for other in names)]
    if a["examples"] != b["examples"] and EXAMPLE_SETTINGS.isdisjoint(names):
        names.append("examples")  # drawn with another seed
    return ["model"] * (a["model"] != b["model"]) + names


def other_settings(cell: Row, axis: str) -> frozenset[tuple[str, str]]:
    """The cell's settings, without `axis` and those that depend on it."""
    varied = {axis, *_DEPENDENT_SETTINGS.get(axis, ())}
    return frozenset(each for each in settings_of(cell).items() if each[0] not in varied)


def training_sample(cell: Row) -> TrainingSample:
    return math.inf if cell["train_size"] is None else cell["train_size"], cell["repeat"] or 0


def main_sample(cells: Iterable[Row]) -> TrainingSample:
    """The first draw of the largest training sample. Verdicts and selections use only this sample."""

    def rank(cell: Row) -> tuple[bool, float, int]:
        size, draw = training_sample(cell)
        return cell["system"] not in _EXTERNAL_SYSTEMS, size, -draw

    return training_sample(max(cells, key=rank))


def competes_in(cell: Row, sample: TrainingSample) -> bool:
    """Whether the cell is a rival of those that learned from `sample`. An external system always is."""
    return cell["system"] in _EXTERNAL_SYSTEMS or training_sample(cell) == sample


def is_baseline_for(baseline: Row, cell: Row) -> bool:
    """Whether the baseline had the same labelled sentences as the cell, so that comparing them is fair."""
    if training_sample(baseline) != training_sample(cell) or baseline["system"] == cell["system"]:
        return False
    if (rules := settings_of(cell).get("rules")) and settings_of(baseline).get("rules") != rules:
        return False
    if baseline["decoding"]:
        guide = _full_system(baseline)
        if (cell["decoding"], settings_of(cell).get("guide", guide)) != (baseline["decoding"], guide):
            return False
    if baseline["system"] in COUNTING_SYSTEMS and cell["model"] is not None:
        return bool(baseline["examples"] == cell["examples"])
    return _per_label(baseline) == _per_label(cell)


def is_guide_of(baseline: Row, cell: Row) -> bool:
    """Whether the baseline is the tagger that guides this cell's decoding."""
    if not baseline["baseline"] or cell["decoding"] != "guided" or not is_baseline_for(baseline, cell):
        return False
    return bool(baseline["decoding"]) or settings_of(cell).get("guide") == _full_system(baseline)


def _full_system(cell: Row) -> str:
    """The system with its argument, as in `encoder:MODEL`."""
    return settings_of(cell).get("system", str(cell["system"]))


def _per_label(cell: Row) -> str | None:
    limit = settings_of(cell).get("per_label", "")
    return limit if limit.isdigit() else None


@dataclass(frozen=True)
class ScoredCell:
    """A cell that has predictions, with its bootstrapped score."""

    row: dict[str, Any]
    tally: Tally
    score: Estimate


Pair = tuple[ScoredCell, ScoredCell]


def compare(cells: Sequence[ScoredCell], metric: Metric, seed: int) -> list[Row]:
    """Rows of COMPARISONS: all pairs of each model's candidates, and each candidate with its baselines.

    Systems without a model count among every model's candidates.
    """
    baselines = [cell for cell in cells if cell.row["baseline"]]
    candidates = [cell for cell in cells if not cell.row["baseline"]]
    rows: dict[tuple[str, str], Row] = {}
    for model in dict.fromkeys(cell.row["model"] for cell in candidates if cell.row["model"]) or [None]:
        group = [cell for cell in candidates if cell.row["model"] in (model, None)]
        with_baseline = [(a, b) for a in group for b in baselines if is_baseline_for(b.row, a.row)]
        between = list(combinations(group, 2))
        for row in compare_pairs(between, metric, seed) + compare_pairs(with_baseline, metric, seed):
            # A pair without a model is in every model's family, and keeps its widest interval.
            earlier = rows.get((row["a"], row["b"]), row)
            rows[row["a"], row["b"]] = max(row, earlier, key=lambda each: np.ptp(each["simultaneous_ci"]))
    return list(rows.values())


def best_of(cells: Sequence[ScoredCell], comparisons: Sequence[Row]) -> ScoredCell:
    # Scores on different sentences are not comparable, so rank by the paired comparisons lost.
    ids = {cell.row["id"] for cell in cells}
    within = (row for row in comparisons if row["delta"] and row["a"] in ids and row["b"] in ids)
    defeats = Counter(row["b"] if row["delta"] > 0 else row["a"] for row in within)

    def rank(cell: ScoredCell) -> tuple[float, ...]:
        # As in the recommendation, the fewest tokens break a tie.
        score, tokens = round(cell.score.value, 9), cell.row["tokens_per_sentence"] or 0
        return defeats[cell.row["id"]], -len(cell.tally), -score, tokens

    return min(cells, key=rank)


def compare_pairs(pairs: Sequence[Pair], metric: Metric, seed: int) -> list[Row]:
    """Rows of COMPARISONS, corrected as one family. Pairs that share no sentence are left out."""
    compared: list[Pair] = []

    def differences() -> Iterator[Estimate]:
        for a, b, first, second in _scores_on_shared_sentences(pairs, metric, seed):
            swapped = _should_swap(a.row, b.row, first.value - second.value)
            compared.append((b, a) if swapped else (a, b))
            yield second - first if swapped else first - second

    rows: list[Row] = []
    for difference, (a, b) in zip(simultaneous_intervals(differences()), compared, strict=True):
        kind, differing = _kind(a.row, b.row), differing_sentences(a.tally, b.tally, metric)
        rows.append(
            {
                "a": a.row["id"],
                "b": b.row["id"],
                "kind": kind,
                "model": None if kind == "model" else a.row["model"] or b.row["model"],
                "data": a.row["data"],
                "split": a.row["split"],
                "differs": differing_settings(a.row, b.row),
                "sentences": difference.sentences,
                "sentences_apart": differing,
                "complete": a.row["complete"] and b.row["complete"],
                "delta": difference.value,
                "ci": list(difference.pairwise),
                "significant": is_significant(difference.pairwise, differing),
                "simultaneous_ci": list(difference.simultaneous),
                "simultaneous_significant": is_significant(difference.simultaneous, differing),
            }
        )
    return rows


def _scores_on_shared_sentences(
    pairs: Sequence[Pair], metric: Metric, seed: int
) -> Iterator[tuple[ScoredCell, ScoredCell, Estimate, Estimate]]:
    """Each pair with its two scores on the sentences that both have."""
    subsets: dict[tuple[str, bytes], Tally] = {}
    keyed = []
    for a, b in pairs:
        shared = on_shared_sentences([a.tally, b.tally])
        if len(shared[0]):
            short = len(shared[0]) < max(len(a.tally), len(b.tally))
            key = shared[0].sentences.tobytes() if short else b""
            keyed.append((a, b, key))
            if short:
                subsets |= {(a.row["id"], key): shared[0], (b.row["id"], key): shared[1]}
    scores = dict(zip(subsets, estimate(list(subsets.values()), [metric], seed), strict=True))
    for a, b, key in keyed:
        first, second = (scores[cell.row["id"], key][metric] if key else cell.score for cell in (a, b))
        yield a, b, first, second


def _kind(a: Row, b: Row) -> str:
    if b["baseline"]:
        return "floor"
    if a["model"] is None or b["model"] is None:
        return "system"
    if a["model"] != b["model"]:
        return "model"
    differs = differing_settings(a, b)
    if differs in (["format"], ["decoding"]):
        return differs[0]
    return "examples" if differs and EXAMPLE_SETTINGS.issuperset(differs) else "other"


def _should_swap(a: Row, b: Row, delta: float) -> bool:
    """Whether `a` belongs second. The second cell is the baseline, the free decoding or the lower score."""
    kind = _kind(a, b)
    if kind == "decoding" and "free" in (a["decoding"], b["decoding"]):
        return bool(a["decoding"] == "free")
    return kind != "floor" and delta < 0
