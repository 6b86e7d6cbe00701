"""Whether a run is worse than an earlier one, and where."""

import math
from dataclasses import dataclass
from typing import Any

import polars as pl

from ..cells import Cell
from ..counts import Metric, check_metric
from ..matching import Match, check_match
from ..results import Results
from ..tables.table import Table
from ..wording import METRIC_NAMES, counted, listing
from .breakage import broken_labels, broken_sentences
from .change import FALSE_ALARMS, Change, judge_change
from .pairing import candidates, paired_cells

_ROWS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Check(Change):
    """One cell against its counterpart in the earlier run."""

    data: str
    split: str
    name: str
    against: str
    labels: pl.DataFrame
    """Those whose F1 fell, with the most new errors first."""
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

    @property
    def failed(self) -> bool:
        return any(check.outcome == "worse" for check in self.checks)

    @property
    def summary(self) -> str:
        """A line for each check."""
        lines = [self._line(check) for check in self.checks]
        if self.unchecked:
            lines.append(f"Not checked, for want of a counterpart: {listing(self.unchecked, 'and')}.")
        return "\n".join(lines)

    @property
    def tables(self) -> dict[str, Table]:
        """The labels and sentences that broke, for each check that failed."""
        tables = {}
        for number, check in enumerate((each for each in self.checks if each.outcome == "worse"), 1):
            for kind, frame in (("labels", check.labels), ("sentences", check.broken)):
                title = f"{kind.capitalize()} that broke: {check.name} on {check.data} {check.split}"
                note = f"The worst {_ROWS_SHOWN} of {len(frame):,}." * (len(frame) > _ROWS_SHOWN)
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
        text = (
            f"{check.name} scores {check.after:.1f} {METRIC_NAMES[self.metric]} where {check.against} scored "
            f"{check.before:.1f}, on {counted(check.sentences, 'shared sentence')} "
            f"of {check.data} {check.split} "
            f"({check.delta:+z.1f}, between {check.ci[0]:+z.1f} and {check.ci[1]:+z.1f})"
        )
        if check.outcome == "worse":
            return f"Worse: {text}. The loss is significantly more than the tolerance of {self.tolerance:g}."
        unsure = check.ci[0] < -self.tolerance
        blind = f" A loss of under {check.detectable:.1f} could go unnoticed." * unsure
        opening = "Too few sentences to tell" if check.outcome == "too few" else "Not significantly worse"
        return f"{opening}: {text}.{blind}"


def check_regression(
    before: Results,
    after: Results,
    *,
    tolerance: float = 0.5,
    metric: Metric = "micro",
    seed: int = 0,
    match: Match = "pairs",
) -> Regression:
    """Hold each cell against its counterpart in an earlier run, on the texts that both have.

    Both are scored against the later gold. A check fails if the loss significantly exceeds `tolerance` F1.
    """
    check_metric(metric)
    check_match(match)
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"the tolerance must be 0 or more, not {tolerance}")
    if not (pairs := list(paired_cells(before, after, metric, match))):
        raise ValueError("the two runs share no sentence, so they cannot be compared")
    checks = []
    for old, new in pairs:
        then, now = old.match(drop_invalid=False), new.match(drop_invalid=False)
        tallies = old.tally(then.counts()), new.tally(now.counts())
        change = judge_change(*tallies, tolerance, metric, seed, FALSE_ALARMS / len(pairs))
        place = {key: new.about[key] for key in ("data", "split")}
        labels = broken_labels(then, now, new.split.labels)
        broken = broken_sentences(then, now, after.sentences.filter(**place))
        checks.append(
            Check(**vars(change), **place, name=_name(new), against=_name(old), labels=labels, broken=broken)
        )
    checked = {new.about["id"] for _, new in pairs}
    unchecked = tuple(
        f"{_name(cell)} on {cell.about['data']} {cell.about['split']}"
        for cells in candidates(after, match)
        for cell in cells
        if cell.about["id"] not in checked
    )
    return Regression(tuple(checks), tolerance, metric, unchecked)


def _name(cell: Cell) -> str:
    return " with ".join(filter(None, [cell.about["model"], cell.about["name"]]))
