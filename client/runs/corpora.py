"""A corpus as the database holds it."""

import zlib
from typing import Any

import orjson

from ..core import Corpus, Sentence, Span
from ..digest import digest_bytes
from ..examples.target import is_cut


def packed(corpus: Corpus) -> tuple[str, dict[str, Any], bytes]:
    """Its checksum, its record, and its sentences, which `zlib.compress` makes the column `splits` of."""
    splits = {
        name: [(each.text, [(s.start, s.end, s.label) for s in each.spans]) for each in sentences]
        for name, sentences in corpus.splits.items()
    }
    content = orjson.dumps(splits, option=orjson.OPT_SORT_KEYS)
    split_over = corpus.split_over if is_cut(corpus) else None
    checksum = digest_bytes(f"{corpus.task}{split_over or ''}".encode() + content).hex()
    documents = {name: list(each) for name, each in corpus.documents.items() if set(each) != {None}}
    about = {"name": corpus.name, "task": corpus.task, "notes": corpus.notes}
    return checksum, about | {"documents": documents, "split_over": split_over}, content


def unpacked(record: dict[str, Any], compressed: bytes) -> Corpus:
    splits = {
        name: [Sentence(text, tuple(Span(*span) for span in spans)) for text, spans in sentences]
        for name, sentences in orjson.loads(zlib.decompress(compressed)).items()
    }
    cutting = record.get("documents", {}), record.get("split_over")
    return Corpus(record["name"], splits, record["task"], tuple(record["notes"]), *cutting)
