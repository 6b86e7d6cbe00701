"""Annotation tools whose records have a shape of their own, in JSON, Parquet or a table.

To add one: a module here with a `rewriter`, and its name in `TOOLS`. Given a file's first records, a
`rewriter` returns None if they are not its tool's. Else it returns a function that turns one record and its
line into plain records of `text` and `spans`.
"""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from ...files import InputFile
from ...options import ReadOptions

Record = dict[str, Any]
Rewrite = Callable[[Record, int], Iterable[Record]]

# The first that knows the records gets them.
TOOLS = (
    "escaped",
    "label_studio",
    "label_studio_min",
    "argilla",
    "prodigy",
    "doccano",
    "snips",
    "token_spans",
)


def find_rewriter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    found = (import_module(f"{__name__}.{tool}").rewriter(file, head, options) for tool in TOOLS)
    return next(filter(None, found), None)
