"""Which of a record's fields hold its text and its labels: by the user's paths, usual names, or content."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ..files import BadRow, InputFile, excerpt
from ..options import ReadOptions
from ..records import DOCUMENT_FIELDS, ID_FIELDS, INTENT_FIELDS
from ..tables import field_key
from .lines import OPENING
from .paths import lookup, named, paths_in
from .schema import (
    INLINE_FIELDS,
    SPAN_FIELDS,
    TAG_FIELDS,
    TEXT_FIELDS,
    TOKEN_FIELDS,
    WORD_KEYS,
    Record,
    as_list,
    holds_annotations,
    kind_of,
)
from .span_fields import Keys, holds_spans, parse_spans

NOT_SPANS = ("unplaced", "relation", "tokens", "input_")
_NOT_GOLD = re.compile("pred|suggest|guess")
_NOT_TEXT = frozenset(ID_FIELDS + DOCUMENT_FIELDS + INTENT_FIELDS + ("split", "partition", "labelled_by"))
_LABEL_FIELDS = SPAN_FIELDS + TAG_FIELDS
_LIST_OF_WORDS = re.compile(r"""\[\s*['"].*['"]\s*\]""", re.DOTALL)
_NAME_THEM = "Name the fields with --text-column and --label-column"


@dataclass(frozen=True)
class Roles:
    """Each field is a path. A record with spans or tags has a text, tokens, or both."""

    form: Literal["marks", "spans", "tags"]
    labels: str
    text: str | None = None
    tokens: str | None = None
    keys: Keys = field(default_factory=dict)


class RoleFinder:
    """Finds the roles from a file's first records. Raises `BadRow` if they are missing or ambiguous."""

    def __init__(self, file: InputFile, head: list[Record], options: ReadOptions) -> None:
        self._file = file
        self._head = head
        self._fields = list(dict.fromkeys(name for record in head for name in record))
        self._keys = options.keys_of_spans
        self._text = self.chosen(options.text_column)
        self._labels = self._without_label_key(options.label_column)

    @cached_property
    def _paths(self) -> list[str]:
        return paths_in(self._head[:200])

    def _values(self, path: str) -> list[Any]:
        return [lookup(record, path) for record in self._head]

    def chosen(self, name: str | None) -> str | None:
        """The path that the user means by a name, a path, or a column's number."""
        if name is None or (path := field_key(name)) in self._fields:
            return name and field_key(name)
        if name.isdecimal() and 1 <= int(name) <= len(self._fields):
            return self._fields[int(name) - 1]
        if path in self._paths or any(value not in (None, []) for value in self._values(path)):
            return path
        raise BadRow(f"there is no field {excerpt(name)} among {self._listed()}")

    def _listed(self) -> str:
        return ", ".join(excerpt(path)[1:-1] for path in self._paths[:12]) + ", ..." * (len(self._paths) > 12)

    def _without_label_key(self, name: str | None) -> str | None:
        """`entities.kind` names the field of spans, and the key of their labels."""
        parts = field_key(name).split(".") if name and field_key(name) not in self._fields else []
        for at in reversed(range(1, len(parts))):
            path, keys = ".".join(parts[:at]), self._keys | {"label": ".".join(parts[at:])}
            if any(holds_spans(value, keys) for value in self._values(path)):
                tags = lookup(self._head, ".".join(parts))
                if parts[at - 1] not in TOKEN_FIELDS or kind_of([tags]) != "tags":
                    self._keys = keys
                    return path
        return self.chosen(name)

    def roles(self) -> Roles:
        if not self._labels and not self._text and (inline := named(self._fields, INLINE_FIELDS)):
            return Roles("marks", inline[0])
        offered = [self._labels] if self._labels else [name for name in _LABEL_FIELDS if name in self._fields]
        kinds = {name: kind_of(self._values(name)) for name in offered}
        if found := self._labelled(offered, kinds):
            return found
        given = self._labels or self._text
        marked = [name for name in ([given] if given else self._fields) if self._is_marked(name)]
        empty = [name for name in offered if kinds[name] == "empty"]
        # Our own output has empty lists of spans beside text that may hold any brackets.
        if empty and (not marked or any(isinstance(value, list) for value in self._values(empty[0]))):
            with suppress(BadRow):
                return self._with_text("spans", empty[0])
        if len(marked) > 1:
            raise BadRow(
                f"{' and '.join(marked)} each hold [label : value] text: choose one with --text-column"
            )
        if marked:
            return Roles("marks", marked[0])
        return self._elsewhere([name for name in offered if kinds[name] == "spans"])

    def _elsewhere(self, unreadable: list[str]) -> Roles:
        """Looks for labels in nested fields with a usual name, and then in top-level fields of any name."""
        paths = [path for path in self._paths if not _NOT_GOLD.search(path)] if not self._labels else []
        paths = [p for p in paths if not p.startswith(NOT_SPANS) or p.partition(".")[0] in TOKEN_FIELDS]
        nested = [path for path in named(paths, _LABEL_FIELDS) if "." in path]
        others = [path for path in paths if "." not in path and path not in (*_LABEL_FIELDS, *TOKEN_FIELDS)]
        for offered in (nested, others):
            values = {path: self._values(path) for path in offered}
            tags = {path: "tags" for path in offered if any(map(holds_annotations, values[path]))}
            kinds = {
                path: tags[path] if kind_of(values[path]) == tags.get(path) else "spans" for path in offered
            }
            if found := self._labelled(offered, kinds):
                if not found.labels.isdecimal():
                    self._file.note(0, f"the labels were read from {excerpt(found.labels)}")
                return found
        for name in unreadable:
            try:
                for value in self._values(name):
                    parse_spans(value, self._keys)
            except BadRow as fault:
                raise BadRow(
                    f"{fault}. Name its parts, as in --span-keys start=from,end=to,label=kind"
                ) from None
            return self._with_text("spans", name)
        lacking = "spans, tags or [label : value] text" if any(self._usual_text()) else "text"
        raise BadRow(f"found no {lacking} among the fields {self._listed()}. {_NAME_THEM}")

    def _labelled(self, offered: list[str], kinds: dict[str, str]) -> Roles | None:
        spans = [name for name in offered if kinds[name] == "spans"]
        spans = [name for name in spans if any(holds_spans(each, self._keys) for each in self._values(name))]
        tags = [name for name in offered if kinds[name] == "tags"]
        names = spans or named(tags, ["ner_tags"]) or tags
        if len(names) > 1:
            raise BadRow(
                f"{' and '.join(names)} each hold labels: choose one, as in --label-column {names[0]}"
            )
        return self._with_text("spans" if spans else "tags", names[0]) if names else None

    def _is_marked(self, path: str) -> bool:
        return any(isinstance(value, str) and OPENING.search(value) for value in self._values(path))

    def _with_text(self, form: Literal["spans", "tags"], labels: str) -> Roles:
        text, tokens = self._usual_text(labels)
        if not text and not tokens:
            fitting = [name for name in self._fields if name != labels and self._fits(name, form, labels)]
            if len(fitting) != 1:
                raise BadRow(f"found no text among the fields {self._listed()}. {_NAME_THEM}")
            if not fitting[0].isdecimal():
                self._file.note(0, f"the text was read from {excerpt(fitting[0])}")
            text, tokens = self._text_or_tokens(fitting[0])
        return Roles(form, labels, text, tokens, self._keys)

    def _text_or_tokens(self, path: str) -> tuple[str | None, str | None]:
        values = [value for value in self._values(path) if value]
        listed = sum(isinstance(each, list) or bool(_LIST_OF_WORDS.fullmatch(str(each))) for each in values)
        return (None, path) if listed > len(values) / 2 else (path, None)

    def _usual_text(self, labels: str = "") -> tuple[str | None, str | None]:
        """The field with the text, and the one with its tokens."""
        if self._text:
            return self._text_or_tokens(self._text)
        names = TEXT_FIELDS + TOKEN_FIELDS
        found = [name for name in names if name in self._fields and not self._is_object(name)]
        if not found:
            inner = named(paths_in(self._head[:200], through_lists=False), names)
            found = [
                path for path in inner if not self._is_object(path) and not path.startswith(f"{labels}.")
            ]
            if len(found) > 1 and named(found[1:], [found[0].rpartition(".")[2]]):
                raise BadRow(f"{' and '.join(found[:3])} each hold a text: choose one with --text-column")
        texts = [path for path in found if named([path], TEXT_FIELDS) and self._text_or_tokens(path)[0]]
        tokens = [path for path in named(found, TOKEN_FIELDS + TEXT_FIELDS) if path not in texts]
        if tokens and any(
            isinstance(v, list) and v and isinstance(v[0], dict) for v in self._values(tokens[0])
        ):
            tokens = [path for key in WORD_KEYS if (path := f"{tokens[0]}.{key}") in self._paths]
        return next(iter(texts), None), next(iter(tokens), None)

    def _is_object(self, path: str) -> bool:
        return sum(isinstance(value, dict) for value in self._values(path)) > len(self._head) / 2

    def _fits(self, name: str, form: str, labels: str) -> bool:
        """Whether a field could be the text: it has a word for each tag, or holds what the spans cover."""
        votes = []
        for text, stated in zip(self._values(name), self._values(labels), strict=True):
            with suppress(BadRow):
                if not isinstance(text, str | list) or name in _NOT_TEXT:
                    votes.append(False)
                elif form == "tags":
                    votes.append(len(as_list(text, words=True)) == len(as_list(stated)))
                else:
                    for raw in parse_spans(stated, self._keys):
                        quote = raw.quote or raw.hint
                        votes.append(quote in str(text) if quote else raw.end <= len(text))
        return sum(votes) > len(votes) / 2
