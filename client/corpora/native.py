"""The native format: one JSON object a line."""

from typing import Any

from ..sentence import Sentence


def native_record(sentence: Sentence) -> dict[str, Any]:
    spans = [{"start": span.start, "end": span.end, "label": span.label} for span in sentence.spans]
    return {"text": sentence.text, "spans": spans}
