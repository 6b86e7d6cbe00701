"""spaCy's DocBin. `doc.ents` cannot overlap, so all the spans are in `doc.spans["sc"]` too."""

import json

from ...errors import InputError
from ..result import Extraction
from .tokens import outermost, tokens_of
from .writer import Writer, as_json

try:
    from spacy.tokens import Doc, DocBin, Span, SpanGroup
    from spacy.vocab import Vocab
except ImportError:
    raise InputError("Writing a DocBin needs spaCy: pip install 'slotbench[spacy]'") from None


class Output(Writer):
    binary = True

    def start(self) -> None:
        self._vocab, self._docs = Vocab(), DocBin(store_user_data=True)

    def add(self, found: Extraction) -> None:
        tokens = tokens_of(found)
        doc = Doc(self._vocab, words=tokens.words, spaces=tokens.spaces)
        spans = {span: Span(doc, *tokens.of(span), label=span.label) for span in found.spans}
        # Without an answer, the other tokens are unknown, and training must not take them for outside.
        doc.set_ents(
            [spans[span] for span in outermost(spans)], default="missing" if found.error else "outside"
        )
        scores = {"scores": [found.confidences.get(span) for span in spans]} if found.confidences else {}
        doc.spans["sc"] = SpanGroup(doc, name="sc", attrs=scores, spans=list(spans.values()))
        about = {
            name: value for name, value in found.own_fields().items() if name != "text"
        } | found.remarks()
        # msgpack takes no date, no integer past 64 bits and no broken character.
        content = as_json(about).encode(errors="replace")
        doc.user_data = json.loads(
            content, parse_int=lambda digits: digits if len(digits) > 18 else int(digits)
        )
        self._docs.add(doc)

    def finish(self) -> None:
        self.sink.write(self._docs.to_bytes())
