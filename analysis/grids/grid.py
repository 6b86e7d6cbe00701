"""All that the grid of one corpus and split shows, as rows and in sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..comparisons import Scored
from ..contests import Verdict
from ..counts import Metric
from ..settings import Row
from ..wording import listing, subject
from .curves import curve_rows, who_leads
from .effects import effect_rows
from .series import Point, points_of
from .stability import stability_rows

# The verdict and the format tables already speak for a grid of only these.
_USUAL_AXES = {"format", "decoding", "examples"}


@dataclass
class Grid:
    curves: list[Row] = field(default_factory=list)
    effects: list[Row] = field(default_factory=list)
    stability: list[Row] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)

    def add(self, cells: Sequence[Scored], metric: Metric) -> None:
        """The cells of one corpus and split."""
        if not (points := points_of(cells)):
            return
        data, split = points[0].row["data"], points[0].row["split"]
        self.curves += curve_rows(points)
        if text := who_leads(points):
            self.verdicts.append(Verdict(data, split, None, None, text, "curve"))
        for model in dict.fromkeys(point.row["model"] for point in points if not point.row["baseline"]):
            own = [point for point in points if point.row["model"] == model and not point.row["baseline"]]
            largest = max(point.size for point in own)
            own = [point for point in own if point.size == largest]
            effects = effect_rows(own, metric) if model else []
            stability = stability_rows(own, metric) if model else []
            self.effects += effects
            self.stability += stability
            clauses = _over_draws(own)
            axes = {row["axis"] for row in effects}
            redrawn = any(len(point.draws) > 1 for point in own)
            if effects and (redrawn or (len(axes) > 1 and axes - _USUAL_AXES)):
                clauses += _what_matters(effects) + _stays_best(stability)
            if clauses:
                text = f"{subject(model, f'{data} {split}')}: {'; '.join(clauses)}."
                self.verdicts.append(Verdict(data, split, model, None, text, "effects"))


def _over_draws(points: Sequence[Point]) -> list[str]:
    best = max(points, key=lambda point: point.score.value)
    if best.deviation is None:
        return []
    text = (
        f"over {len(best.draws)} draws, {best.name} averages {best.score.value:.1f} (SD {best.deviation:.1f})"
    )
    if len(points) == 1:
        return [text]
    won = sum(
        all(cell.score.value >= point.at(draw).score.value for point in points)
        for draw, cell in best.draws.items()
    )
    return [f"{text}, and is best in {won} of them"]


def _what_matters(effects: Sequence[Row]) -> list[str]:
    largest: dict[str, Row] = {}
    for row in effects:
        largest.setdefault(row["axis"], row)
    clear = [
        "{axis} by {effect:.1f} ({better} over {worse})".format_map(row)
        for row in largest.values()
        if row["significant"]
    ]
    clauses = [f"with the rest held equal, F1 changes with {listing(clear, 'and')}"] if clear else []
    # The largest gap of an axis may be unsure while a smaller one is not.
    unclear = [
        axis for axis in largest if not any(row["significant"] for row in effects if row["axis"] == axis)
    ]
    if unclear:
        clauses.append(f"no significant effect of {listing(unclear)}")
    if (deviation := effects[0]["redraw_deviation"]) is not None:
        clauses.append(f"another draw moves a score by {deviation:.1f} (SD)")
    return clauses


def _stays_best(rows: Sequence[Row]) -> list[str]:
    if not rows:
        return []
    best, lost = rows[0]["best_overall"], [row for row in rows if row["lead"] < 0]
    if not lost:
        return [f"{best} is the best format in each of {len(rows)} settings"]
    beaten = sum(row["significant"] for row in lost) or "none"
    return [
        f"{best} is the best format in {len(rows) - len(lost)} of {len(rows)} settings, "
        f"and is significantly beaten in {beaten}"
    ]
