"""Measures each cell, which is one system on one split: its counts, errors, recall, confidence and cost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from .bootstrap import Estimate
from .confusions import count_causes, errors_of
from .counts import ALL_METRICS, Ints, Metric, Tally, column_of, f1, percent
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

REPLY_ERRORS = ("invalid_syntax", "cut_off", "rejected", "no_answer")
TOKEN_COLUMNS = ("prompt_tokens", "cached_tokens", "completion_tokens", "reasoning_tokens")

THRESHOLDS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
CONFIDENCE_CURVES = pl.Schema(
    {"cell": pl.String(), **dict.fromkeys(["min_confidence", "coverage", "precision"], pl.Float64())}
)

ERRORS = REPLY_ERRORS + MENTION_ERRORS

SCORED_CELLS = pl.Schema(
    {
        **{name: dtype for name, dtype in CELLS.items() if name not in ("labels", "prices")},
        **dict.fromkeys(["sentences", "failed", "truncated", "rejected", "in_train"], pl.Int64()),
        "complete": pl.Boolean(),
        # Whether it used the main training sample: the first draw of the largest size.
        "main": pl.Boolean(),
        # Whether it is the winner in a model's verdict.
        "best": pl.Boolean(),
        **dict.fromkeys(["valid_rate", "truncated_rate", "precision", "recall"], pl.Float64()),
        # The share of predicted mentions that the model decided, not the guide. Null without a model.
        "model_share": pl.Float64(),
        "sent_share": pl.Float64(),
        **{column_of(metric): pl.Float64() for metric in ALL_METRICS},
        **{f"{metric}_ci": pl.List(pl.Float64) for metric in ALL_METRICS},
        **{f"cleaned_{column_of(metric)}": pl.Float64() for metric in ALL_METRICS},
        **{f"strict_{column_of(metric)}": pl.Float64() for metric in ALL_METRICS},
        # How many of its sentences have a gold intent. Null unless it predicts intents.
        "intent_sentences": pl.Int64(),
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


def reply_errors() -> dict[str, pl.Expr]:
    """For each of REPLY_ERRORS, whether a row of predictions has that error."""
    # A truncated reply is rarely valid, so it is counted only as truncated.
    invalid = ~pl.any_horizontal("valid", "truncated", "rejected")
    found = [invalid, pl.col("truncated"), pl.col("rejected"), pl.col("fault").is_not_null()]
    return dict(zip(REPLY_ERRORS, found, strict=True))


def sent() -> pl.Expr:
    """Whether a row of predictions needed a request."""
    return pl.col("settled").is_null() | pl.col("prompt_tokens").ne_missing(0)


def replied() -> pl.Expr:
    """Whether a row of predictions has a reply, so that its syntax can be judged."""
    return sent() & ~pl.col("rejected")


def tokens() -> pl.Expr:
    return pl.col("prompt_tokens") + pl.col("completion_tokens")


def reply_statistics(predictions: pl.DataFrame, prices: Sequence[float] | None) -> dict[str, Any]:
    """One cell's totals and rates of valid replies, tokens, latency and cost."""
    mentions = pl.col("mentions").list.len()
    # A rejected request has no mentions, not even those that the guide decided.
    settled = pl.min_horizontal(pl.col("settled").fill_null(0), mentions)
    row = predictions.select(
        pl.col("truncated", "rejected").sum(),
        *(
            pl.when(pl.col(name).count() > 0).then(pl.col(name).cast(pl.Int64).sum())
            for name in TOKEN_COLUMNS
        ),
        sentences=pl.len(),
        valid_rate=pl.col("valid").filter(replied()).mean(),
        truncated_rate=pl.col("truncated").filter(replied()).mean(),
        model_share=1 - settled.sum() / mentions.sum().clip(1),
        sent_share=sent().mean(),
        tokens_per_sentence=tokens().mean(),
        seconds_per_sentence=pl.col("seconds").cast(pl.Float64).mean(),
        errors=pl.struct(found.sum().alias(kind) for kind, found in reply_errors().items()),
    ).row(0, named=True)
    if prompt := row["prompt_tokens"]:
        cached = row["cached_tokens"] or 0
        row["cached_share"] = cached / prompt
        if prices:
            counts = [prompt - cached, cached, row["completion_tokens"] or 0]
            row["cost"] = float(np.dot(prices, counts)) / 1e6
    return row


def with_confidence(predicted: pl.DataFrame) -> pl.DataFrame:
    """The distinct predicted mentions that have a confidence. A repeated one keeps its highest."""
    known = predicted.drop_nulls("confidence")
    return known.group_by("key").agg(pl.max("confidence"), pl.first("correct"))


