"""Regular languages, built from Outlines' terms so that they can be written as a regex and as GBNF."""

from typing import Any

from . import gbnf

Term = Any


def joined(*parts: Term | str) -> Term:
    dsl = _dsl()
    return dsl.Sequence([dsl.String(part) if isinstance(part, str) else part for part in parts if part])


def either(*options: Term | str) -> Term:
    return _dsl().either(*options)


def optional(term: Term | str) -> Term:
    return _dsl().optional(term)


def repeated(term: Term, separator: Term | str = "") -> Term:
    """Once or more."""
    return joined(term, _dsl().zero_or_more(joined(separator, term)))


def character_class(pattern: str) -> Term:
    return _dsl().regex(pattern)


def to_regex(term: Term) -> str:
    return str(_dsl().to_regex(term))


def to_gbnf(term: Term) -> str:
    dsl = _dsl()
    match term:
        case dsl.String():
            return gbnf.literal(term.value)
        case dsl.Regex():
            return str(term.pattern)  # always one character class, which both notations spell alike
        case dsl.Sequence():
            return gbnf.sequence(*map(to_gbnf, term.terms))
        case dsl.Alternatives():
            return gbnf.either(map(to_gbnf, term.terms))
        case dsl.Optional():
            return gbnf.optional(to_gbnf(term.term))
        case dsl.KleeneStar():
            return f"({to_gbnf(term.term)})*"
    raise TypeError(f"no GBNF for {term!r}")


def _dsl() -> Any:
    from outlines.types import dsl  # slow to import, and a free run never needs it

    return dsl
