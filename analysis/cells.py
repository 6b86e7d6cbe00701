"""From the input frames to each cell's counts and scores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .bootstrap import Estimate
from .confidence import auroc, precision_by_coverage, rated
from .counts import METRICS, Ints, Metric, Tally, f1, percent
from .matching import (
    MENTION_ERRORS,
    Match,
    Matched,
    among,
    caseless,
    flatten,
    label_numbers,
    label_scores,
    mark_invalid,
    to_tally,
)
from .recall import mark_nested, recall_by_kind
from .replies import REPLY_ERRORS, TOKEN_COLUMNS, reply_statistics, tokens
from .results import CELLS, Results

ERRORS = REPLY_ERRORS + MENTION_ERRORS

SCORED_CELLS = pl.Schema(
    {
        **{name: dtype for name, dtype in CELLS.items() if name not in ("labels", "prices")},
        **dict.fromkeys(["sentences", "failed", "truncated", "rejected", "in_train"], pl.Int64()),
        "complete": pl.Boolean(),
        # It has the training data that the verdicts are on: the first draw of the largest sample.
        "main": pl.Boolean(),
        # The winner of a model's verdict.
        "best": pl.Boolean(),
        **dict.fromkeys(["valid_rate", "truncated_rate", "precision", "recall"], pl.Float64()),
        # The share of predicted mentions that the model decided, not the guide. Null without a model.
        "model_share": pl.Float64(),
        "sent_share": pl.Float64(),
        **{f"{metric}_f1": pl.Float64() for metric in METRICS},
        **{f"{metric}_ci": pl.List(pl.Float64) for metric in METRICS},
        **{f"cleaned_{metric}_f1": pl.Float64() for metric in METRICS},
        **{f"strict_{metric}_f1": pl.Float64() for metric in METRICS},
        "unseen_micro_f1": pl.Float64(),
        **dict.fromkeys(["seen_values", "new_values"], pl.Int64()),
        **dict.fromkeys(["seen_value_recall", "new_value_recall"], pl.Float64()),
        **dict.fromkeys(["nested_recall", "recall_ceiling", "confidence_auroc"], pl.Float64()),
        **dict.fromkeys(TOKEN_COLUMNS, pl.Int64()),
        "tokens_per_sentence": pl.Float64(),
        "seconds_per_sentence": pl.Float64(),
        "cached_share": pl.Float64(),
        "cost": pl.Float64(),
        "errors": pl.Struct(dict.fromkeys(ERRORS, pl.Int64())),
    }
)


@dataclass(frozen=True)
class Split:
    """What the cells of one corpus and split share."""

    gold: pl.DataFrame
    labels: pl.DataFrame
    in_train: Ints
    match: Match

    @classmethod
    def of(cls, sentences: pl.DataFrame, match: Match) -> "Split":
        gold = mark_nested(flatten(sentences, "gold", match))
        return cls(gold, label_numbers(gold), sentences.filter("in_train")["sentence"].to_numpy(), match)


@dataclass(frozen=True)
class Cell:
    """A row of `Results.cells` with its predictions, in order of sentence."""

    about: Mapping[str, Any]
    predictions: pl.DataFrame
    split: Split

    def match(self, drop_invalid: bool) -> Matched:
        predicted = flatten(self.predictions, "mentions", self.split.match)
        predicted = mark_invalid(predicted, self.about["labels"] or [])
        gold = self.split.gold.filter(among("sentence", self.predictions["sentence"]))
        return Matched.of(predicted.filter(pl.col("invalid").is_null()) if drop_invalid else predicted, gold)

    def tally(self, counts: pl.DataFrame) -> Tally:
        return to_tally(counts, self.predictions["sentence"].to_numpy(), self.split.labels)

    def tokens_per_sentence(self) -> float | None:
        mean: float | None = self.predictions.select(tokens().mean()).item()
        return mean


def cells_by_split(results: Results, match: Match = "pairs") -> Iterator[list[Cell]]:
    """The cells of each corpus and split, in an order that the frames' own does not affect."""
    cells = results.cells.sort("data", "split", "model", "name", "id", nulls_last=True)
    for (data, name), members in cells.group_by("data", "split", maintain_order=True):
        split = Split.of(results.sentences.filter(data=data, split=name), match)
        predictions = results.predictions.filter(among("cell", members["id"]))
        by_cell = predictions.partition_by("cell", as_dict=True)
        yield [
            Cell(about, by_cell.pop((about["id"],), predictions.clear()).sort("sentence"), split)
            for about in members.iter_rows(named=True)
        ]


@dataclass(frozen=True)
class Measured:
    tally: Tally
    row: dict[str, Any]
    """Of SCORED_CELLS, but for what the bootstrap and the verdict add."""
    labels: pl.DataFrame
    confidence: list[tuple[str, float, float, float]]


def measure(cell: Cell, drop_invalid: bool) -> Measured:
    matched = cell.match(drop_invalid)
    counts = matched.counts()
    tally = cell.tally(counts)
    row = {**cell.about, **reply_statistics(cell.predictions, cell.about["prices"])}
    row["errors"] |= matched.error_counts()
    failed = max(0, row["planned"] - len(tally))
    unseen = tally.on(np.setdiff1d(tally.sentences, cell.split.in_train))
    row |= {"failed": failed, "complete": not failed, "in_train": len(tally) - len(unseen)}
    row |= recall_by_kind(matched.gold, cell.predictions, row["nests"])
    if row["model"] is None or not len(tally):
        row |= {"model_share": None, "sent_share": None}
    if len(unseen):
        row["unseen_micro_f1"] = float(f1([unseen], "micro")[0])
    if len(tally):
        row |= _other_scores(cell, matched, tally)
    mentions = rated(matched.predicted)
    row["confidence_auroc"] = auroc(mentions)
    labels = label_scores(counts, _known_labels(cell)).select(pl.lit(row["id"]).alias("cell"), pl.all())
    return Measured(tally, row, labels, precision_by_coverage(row["id"], mentions))


def _other_scores(cell: Cell, matched: Matched, tally: Tally) -> dict[str, float]:
    correct, predicted, gold = tally.counts.sum(axis=0)
    valid = Matched(matched.predicted.filter(pl.col("invalid").is_null()), matched.gold)
    variants = {"cleaned": cell.tally(valid.counts())}
    # What a guide settled owes nothing to the reply, and cannot be told from what does.
    if cell.about["model"] and not cell.predictions["settled"].count():
        invalid = cell.predictions["sentence"].filter(~cell.predictions["valid"])
        variants["strict"] = tally.without_predictions(invalid.to_numpy())
    return {"precision": float(percent(correct, predicted)), "recall": float(percent(correct, gold))} | {
        f"{name}_{metric}_f1": float(f1([variant], metric)[0])
        for name, variant in variants.items()
        for metric in METRICS
    }


def score_columns(estimates: Mapping[Metric, Estimate]) -> dict[str, Any]:
    scores = {f"{metric}_f1": estimate.value for metric, estimate in estimates.items()}
    return scores | {f"{metric}_ci": list(estimate.interval()) for metric, estimate in estimates.items()}


def _known_labels(cell: Cell) -> pl.DataFrame:
    allowed = pl.DataFrame({"label": cell.about["labels"] or []}, {"label": pl.String})
    spellings = [
        cell.split.labels.select("label", "label_key"),
        allowed.with_columns(label_key=caseless(pl.col("label"))),
    ]
    return pl.concat(spellings).unique("label_key", keep="first")
