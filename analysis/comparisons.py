"""Paired differences between the cells of one corpus and split."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from .bootstrap import Estimate, estimate, is_significant, simultaneous_intervals
from .counts import Metric, Tally, on_shared

COMPARISONS = pl.Schema(
    {
        **dict.fromkeys(["a", "b", "kind", "model", "data", "split"], pl.String()),
        "sentences": pl.Int64(),
        "complete": pl.Boolean(),
        "delta": pl.Float64(),
        "ci": pl.List(pl.Float64),
        "significant": pl.Boolean(),
        "simultaneous_ci": pl.List(pl.Float64),
        "simultaneous_significant": pl.Boolean(),
    }
)

Row = dict[str, Any]


@dataclass(frozen=True)
class Scored:
    """A cell that has predictions."""

    row: Row
    tally: Tally
    score: Estimate


def compare(
    cells: Sequence[Scored], chosen: Collection[str], metric: Metric, seed: int
) -> tuple[list[Row], dict[str, str]]:
    """Rows of COMPARISONS, and the id of each model's best cell: one of `chosen`, if it has one."""
    by_model = defaultdict(list)
    for cell in cells:
        by_model[cell.row["model"]].append(cell)
    floors = by_model.pop(None, [])
    rows, best = [], []
    for own in by_model.values():
        among_own = _family(list(combinations(own, 2)), metric, seed)
        with_floor = [(a, b) for a in own for b in floors if stands_under(b.row, a.row)]
        rows += among_own + _family(with_floor, metric, seed)
        best.append(_best([cell for cell in own if cell.row["id"] in chosen] or own, among_own))
    rows += _family(list(combinations(best, 2)), metric, seed)
    return rows, {cell.row["model"]: cell.row["id"] for cell in best}


def stands_under(floor: Mapping[str, Any], cell: Mapping[str, Any]) -> bool:
    return floor["examples"] == cell["examples"] and floor["decoding"] in (None, cell["decoding"])


def _best(cells: Sequence[Scored], comparisons: Sequence[Row]) -> Scored:
    # Scores on different sentences cannot be ranked, so count defeats on shared ones.
    defeats = Counter(row["b"] if row["delta"] > 0 else row["a"] for row in comparisons if row["delta"])
    return min(cells, key=lambda cell: (defeats[cell.row["id"]], -len(cell.tally), -cell.score.value))


def _family(pairs: Sequence[tuple[Scored, Scored]], metric: Metric, seed: int) -> list[Row]:
    """Comparisons whose simultaneous intervals hold together."""
    compared = []
    for (a, b), difference in zip(pairs, _differences(pairs, metric, seed), strict=True):
        if difference is None:
            continue
        if _reads_better_reversed(a.row, b.row, difference.value):
            a, b, difference = (
                b,
                a,
                Estimate(0 - difference.value, 0 - difference.draws, difference.sentences),
            )
        compared.append((a, b, difference))
    intervals = simultaneous_intervals([difference for _, _, difference in compared])
    return [
        {
            "a": a.row["id"],
            "b": b.row["id"],
            "kind": _kind(a.row, b.row),
            "model": None if _kind(a.row, b.row) == "model" else a.row["model"],
            "data": a.row["data"],
            "split": a.row["split"],
            "sentences": difference.sentences,
            "complete": a.row["complete"] and b.row["complete"],
            "delta": difference.value,
            "ci": list(difference.interval()),
            "significant": is_significant(difference.interval(), a.tally, b.tally, metric),
            "simultaneous_ci": list(interval),
            "simultaneous_significant": is_significant(interval, a.tally, b.tally, metric),
        }
        for (a, b, difference), interval in zip(compared, intervals, strict=True)
    ]


def _differences(pairs: Sequence[tuple[Scored, Scored]], metric: Metric, seed: int) -> list[Estimate | None]:
    """None for a pair with no sentence in common."""
    differences: dict[int, Estimate] = {}
    cut: dict[int, list[Tally]] = {}
    for number, (a, b) in enumerate(pairs):
        if np.array_equal(a.tally.sentences, b.tally.sentences):
            differences[number] = a.score - b.score
        elif len((shared := on_shared([a.tally, b.tally]))[0]):
            cut[number] = shared
    scores = estimate([tally for pair in cut.values() for tally in pair], [metric], seed)
    for number, first, second in zip(cut, scores[::2], scores[1::2], strict=True):
        differences[number] = first[metric] - second[metric]
    return [differences.get(number) for number in range(len(pairs))]


def _kind(a: Mapping[str, Any], b: Mapping[str, Any]) -> str:
    if b["model"] is None:
        return "floor"
    if a["model"] != b["model"]:
        return "model"
    differing = [key for key in ("format", "decoding", "examples") if a[key] != b[key]]
    return differing[0] if len(differing) == 1 else "other"


def _reads_better_reversed(a: Mapping[str, Any], b: Mapping[str, Any], delta: float) -> bool:
    """A baseline comes second, so that delta is the change from it. Otherwise the better cell is first."""
    kind = _kind(a, b)
    if kind == "decoding" and "free" in (a["decoding"], b["decoding"]):
        return bool(a["decoding"] == "free")
    return kind != "floor" and delta < 0
