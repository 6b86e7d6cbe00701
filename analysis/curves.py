"""Learning curves: F1 against the size of the training sample, averaged over repeated draws."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import mean, stdev

import numpy as np
import polars as pl

from .bootstrap import Estimate, excludes_zero, simultaneous_intervals
from .comparisons import Row, ScoredCell, settings_of, training_sample
from .wording import join_names, plural, shared_words

CURVES = pl.Schema(
    {
        **dict.fromkeys(["data", "split", "model", "system", "name"], pl.String()),
        "cell": pl.String(),  # of the first draw
        "baseline": pl.Boolean(),
        **dict.fromkeys(["train_size", "train_sentences", "draws"], pl.Int64()),
        **dict.fromkeys(["f1", "deviation", "lowest", "highest"], pl.Float64()),
        "ci": pl.List(pl.Float64),
    }
)


@dataclass(frozen=True)
class CurvePoint:
    """One recipe at one training size, with a cell for each draw."""

    series: int
    """Equal for the points of one recipe."""
    name: str
    """The cells' name, without the words for the size and the draw."""
    draws: dict[int, ScoredCell]

    @property
    def row(self) -> Row:
        return self.draws[min(self.draws)].row

    def at(self, draw: int) -> ScoredCell:
        """The cell of this draw, or the first cell if the recipe lacks that draw."""
        return self.draws.get(draw) or self.draws[min(self.draws)]

    @property
    def size(self) -> float:
        return training_sample(self.row)[0]

    @property
    def score(self) -> Estimate:
        return Estimate.mean([cell.score for cell in self.draws.values()])

    @property
    def deviation(self) -> float | None:
        return stdev(cell.score.value for cell in self.draws.values()) if len(self.draws) > 1 else None


def series_of(cell: Row) -> Hashable:
    """Equal for the cells of one recipe, at every training size and draw."""
    settings = frozenset(each for each in settings_of(cell).items() if each[0] != "train_size")
    return *(cell[name] for name in ("model", "system", "baseline", "decoding")), settings


def mean_over_draws(cells: Sequence[ScoredCell]) -> list[ScoredCell]:
    """The first draw of each recipe and size, with the mean scores of its draws on the same sentences."""
    groups, occurrences = defaultdict(list), Counter[object]()
    for cell in sorted(cells, key=lambda cell: training_sample(cell.row)[1]):
        size, draw = training_sample(cell.row)
        key = series_of(cell.row), size, cell.tally.sentences.tobytes()
        occurrences[key, draw] += 1
        groups[key, occurrences[key, draw]].append(cell)
    return [_mean(draws) for draws in groups.values() if not draws[0].row["repeat"]]


def _mean(draws: Sequence[ScoredCell]) -> ScoredCell:
    if len(draws) == 1:
        return draws[0]
    rows, score = [cell.row for cell in draws], Estimate.mean([cell.score for cell in draws])
    means = {
        key: mean(row[key] for row in rows if row.get(key) is not None)
        for key, value in rows[0].items()
        if isinstance(value, float)
    }
    about = {"name": shared_words([row["name"] for row in rows]), "draws": len(draws)}
    return ScoredCell(rows[0] | means | about, draws[0].tally, score)


def curve_points(cells: Sequence[ScoredCell]) -> list[CurvePoint]:
    """Groups the complete cells that share the largest set of sentences. Only their scores are comparable."""
    complete = [cell for cell in cells if cell.row["complete"]]
    largest = max((cell.tally.sentences for cell in complete), key=len, default=np.empty(0))
    series, occurrences = defaultdict(list), Counter[object]()
    for cell in complete:
        if np.array_equal(cell.tally.sentences, largest):
            key = series_of(cell.row)
            # Two cells with the same settings and draw differ in something else, so they are two series.
            occurrences[key, training_sample(cell.row)] += 1
            series[key, occurrences[key, training_sample(cell.row)]].append(cell)
    points = []
    for number, group in enumerate(series.values()):
        name = shared_words([cell.row["name"] for cell in group])
        by_size: dict[float, dict[int, ScoredCell]] = defaultdict(dict)
        for cell in group:
            size, draw = training_sample(cell.row)
            by_size[size][draw] = cell
        points += [CurvePoint(number, name, by_size[size]) for size in sorted(by_size)]
    return points


