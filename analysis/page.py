"""Writes the report as one offline HTML file, from the template, style and scripts in `assets/`.

The scripts filter and draw the data that is embedded here. Their only arithmetic is the breakdown of a
difference in F1, since the page cannot hold that for every pair of systems.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import orjson
import polars as pl
import polars.selectors as cs
from markupsafe import Markup

from .cells import ERRORS, Cell, cells_by_split, reply_errors
from .charts import charts
from .comparisons import is_baseline_for
from .confusions import CAUSE, cause_in_words, errors_of
from .corrections import as_csv, label_studio_files
from .findings import Findings
from .gold import GoldCheck
from .matching import Match, among
from .results import Results
from .tables.columns import ReportTable
from .tables.scores import scores_table
from .wording import METRIC_NAMES

MAX_BYTES = 9_000_000
MAX_REPLIES = 40_000
MAX_REPLY_LENGTH = 4000
MAX_SUSPECTS, MAX_SUSPECT_BYTES = 500, 1_000_000

_SCRIPTS = ("state", "elements", "answer", "tables", "charts", "labels", "sentences", "why", "gold", "main")
_MATCHING = {"pairs": "label and value", "offsets": "label and offsets", "partial": "label and overlap"}


Causes = dict[tuple[str | None, ...], int]
"""A number for each cause of error."""


@dataclass(frozen=True)
class Sample:
    """The sentences of one split that the page holds: all of them, or a random sample in a large run."""

    cells: list[str]
    """The cells' ids, in the order of each sentence's answers."""
    sentences: list[str]
    """Each as `script_json` of [number, text, gold, answers, source]."""
    total: int
    causes: Causes
    """Every cause that the answers refer to."""


def script_json(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return orjson.dumps(value).decode().replace("<", "\\u003c")


def write_page(report: Findings, tables: Mapping[str, ReportTable], path: Path) -> None:
    folder = files(__package__) / "assets"
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    corpora = report.all_cells["data"].unique().sort().to_list()
    models = report.cells["model"].drop_nulls().unique().sort().to_list()
    who = models[0] if len(models) == 1 else f"{len(models)} models" if models else "Systems"
    page = environment.from_string((folder / "report.html").read_text("utf-8")).render(
        report=report,
        subject=f"{who} on {corpora[0] if len(corpora) == 1 else f'{len(corpora)} corpora'}",
        corpora=corpora,
        models=models,
        metric=METRIC_NAMES[report.metric],
        matching=_MATCHING[report.match],
        data=Markup(script_json(_page_data(report, tables))),
        css=Markup((folder / "report.css").read_text("utf-8")),
        js=Markup("\n".join((folder / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


def _page_data(report: Findings, tables: Mapping[str, ReportTable]) -> dict[str, Any]:
    sampled = samples(report.results, report.seed, report.drop_invalid, report.match)
    # Test comes first, as the split that people quote.
    keys = sorted(sampled, key=lambda key: (key[0], key[1] != "test", key[1]))
    shown = {**tables, "scores": scores_table(report, brief=True)}
    choices = report._recommendations_by_model
    return {
        "metric": report.metric,
        "scoreColumn": report.f1,
        "metricName": METRIC_NAMES[report.metric],
        "match": report.match,
        "errors": ERRORS,
        "notes": _notes(report),
        "recommendations": [asdict(each) | {"owner": model} for model in choices for each in choices[model]],
        "charts": [vars(chart) | {"model": model} for model in choices for chart in charts(report, model)],
        "splits": [_split(report, *key, sampled[key]) for key in keys],
        "tables": {name: _table(table) for name, table in shown.items() if name != "suspect_gold"},
    }


def _notes(report: Findings) -> list[dict[str, str | None]]:
    """Each note with the model and corpus that its first words name, so that the menus can filter it."""

    def opening(text: str, column: str) -> str | None:
        names = report.all_cells[column].drop_nulls().unique()
        found = (name for name in names if re.match(rf"{re.escape(name)}[.:,]? ", text))
        return max(found, key=len, default=None)

    return [
        {"text": text, "model": model, "data": opening(text.removeprefix(f"{model} on "), "data")}
        for text in report.notes
        for model in [opening(text, "model")]
    ]


def _split(report: Findings, data: str, split: str, sample: Sample) -> dict[str, Any]:
    cells = _cells(report, sample)
    verdicts = [each for each in report._verdicts if each.topic != "taggers" or not report.recommendations]
    (check,) = (each for each in report._gold_checks if (each.data, each.split) == (data, split))
    return {
        "data": data,
        "split": split,
        "cells": cells,
        "causes": [[*cause, cause_in_words(dict(zip(CAUSE, cause, strict=True)))] for cause in sample.causes],
        "verdicts": [vars(each) for each in verdicts if (each.data, each.split) == (data, split)],
        "gold": _gold(check, report.results),
        "total": sample.total,
        "sentences": orjson.Fragment(f"[{','.join(sample.sentences)}]"),
    }


def _cells(report: Findings, sample: Sample) -> list[dict[str, Any]]:
    """The cells of one split, in the order of each sentence's answers. Numbers their causes of error."""
    here = pl.col("cell").is_in(sample.cells)
    labels = report.labels.filter(here).with_columns(cs.float().round(1))
    by_label = labels.select("cell", "label", "gold", "precision", "recall", "f1", "correct").rows_by_key(
        "cell"
    )
    causes = report.error_causes.filter(here).rows_by_key("cell")
    draws = dict(report.mean_cells.select("id", "draws").iter_rows())
    rows = report.all_cells.filter(pl.col("id").is_in(sample.cells)).rows_by_key(
        "id", named=True, include_key=True, unique=True
    )
    sentences: dict[bytes, int] = {}
    return [
        {key: value for key, value in rows[id].items() if key != "settings"}
        | {
            "labels": by_label.get(id, []),
            "causes": [[_number(sample.causes, each[:3]), *each[3:]] for each in causes.get(id, [])],
            "draws": draws.get(id, 1),
            # Equal for cells with the same sentences.
            "sample": sentences.setdefault(report._tallies[id].sentences.tobytes(), len(sentences)),
            "baselineFor": [
                other for other in rows if rows[id]["baseline"] and is_baseline_for(rows[id], rows[other])
            ],
        }
        for id in sample.cells
    ]


