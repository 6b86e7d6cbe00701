"""Regular languages, built from Outlines' terms so that they can be written as a regex and as rules."""

from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

from . import rules
from .rules import ENDS_REPLY, Rules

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


def enclosed(value: Term, befores: Sequence[str], afters: Sequence[str]) -> Term:
    """The value between any one pair of sides.

    All pairs share one rule for the value. It ends after the closing sides' common start, such as `</`,
    since few tokens run past that.
    """
    opens, closes = commonprefix(befores), commonprefix(afters)  # noqa: RUF071
    shared = joined(value, closes)
    pairs = (
        joined(before.removeprefix(opens), shared, after.removeprefix(closes))
        for before, after in zip(befores, afters, strict=True)
    )
    return joined(opens, either(*pairs))


def character_class(pattern: str) -> Term:
    return _dsl().regex(pattern)


def to_regex(term: Term) -> str:
    return str(_dsl().to_regex(term))


def to_rule_body(term: Term, grammar: Rules, *, lark: bool = False) -> str:
    """The term in GBNF or Lark. Its shared parts are added to the grammar as rules."""
    dsl, shared = _dsl(), _shared_loops(term, min_uses=2)
    names: dict[int, str] = {}

    def write(part: Term) -> str:
        if id(part) in shared:
            if id(part) not in names:
                names[id(part)] = grammar.add("PART", body(part))
            return names[id(part)]
        return body(part)

    def body(part: Term) -> str:
        match part:
            case dsl.String():
                return rules.literal(part.value)
            case dsl.Regex():  # always one character class
                pattern = str(part.pattern)
                return "/" + pattern.replace("/", r"\/") + "/" if lark else pattern
            case dsl.Sequence():
                return rules.sequence(*map(write, part.terms))
            case dsl.Alternatives():
                return rules.either(map(write, part.terms))
            case dsl.Optional():
                return rules.optional(write(part.term))
            case dsl.KleeneStar():
                return f"({write(part.term)})*"
        raise TypeError(f"no rule for {part!r}")

    return write(term)


def to_recursive_gbnf(term: Term) -> str:
    """A right-recursive grammar for xgrammar, in which nearly every rule goes on to the end of the reply.

    xgrammar works out in advance which tokens fit inside a rule. A token that could run past the rule's end
    is tested again at every step, and with a loop such as `c*` that is most of the vocabulary.
    """
    # `repeated` uses its term twice, with the same rest.
    dsl, shared, grammar = _dsl(), _shared_loops(term, min_uses=3), Rules()
    written: dict[tuple[int, str, bool], str] = {}

    def named(body: str, final: bool) -> str:
        return grammar.add("REST", body + ENDS_REPLY * final) if " " in body else body

    def write(part: Term, rest: str, final: bool) -> str:
        """The part, and then `rest`. With `final`, the reply ends there."""
        if rest and id(part) in shared:
            return rules.sequence(write(part, "", final=False), rest)
        if (key := (id(part), rest, final)) not in written:
            text = body(part, rest, final)
            written[key] = text if isinstance(part, dsl.String) else named(text, final)
        return written[key]

    def body(part: Term, rest: str, final: bool) -> str:
        match part:
            case dsl.String():
                # A parser that lexes greedily could otherwise let a longer literal shut out a value.
                return rules.sequence(*map(rules.literal, part.value), rest)
            case dsl.Regex():
                return rules.sequence(part.pattern, rest)
            case dsl.Sequence():
                for each in reversed(part.terms):
                    rest = write(each, rest, final)
                return rest
            case dsl.Alternatives():
                rest = named(rest, final)
                return rules.either(write(each, rest, final) for each in part.terms)
            case dsl.Optional():
                rest = named(rest, final)
                return rules.either([write(part.term, rest, final), rest])
            case dsl.KleeneStar():
                loop = grammar.add("LOOP", "")
                grammar[loop] = rules.either([write(part.term, loop, final), rest]) + ENDS_REPLY * final
                return loop
        raise TypeError(f"no rule for {part!r}")

    grammar.reply = write(term, "", final=True)
    return grammar.gbnf()


def _shared_loops(term: Term, min_uses: int) -> set[int]:
    """The ids of the parts that contain a loop and are used in several places, such as once per label."""
    uses: Counter[int] = Counter()
    loops: set[int] = set()

    def visit(part: Term) -> None:
        uses[id(part)] += 1
        if uses[id(part)] == 1:
            for child in (children := _children(part)):
                visit(child)
            if isinstance(part, _dsl().KleeneStar) or loops.intersection(map(id, children)):
                loops.add(id(part))

    visit(term)
    return {each for each in loops if uses[each] >= min_uses}


def _children(term: Term) -> Sequence[Term]:
    return [term.term] if hasattr(term, "term") else getattr(term, "terms", ())


def _dsl() -> Any:
    from outlines.types import dsl  # slow to import, and a free run never needs it

    return dsl
