"""The three frames that all analysis starts from."""

from dataclasses import dataclass

import polars as pl

MENTION = pl.Struct(
    {
        "label": pl.String,
        "value": pl.String,
        # Both null for a predicted value that is not in the sentence.
        "start": pl.Int32,
        "end": pl.Int32,
    }
)

CELLS = pl.Schema(
    {
        "id": pl.String(),
        # A name that is unique for each model identity. Null for a floor, which asks no model.
        "model": pl.String(),
        # A name that is unique for each corpus. With `split`, it keys SENTENCES.
        "data": pl.String(),
        "split": pl.String(),
        # The recipe's stable id, and a short name that tells it from the others: "kv grammar".
        "recipe": pl.String(),
        "name": pl.String(),
        # Both null for a floor, but for one that stands under a single decoding, which it then names.
        "format": pl.String(),
        "decoding": pl.String(),
        "retrieval": pl.String(),
        # Cells that share this differ in nothing but format and decoding. A floor has the value of
        # the cells whose examples it copies from.
        "examples": pl.String(),
        # The labels that the prompt allows.
        "labels": pl.List(pl.String),
        # How many sentences were asked for. With fewer predictions, the cell is incomplete.
        "planned": pl.Int64(),
        # For a million uncached prompt tokens, cached ones, and those of replies. Null if not given.
        "prices": pl.List(pl.Float64),
        # The settings behind the predictions: "model:...|format:kv|shots:10|...".
        "signature": pl.String(),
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
    }
)

PREDICTIONS = pl.Schema(
    {
        "cell": pl.String(),
        "sentence": pl.Int32(),
        "mentions": pl.List(MENTION),
        # How many of them the examples fixed before the model was asked. Null for a decoding that
        # fixes none. A sentence that needed no request has 0 tokens.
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
    }
)


@dataclass(frozen=True)
class Results:
    """A row for each cell, for each sentence with its gold, and for each of a cell's replies."""

    cells: pl.DataFrame
    sentences: pl.DataFrame
    predictions: pl.DataFrame
    notes: tuple[str, ...] = ()
    """What a reader of the scores should know about the data or the run."""
