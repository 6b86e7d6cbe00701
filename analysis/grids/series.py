"""Cells that share every setting but their sample of train."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import stdev

import numpy as np

from ..bootstrap import Estimate
from ..comparisons import Scored
from ..settings import Row, settings_of, training_of


@dataclass(frozen=True)
class Point:
    """One recipe at one size of train, with a cell for each draw."""

    series: int
    name: str
    """Without the words that tell its size or its draw."""
    draws: dict[int, Scored]

    @property
    def row(self) -> Row:
        return self.draws[min(self.draws)].row

    def at(self, draw: int) -> Scored:
        """The first draw stands for one that it lacks."""
        return self.draws.get(draw) or self.draws[min(self.draws)]

    @property
    def size(self) -> float:
        return training_of(self.row)[0]

    @property
    def score(self) -> Estimate:
        return Estimate.mean([cell.score for cell in self.draws.values()])

    @property
    def deviation(self) -> float | None:
        return stdev(cell.score.value for cell in self.draws.values()) if len(self.draws) > 1 else None


def points_of(cells: Sequence[Scored]) -> list[Point]:
    """Of the complete cells with the most sentences, whose scores can be averaged and subtracted."""
    complete = [cell for cell in cells if cell.row["complete"]]
    most = max((cell.tally.sentences for cell in complete), key=len, default=np.empty(0))
    series, met = defaultdict(list), Counter[object]()
    for cell in complete:
        if np.array_equal(cell.tally.sentences, most):
            settings = frozenset(each for each in settings_of(cell.row).items() if each[0] != "train_size")
            key = (*(cell.row[name] for name in ("model", "system", "baseline", "decoding")), settings)
            # Cells that differ in something unnamed are not draws of one another.
            met[key, training_of(cell.row)] += 1
            series[key, met[key, training_of(cell.row)]].append(cell)
    points = []
    for number, own in enumerate(series.values()):
        names = [cell.row["name"].split() for cell in own]
        name = " ".join(word for word in names[0] if all(word in other for other in names))
        by_size: dict[float, dict[int, Scored]] = defaultdict(dict)
        for cell in own:
            size, draw = training_of(cell.row)
            by_size[size][draw] = cell
        points += [Point(number, name or own[0].row["name"], by_size[size]) for size in sorted(by_size)]
    return points
