"""Rasa's NLU YAML: `[Oslo](city)` and `[Oslo]{"entity": "city", "role": "to"}` in intents' examples.

Its lookup tables, regexes and synonyms are read as rules, and so are those of Rasa's older JSON.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ...core import Sentence, Span
from ...errors import InputError
from ...rules import Rules
from ..files import MAX_DEPTH, BadRow, InputFile, Match, excerpt
from ..options import ReadOptions
from ..records import Entry, as_name
from ..spans import clean_sentence

if TYPE_CHECKING:
    from yaml import Node

_MARK = re.compile(r"\[([^\[\]]+)\](?:\(([^():]+)(?::([^()]*))?\)|(\{[^{}]*\}|\[\s*\{[^\[\]]*\}\s*\]))")
_NLU = re.compile(r"""["']?nlu["']?\s*:\s*(#.*)?$""")
_BROKEN_MARK = re.compile(r"\][({]|\]\[\s*\{")
_YAML_RULES = {"lookup": "lists", "regex": "patterns", "synonym": "synonyms"}
# Each with the keys of a rule's name and of its entries.
_JSON_RULES = {
    "lookup_tables": ("lists", "name", "elements"),
    "regex_features": ("patterns", "name", "pattern"),
    "entity_synonyms": ("synonyms", "value", "synonyms"),
}


def match_rasa(file: InputFile, options: ReadOptions) -> Match:
    if any(map(_NLU.match, file.head)):
        return Match.CERTAIN
    return Match.SUFFIX.when(file.suffix in (".yml", ".yaml"))


def read_rasa(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    for root in _documents(file):
        for item in _items(file, _field(root, "nlu")):
            examples = _field(item, "examples")
            if (intent := _field(item, "intent")) is None:
                _read_rule(file, item)
                continue
            for line, example in _examples(file, examples):
                try:
                    text, spans = _parse(example.strip())
                    yield Entry(clean_sentence(text, spans, file, line, intent=as_name(intent.value)))
                except BadRow as fault:
                    file.reject(line, fault)


def read_json_rules(file: InputFile, line: int, data: Any) -> None:
    """`data` is what a JSON file has under `rasa_nlu_data`."""
    for key, (kind, name, entries) in _JSON_RULES.items():
        for item in data[key] if isinstance(data, dict) and isinstance(data.get(key), list) else ():
            if not (isinstance(item, dict) and isinstance(item.get(name), str) and entries in item):
                file.reject(line, f"each of {key} needs `{name}` and `{entries}`, but found {excerpt(item)}")
            elif kind == "lists" and isinstance(item[entries], str):
                file.note(line, "lookup tables in other files were skipped: name them in --rules")
            else:
                _add_rule(file, line, kind, item[name], item[entries])


def role_labels(sentences: Iterable[Sentence]) -> frozenset[str]:
    """The labels that join an entity and a role. In any other file, a dot is part of a label's name."""
    in_yaml = (each for each in sentences if (each.file or "").lower().endswith((".yml", ".yaml")))
    return frozenset(span.label for each in in_yaml for span in each.spans if "." in span.label)


def _read_rule(file: InputFile, item: "Node") -> None:
    line = item.start_mark.line + 1
    for key, kind in _YAML_RULES.items():
        if (name := _field(item, key)) is not None and isinstance(name.value, str):
            entries = [(at, each.strip()) for at, each in _examples(file, _field(item, "examples"))]
            if kind == "patterns":
                for at, pattern in entries:
                    _add_rule(file, at, kind, name.value, pattern)
            else:
                _add_rule(file, line, kind, name.value, [each for _, each in entries])
            return
    file.note(line, "items other than intents, synonyms, regexes and lookup tables were skipped")


def _add_rule(file: InputFile, line: int, kind: str, name: str, entries: Any) -> None:
    table: dict[str, Any] = {kind: {name: entries}}
    try:
        file.rules.append(Rules(**table))
    except InputError as error:
        file.reject(line, str(error).removesuffix("."))


def _documents(file: InputFile) -> list["Node"]:
    """Nodes, not values: they know their lines, and composing them runs no tag's constructor."""
    import yaml

    text = file.read_text()
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    depth = 0
    try:
        for event in yaml.parse(text, loader):
            line = event.start_mark.line + 1 if event.start_mark else None
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise file.error(line, f"nested past the limit of {MAX_DEPTH} levels")
            if isinstance(event, yaml.AliasEvent) or getattr(event, "tag", None):
                raise file.error(line, "YAML aliases and tags are not read. Write the value out")
        return list(yaml.compose_all(text, loader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise file.error(mark and mark.line + 1, f"not valid YAML ({cause})") from None


def _field(node: "Node", name: str) -> "Node | None":
    pairs = node.value if node.tag.endswith(":map") else []
    return next((value for key, value in pairs if key.value == name), None)


def _items(file: InputFile, node: "Node | None") -> list["Node"]:
    if node is not None and node.value and not node.tag.endswith(":seq"):
        raise file.error(node.start_mark.line + 1, "expected a list, whose items start with '- '")
    return list(node.value) if node else []


def _examples(file: InputFile, node: "Node | None") -> Iterator[tuple[int, str]]:
    if node is not None and isinstance(node.value, str):
        for line, example in enumerate(node.value.split("\n"), node.start_mark.line + 2):
            if example.lstrip().startswith("-") and example.strip() != "-":
                yield line, example.lstrip()[1:]
            elif example.lstrip().startswith("#") or example.strip() == "-":
                file.note(line, "comments and empty examples were skipped")
            elif example.strip():
                file.reject(line, f"an example must start with '- ', but found {excerpt(example)}")
        return
    for item in _items(file, node):
        text = _field(item, "text") or item
        if isinstance(text.value, str):
            yield item.start_mark.line + 1, text.value
        else:
            file.reject(
                item.start_mark.line + 1,
                "the example is not text. If it holds a colon or a bracket, put it in quotes",
            )


def _parse(example: str) -> tuple[str, list[Span]]:
    text, at = "", 0
    spans = []
    for match in _MARK.finditer(example):
        text += example[at : match.start()]
        labels = [(match[2].strip(), as_name(match[3]))] if match[2] else _labels(match[4])
        spans += [Span(len(text), len(text) + len(match[1]), label, value) for label, value in labels]
        text, at = text + match[1], match.end()
    text += example[at:]
    if _BROKEN_MARK.search(text):
        raise BadRow(f"a mark in {excerpt(example)} is not closed")
    return text, spans


def _labels(annotation: str) -> list[tuple[str, str | None]]:
    """Labels and normalised values. A role is to be extracted too, so it joins the label: `city.to`."""
    try:
        entities = json.loads(annotation if annotation.startswith("[") else f"[{annotation}]")
        return [
            (
                ".".join([entity["entity"], *([entity["role"]] if "role" in entity else [])]),
                as_name(entity.get("value")),
            )
            for entity in entities
        ]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BadRow(f'expected {{"entity": "NAME"}}, but found {excerpt(annotation)}') from None