def curve_rows(points: Sequence[CurvePoint]) -> list[Row]:
    """Rows of CURVES. There are none unless some recipe has several sizes or draws."""
    if sum(len(point.draws) for point in points) == len({point.series for point in points}):
        return []
    return [
        {key: point.row[key] for key in ("data", "split", "model", "system", "baseline", "train_size")}
        | {
            "name": point.name,
            "cell": point.row["id"],
            "train_sentences": _sentences(point) or None,
            "draws": len(point.draws),
            "f1": point.score.value,
            "deviation": point.deviation,
            "lowest": min(cell.score.value for cell in point.draws.values()),
            "highest": max(cell.score.value for cell in point.draws.values()),
            "ci": list(point.score.interval()),
        }
        for point in points
    ]


def curve_summary(points: Sequence[CurvePoint], unit: str) -> str | None:
    """Says which system leads at which training size. Each model uses its best recipe there."""
    points = [point for point in points if _sentences(point)]
    sizes = Counter(point.series for point in points)
    points = [point for point in points if sizes[point.series] > 1]
    # A baseline may have a further size, at which it would lead for lack of rivals.
    compared = {point.size for point in points if not point.row["baseline"]}
    by_size: dict[float, dict[str, CurvePoint]] = defaultdict(dict)
    for point in sorted(points, key=lambda point: (point.size, -point.score.value)):
        if point.size in compared:
            by_size[point.size].setdefault(point.row["model"] or point.name, point)
    if not by_size:
        return None
    steps = list(by_size.values())
    first, last = (_top(step) for step in (steps[0], steps[-1]))
    stretches = [list(group) for _, group in groupby(steps, _leader)]
    clauses = [
        f"{_leader(group[0])} is best with up to about {_crossing(group[-1], later[0]):,} training sentences"
        for group, later in pairwise(stretches)
    ]
    last_clause = "and {} is best with more" if clauses else "{} is best at every training size"
    text = ", ".join([*clauses, last_clause.format(_leader(steps[-1]))])
    text += (
        f". The best {unit} goes from {first.score.value:.1f} with {plural(_sentences(first), 'sentence')} "
        f"to {last.score.value:.1f} with {_sentences(last):,}"
    )
    contested = [list(step.values()) for step in steps if len(step) > 1]
    leads = simultaneous_intervals(best.score - second.score for best, second, *_ in contested)
    not_significant = (
        step[0] for step, lead in zip(contested, leads, strict=True) if not excludes_zero(lead.simultaneous)
    )
    if at := [f"{_sentences(point):,}" for point in not_significant]:
        text += f". With {join_names(at)} sentences, the lead over the runner-up is not significant"
    return f"Learning curve on {first.row['data']} {first.row['split']}: {text}."


def _leader(step: Mapping[str, CurvePoint]) -> str:
    return next(iter(step))


def _top(step: Mapping[str, CurvePoint]) -> CurvePoint:
    return step[_leader(step)]


def _sentences(point: CurvePoint) -> int:
    """The mean number of training sentences, or 0 if that is unknown."""
    return round(
        mean(cell.row["train_sentences"] or cell.row["train_size"] or 0 for cell in point.draws.values())
    )


def _crossing(before: Mapping[str, CurvePoint], after: Mapping[str, CurvePoint]) -> int:
    """The size at which two leaders' curves cross on a logarithmic axis, to two significant digits."""
    old, new, share = _leader(before), _leader(after), 0.5
    if old in after and new in before:
        ahead = before[old].score.value - before[new].score.value
        behind = after[new].score.value - after[old].score.value
        share = ahead / (ahead + behind) if ahead else 0
    size = _sentences(before[old]) ** (1 - share) * _sentences(after[new]) ** share
    return int(round(size, min(0, 1 - int(math.log10(size)))))
