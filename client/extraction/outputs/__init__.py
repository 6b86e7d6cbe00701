"""Writing extractions. To add an output: a module here with a class `Output`, and a line in OUTPUTS."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .writer import Writer

# Each with the suffixes of --out that choose it.
OUTPUTS = {
    "jsonl": (".jsonl", ".ndjson", ".json", ".txt", ""),
    "conll": (".conll",),
    "html": (".html",),
    "csv": (".csv",),
    "parquet": (".parquet",),
    "label-studio": (),
    "prodigy": (),
    "spacy": (".spacy",),
}


def writer_of(output: str) -> "type[Writer]":
    kind: type[Writer] = import_module(f"{__name__}.{output.replace('-', '_')}").Output
    return kind
