"""Outputs for annotation and training tools: CoNLL, Label Studio, Prodigy and spaCy."""

import json
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from xml.sax.saxutils import quoteattr

from ....grammars.words import word_offsets
from ...core import Sentence, Span
from ...errors import InputError
from ...progress import say
from ...runs.overwriting import writing_to
from ..result import Extraction
from .text import Writer, as_json, as_text, with_stand_ins

_CONFIG = """<View>
  <Style>.htx-text {{ white-space: pre-wrap; }}</Style>
  <Labels name="label" toName="text">
{labels}  </Labels>
  <Text name="text" value="$text"/>
</View>
"""


class ConllWriter(Writer):
    """IOB2. Other fields, and spans inside other spans, go in comments."""

    def add(self, found: Extraction) -> None:
        tokens, flat = tokens_of(found), outermost(found.spans)
        tags = ["O"] * len(tokens.offsets)
        for span in flat:
            first, end = tokens.of(span)
            label = "_".join(span.label.split())
            tags[first:end] = [f"B-{label}"] + [f"I-{label}"] * (end - first - 1)
        comments = {
            name: value for name, value in found.input_fields().items() if value not in (found.text, None)
        }
        comments |= found.status()
        if nested := sorted(set(found.spans) - set(flat)):
            comments["nested"] = [{"label": span.label, "value": found.value(span)} for span in nested]
        lines = [" ".join(f"# {name} = {as_text(value)}".split()) for name, value in comments.items()]
        lines += [f"{word}\t{tag}" for word, tag in zip(tokens.words, tags, strict=True) if word.strip()]
        self.put(with_stand_ins("".join(f"{line}\n" for line in [*lines, ""])))


class LabelStudioWriter(Writer):
    """Label Studio's tasks with predictions, and the labelling config that they fit."""

    def start(self) -> None:
        self._labels = set(self.labels)
        self._tasks = 0

    def add(self, found: Extraction) -> None:
        self._labels.update(span.label for span in found.spans)
        task = {"data": found.input_fields(), "meta": found.status(), "predictions": [_prediction(found)]}
        self.put((",\n" if self._tasks else "[\n") + as_json(task))
        self._tasks += 1

    def finish(self) -> None:
        self.put("\n]\n" if self._tasks else "[]\n")
        labels = "".join(f"    <Label value={quoteattr(label)}/>\n" for label in sorted(self._labels))
        config = _CONFIG.format(labels=labels)
        if self.path:
            with writing_to(path := self.path.with_suffix(".config.xml")) as draft:
                draft.write_text(config, encoding="utf-8")
        say(f"Labelling config: {path}" if self.path else f"Labelling config:\n{config}")
        if not labels:
            say("It has no labels yet. Add yours in Label Studio, or give --labels.")


def _prediction(found: Extraction) -> dict[str, Any]:
    """Label Studio counts code points, and CRLF as two, as we do. Its score can order the review."""
    regions = []
    for number, span in enumerate(found.quoted_spans()):
        value = {key: span[key] for key in ("start", "end", "text")} | {"labels": [span["label"]]}
        region = {
            "id": f"s{number}",
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "value": value,
        }
        regions.append(region | ({"score": span["confidence"]} if "confidence" in span else {}))
    lowest = min(found.confidences.values(), default=None)
    return {"model_version": "slotbench", "result": regions} | (
        {} if lowest is None else {"score": round(lowest, 4)}
    )


class ProdigyWriter(Writer):
    """Prodigy's tasks. They include tokens, since Prodigy refuses a span that splits one of its own."""

    def add(self, found: Extraction) -> None:
        tokens, spans = tokens_of(found), found.quoted_spans()
        for span, written in zip(found.spans, spans, strict=True):
            first, end = tokens.of(span)
            written |= {"token_start": first, "token_end": end - 1}
            if "confidence" in written:
                written["score"] = written.pop("confidence")
        meta = found.input_fields() | found.status()
        listed = [
            {"text": found.text[start:end], "start": start, "end": end, "id": number, "ws": space}
            for number, ((start, end), space) in enumerate(zip(tokens.offsets, tokens.spaces, strict=True))
        ]
        self.put(as_json({"text": meta.pop("text"), "spans": spans, "tokens": listed, "meta": meta}) + "\n")


class SpacyWriter(Writer):
    """spaCy's DocBin. `doc.ents` cannot overlap, so all the spans are in `doc.spans["sc"]` too."""

    binary = True

    def start(self) -> None:
        try:
            from spacy.tokens import DocBin
            from spacy.vocab import Vocab
        except ImportError:
            raise InputError("Writing a DocBin needs spaCy: pip install spacy") from None
        self._vocab, self._docs = Vocab(), DocBin(store_user_data=True)

    def add(self, found: Extraction) -> None:
        from spacy.tokens import Doc, SpanGroup
        from spacy.tokens import Span as TokenSpan

        tokens = tokens_of(found)
        doc = Doc(self._vocab, words=tokens.words, spaces=tokens.spaces)
        spans = {
            span: TokenSpan(doc, *tokens.of(span), label=span.label, kb_id=span.value or "")
            for span in found.spans
        }
        # Without an answer, the other tokens are unknown, and training must not take them for outside.
        doc.set_ents(
            [spans[span] for span in outermost(spans)], default="missing" if found.error else "outside"
        )
        scores = {"scores": [found.confidences.get(span) for span in spans]} if found.confidences else {}
        doc.spans["sc"] = SpanGroup(doc, name="sc", attrs=scores, spans=list(spans.values()))
        about = {
            name: value for name, value in found.input_fields().items() if name != "text"
        } | found.status()
        # msgpack takes no date, no integer past 64 bits and no broken character.
        content = as_json(about).encode(errors="replace")
        doc.user_data = json.loads(
            content, parse_int=lambda digits: digits if len(digits) > 18 else int(digits)
        )
        self._docs.add(doc)

    def finish(self) -> None:
        self.sink.write(self._docs.to_bytes())


@dataclass(frozen=True)
class Tokens:
    """As spaCy has them: one space after a token belongs to it, and any other white space is a token."""

    offsets: list[tuple[int, int]]
    words: list[str]
    spaces: list[bool]

    def of(self, span: Span) -> tuple[int, int]:
        """The index of the span's first token, and the index after its last."""
        return bisect_left(self.offsets, (span.start,)), bisect_left(self.offsets, (span.end,))


def tokens_of(sentence: Sentence) -> Tokens:
    """Words, cut where a span starts or ends inside one."""
    text, tokens = sentence.text, Tokens([], [], [])
    edges = {edge for span in sentence.spans for edge in (span.start, span.end)}
    for start, end in pairwise(sorted({0, len(text)}.union(edges, *word_offsets(text)))):
        if text[start] == " " and tokens.words and not tokens.words[-1].isspace() and not tokens.spaces[-1]:
            tokens.spaces[-1] = True
            start += 1
        if start < end:
            tokens.offsets.append((start, end))
            tokens.words.append(text[start:end])
            tokens.spaces.append(False)
    return tokens


def outermost(spans: Iterable[Span]) -> list[Span]:
    """Of spans that overlap, the first and longest."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    return kept
