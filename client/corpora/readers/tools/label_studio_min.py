"""Label Studio's JSON-MIN and CSV exports: a record for each annotation, a field for each control."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...files import BadRow, InputFile
from ...options import ReadOptions
from ...tables import field_key
from ..cells import as_list
from . import Record, Rewrite
from .label_studio_regions import is_region, with_regions


def rewriter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    controls = {name for record in head for name, value in record.items() if _holds_regions(value)}
    wanted = options.label_column and field_key(options.label_column)
    # Beside our own `spans`, regions are only an input's field that `extract` repeated.
    if not controls or (wanted not in controls if wanted else _has_other_spans(head, controls)):
        return None

    def rewrite(record: Record, line: int) -> Iterator[Record]:
        names = [n for n in record if (n == wanted if wanted else n in controls or _holds_regions(record[n]))]
        regions = [region for name in names for region in as_list(record[name])]
        if not regions and record.get("annotation_id", 0) in (None, ""):
            file.note(line, "tasks without annotations were skipped")
            return
        data = {name: value for name, value in record.items() if name not in (*names, *controls)}
        yield with_regions(data, regions, file, line, options)

    return rewrite


def _has_other_spans(head: list[Record], controls: set[str]) -> bool:
    return "spans" not in controls and any("spans" in record for record in head)


def _holds_regions(value: Any) -> bool:
    if isinstance(value, str) and value.lstrip().startswith("[{"):
        with suppress(BadRow):
            value = as_list(value)
    return isinstance(value, list) and any(map(is_region, value[:1]))