def _number(causes: Causes, cause: tuple[str | None, ...]) -> int:
    return causes.setdefault(cause, len(causes))


def _gold(check: GoldCheck, results: Results) -> dict[str, Any]:
    # Each row repeats its text, which may be a whole document.
    size = pl.col("text").str.len_bytes().cast(pl.Int64)
    shown = check.suspects.head(MAX_SUSPECTS).filter(size.cum_sum() - size < MAX_SUSPECT_BYTES)
    files = {"suspect_gold.csv": as_csv(shown), **label_studio_files(shown, results.sentences)}
    about = {"summary": check.summary, "checked": bool(check.voters), "total": len(check.suspects)}
    return about | {"rows": shown.to_dicts(), "files": files}


def _table(table: ReportTable) -> dict[str, Any]:
    return {
        "title": table.title,
        "note": table.note,
        "columns": table.frame.columns,
        "figures": table.figure_columns(),
        "sections": table.sections,
        "rows": [{"texts": texts, **hints} for texts, hints in zip(table.rows(), table.hints, strict=True)],
    }


def samples(results: Results, seed: int, drop_invalid: bool, match: Match) -> dict[tuple[str, str], Sample]:
    """A sample for each corpus and split. All cells share it, and it does not depend on their errors."""
    ids = {key: cells["id"] for key, cells in results.cells.group_by("data", "split")}
    places = results.predictions.select("cell", "sentence")
    answered = {key: places.filter(among("cell", cells))["sentence"] for key, cells in ids.items()}
    bytes_left, replies_left, chosen = MAX_BYTES, MAX_REPLIES, {}
    # Smallest split first, so that larger ones get the part of its budget that it does not use.
    for done, key in enumerate(sorted(answered, key=lambda key: (len(answered[key]), key))):
        shares = len(answered) - done
        order = np.random.default_rng(seed % 2**64).permutation(answered[key].unique().sort().to_numpy())
        wanted = order[: max(1, replies_left // shares // len(ids[key]))].tolist()
        part = _part(results, key, wanted)
        (cells,) = cells_by_split(part, match)
        kept, budget = {}, bytes_left // shares
        causes: Causes = {}
        for number, entry in _entries(part.sentences, cells, wanted, drop_invalid, causes):
            if (size := len(entry.encode())) > budget:
                break
            kept[number], budget, bytes_left = entry, budget - size, bytes_left - size
        replies_left -= len(kept) * len(cells)
        entries = [kept[number] for number in sorted(kept)]
        chosen[key] = Sample([cell.meta["id"] for cell in cells], entries, len(order), causes)
    return chosen


def _part(results: Results, key: tuple[str, str], sentences: list[int]) -> Results:
    in_split = (pl.col("data") == key[0]) & (pl.col("split") == key[1])
    cells, wanted = results.cells.filter(in_split), pl.col("sentence").is_in(sentences)
    predictions = results.predictions.filter(wanted, among("cell", cells["id"]))
    return replace(
        results, cells=cells, sentences=results.sentences.filter(in_split, wanted), predictions=predictions
    )


def _entries(
    sentences: pl.DataFrame, cells: Sequence[Cell], order: Sequence[int], drop_invalid: bool, causes: Causes
) -> Iterator[tuple[int, str]]:
    records = sentences.select("sentence", "text", "file", "line", "id").rows_by_key("sentence", unique=True)
    gold = _by_sentence(cells[0].split.gold, "label", "value", "start", "end")
    answers = [_answers(cell, drop_invalid, causes) for cell in cells]
    for number in order:
        text, *source = records[number]
        yield (
            number,
            script_json([number, text, gold[number], [each.get(number) for each in answers], source]),
        )


def _answers(cell: Cell, drop_invalid: bool, causes: Causes) -> dict[int, Any]:
    """The cell's answer to each sentence, in the layout that assets/sentences.js describes."""
    annotated = cell.match(drop_invalid).with_errors()
    distinct = annotated.predicted.unique(["key", "start"], keep="first", maintain_order=True)
    predicted = _by_sentence(distinct, "label", "value", "start", "end", "error")
    gold = _by_sentence(annotated.gold, "error")
    correct = Counter(annotated.gold.filter("first", "correct")["sentence"])
    wrong = errors_of(annotated, cell.known_labels())
    sides = [_by_sentence(wrong.filter(is_gold=is_gold), *CAUSE) for is_gold in (False, True)]
    reply, errors = pl.col("reply").fill_null(""), reply_errors()
    clipped = reply.str.head(MAX_REPLY_LENGTH) + "\n[shortened for this page]"
    rows = cell.predictions.select(
        "sentence", pl.when(reply.str.len_chars() > MAX_REPLY_LENGTH).then(clipped).otherwise(reply), **errors
    )
    return {
        number: [
            text,
            [kind for kind, found in zip(errors, flags, strict=True) if found],
            predicted[number],
            [error for (error,) in gold[number]],
            correct[number],
            *([_number(causes, cause) for cause in side[number]] for side in sides),
        ]
        for number, text, *flags in rows.iter_rows()
    }


def _by_sentence(mentions: pl.DataFrame, *columns: str) -> dict[int, list[tuple[Any, ...]]]:
    grouped = defaultdict(list)
    for row in mentions.select("sentence", *columns).iter_rows():
        grouped[row[0]].append(row[1:])
    return grouped
