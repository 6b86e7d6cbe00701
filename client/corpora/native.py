"""The native format: one JSON object a line."""

from collections.abc import Iterator
from typing import Any

import orjson

from ..core import Corpus, Sentence


def native_record(sentence: Sentence) -> dict[str, Any]:
    spans = [{"start": span.start, "end": span.end, "label": span.label} for span in sentence.spans]
    return {"text": sentence.text, "spans": spans}


def native_lines(corpus: Corpus, only: str | None = None) -> Iterator[bytes]:
    """With several splits, each line says its own, so that they survive being read again."""
    splits = [only] if only else list(corpus.splits)
    for split in splits:
        stated = {"split": split} if len(splits) > 1 else {}
        for sentence in corpus.splits[split]:
            yield orjson.dumps(native_record(sentence) | stated, option=orjson.OPT_APPEND_NEWLINE)
