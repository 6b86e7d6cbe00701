"""All that the page's scripts draw from. They narrow and arrange it, and do no statistics."""

from typing import Any

import orjson
import polars as pl
import polars.selectors as cs

from ..cells import ERRORS
from ..contests import Verdict
from ..findings import Findings
from ..settings import guides, held_equal, stands_under
from ..tables.dev import PERCENTAGES
from ..tables.pairs import SIGNIFICANCE, significance_text, worth_showing
from ..tables.summary import selection_table
from ..tables.table import Table
from ..verdicts import Evidence
from ..wording import METRIC_NAMES
from .sample import Sample, samples

# The page draws these itself.
_DRAWN = ("scores", "comparisons", "errors", "selection", "strategies", "dev_fraction")
_KINDS = pl.Enum(["system", "format", "decoding", "examples", "floor", "other", "model"])


def page_data(report: Findings) -> dict[str, Any]:
    sampled = samples(report._results, report.seed, report.drop_invalid, report.match)
    # Test comes first, as the split that people quote.
    keys = sorted(sampled, key=lambda key: (key[0], key[1] != "test", key[1]))
    cells = pl.concat([report.cells, report.floors])
    names = {f"{data} {split}": data for data, split in keys} | {data: data for data, _ in keys}
    models = {
        name: model for model in cells["model"].drop_nulls() for name in (model, f"{model} (incomplete)")
    }
    return {
        "metric": report.metric,
        "metricName": METRIC_NAMES[report.metric],
        "match": report.match,
        "errors": ERRORS,
        "significance": SIGNIFICANCE,
        "remarks": report.notes,
        "splits": [_split(report, cells, *key, sampled[key]) for key in keys],
        "devShares": list(PERCENTAGES),
        "dev": _rounded(report._dev_choices),
        "tables": {
            name: _table(each, names, models) for name, each in report.tables.items() if name not in _DRAWN
        },
    }


def _split(
    report: Findings, everything: pl.DataFrame, data: str, split: str, sample: Sample
) -> dict[str, Any]:
    cells = everything.filter(data=data, split=split)
    pairs = report.comparisons.filter(data=data, split=split)
    shown = worth_showing(pairs, cells).sort(pl.col("kind").cast(_KINDS), -pl.col("delta"), "a", "b")
    rows = {row["id"]: row for row in cells.iter_rows(named=True)}
    evidence = Evidence(rows, pairs.with_columns(significance_text()).to_dicts(), report.metric)
    return {
        "data": data,
        "split": split,
        "cells": _cells(report, cells, evidence, sample),
        "verdicts": [
            vars(each) | _answer(each, evidence)
            for each in report._verdicts
            if (each.data, each.split) == (data, split)
        ],
        "pairs": _rounded(
            shown.select(
                "a", "b", "kind", "model", "differs", "delta", "ci", "sentences", significance_text()
            )
        ),
        "hiddenPairs": len(pairs) - len(shown),
        "selections": [
            {"model": each.model, "strategy": each.strategy, "table": _table(selection_table([each]), {}, {})}
            for each in report.selections
            if (each.data, each.split) == (data, split)
        ],
        "curves": _rounded(report.curves.filter(data=data, split=split)),
        "effects": _rounded(
            report.effects.filter(data=data, split=split).unique(
                ["model", "axis"], keep="first", maintain_order=True
            )
        ),
        "total": sample.total,
        "sentences": orjson.Fragment(f"[{','.join(sample.sentences)}]"),
    }


def _cells(report: Findings, cells: pl.DataFrame, evidence: Evidence, sample: Sample) -> list[dict[str, Any]]:
    """In the order of each sentence's answers."""
    labels = report.labels.filter(pl.col("cell").is_in(sample.cells)).with_columns(cs.float().round(1))
    by_label = labels.select("cell", "label", "gold", "precision", "recall", "f1").rows_by_key("cell")
    confidence = report.confidence.with_columns(cs.float().round(4)).rows_by_key("cell")
    rows = {row["id"]: row for row in _rounded(cells.drop("settings"))}
    everyone = evidence.cells.values()
    # Guided cells that differ only in their threshold lie on one line.
    lines = {id: (cell["model"], held_equal(cell, "guide_threshold")) for id, cell in evidence.cells.items()}
    numbers = {line: number for number, line in enumerate(lines.values())}
    return [
        rows[id]
        | {
            "labels": by_label.get(id, []),
            "confidence": confidence.get(id, []),
            "guides": [cell["id"] for cell in everyone if guides(evidence.cells[id], cell)],
            "line": numbers[lines[id]],
            "under": [
                cell["id"]
                for cell in everyone
                if rows[id]["baseline"] and stands_under(evidence.cells[id], cell)
            ],
        }
        for id in sample.cells
    ]


def _answer(verdict: Verdict, evidence: Evidence) -> dict[str, Any]:
    """The winner's smallest leads: over a rival, and over a baseline."""
    leads = sorted(evidence.leads(verdict.winner), key=lambda each: each[0]) if verdict.winner else []
    closest: dict[str, Any] = {}
    for lead, other, pair in leads:
        if verdict.model is None or other["model"] in (verdict.model, None):
            found = {"cell": other["id"], "lead": lead, "significant": pair["significant"]}
            closest.setdefault("baseline" if other["baseline"] else "rival", found)
    return closest


def _table(table: Table, corpora: dict[str, str], models: dict[str, str]) -> dict[str, Any]:
    """With each row's corpus and model, where the table has such a column."""
    about = {
        column: [names.get(text) for text in table.frame[column]] if column in table.frame.columns else None
        for column, names in (("corpus", corpora), ("model", models))
    }
    layout = {"columns": table.frame.columns, "figures": table.figure_columns(), "rows": table.rows()}
    return {"title": table.title, "note": table.note} | layout | about


def _rounded(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Without the noise of floating point, which a chart would scale up."""
    return frame.with_columns(cs.float().round(9)).to_dicts()
