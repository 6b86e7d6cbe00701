"""Ablations: the effect of each setting with the others fixed, and whether the best format stays best."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from statistics import mean
from typing import Any

import polars as pl

from .bootstrap import MIN_DIFFERING_SENTENCES, Estimate, excludes_zero, simultaneous_intervals
from .comparisons import Row, ScoredCell, other_settings, settings_of
from .counts import Metric, differing_sentences
from .curves import CurvePoint, curve_points, curve_rows, curve_summary
from .verdicts import Verdict
from .wording import join_names, subject, unit_of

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

PointPairs = list[tuple[CurvePoint, CurvePoint]]

STABILITY = pl.Schema(
    {
        **dict.fromkeys(
            ["data", "split", "model", "setting", "best_overall", "best_here", "rival"], pl.String()
        ),
        "lead": pl.Float64(),
        "simultaneous_ci": pl.List(pl.Float64),
        "significant": pl.Boolean(),
    }
)

# The main verdict and the format tables already cover a study that varies only these.
_AXES_IN_THE_VERDICT = {"format", "decoding", "examples"}


def matched_groups(points: Sequence[CurvePoint], axis: str) -> list[dict[str, list[CurvePoint]]]:
    """Groups of recipes that differ only in the setting `axis`, each keyed by its value of that setting.

    A value has several recipes only in guided decoding, where there is one for each guide.
    """
    groups: dict[object, dict[str, list[CurvePoint]]] = defaultdict(dict)
    for point in points:
        if (value := settings_of(point.row).get(axis)) is not None:
            groups[other_settings(point.row, axis)].setdefault(value, []).append(point)
    return [group for group in groups.values() if len(group) > 1]


def by_draw(pairs: PointPairs) -> list[list[tuple[ScoredCell, ScoredCell]]]:
    """For each draw, the cells of every pair. A recipe with a single draw uses that cell in all of them."""
    drawn = [set(point.draws) for pair in pairs for point in pair if len(point.draws) > 1]
    draws = sorted(set.intersection(*drawn)) if drawn else [0]
    return [[(a.at(draw), b.at(draw)) for a, b in pairs] for draw in draws]


def differences(pairs: PointPairs) -> list[Estimate]:
    """For each draw, the first recipe's score minus the second's, averaged over the pairs."""
    return [Estimate.mean([a.score - b.score for a, b in cells]) for cells in by_draw(pairs)]


def differ_enough(pairs: PointPairs, metric: Metric) -> bool:
    """Whether some pair differs on enough sentences for a significant result."""
    cells = (pair for cell_pairs in by_draw(pairs) for pair in cell_pairs)
    return any(differing_sentences(a.tally, b.tally, metric) >= MIN_DIFFERING_SENTENCES for a, b in cells)


def effect_rows(points: Sequence[CurvePoint], metric: Metric) -> list[Row]:
    """Rows of EFFECTS for one model's recipes at one training size, the largest effect first.

    Each pair of values of each setting gets a row. The intervals are simultaneous over all rows.
    """
    contrasts: dict[tuple[str, str, str], PointPairs] = defaultdict(list)
    for axis in dict.fromkeys(name for point in points for name in settings_of(point.row)):
        for group in matched_groups(points, axis):
            for a, b in combinations(sorted(group), 2):
                contrasts[axis, a, b] += product(group[a], group[b])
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
            | {"significant": differ_enough(pairs, metric)}
        )
    for row, effect in zip(rows, simultaneous_intervals(effects), strict=True):
        row |= {
            "effect": effect.value,
            "ci": list(effect.pairwise),
            "simultaneous_ci": list(effect.simultaneous),
        }
        row["significant"] &= excludes_zero(effect.simultaneous)
    return sorted(rows, key=lambda row: -row["effect"])


def stability_rows(points: Sequence[CurvePoint], metric: Metric) -> list[Row]:
    """Rows of STABILITY: in each setting, the lead of the overall best format over the best other format."""
    groups = [
        {name: values[0] for name, values in group.items()} for group in matched_groups(points, "format")
    ]
    # Use only groups with the same formats, so that the formats' means are comparable.
    most_common = Counter(frozenset(group) for group in groups).most_common(1)
    full = [group for group in groups if group.keys() >= most_common[0][0]]
    if len(full) < 2:
        return []
    formats = sorted(most_common[0][0])
    best = max(formats, key=lambda name: sum(group[name].score.value for group in full))
    # Any format might have been the best, so the intervals are simultaneous over all pairs.
    order = [best, *(name for name in formats if name != best)]
    pairs = [(number, a, b) for number in range(len(full)) for a, b in combinations(order, 2)]
    draws = {(n, a, b): values for n, a, b in pairs if (values := differences([(full[n][a], full[n][b])]))}
    leads = dict(zip(draws, simultaneous_intervals(map(Estimate.mean, draws.values())), strict=True))
    settings = [other_settings(group[best].row, "format") for group in full]
    common = frozenset.intersection(*settings)
    rows: list[Row] = []
    for number, (group, setting) in enumerate(zip(full, settings, strict=True)):
        if rivals := [name for name in formats if (number, best, name) in leads]:
            rival = min(rivals, key=lambda name: leads[number, best, name].value)
            lead = leads[number, best, rival]
            differ = differ_enough([(group[best], group[rival])], metric)
            rows.append(
                {key: points[0].row[key] for key in ("data", "split", "model")}
                | {"setting": ", ".join(f"{name}={value}" for name, value in sorted(setting - common))}
                | {"best_overall": best, "best_here": rival if lead.value < 0 else best, "rival": rival}
                | {"lead": lead.value, "simultaneous_ci": list(lead.simultaneous)}
                | {"significant": differ and excludes_zero(lead.simultaneous)}
            )
    return rows


@dataclass
class Grid:
    """Collects the learning curves, effects and format stability of all splits, with their verdicts."""

    curves: list[Row] = field(default_factory=list)
    effects: list[Row] = field(default_factory=list)
    stability: list[Row] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)

    def add(self, cells: Sequence[ScoredCell], metric: Metric) -> None:
        """Adds the cells of one corpus and split."""
        if not (points := curve_points(cells)):
            return
        data, split = points[0].row["data"], points[0].row["split"]
        unit = unit_of(metric)
        self.curves += curve_rows(points)
        if text := curve_summary(points, unit):
            self.verdicts.append(Verdict(data, split, None, None, text, "curve"))
        for model in dict.fromkeys(point.row["model"] for point in points if point.row["model"]):
            if text := curve_summary(
                [point for point in points if point.row["model"] in (model, None)], unit
            ):
                self.verdicts.append(Verdict(data, split, model, None, text, "model curve"))
        for model in dict.fromkeys(point.row["model"] for point in points if not point.row["baseline"]):
            recipes = [point for point in points if point.row["model"] == model and not point.row["baseline"]]
            largest = max(point.size for point in recipes)
            recipes = [point for point in recipes if point.size == largest]
            effects = effect_rows(recipes, metric) if model else []
            stability = stability_rows(recipes, metric) if model else []
            self.effects += effects
            self.stability += stability
            clauses = _draw_clauses(recipes)
            axes = {row["axis"] for row in effects}
            redrawn = any(len(point.draws) > 1 for point in recipes)
            if effects and (redrawn or (len(axes) > 1 and axes - _AXES_IN_THE_VERDICT)):
                clauses += _effect_clauses(effects, unit) + _stability_clauses(stability)
            if clauses:
                first, *rest = clauses
                sentences = [first, *(clause[0].upper() + clause[1:] for clause in rest)]
                text = f"{subject(model, f'{data} {split}')}: {'. '.join(sentences)}."
                self.verdicts.append(Verdict(data, split, model, None, text, "effects"))


def _draw_clauses(points: Sequence[CurvePoint]) -> list[str]:
    best = max(points, key=lambda point: point.score.value)
    if best.deviation is None:
        return []
    text = (
        f"over {len(best.draws)} draws, {best.name} averages {best.score.value:.1f} "
        f"(standard deviation {best.deviation:.1f})"
    )
    if len(points) == 1:
        return [text]
    won = sum(
        all(cell.score.value >= point.at(draw).score.value for point in points)
        for draw, cell in best.draws.items()
    )
    return [f"{text}, and is the best recipe in {won} of the draws"]


def _effect_clauses(effects: Sequence[Row], unit: str) -> list[str]:
    largest: dict[str, Row] = {}
    for row in effects:
        largest.setdefault(row["axis"], row)
    significant = [
        "{axis}={better} beats {axis}={worse} by {effect:.1f} {unit}".format(**row, unit=unit)
        for row in largest.values()
        if row["significant"]
    ]
    clauses = []
    if significant:
        clauses.append(f"with the other settings fixed, {join_names(significant, 'and')}")
    # A smaller effect of a setting may be significant even if its largest is not.
    not_significant = [
        axis for axis in largest if not any(row["significant"] for row in effects if row["axis"] == axis)
    ]
    if not_significant:
        clauses.append(f"there is no significant effect of {join_names(not_significant)}")
    if (deviation := effects[0]["redraw_deviation"]) is not None:
        clauses.append(f"between draws, a recipe's score has a standard deviation of {deviation:.1f}")
    return clauses


def _stability_clauses(rows: Sequence[Row]) -> list[str]:
    if not rows:
        return []
    best, lost = rows[0]["best_overall"], [row for row in rows if row["lead"] < 0]
    if not lost:
        return [f"the best format is {best} in all {len(rows)} combinations of the other settings"]
    beaten = sum(row["significant"] for row in lost) or "none"
    return [
        f"the best format is {best} in {len(rows) - len(lost)} of the {len(rows)} combinations of the other "
        "settings",
        f"another format is significantly better in {beaten} of the combinations",
    ]
