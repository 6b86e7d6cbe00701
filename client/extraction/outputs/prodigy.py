"""Prodigy's tasks. They bring their own tokens, since Prodigy refuses a span that does not fit its."""

from ..result import Extraction
from .tokens import tokens_of
from .writer import Writer, as_json


class Output(Writer):
    def add(self, found: Extraction) -> None:
        tokens, spans = tokens_of(found), found.quoted_spans()
        for span, written in zip(found.spans, spans, strict=True):
            first, end = tokens.of(span)
            written |= {"token_start": first, "token_end": end - 1}
            if "confidence" in written:
                written["score"] = written.pop("confidence")
        meta = found.own_fields() | found.remarks()
        listed = [
            {"text": found.text[start:end], "start": start, "end": end, "id": number, "ws": space}
            for number, ((start, end), space) in enumerate(zip(tokens.offsets, tokens.spaces, strict=True))
        ]
        self.put(as_json({"text": meta.pop("text"), "spans": spans, "tokens": listed, "meta": meta}) + "\n")
