"""The CSV of `client extract`, where a text that a spreadsheet would run has an apostrophe before it."""

from collections.abc import Iterator

from ...files import InputFile
from ...options import ReadOptions
from ..cells import as_list
from ..span_lists import claims
from . import Record, Rewrite

ESCAPED = "text_escaped"


def rewriter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    def rewrite(record: Record, line: int) -> Iterator[Record]:
        if record.get(ESCAPED) and str(record.get("text")).startswith("'"):
            spans = [
                {"start": each.start - 1, "end": each.end - 1, "label": each.label, "score": each.confidence}
                | {"text": each.quote}
                for each in claims(as_list(record.get("spans")))
            ]
            record = record | {"text": record["text"][1:], "spans": spans}
        yield record

    return rewrite if any(ESCAPED in record for record in head) else None
