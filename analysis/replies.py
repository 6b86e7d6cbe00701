"""What a cell's replies were like, and what they cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

REPLY_ERRORS = ("invalid_syntax", "cut_off", "rejected", "no_answer")
TOKEN_COLUMNS = ("prompt_tokens", "cached_tokens", "completion_tokens", "reasoning_tokens")


def reply_errors() -> dict[str, pl.Expr]:
    """Whether a row of predictions has each of REPLY_ERRORS."""
    # A reply that was cut off is rarely valid, and is counted once, by that cause.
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
    mentions = pl.col("mentions").list.len()
    # What a guide settled is lost with the rest where the request was rejected.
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
