"""Rules: the word lists, regular expressions and synonyms that a user knows beside the labelled data."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import regex

from .digest import short_id
from .errors import InputError

_MAX_REPEATS = 100_000
_REPEAT = regex.compile(r"([)}]?)\s*\{(\d{1,12})")


@dataclass(frozen=True, kw_only=True, repr=False)
class Rules:
    """Word lists, regular expressions and synonyms. Where a list is expected, a single string works too."""

    lists: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Named lists of words and phrases. They match whole words, in any letter case."""
    patterns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Named lists of regular expressions."""
    synonyms: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each normalised value, the texts that stand for it, such as `{"New York": ["NYC"]}`."""
    direct: Sequence[str] = ()
    """The names of lists and patterns that label text directly.

    Their matches become spans in every system's output, with the name as the label.
    """

    def __post_init__(self) -> None:
        for kind in ("lists", "patterns", "synonyms"):
            if not isinstance(table := getattr(self, kind), Mapping):
                raise InputError(f"`{kind}` must be a table of names, each with a list of strings.")
            if not all(isinstance(name, str) and name.strip() for name in table):
                raise InputError(f"Each of the {kind} needs a name.")
            object.__setattr__(self, kind, {name: _strings(f"{kind}.{name}", table[name]) for name in table})
        object.__setattr__(self, "direct", tuple(sorted(set(_strings("direct", self.direct)))))
        for patterns in self.patterns.values():
            for pattern in patterns:
                compiled(pattern)

    def __bool__(self) -> bool:
        return bool(self.names or self.synonyms or self.direct)

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"Rules({self.summary if self else ''})"

    @cached_property
    def id(self) -> str:
        """A digest of the content."""
        # Where two synonyms claim a text, their order decides.
        return short_id([self.features_id, list(self.synonyms.items()), self.direct])

    @cached_property
    def features_id(self) -> str | None:
        """A digest of the lists and patterns, which are all that a CRF learns from. None without any."""
        return short_id([self.lists, self.patterns]) if self.names else None

    @property
    def names(self) -> list[str]:
        """The names of the lists and patterns."""
        return sorted({*self.lists, *self.patterns})

    @property
    def summary(self) -> str:
        """How many there are of each kind, in words."""
        kinds = {"list entries": self.lists, "patterns": self.patterns, "synonyms": self.synonyms}
        return ", ".join(f"{kind}: {sum(map(len, table.values())):,}" for kind, table in kinds.items())

    def updated(self, other: "Rules") -> "Rules":
        """These rules and the other's. A name that both have takes the other's entries."""
        if not (self and other):
            return self or other
        kept = {value: texts for value, texts in self.synonyms.items() if value not in other.synonyms}
        return Rules(
            lists={**self.lists, **other.lists},
            patterns={**self.patterns, **other.patterns},
            synonyms={**kept, **other.synonyms},
            direct=[*self.direct, *other.direct],
        )

    def to_dict(self) -> dict[str, Any]:
        """The arguments that make these rules again."""
        return {each.name: getattr(self, each.name) for each in fields(self) if getattr(self, each.name)}


def joined(parts: Iterable[Rules]) -> Rules:
    """The entries of all the parts, as when Rasa's data has a name in several places."""
    tables: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for part in dict.fromkeys(filter(None, parts)):
        for kind in ("lists", "patterns", "synonyms"):
            for name, entries in getattr(part, kind).items():
                tables[kind][name] += entries
    return Rules(lists=tables["lists"], patterns=tables["patterns"], synonyms=tables["synonyms"])


def compiled(pattern: str) -> regex.Pattern[str]:
    """Raises InputError for a pattern that is invalid, or too large to compile."""
    # The compiler writes out counted repeats, and those of groups may nest.
    repeats = [(bool(of_group), int(count) or 1) for of_group, count in _REPEAT.findall(pattern)]
    largest = max((count for of_group, count in repeats if not of_group), default=1)
    if largest * math.prod(count for of_group, count in repeats if of_group) > _MAX_REPEATS:
        raise InputError(f"The pattern `{pattern[:80]}` has more than the limit of {_MAX_REPEATS:,} repeats.")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, ValueError) as error:
        raise InputError(f"The pattern `{pattern[:80]}` is not a regular expression: {error}.") from None


def _strings(where: str, given: object) -> tuple[str, ...]:
    if isinstance(given, str):
        return (given,)
    if isinstance(given, Iterable) and not isinstance(given, Mapping):
        entries = tuple(given)
        if all(isinstance(each, str) for each in entries):
            # A set's order changes between processes, and so would the id.
            return tuple(sorted(entries)) if isinstance(given, set | frozenset) else entries
    raise InputError(f"`{where}` must be a list of strings. Put numbers, and names with a dot, in quotes.")


NO_RULES = Rules()
