"""A format's grammar for a whole corpus: its syntax and the allowed labels, with any values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import gbnf
from .format import Format


@dataclass(frozen=True)
class Grammar:
    """One language in the two notations that servers take."""

    regex: str
    gbnf: str


def syntax_grammar(format: Format, labels: Sequence[str]) -> Grammar:
    """Allows exactly the layout that `format.render` writes, so a reply cannot pad with white space."""
    from outlines.types import dsl  # slow to import, and a free run never needs it

    def joined(*parts: Any) -> Any:
        return dsl.Sequence([dsl.String(part) if isinstance(part, str) else part for part in parts if part])

    escapes = (
        joined(*(dsl.regex(part) if part.startswith("[") else part for part in escape))
        for escape in format.escapes
    )
    character = dsl.either(dsl.regex(format.plain_character), *escapes)
    value = joined(character, dsl.zero_or_more(joined(dsl.optional(" "), character)))

    befores, afters = zip(*map(format.sides, labels), strict=True)
    if len(labels) == 1:
        item = joined(befores[0], value, afters[0])
    elif len(set(afters)) == 1:
        item = joined(dsl.either(*befores), value, afters[0])
    elif len(set(befores)) == 1:
        item = joined(befores[0], value, dsl.either(*afters))
    else:
        item = dsl.either(*(joined(before, value, after) for before, after in map(format.sides, labels)))

    items = joined(format.opening, item, dsl.zero_or_more(joined(format.separator, item)), format.closing)
    reply = dsl.either(*filter(None, [format.empty, format.value_like_empty]), items)
    return Grammar(dsl.to_regex(reply), gbnf.document(_to_gbnf(reply), {}))


def _to_gbnf(term: Any) -> str:
    from outlines.types import dsl

    match term:
        case dsl.String():
            return gbnf.literal(term.value)
        case dsl.Regex():
            return str(term.pattern)  # always one character class, which both notations spell alike
        case dsl.Sequence():
            return gbnf.sequence(*map(_to_gbnf, term.terms))
        case dsl.Alternatives():
            return gbnf.either(map(_to_gbnf, term.terms))
        case dsl.Optional():
            return gbnf.optional(_to_gbnf(term.term))
        case dsl.KleeneStar():
            return f"({_to_gbnf(term.term)})*"
    raise TypeError(f"no GBNF for {term!r}")
