"""Writing extractions, one at a time."""

import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape
from itertools import pairwise

from ...grammars.words import word_offsets
from .result import Extraction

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


@dataclass(frozen=True)
class Output:
    write: Callable[[Extraction], str]
    opening: str = ""


def _jsonl(found: Extraction) -> str:
    return json.dumps(found.to_dict(), ensure_ascii=False) + "\n"


def _conll(found: Extraction) -> str:
    """IOB2. Other fields, and spans inside other spans, go in comments."""
    offsets = word_offsets(found.text)
    tags = dict.fromkeys(offsets, "O")
    rows = {start: row for row, (start, _) in enumerate(offsets)}
    nested = []
    reach = 0
    for span in sorted(found.spans, key=lambda span: (span.start, -span.end)):
        if span.start < reach:
            nested.append({"label": span.label, "value": found.value(span)})
            continue
        reach = span.end
        for word in offsets[rows[span.start] : rows[span.start] + span.end - span.start]:
            if word[0] < span.end:
                tags[word] = f"{'B' if word[0] == span.start else 'I'}-{'_'.join(span.label.split())}"
    comments = dict(_extras(found)) | ({"nested": json.dumps(nested, ensure_ascii=False)} if nested else {})
    lines = [" ".join(f"# {name} = {value}".split()) for name, value in comments.items()]
    lines += [f"{found.text[start:end]}\t{tag}" for (start, end), tag in tags.items()]
    return "".join(f"{line}\n" for line in [*lines, ""])


def _html(found: Extraction) -> str:
    def tagged(tag: str, label: str, text: str) -> str:
        return f'<{tag} style="--hue:{zlib.crc32(label.encode()) % 360}">{escape(text)}</{tag}>'

    edges = {0, len(found.text)} | {edge for span in found.spans for edge in (span.start, span.end)}
    waiting, parts = list(reversed(found.spans)), []
    open_spans = []
    for start, end in pairwise(sorted(edges)):
        while waiting and waiting[-1].start == start:
            open_spans.append(waiting.pop())
        text = found.text[start:end]
        parts.append(tagged("mark", open_spans[-1].label, text) if open_spans else escape(text))
        parts += [tagged("b", span.label, span.label) for span in open_spans if span.end == end]
        open_spans = [span for span in open_spans if span.end > end]
    extras = "".join(f"<small>{escape(f'{name}: {value}')}</small>" for name, value in _extras(found))
    return f'<article><p dir="auto">{"".join(parts)}</p>{extras}</article>\n'


def _extras(found: Extraction) -> Iterator[tuple[str, str]]:
    for name, value in found.to_dict().items():
        if name != "spans" and value != found.text:
            yield name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


OUTPUTS = {"jsonl": Output(_jsonl), "conll": Output(_conll), "html": Output(_html, _PAGE_START)}
