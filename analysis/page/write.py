"""Arrange a report for the page's template."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import orjson
import polars as pl
from markupsafe import Markup

from ..cells import ERRORS
from ..findings import Findings
from ..matching import among
from ..tables.summary import NO_MODEL, by_owner, selection_table, shares_work
from ..wording import METRIC_NAMES
from .charts import cost_chart, dev_fraction_chart
from .sample import Sample, samples, script_json

# The page draws these itself.
_DRAWN = ("scores", "comparisons", "errors", "selection")
_KINDS = pl.Enum(["format", "decoding", "examples", "system", "floor", "other", "model"])


@dataclass(frozen=True)
class Axis:
    """The scale of a column of interval bars."""

    ticks: Sequence[int]

    @classmethod
    def spanning(cls, values: Sequence[float]) -> "Axis":
        low, high = min(values, default=0), max(values, default=100)
        step = next(step for step in (1, 2, 5, 10, 20, 50) if high - low <= 5 * step)
        first = math.floor(low / step)
        return cls([step * number for number in range(first, max(first + 1, math.ceil(high / step)) + 1)])

    def at(self, value: float) -> str:
        return f"{100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]):.2f}%"


def write_page(report: Findings, path: Path) -> None:
    sampled = samples(report._results, report.seed, report.drop_invalid, report.match)
    # Test comes first, as the split that people quote.
    keys = sorted(sampled, key=lambda key: (key[1] != "test", key))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = lambda value, spec="z.1f": "–" if value is None else format(value, spec)
    tables = report.tables
    page = environment.get_template("report.html").render(
        report=report,
        metric=METRIC_NAMES[report.metric],
        f1=f"{report.metric}_f1",
        ci=f"{report.metric}_ci",
        models=report.cells["model"].drop_nulls().unique().sort().to_list(),
        splits=[_split(report, *key) for key in keys],
        heat=_heat_map(report, keys),
        overview=_overview(report),
        errors=ERRORS,
        shares_work=shares_work(report.cells),
        selection_table=selection_table,
        tables={name: table for name, table in tables.items() if name not in _DRAWN},
        dev_chart=dev_fraction_chart(tables["dev_fraction"].frame) if "dev_fraction" in tables else None,
        data=Markup(f"[{','.join(_browser_data(report, sampled[key]) for key in keys)}]"),
        **{
            name: Markup((files(__package__) / f"report.{name}").read_text("utf-8")) for name in ("css", "js")
        },
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


def _split(report: Findings, data: str, split: str) -> dict[str, Any]:
    cells, floors, pairs = (
        frame.filter(data=data, split=split) for frame in (report.cells, report.floors, report.comparisons)
    )
    f1, ci = f"{report.metric}_f1", f"{report.metric}_ci"
    rows = (
        by_owner(cells, floors)
        .with_columns(pl.col("owner").fill_null(NO_MODEL))
        .sort(
            -pl.col(f1).filter(pl.col("model").is_not_null()).max().over("owner"),
            "owner",
            pl.col("model").is_null(),
            -pl.col(f1),
            "name",
            nulls_last=True,
        )
    )
    owners = rows["owner"].unique(maintain_order=True).to_list()
    pairs = pairs.sort(pl.col("kind").cast(_KINDS), -pl.col("delta"), "a", "b")
    return {
        "name": f"{data} {split}",
        "verdicts": [
            (each.model, each.text) for each in report._verdicts if (each.data, each.split) == (data, split)
        ],
        "groups": [(owner, rows.filter(owner=owner).to_dicts()) for owner in owners],
        "cells": {row["id"]: row for row in rows.iter_rows(named=True)},
        "overlap": rows["in_train"].max(),
        "axis": _axis(rows[ci]),
        "pairs": [(owner, own) for owner in owners if (own := pairs.filter(model=owner).to_dicts())],
        "pair_axis": _axis([[0], *pairs.drop_nulls("model")["ci"]]),
        "model_pairs": pairs.filter(kind="model").to_dicts(),
        "model_axis": _axis([[0], *pairs.filter(kind="model")["ci"]]),
        "selections": [each for each in report.selections if (each.data, each.split) == (data, split)],
        "cost_chart": cost_chart(cells, floors, f1),
    }


def _overview(report: Findings) -> dict[str, int]:
    """How many verdicts have a clear winner, and in how many that winner beats its floor."""
    best = report.cells.filter("best")["id"]
    clear = (pl.col("simultaneous_significant") & (among("a", best) == (pl.col("delta") > 0))).all()
    outcomes = (
        report.comparisons.filter(pl.col("kind") != "model", among("a", best) | among("b", best))
        .group_by("model", "data", "split", floor=pl.col("kind") == "floor")
        .agg(clear=clear)
    )
    contests, floors = (outcomes.filter(floor=floor)["clear"] for floor in (False, True))
    return {
        "contests": len(contests),
        "won": int(contests.sum()),
        "floors": len(floors),
        "beaten": int(floors.sum()),
    }


def _axis(intervals: Iterable[Sequence[float] | None]) -> Axis:
    return Axis.spanning([end for interval in intervals if interval is not None for end in interval])


def _heat_map(report: Findings, keys: Sequence[tuple[str, str]]) -> list[tuple[str | None, list[Any]]]:
    """For each model and the floor, its best cell on each split, with a shade from 0 to 1."""
    f1 = pl.col(f"{report.metric}_f1")
    floors = report.floors.sort(f1, "id", descending=True, nulls_last=True).unique(
        ["data", "split"], keep="first"
    )
    best = pl.concat([report.cells.filter("best"), floors]).filter(f1.is_not_null())
    shade = ((f1 - f1.min()) / (f1.max() - f1.min())).over("data", "split").fill_nan(0.5)
    cells = {
        (row["model"], row["data"], row["split"]): row for row in best.with_columns(shade=shade).to_dicts()
    }
    models = best.group_by("model").agg(f1.mean()).sort(pl.col("model").is_null(), -f1, "model")["model"]
    return [(model, [cells.get((model, *key)) for key in keys]) for model in models]


def _browser_data(report: Findings, sample: Sample) -> str:
    cells = {row["id"]: row for row in pl.concat([report.cells, report.floors]).iter_rows(named=True)}
    labels = report.labels.filter(pl.col("cell").is_in(sample.cells))
    scores = labels.with_columns(pl.col("precision", "recall", "f1").round(1)).select(
        "cell", "label", "gold", "precision", "recall", "f1"
    )
    by_cell = scores.rows_by_key("cell")
    keys = ("model", "name", "examples", "complete", "best")
    return script_json(
        {
            "cells": [
                {key: cells[name][key] for key in keys} | {"labels": by_cell.get(name, [])}
                for name in sample.cells
            ],
            "total": sample.total,
            "sentences": orjson.Fragment(f"[{','.join(sample.sentences)}]"),
        }
    )
