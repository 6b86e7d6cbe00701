"""Paired differences between cells of one corpus and split that learnt from the same sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from .bootstrap import Estimate, bounds, estimate, is_significant
from .counts import Metric, Tally, on_shared, sentences_apart
from .settings import EXAMPLE_SETTINGS, Row, differing, stands_under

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


@dataclass(frozen=True)
class Scored:
    """A cell that has predictions."""

    row: dict[str, Any]
    tally: Tally
    score: Estimate


Pair = tuple[Scored, Scored]


def compare(cells: Sequence[Scored], metric: Metric, seed: int) -> list[Row]:
    """Rows of COMPARISONS: among each model's cells and the systems without one, and with baselines."""
    baselines = [cell for cell in cells if cell.row["baseline"]]
    candidates = [cell for cell in cells if not cell.row["baseline"]]
    rows: dict[tuple[str, str], Row] = {}
    for model in dict.fromkeys(cell.row["model"] for cell in candidates if cell.row["model"]) or [None]:
        own = [cell for cell in candidates if cell.row["model"] in (model, None)]
        with_baseline = [(a, b) for a in own for b in baselines if stands_under(b.row, a.row)]
        for row in family(list(combinations(own, 2)), metric, seed) + family(with_baseline, metric, seed):
            # A pair without a model is in every model's family, and keeps its widest interval.
            earlier = rows.get((row["a"], row["b"]), row)
            rows[row["a"], row["b"]] = max(row, earlier, key=lambda each: np.ptp(each["simultaneous_ci"]))
    return list(rows.values())


def best_of(cells: Sequence[Scored], comparisons: Sequence[Row]) -> Scored:
    # Scores on different sentences cannot be ranked, so count defeats on shared ones.
    ids = {cell.row["id"] for cell in cells}
    among = (row for row in comparisons if row["delta"] and row["a"] in ids and row["b"] in ids)
    defeats = Counter(row["b"] if row["delta"] > 0 else row["a"] for row in among)
    return min(cells, key=lambda cell: (defeats[cell.row["id"]], -len(cell.tally), -cell.score.value))


def family(pairs: Sequence[Pair], metric: Metric, seed: int) -> list[Row]:
    """Comparisons whose simultaneous intervals hold together. Pairs that share no sentence are left out."""
    compared: list[Pair] = []

    def differences() -> Iterator[Estimate]:
        for a, b, first, second in _on_shared(pairs, metric, seed):
            turned = _reads_better_reversed(a.row, b.row, first.value - second.value)
            compared.append((b, a) if turned else (a, b))
            yield second - first if turned else first - second

    rows: list[Row] = []
    for difference, (a, b) in zip(bounds(differences()), compared, strict=True):
        kind, apart = _kind(a.row, b.row), sentences_apart(a.tally, b.tally, metric)
        rows.append(
            {
                "a": a.row["id"],
                "b": b.row["id"],
                "kind": kind,
                "model": None if kind == "model" else a.row["model"] or b.row["model"],
                "data": a.row["data"],
                "split": a.row["split"],
                "differs": differing(a.row, b.row),
                "sentences": difference.sentences,
                "sentences_apart": apart,
                "complete": a.row["complete"] and b.row["complete"],
                "delta": difference.value,
                "ci": list(difference.alone),
                "significant": is_significant(difference.alone, apart),
                "simultaneous_ci": list(difference.together),
                "simultaneous_significant": is_significant(difference.together, apart),
            }
        )
    return rows


def _on_shared(
    pairs: Sequence[Pair], metric: Metric, seed: int
) -> Iterator[tuple[Scored, Scored, Estimate, Estimate]]:
    """Each pair with its two scores on the sentences that both have."""
    cut: dict[tuple[str, bytes], Tally] = {}
    places = []
    for a, b in pairs:
        shared = on_shared([a.tally, b.tally])
        if len(shared[0]):
            short = len(shared[0]) < max(len(a.tally), len(b.tally))
            place = shared[0].sentences.tobytes() if short else b""
            places.append((a, b, place))
            if short:
                cut |= {(a.row["id"], place): shared[0], (b.row["id"], place): shared[1]}
    scores = dict(zip(cut, estimate(list(cut.values()), [metric], seed), strict=True))
    for a, b, place in places:
        first, second = (scores[cell.row["id"], place][metric] if place else cell.score for cell in (a, b))
        yield a, b, first, second


def _kind(a: Row, b: Row) -> str:
    if b["baseline"]:
        return "floor"
    if a["model"] is None or b["model"] is None:
        return "system"
    if a["model"] != b["model"]:
        return "model"
    differs = differing(a, b)
    if differs in (["format"], ["decoding"]):
        return differs[0]
    return "examples" if differs and EXAMPLE_SETTINGS.issuperset(differs) else "other"


def _reads_better_reversed(a: Row, b: Row, delta: float) -> bool:
    """A baseline comes second, so that delta is the change from it. Otherwise the better cell is first."""
    kind = _kind(a, b)
    if kind == "decoding" and "free" in (a["decoding"], b["decoding"]):
        return bool(a["decoding"] == "free")
    return kind != "floor" and delta < 0
