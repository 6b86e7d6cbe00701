"""From the input frames to each cell's counts and scores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .bootstrap import Estimate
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
from .results import CELLS, Results

REPLY_ERRORS = ("invalid_syntax", "cut_off", "rejected")
ERRORS = REPLY_ERRORS + MENTION_ERRORS
TOKEN_COLUMNS = ("prompt_tokens", "cached_tokens", "completion_tokens")

SCORED_CELLS = pl.Schema(
    {
        **{name: dtype for name, dtype in CELLS.items() if name not in ("labels", "prices")},
        **dict.fromkeys(["sentences", "failed", "truncated", "rejected", "in_train"], pl.Int64()),
        "complete": pl.Boolean(),
        # The winner of a model's verdict.
        "best": pl.Boolean(),
        **dict.fromkeys(["valid_rate", "truncated_rate", "precision", "recall"], pl.Float64()),
        # The share of predicted mentions that the model decided, not the guide. Null without a model.
        "model_share": pl.Float64(),
        **{f"{metric}_f1": pl.Float64() for metric in METRICS},
        **{f"{metric}_ci": pl.List(pl.Float64) for metric in METRICS},
        **{f"cleaned_{metric}_f1": pl.Float64() for metric in METRICS},
        "unseen_micro_f1": pl.Float64(),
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
        gold = flatten(sentences, "gold", match)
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
        tokens: float | None = self.predictions.select(
            (pl.col("prompt_tokens") + pl.col("completion_tokens")).mean()
        ).item()
        return tokens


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


def measure(cell: Cell, drop_invalid: bool) -> tuple[Tally, dict[str, Any], pl.DataFrame]:
    """A cell's counts, its row of SCORED_CELLS but for what the bootstrap adds, and its scores by label."""
    matched = cell.match(drop_invalid)
    counts = matched.counts()
    tally = cell.tally(counts)
    row = {**cell.about, **_reply_statistics(cell)}
    row["errors"] |= matched.error_counts()
    if len(tally):
        correct, predicted, gold = tally.counts.sum(axis=0)
        row |= {"precision": float(percent(correct, predicted)), "recall": float(percent(correct, gold))}
        valid = Matched(matched.predicted.filter(pl.col("invalid").is_null()), matched.gold)
        cleaned = cell.tally(valid.counts())
        row |= {f"cleaned_{metric}_f1": float(f1([cleaned], metric)[0]) for metric in METRICS}
    unseen = tally.on(np.setdiff1d(tally.sentences, cell.split.in_train))
    row["in_train"] = len(tally) - len(unseen)
    row["unseen_micro_f1"] = float(f1([unseen], "micro")[0]) if len(unseen) else None
    return tally, row, label_scores(counts, _known_labels(cell))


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


def reply_errors() -> dict[str, pl.Expr]:
    """Whether a row of predictions has each of REPLY_ERRORS."""
    # A reply that was cut off is rarely valid, and is counted once, by that cause.
    invalid = ~pl.any_horizontal("valid", "truncated", "rejected")
    return dict(zip(REPLY_ERRORS, [invalid, pl.col("truncated"), pl.col("rejected")], strict=True))


def replied() -> pl.Expr:
    """Whether a row of predictions has a reply, so that its syntax can be judged."""
    needed_no_request = pl.col("settled").is_not_null() & pl.col("prompt_tokens").eq_missing(0)
    return ~pl.col("rejected") & ~needed_no_request


def _reply_statistics(cell: Cell) -> dict[str, Any]:
    mentions = pl.col("mentions").list.len()
    # What a guide settled is lost with the rest where the request was rejected.
    settled = pl.min_horizontal(pl.col("settled").fill_null(0), mentions)
    row = cell.predictions.select(
        pl.col("truncated", "rejected").sum(),
        *(
            pl.when(pl.col(name).count() > 0).then(pl.col(name).cast(pl.Int64).sum())
            for name in TOKEN_COLUMNS
        ),
        sentences=pl.len(),
        valid_rate=pl.col("valid").filter(replied()).mean(),
        truncated_rate=pl.col("truncated").filter(replied()).mean(),
        model_share=1 - settled.sum() / mentions.sum().clip(1),
        seconds_per_sentence=pl.col("seconds").cast(pl.Float64).mean(),
        errors=pl.struct(found.sum().alias(kind) for kind, found in reply_errors().items()),
    ).row(0, named=True)
    if cell.about["model"] is None or not row["sentences"]:
        row["model_share"] = None
    if prompt := row["prompt_tokens"]:
        cached = row["cached_tokens"] or 0
        row["cached_share"] = cached / prompt
        if prices := cell.about["prices"]:
            row["cost"] = (
                float(np.dot(prices, [prompt - cached, cached, row["completion_tokens"] or 0])) / 1e6
            )
    failed = max(0, cell.about["planned"] - row["sentences"])
    return row | {"failed": failed, "complete": not failed, "tokens_per_sentence": cell.tokens_per_sentence()}