def auroc(mentions: pl.DataFrame) -> float | None:
    """The probability that a correct mention has a higher confidence than a wrong one (Mann-Whitney)."""
    right = int(mentions["correct"].sum())
    if not 0 < right < len(mentions):
        return None
    ranks = float(mentions["confidence"].rank().filter(mentions["correct"]).sum())
    return (ranks - right * (right + 1) / 2) / (right * (len(mentions) - right))


def precision_by_coverage(cell: str, mentions: pl.DataFrame) -> list[tuple[str, float, float, float]]:
    """Rows of CONFIDENCE_CURVES, for each confidence threshold that keeps at least one mention."""
    confidence, correct = mentions["confidence"].to_numpy(), mentions["correct"].to_numpy()
    kept = ((threshold, correct[confidence >= threshold]) for threshold in THRESHOLDS)
    return [
        (cell, minimum, len(each) / len(correct), 100 * each.mean()) for minimum, each in kept if len(each)
    ]


@dataclass(frozen=True)
class Split:
    """The gold mentions and labels that all cells of one corpus and split share."""

    gold: pl.DataFrame
    labels: pl.DataFrame
    in_train: Ints
    """The ids of the sentences that also occur in the training data."""
    match: Match
    documents: pl.DataFrame
    """The columns `sentence` and `document`."""
    intents: pl.DataFrame
    """The columns `sentence` and `gold`."""

    @classmethod
    def of(cls, sentences: pl.DataFrame, match: Match) -> "Split":
        gold = mark_nested(flatten(sentences, "gold", match))
        in_train = sentences.filter("in_train")["sentence"].to_numpy()
        documents, intents = (
            sentences.select("sentence", "document"),
            sentences.select("sentence", gold="intent"),
        )
        return cls(gold, label_numbers(gold), in_train, match, documents, intents)


@dataclass(frozen=True)
class Cell:
    """A row of `Results.cells` (`meta`) with its predictions, sorted by sentence."""

    meta: Mapping[str, Any]
    predictions: pl.DataFrame
    split: Split

    def match(self, drop_invalid: bool) -> Matched:
        predicted = flatten(self.predictions, "mentions", self.split.match)
        predicted = mark_invalid(predicted, self.meta["labels"] or [])
        gold = self.split.gold.filter(among("sentence", self.predictions["sentence"]))
        kept = predicted.filter(pl.col("invalid").is_null()) if drop_invalid else predicted
        return Matched.of(kept, gold, self.split.match)

    def tally(self, counts: pl.DataFrame) -> Tally:
        own = self.predictions.select("sentence")
        documents = own.join(self.split.documents, on="sentence", how="left", maintain_order="left")
        tally = to_tally(counts, own["sentence"].to_numpy(), self.split.labels, documents["document"])
        if not self.meta["intents"]:
            return tally
        right = (pl.col("predicted") == pl.col("gold")).fill_null(False)
        intents = self.intents().select(right, pl.col("gold").is_not_null())
        return replace(tally, intents=intents.cast(pl.Int32).to_numpy())

    def intents(self) -> pl.DataFrame:
        """Each `sentence`, with its `predicted` and `gold` intent. Empty if the cell predicts none."""
        own = self.predictions.select("sentence", predicted="intent").filter(bool(self.meta["intents"]))
        return own.join(self.split.intents, on="sentence", how="left", maintain_order="left")

    def known_labels(self) -> pl.DataFrame:
        """One spelling for each `label_key` of the gold and of the prompt."""
        allowed = pl.DataFrame({"label": self.meta["labels"] or []}, {"label": pl.String})
        spellings = [
            self.split.labels.select("label", "label_key"),
            allowed.with_columns(label_key=caseless(pl.col("label"))),
        ]
        return pl.concat(spellings).unique("label_key", keep="first")

    def tokens_per_sentence(self) -> float | None:
        mean: float | None = self.predictions.select(tokens().mean()).item()
        return mean


def cells_by_split(results: Results, match: Match = "pairs") -> Iterator[list[Cell]]:
    """The cells of each corpus and split. Their order does not depend on the order of the input rows."""
    cells = results.cells.sort("data", "split", "model", "name", "id", nulls_last=True)
    for (data, name), members in cells.group_by("data", "split", maintain_order=True):
        split = Split.of(results.sentences.filter(data=data, split=name), match)
        predictions = results.predictions.filter(among("cell", members["id"]))
        by_cell = predictions.partition_by("cell", as_dict=True)
        yield [
            Cell(meta, by_cell.pop((meta["id"],), predictions.clear()).sort("sentence"), split)
            for meta in members.iter_rows(named=True)
        ]


@dataclass(frozen=True)
class MeasuredCell:
    tally: Tally
    row: dict[str, Any]
    """A row of SCORED_CELLS, still without the columns that the bootstrap and the verdicts add."""
    labels: pl.DataFrame
    confidence: list[tuple[str, float, float, float]]
    causes: pl.DataFrame


