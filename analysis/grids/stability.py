"""Whether the best format stays best as the other settings change."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import polars as pl

from ..bootstrap import Estimate, bounds, excludes_zero
from ..counts import Metric
from ..settings import Row, held_equal
from .effects import contexts, differences, far_enough_apart
from .series import Point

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


def stability_rows(points: Sequence[Point], metric: Metric) -> list[Row]:
    """Rows of STABILITY: in each setting, the lead of the format that is best overall over its best rival."""
    every = [{name: own[0] for name, own in context.items()} for context in contexts(points, "format")]
    # Means over different formats could not be compared.
    commonest = Counter(frozenset(context) for context in every).most_common(1)
    full = [context for context in every if context.keys() >= commonest[0][0]]
    if len(full) < 2:
        return []
    formats = sorted(commonest[0][0])
    best = max(formats, key=lambda name: sum(context[name].score.value for context in full))
    # Any format might have been the best, so all pairs hold together.
    order = [best, *(name for name in formats if name != best)]
    pairs = [(number, a, b) for number in range(len(full)) for a, b in combinations(order, 2)]
    draws = {(n, a, b): own for n, a, b in pairs if (own := differences([(full[n][a], full[n][b])]))}
    leads = dict(zip(draws, bounds(map(Estimate.mean, draws.values())), strict=True))
    settings = [held_equal(context[best].row, "format") for context in full]
    common = frozenset.intersection(*settings)
    rows: list[Row] = []
    for number, (context, setting) in enumerate(zip(full, settings, strict=True)):
        if rivals := [name for name in formats if (number, best, name) in leads]:
            rival = min(rivals, key=lambda name: leads[number, best, name].value)
            lead, apart = (
                leads[number, best, rival],
                far_enough_apart([(context[best], context[rival])], metric),
            )
            rows.append(
                {key: points[0].row[key] for key in ("data", "split", "model")}
                | {"setting": ", ".join(f"{name}={value}" for name, value in sorted(setting - common))}
                | {"best_overall": best, "best_here": rival if lead.value < 0 else best, "rival": rival}
                | {"lead": lead.value, "simultaneous_ci": list(lead.together)}
                | {"significant": apart and excludes_zero(lead.together)}
            )
    return rows
