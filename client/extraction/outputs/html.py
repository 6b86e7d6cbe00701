"""A page with the spans highlighted."""

import zlib
from collections.abc import Iterator
from html import escape
from itertools import pairwise

from ..result import Extraction
from .writer import Writer, as_text

_PAGE_START = """<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Extractions · slotbench</title>
<style>
body { max-width: 52em; margin: 2em auto; padding: 0 1em; font: 16px/1.9 system-ui, sans-serif; }
article { padding: .6em 0; border-bottom: 1px solid #ddd; overflow-wrap: anywhere; }
p { margin: 0; white-space: pre-wrap; }
mark, mark + b, b + b { padding: .15em; background: hsl(var(--hue) 80% 87%); color: #111; }
b { font-size: 11px; }
small { display: block; color: #666; line-height: 1.4; }
</style>
"""


class Output(Writer):
    def start(self) -> None:
        self.put(_PAGE_START)

    def add(self, found: Extraction) -> None:
        remarks = "".join(f"<small>{escape(remark)}</small>" for remark in _remarks(found))
        self.put(f'<article><p dir="auto">{"".join(_marked(found))}</p>{remarks}</article>\n')


def _marked(found: Extraction) -> Iterator[str]:
    edges = {0, len(found.text)} | {edge for span in found.spans for edge in (span.start, span.end)}
    waiting, open_spans = list(reversed(found.spans)), []
    for start, end in pairwise(sorted(edges)):
        while waiting and waiting[-1].start == start:
            open_spans.append(waiting.pop())
        text = found.text[start:end]
        yield _tagged("mark", open_spans[-1].label, text) if open_spans else escape(text)
        for span in open_spans:
            if span.end == end:
                sure = f" {found.confidences[span]:.0%}" if span in found.confidences else ""
                yield _tagged("b", span.label, span.label + sure)
        open_spans = [span for span in open_spans if span.end > end]


def _tagged(tag: str, label: str, text: str) -> str:
    return f'<{tag} style="--hue:{zlib.crc32(label.encode()) % 360}">{escape(text)}</{tag}>'


def _remarks(found: Extraction) -> Iterator[str]:
    yield from (
        f"{name}: {as_text(value)}" for name, value in found.own_fields().items() if value != found.text
    )
    for label, value in found.unplaced:
        yield f"The model also gave “{value}” as {label}: it is not in the text, or the label is unknown."
    if found.truncated:
        yield "The reply reached the token limit, so spans may be missing."
    if found.error:
        yield f"No answer: {found.error}"
