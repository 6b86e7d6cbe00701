"""The input of every analysis: three frames, and their schemas."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import polars as pl

Resample = Literal["documents", "sentences"]

MENTION = pl.Struct(
    {
        "label": pl.String,
        "value": pl.String,
        # Both null for a predicted value that is not in the sentence.
        "start": pl.Int32,
        "end": pl.Int32,
        # From 0 to 1. Null in gold, and where the system has none.
        "confidence": pl.Float32,
    }
)

CELLS = pl.Schema(
    {
        "id": pl.String(),
        # A name that is unique for each model identity. Null for a system that asks no model.
        "model": pl.String(),
        # For a LoRA adapter, the `model` that it was trained from, if some cell has that model too.
        "base_model": pl.String(),
        # A name that is unique for each corpus. With `split`, it keys SENTENCES.
        "data": pl.String(),
        "split": pl.String(),
        # The recipe's stable id, and a short name that tells it from the others: "kv grammar".
        "recipe": pl.String(),
        "name": pl.String(),
        # Both null without a model, except that the guide of guided decoding has the decoding "guided".
        "format": pl.String(),
        "decoding": pl.String(),
        "retrieval": pl.String(),
        # Equal for cells with the same examples, and for the baseline that copies from them.
        "examples": pl.String(),
        # The labels that the prompt allows.
        "labels": pl.List(pl.String),
        # How many sentences were asked for. With fewer predictions, the cell is incomplete.
        "planned": pl.Int64(),
        # The price of a million uncached prompt tokens, cached ones, and reply tokens. Null if not given.
        # Each is averaged over the cell's tokens, of which those in a batch cost half.
        "prices": pl.List(pl.Float64),
        # The settings behind the predictions: "model:...|format:kv|shots:10|...".
        "signature": pl.String(),
        # The kind of system, such as prompt, crf, encoder, function or predictions.
        "system": pl.String(),
        # A baseline is added for comparison. `select` never chooses it, but the report may recommend it.
        "baseline": pl.Boolean(),
        # A JSON object of every setting that could be varied, each in words: {"format": "kv", "shots": "10"}.
        "settings": pl.String(),
        # The requested size of the training sample (null for all of train), and which draw it is, from 0.
        "train_size": pl.Int64(),
        "repeat": pl.Int64(),
        # How many labelled sentences it could learn from.
        "train_sentences": pl.Int64(),
        # Whether it can predict spans that overlap.
        "nests": pl.Boolean(),
        # Wall-clock times. The rate excludes training. Null if not timed.
        "sentences_per_second": pl.Float64(),
        "training_seconds": pl.Float64(),
        # Whether it predicts intents.
        "intents": pl.Boolean(),
    }
)

SENTENCES = pl.Schema(
    {
        "data": pl.String(),
        "split": pl.String(),
        "sentence": pl.Int32(),  # its row in the split
        "text": pl.String(),
        "gold": pl.List(MENTION),
        "in_train": pl.Boolean(),  # the same text occurs among the examples' pool
        "document": pl.Int32(),  # equal for the sentences of one document, and null if it is unknown
        # Where the user's record is. Each is null if it is unknown.
        "id": pl.String(),
        "file": pl.String(),
        "line": pl.Int64(),
        "intent": pl.String(),  # null where the gold has none
    }
)

PREDICTIONS = pl.Schema(
    {
        "cell": pl.String(),
        "sentence": pl.Int32(),
        "mentions": pl.List(MENTION),
        # How many of them the guide decided before the model was asked. Null unless decoding is
        # guided. A sentence that needed no request has 0 tokens.
        "settled": pl.Int32(),
        # The raw reply, or the server's message for a rejected request.
        "reply": pl.String(),
        "valid": pl.Boolean(),
        "truncated": pl.Boolean(),
        # The server will always refuse this request, so its gold spans count as missed.
        "rejected": pl.Boolean(),
        # Null where the server does not say.
        "prompt_tokens": pl.Int32(),
        "cached_tokens": pl.Int32(),
        "completion_tokens": pl.Int32(),
        "seconds": pl.Float32(),
        # For each gold mention, whether the cell's training data labels that value. Null if that is unknown.
        "seen": pl.List(pl.Boolean),
        # Why a reply that was not refused gives no answer: filtered, only reasoning, or unreadable.
        "fault": pl.String(),
        "reasoning_tokens": pl.Int32(),
        # Null where the system gave none.
        "intent": pl.String(),
        "intent_confidence": pl.Float32(),
    }
)


@dataclass(frozen=True)
class Results:
    """A row for each cell, for each sentence with its gold, and for each of a cell's replies.

    A cell is one system on one split of a corpus. `load_results` reads these frames from run folders.
    """

    cells: pl.DataFrame
    sentences: pl.DataFrame
    predictions: pl.DataFrame
    notes: tuple[str, ...] = ()
    """What a reader of the scores should know about the data or the run."""
    tasks: Mapping[str, str] = field(default_factory=dict)
    """By `data`, what a corpus labels: "slots", "entities" or "both"."""

    def resampling(self, resample: Resample) -> "Results":
        """For "sentences", these results without their documents, so that the bootstrap draws sentences."""
        check_resample(resample)
        if resample == "documents":
            return self
        return replace(self, sentences=self.sentences.with_columns(document=pl.lit(None, pl.Int32)))


def check_resample(resample: Resample) -> None:
    if resample not in get_args(Resample):
        raise ValueError(f"cannot resample {resample!r}: use documents or sentences")
