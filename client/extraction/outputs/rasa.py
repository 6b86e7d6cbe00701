"""Results in the shape that Rasa's `POST /model/parse` gives."""

from typing import Any

from ...core import Intent, Span
from ...data.records import RASA_FALLBACK
from ..result import INTENT_COLUMNS, Extraction, unused_name
from .text import Writer, as_json


class RasaWriter(Writer):
    def add(self, found: Extraction) -> None:
        self.put(as_json(parse_result(found)) + "\n")


def parse_result(found: Extraction) -> dict[str, Any]:
    """Rasa's result, with the input's other fields and the native keys that say what went wrong."""
    ranking = list(map(_intent, _ranking(found)))
    result = {
        "intent": ranking[0] if ranking else {"name": None, "confidence": 0.0},
        "entities": [_entity(found, span) for span in found.spans],
        "intent_ranking": ranking,
    }
    own = found.input_fields()
    fields = {unused_name(name, own) if name in result else name: value for name, value in own.items()}
    status = {name: value for name, value in found.status().items() if name not in INTENT_COLUMNS}
    return fields | result | status


def _ranking(found: Extraction) -> list[Intent]:
    """As in Rasa, the fallback goes first, and the intents that it overrules follow."""
    if found.intent_ranking is None:  # the input's own intent
        return [Intent(found.intent, found.intent_confidence)] if found.intent else []
    fallback = Intent(RASA_FALLBACK, 1 - (found.intent_confidence or 0))
    return [*[fallback] * (found.intent is None), *found.intent_ranking]


def _intent(intent: Intent) -> dict[str, Any]:
    """An application expects a number, so a system without confidences gives 1."""
    return {
        "name": intent.name,
        "confidence": 1.0 if intent.confidence is None else round(intent.confidence, 4),
    }


def _entity(found: Extraction, span: Span) -> dict[str, Any]:
    entity, _, role = span.label.rpartition(".")
    confidence = found.confidences.get(span)
    return {
        **({"entity": entity, "role": role} if span.label in found.role_labels else {"entity": span.label}),
        "start": span.start,
        "end": span.end,
        "value": span.value or found.value(span),
        **({} if confidence is None else {"confidence_entity": round(confidence, 4)}),
        "extractor": "slotbench",
    }
