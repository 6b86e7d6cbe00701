"""A user's own function from texts to spans, such as a spaCy, GLiNER or Presidio pipeline."""

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from ...grammars.registry import failure_in
from ...grammars.words import single_spaced
from ..blocking import run_blocking
from ..config.functions import FileFunction, names_a_file
from ..config.recipe import Recipe
from ..core import Intent, Prediction, Sentence, Span
from ..data.files import BadRow, excerpt
from ..data.objects import is_collection, is_doc, plain, record_of
from ..data.readers.schema import SPAN_FIELDS
from ..data.readers.span_fields import parse_spans
from ..data.records import metadata_of
from ..data.spans import same_words, trimmed
from ..errors import InputError
from .system import Plan, Segment, System, SystemSpec

_CONTRACT = (
    "The function gets a list of texts, and must return one result for each text: "
    "a spaCy Doc, or a list of (start, end, label)."
)


class UserFunction(System):
    takes_argument = takes_whole_texts = nests = external = predicts_intents = True
    batch_size = 256

    def __init__(self, spec: SystemSpec) -> None:
        super().__init__(spec)
        if not callable(function := self.recipe.supplied):
            raise InputError(
                f"{spec.argument} is your own function, which runs only if you name it. "
                f"Give --system {flag_value(self.recipe)}, or in Python the function as `system`."
            )
        self._is_from_a_file = isinstance(function, FileFunction)
        function = function.function if isinstance(function, FileFunction) else function
        is_spacy = isinstance(function, getattr(sys.modules.get("spacy.language"), "Language", ()))
        self._function = function.pipe if is_spacy else function  # type: ignore[union-attr]

    @classmethod
    def own_settings(cls, recipe: Recipe) -> Recipe:
        return Recipe(
            system=recipe.system, name=recipe.name, supplied=recipe.supplied, intents=recipe.intents
        )

    @property
    def notes(self) -> Sequence[str]:
        return [
            f"{self.spec.argument} is your own function. "
            "If it was trained on any of the scored sentences, its score is too high."
        ]

    def plans(self, segments: Sequence[Segment]) -> Iterator[Plan]:
        name, texts = self.spec.argument, [segment.text for segment in segments]
        results = self._call(list(texts)) if texts else []
        if not isinstance(results, list):
            raise InputError(f"{name} returned a {type(results).__name__}. {_CONTRACT}")
        if len(results) != len(texts):
            raise InputError(
                f"{name} returned a list of {len(results):,}, not of {len(texts):,}. {_CONTRACT}"
            )
        for text, result in zip(texts, results, strict=True):
            try:
                yield Plan(
                    _predictions(text, result), intents=_intents(result) if self.recipe.intents else ()
                )
            except BadRow as fault:
                raise InputError(f"{name}, for {excerpt(text)}: {fault}. {_CONTRACT}") from None

    def _call(self, texts: list[str]) -> object:
        try:
            # A command's standard output is for its results.
            with redirect_stdout(sys.stderr) if self._is_from_a_file else nullcontext():
                results = self._function(texts)
                results = run_blocking(results) if inspect.iscoroutine(results) else results
                if not is_collection(results):
                    return results
                return [list(each) if isinstance(each, Iterator) else each for each in results]
        except (Exception, SystemExit) as error:
            code = getattr(self._function, "__code__", None)
            where = failure_in(Path(code.co_filename), error) if code else f"{type(error).__name__}: {error}"
            raise InputError(f"{self.spec.argument} failed: {where}") from error


def flag_value(recipe: Recipe) -> str:
    """What `--system` takes for a function's recipe. The file of a Python callable is not known."""
    name = recipe.system.partition(":")[2]
    return name if names_a_file(name) else f"FILE.py:{name}"


def _predictions(text: str, result: Any) -> list[Prediction]:
    found = {}
    for raw in parse_spans(_span_items(text, result)):
        if not 0 <= raw.start < raw.end <= len(text):
            raise BadRow(f"the span {raw.start}-{raw.end} is empty, or outside the text")
        if raw.quote and not same_words(raw.quote, value := text[raw.start : raw.end]):
            raise BadRow(f"the span {raw.start}-{raw.end} covers {excerpt(value)}, not {excerpt(raw.quote)}")
        span = trimmed(text, Span(raw.start, raw.end, raw.label))
        if value := single_spaced(text[span.start : span.end]):
            found[span] = Prediction(span.label, value, span.start, span.end, raw.confidence)
    return [found[span] for span in sorted(found)]


def _intents(result: Any) -> list[Intent]:
    found: Mapping[str, Any]
    if isinstance(result, Sentence):
        found = {"intent": result.intent, "intent_confidence": result.intent_confidence}
    elif isinstance(result, Mapping) and "intent" in result:
        found = metadata_of(result)
    else:
        raise InputError(
            'With --intents, your function must return records like {"spans": [], "intent": "greet"}.'
        )
    return [Intent(name, found.get("intent_confidence"))] if (name := found.get("intent")) else []


def _span_items(text: str, result: Any) -> list[Any]:
    if isinstance(result, Sentence | Mapping) or is_doc(result):
        record = record_of(result)
        if record.get("text", text) != text:
            raise BadRow(f"its result is for another text, {excerpt(record['text'])}")
        if record.get("error"):
            raise BadRow(f"its result has the error {excerpt(record['error'])}")
        result = next((record[name] for name in SPAN_FIELDS if name in record), record)
    if not is_collection(result):
        raise BadRow(f"expected a list of spans, but found {excerpt(result)}")
    return [_with_confidence(plain(each)) for each in result]


def _with_confidence(span: object) -> object:
    match span:
        case [int(start), int(end), label, float(confidence)]:
            return {"start": start, "end": end, "label": label, "confidence": confidence}
    return span
