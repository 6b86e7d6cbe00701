"""A reply that names an intent before its mentions. `Format.with_intent` states the layout."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .format import BLANKS, Format
from .json_format import JsonFormat, object_schema
from .reasoning import split_reasoning
from .rules import Rules, either, literal, sequence
from .xml_tags import unescaped

# How models name an intent, whichever format they were asked for.
_UNTIDY = (
    r'"intent"\s{0,9}:\s{0,9}"(?P<name>(?:[^"\\\n]|\\.){0,200})"\s{0,9},?',
    r"<intent>(?P<name>[^<]{0,200})</intent>",
    r"^[-*#> ]{0,6}intent\*{0,2} ?[:：=](?P<name>.{0,200})\n?",
)
_ORNAMENTS = " \t\r*`\"'."


class Split(NamedTuple):
    """A reply's intent, and the rest of it, which its format reads as usual."""

    intent: str | None
    rest: str
    valid: bool
    """Whether the intent is written in the format's strict syntax."""
    end: int = 0
    """Where the intent's name ends in the reply."""


def intent_layout(format: Format) -> tuple[str, str, str]:
    """The text before the intent, between the intent and the mentions, and after the mentions."""
    if format.with_intent is None:
        raise ValueError(f"The format {format.name} has no layout for an intent.")
    before, _, rest = format.with_intent.partition("INTENT")
    between, _, after = rest.partition("MENTIONS")
    return before, between, after


def write_intent(format: Format, intent: str, reply: str) -> str:
    before, between, after = intent_layout(format)
    return before + format.escape(intent) + between + reply + after


def intent_instruction(format: Format, intents: Sequence[str]) -> str:
    return (
        f"Also name the sentence's intent, one of: {', '.join(intents)}\n"
        f"Write it before that answer, like this:\n{write_intent(format, 'name', '...')}"
    )


def split_intent(format: Format, reply: str, intents: Sequence[str]) -> Split:
    """A known intent is returned in its spelling from `intents`, and an unknown one as it was written."""
    before, _, after = intent_layout(format)
    written, strict, patterns = _patterns(format, tuple(intents))
    if found := strict.fullmatch(reply):
        return Split(written[found["name"]], found["rest"], True, found.end("name"))
    answer = split_reasoning(reply)[1]
    shift = reply.rfind(answer)
    matches = (pattern.search(answer) for pattern in patterns)
    if shift < 0 or not (found := next(filter(None, matches), None)):
        return Split(None, reply, False)
    name = found["name"].strip(_ORNAMENTS)
    name = written.get(name) or _spelt(unescaped(name), intents)
    end = shift + found.end("name")
    if isinstance(format, JsonFormat) and (mentions := _json_mentions(answer)):
        return Split(name or None, mentions, True, end)
    rest = reply[: shift + found.start()] + reply[shift + found.end() :]
    valid = not after and answer.lstrip(BLANKS).startswith(before)
    return Split(name or None, rest if rest.strip() else format.empty, valid and bool(rest.strip()), end)


def allowing_intents(rules: Rules, format: Format, intents: Sequence[str]) -> Rules:
    """Makes each reply of the rules start with one of the intents, if there are any."""
    if intents:
        before, between, after = map(literal, intent_layout(format))
        names = either(literal(format.escape(name)) for name in intents)
        rules.reply = sequence(before, names, between, f"({rules.reply})", after)
    return rules


def intent_schema(format: Format, labels: Sequence[str], intents: Sequence[str]) -> dict[str, Any]:
    """The JSON schema of a reply with an intent. Its root is an object, as hosted APIs require."""
    assert format.schema_variant
    mentions = format.schema_variant.schema(labels)["properties"]
    return object_schema({"intent": {"type": "string", "enum": list(intents)}, **mentions})


@lru_cache(maxsize=64)
def _patterns(
    format: Format, intents: tuple[str, ...]
) -> tuple[dict[str, str], re.Pattern[str], list[re.Pattern[str]]]:
    """The intents by how they are written, the pattern of a strict reply, and those of untidy intents."""
    written = {format.escape(name): name for name in intents}
    before, between, after = map(re.escape, intent_layout(format))
    names = "|".join(map(re.escape, sorted(written, key=len, reverse=True))) or "(?!)"
    strict = re.compile(rf"{before}(?P<name>{names}){between}(?P<rest>.*){after}", re.DOTALL)
    mark = re.escape(intent_layout(format)[1].strip())
    ending = rf"{mark}(?=[\s<]|$)\s?\n?" if mark else r"$\n?"
    own = [] if after else [rf"^{before}(?P<name>.{{1,200}}?){ending}"]
    return written, strict, [re.compile(each, re.IGNORECASE | re.MULTILINE) for each in [*own, *_UNTIDY]]


def _spelt(name: str, intents: Sequence[str]) -> str:
    """The known intent with the same letters as `name`, such as `PlayMusic` for `Play music`."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]+", "", text).casefold()

    return next((each for each in intents if letters(each) == letters(name) != ""), name)


def _json_mentions(answer: str) -> str | None:
    """The JSON of `mentions`, if the answer is an object with exactly the keys `intent` and `mentions`."""
    try:
        document = json.loads(answer)
    except (ValueError, RecursionError):
        return None
    has_keys = isinstance(document, dict) and document.keys() == {"intent", "mentions"}
    return json.dumps(document["mentions"]) if has_keys else None