def measure(cell: Cell, drop_invalid: bool) -> MeasuredCell:
    matched = cell.match(drop_invalid)
    counts = matched.counts()
    tally = cell.tally(counts)
    row = {**cell.meta, **reply_statistics(cell.predictions, cell.meta["prices"])}
    annotated = matched.with_errors()
    row["errors"] |= annotated.error_counts()
    failed = max(0, row["planned"] - len(tally))
    unseen = tally.on(np.setdiff1d(tally.sentences, cell.split.in_train))
    row |= {"failed": failed, "complete": not failed, "in_train": len(tally) - len(unseen)}
    row |= recall_by_kind(matched.gold, cell.predictions, row["nests"])
    if row["model"] is None or not len(tally):
        row |= {"model_share": None, "sent_share": None}
    if tally.intents is not None:
        row["intent_sentences"] = int(tally.intents[:, 1].sum())
    if len(unseen):
        row["unseen_micro_f1"] = float(f1([unseen], "micro")[0])
    if len(tally):
        row |= _other_scores(cell, matched, tally)
    mentions = with_confidence(matched.predicted)
    row["confidence_auroc"] = auroc(mentions)
    known = cell.known_labels()
    labels = label_scores(counts, known).select(pl.lit(row["id"]).alias("cell"), pl.all())
    causes = count_causes(errors_of(annotated, known), row["id"])
    return MeasuredCell(tally, row, labels, precision_by_coverage(row["id"], mentions), causes)


def _other_scores(cell: Cell, matched: Matched, tally: Tally) -> dict[str, float]:
    """Precision, recall, and the cleaned and strict variants of each F1."""
    correct, predicted, gold = tally.counts.sum(axis=0)
    valid = Matched(matched.predicted.filter(pl.col("invalid").is_null()), matched.gold)
    variants = {"cleaned": cell.tally(valid.counts())}
    # A guided cell has no strict score, since its guide's mentions cannot be separated from the reply's.
    if cell.meta["model"] and not cell.predictions["settled"].count():
        invalid = cell.predictions["sentence"].filter(~cell.predictions["valid"])
        variants["strict"] = tally.without_predictions(invalid.to_numpy())
    return {"precision": float(percent(correct, predicted)), "recall": float(percent(correct, gold))} | {
        f"{name}_{column_of(metric)}": float(f1([variant], metric)[0])
        for name, variant in variants.items()
        for metric in tally.metrics
    }


def score_columns(estimates: Mapping[Metric, Estimate]) -> dict[str, Any]:
    scores = {column_of(metric): estimate.value for metric, estimate in estimates.items()}
    return scores | {f"{metric}_ci": list(estimate.interval()) for metric, estimate in estimates.items()}


def mark_nested(gold: pl.DataFrame) -> pl.DataFrame:
    """Adds `nested` to gold spans that overlap another, and `excess` to those that a flat tagger must miss.

    The spans that are not `excess` are a largest set without overlaps, found greedily by end offset.
    """
    start, end = pl.col("start"), pl.col("end")
    ordered = gold.with_row_index("row").sort("sentence", "start")
    overlaps = (start < end.cum_max().shift(1)) | (end > start.shift(-1))
    nested = ordered.filter(overlaps.over("sentence")).sort("sentence", "end")
    excess, last_kept = [], (-1, 0)
    for row, sentence, first, last in nested.select("row", "sentence", "start", "end").iter_rows():
        if (sentence, first) < last_kept:
            excess.append(row)
        else:
            last_kept = (sentence, last)
    position = pl.int_range(pl.len())
    return gold.with_columns(nested=position.is_in(nested["row"].to_list()), excess=position.is_in(excess))


def recall_by_kind(gold: pl.DataFrame, predictions: pl.DataFrame, nests: bool) -> dict[str, Any]:
    """Recall on nested spans, and on values that were seen in training or are new.

    `gold` is `Matched.gold`, with each sentence's spans in their original order.
    """
    row: dict[str, Any] = {}
    if gold["nested"].any():
        row["nested_recall"] = _recall(gold.filter("first", "nested"))
        row["recall_ceiling"] = None if nests else 100 * (1 - int(gold["excess"].sum()) / len(gold))
    if predictions["seen"].count():
        seen = pl.col("seen").list.get(pl.int_range(pl.len()).over("sentence"), null_on_oob=True)
        gold = gold.join(predictions.select("sentence", "seen"), on="sentence", maintain_order="left")
        distinct = gold.with_columns(seen).filter("first")
        for kind, spans in (("seen", distinct.filter(seen=True)), ("new", distinct.filter(seen=False))):
            row |= {f"{kind}_values": len(spans), f"{kind}_value_recall": _recall(spans)}
    return row


def _recall(gold: pl.DataFrame) -> float | None:
    return 100 * int(gold["correct"].sum()) / len(gold) if len(gold) else None
