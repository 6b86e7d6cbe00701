"""F1 against the number of labelled sentences, with its spread over draws."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from statistics import mean

import polars as pl

from ..bootstrap import bounds, excludes_zero
from ..settings import Row
from ..wording import listing
from .series import Point

CURVES = pl.Schema(
    {
        **dict.fromkeys(["data", "split", "model", "system", "name"], pl.String()),
        "baseline": pl.Boolean(),
        **dict.fromkeys(["train_size", "train_sentences", "draws"], pl.Int64()),
        **dict.fromkeys(["f1", "deviation", "lowest", "highest"], pl.Float64()),
        "ci": pl.List(pl.Float64),
    }
)


def curve_rows(points: Sequence[Point]) -> list[Row]:
    """Rows of CURVES. There are none unless some recipe has several sizes or draws."""
    if sum(len(point.draws) for point in points) == len({point.series for point in points}):
        return []
    return [
        {key: point.row[key] for key in ("data", "split", "model", "system", "baseline", "train_size")}
        | {
            "name": point.name,
            "train_sentences": _sentences(point),
            "draws": len(point.draws),
            "f1": point.score.value,
            "deviation": point.deviation,
            "lowest": min(cell.score.value for cell in point.draws.values()),
            "highest": max(cell.score.value for cell in point.draws.values()),
            "ci": list(point.score.interval()),
        }
        for point in points
    ]


def who_leads(points: Sequence[Point]) -> str | None:
    """Each model, with its best recipe at each size, against the others and the systems without one."""
    points = [point for point in points if _sentences(point)]
    sizes = Counter(point.series for point in points)
    by_size: dict[float, dict[str, Point]] = defaultdict(dict)
    for point in sorted(points, key=lambda point: (point.size, -point.score.value)):
        if sizes[point.series] > 1:
            by_size[point.size].setdefault(point.row["model"] or point.name, point)
    if not by_size:
        return None
    steps = list(by_size.values())
    first, last = (_top(step) for step in (steps[0], steps[-1]))
    spans = [list(own) for _, own in groupby(steps, _leader)]
    clauses = [
        f"{_leader(own[0])} leads up to about {_crossing(own[-1], later[0]):,} labelled sentences"
        for own, later in pairwise(spans)
    ]
    leader = _leader(steps[-1])
    text = f"{', '.join(clauses)}, and {leader} from there on" if clauses else f"{leader} leads at every size"
    text += (
        f"; the best F1 goes from {first.score.value:.1f} with {_sentences(first):,} "
        f"to {last.score.value:.1f} with {_sentences(last):,}"
    )
    contested = [list(step.values()) for step in steps if len(step) > 1]
    leads = bounds(best.score - second.score for best, second, *_ in contested)
    unsure = (
        step[0] for step, lead in zip(contested, leads, strict=True) if not excludes_zero(lead.together)
    )
    if at := [f"{_sentences(point):,}" for point in unsure]:
        text += f"; the lead is not significant at {listing(at)}"
    return f"Learning curve on {first.row['data']} {first.row['split']}: {text}."


def _leader(step: Mapping[str, Point]) -> str:
    return next(iter(step))


def _top(step: Mapping[str, Point]) -> Point:
    return step[_leader(step)]


def _sentences(point: Point) -> int:
    """0 where all of train was used and its size is unknown."""
    return round(
        mean(cell.row["train_sentences"] or cell.row["train_size"] or 0 for cell in point.draws.values())
    )


def _crossing(before: Mapping[str, Point], after: Mapping[str, Point]) -> int:
    """Where the two leaders' lines cross on a logarithmic axis, to two figures."""
    old, new, share = _leader(before), _leader(after), 0.5
    if old in after and new in before:
        ahead = before[old].score.value - before[new].score.value
        behind = after[new].score.value - after[old].score.value
        share = ahead / (ahead + behind) if ahead else 0
    size = _sentences(before[old]) ** (1 - share) * _sentences(after[new]) ** share
    return int(round(size, min(0, 1 - int(math.log10(size)))))
