"""Which setting matters: the effect of each with the others held equal."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, product
from statistics import mean
from typing import Any

import polars as pl

from ..bootstrap import FEWEST_FOR_SIGNIFICANCE, Estimate, bounds, excludes_zero
from ..comparisons import Scored
from ..counts import Metric, sentences_apart
from ..settings import Row, held_equal, settings_of
from .series import Point

EFFECTS = pl.Schema(
    {
        **dict.fromkeys(["data", "split", "model", "axis", "better", "worse"], pl.String()),
        **dict.fromkeys(["pairs", "draws", "draws_agreeing"], pl.Int64()),
        "effect": pl.Float64(),
        "ci": pl.List(pl.Float64),
        "simultaneous_ci": pl.List(pl.Float64),
        "significant": pl.Boolean(),
        "redraw_deviation": pl.Float64(),
    }
)

Pairs = list[tuple[Point, Point]]


def contexts(points: Sequence[Point], axis: str) -> list[dict[str, list[Point]]]:
    """The sets of recipes that differ in nothing but the axis, by their value there.

    Only guided decoding can have several recipes for one value: one for each guide.
    """
    found: dict[object, dict[str, list[Point]]] = defaultdict(dict)
    for point in points:
        if (value := settings_of(point.row).get(axis)) is not None:
            found[held_equal(point.row, axis)].setdefault(value, []).append(point)
    return [context for context in found.values() if len(context) > 1]


def by_draw(pairs: Pairs) -> list[list[tuple[Scored, Scored]]]:
    """The cells of every pair, for each draw. A recipe with nothing to draw has one cell for them all."""
    drawn = [set(point.draws) for pair in pairs for point in pair if len(point.draws) > 1]
    draws = sorted(set.intersection(*drawn)) if drawn else [0]
    return [[(a.at(draw), b.at(draw)) for a, b in pairs] for draw in draws]


def differences(pairs: Pairs) -> list[Estimate]:
    """For each draw, the mean lead of the first of each pair."""
    return [Estimate.mean([a.score - b.score for a, b in cells]) for cells in by_draw(pairs)]


def far_enough_apart(pairs: Pairs, metric: Metric) -> bool:
    cells = (pair for own in by_draw(pairs) for pair in own)
    return any(sentences_apart(a.tally, b.tally, metric) >= FEWEST_FOR_SIGNIFICANCE for a, b in cells)


def effect_rows(points: Sequence[Point], metric: Metric) -> list[Row]:
    """Rows of EFFECTS for one model's recipes at one size of train, largest first.

    Every two values of every axis get a row, and all the simultaneous intervals hold together.
    """
    contrasts: dict[tuple[str, str, str], Pairs] = defaultdict(list)
    for axis in dict.fromkeys(name for point in points for name in settings_of(point.row)):
        for context in contexts(points, axis):
            for a, b in combinations(sorted(context), 2):
                contrasts[axis, a, b] += product(context[a], context[b])
    variances = [point.deviation**2 for point in points if point.deviation is not None]
    rows: list[dict[str, Any]] = []
    effects = []
    for (axis, a, b), pairs in contrasts.items():
        if not (draws := differences(pairs)):
            continue
        if Estimate.mean(draws).value < 0:
            a, b, draws = b, a, [-draw for draw in draws]
        effects.append(Estimate.mean(draws))
        rows.append(
            {key: points[0].row[key] for key in ("data", "split", "model")}
            | {"axis": axis, "better": a, "worse": b, "pairs": len(pairs), "draws": len(draws)}
            | {"draws_agreeing": sum(draw.value > 0 for draw in draws)}
            | {"redraw_deviation": mean(variances) ** 0.5 if variances else None}
            | {"significant": far_enough_apart(pairs, metric)}
        )
    for row, effect in zip(rows, bounds(effects), strict=True):
        row |= {"effect": effect.value, "ci": list(effect.alone), "simultaneous_ci": list(effect.together)}
        row["significant"] &= excludes_zero(effect.together)
    return sorted(rows, key=lambda row: -row["effect"])
