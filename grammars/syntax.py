"""A format's grammar for a whole corpus: its syntax and the allowed labels, with any values."""

from collections.abc import Sequence
from dataclasses import dataclass

from .copying import CopyFormat
from .format import Format
from .intents import intent_layout
from .rules import Rules
from .terms import (
    Term,
    character_class,
    either,
    enclosed,
    joined,
    optional,
    repeated,
    to_recursive_gbnf,
    to_regex,
    to_rule_body,
)


@dataclass(frozen=True)
class Grammar:
    """One language in the two notations that servers take."""

    regex: str
    gbnf: str


def syntax_grammar(format: Format, labels: Sequence[str], intents: Sequence[str] = ()) -> Grammar:
    """Allows exactly the layout that `format.render` writes, so a reply cannot pad with white space."""
    reply = syntax_term(format, labels, intents)
    rules = Rules()
    rules.reply = to_rule_body(reply, rules)
    return Grammar(to_regex(reply), rules.gbnf())


def recursive_grammar(format: Format, labels: Sequence[str], intents: Sequence[str] = ()) -> str:
    """The same language, as the GBNF for which xgrammar computes masks fastest."""
    return to_recursive_gbnf(syntax_term(format, labels, intents))


def syntax_term(format: Format, labels: Sequence[str], intents: Sequence[str] = ()) -> Term:
    escapes = (
        joined(*(character_class(part) if part.startswith("[") else part for part in escape))
        for escape in format.escapes
    )
    character = either(character_class(format.plain_character), *escapes)
    if isinstance(format, CopyFormat):
        mentions = format.syntax(labels, character)
    else:
        mentions = _listed(format, labels, repeated(character, optional(" ")))
    reply = either(*filter(None, [format.empty, format.value_like_empty]), mentions)
    if not intents:
        return reply
    before, between, after = intent_layout(format)
    return joined(before, either(*map(format.escape, intents)), between, reply, after)


def _listed(format: Format, labels: Sequence[str], value: Term) -> Term:
    befores, afters = zip(*map(format.sides, labels), strict=True)
    if len(labels) == 1:
        item = joined(befores[0], value, afters[0])
    elif len(set(afters)) == 1:
        item = joined(either(*befores), value, afters[0])
    elif len(set(befores)) == 1:
        item = joined(befores[0], value, either(*afters))
    else:
        item = enclosed(value, befores, afters)
    return joined(format.opening, repeated(item, format.separator), format.closing)
