"""Rewrites GBNF in llguidance's Lark notation.

llguidance has a converter, but it misreads \\u escapes, and it takes longer over a sentence's own grammar
than the model does over the reply.
"""

import json
import re
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

_SYMBOL = re.compile(
    r"""\s+ | \#.* | ("(?:[^"\\]|\\.)*+" | \[(?:[^\]\\]|\\.)*+\] | [\w-]+ | ::= | \{[\d, ]+\} | \S)""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))")
_CLASS_MEMBER = re.compile(_ESCAPE.pattern + r"|[^-]")
_NAME = re.compile(r"[\w-]+")
# Past this, llguidance may work for minutes before it gives up. A grounded grammar takes three a word.
_DEEPEST_RULE = 1600
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def to_lark(gbnf: str, opening: str = "") -> str:
    """`opening` may stand before what the grammar describes."""
    rules = _read_rules(gbnf)
    if "root" not in rules:
        raise ValueError("there is no rule named root")
    # llguidance compiles a rule with a name in capitals into one automaton, with no lexing inside it.
    regular = _regular(rules)
    names = {name: f"R{at}" if name in regular else f"r{at}" for at, name in enumerate(rules)}
    written = {symbol: _write(symbol, names) for symbol in set().union(*rules.values())}
    lines = (f"{names[name]}: {' '.join(map(written.__getitem__, body))}" for name, body in rules.items())
    before = f"{json.dumps(opening)}? " if opening else ""
    return "\n".join([f"start: {before}{names['root']}", *lines])


def _read_rules(gbnf: str) -> dict[str, list[str]]:
    symbols = list(filter(None, _SYMBOL.findall(gbnf)))
    starts = [at - 1 for at, symbol in enumerate(symbols) if symbol == "::="]
    if starts[:1] != [0]:
        raise ValueError("it must open with a rule: name ::= ...")
    ends = [*starts[1:], len(symbols)]
    return {symbols[start]: symbols[start + 2 : end] for start, end in zip(starts, ends, strict=True)}


def _regular(rules: dict[str, list[str]]) -> set[str]:
    """The rules that reach no recursion."""
    order = TopologicalSorter({name: rules.keys() & body for name, body in rules.items()})
    with suppress(CycleError):  # The sorter still yields all that no cycle blocks.
        order.prepare()
    regular: set[str] = set()
    for depth, ready in enumerate(iter(order.get_ready, ())):
        if depth > _DEEPEST_RULE:
            raise ValueError(f"its rules nest more than {_DEEPEST_RULE:,} deep. Is the sentence very long?")
        regular.update(ready)
        order.done(*ready)
    return regular


def _write(symbol: str, names: dict[str, str]) -> str:
    if symbol in names:
        return names[symbol]
    if _NAME.fullmatch(symbol):
        raise ValueError(f"there is no rule named {symbol}")
    if symbol in "()|*+?":
        return symbol
    if symbol == ".":
        return "/(?s:.)/"
    if len(symbol) == 1:
        raise ValueError(f"{symbol} is out of place or never closed")
    if symbol[0] == '"':
        return json.dumps(_ESCAPE.sub(_character, symbol[1:-1]), ensure_ascii=False).replace("\x7f", r"\x7f")
    if symbol[0] == "[":
        opening = "[^" if symbol[1] == "^" else "["
        members = _CLASS_MEMBER.sub(
            lambda found: rf"\x{{{ord(_character(found)):x}}}", symbol[len(opening) : -1]
        )
        return f"/{opening}{members}]/"
    return symbol.replace(" ", "")


def _character(found: re.Match[str]) -> str:
    if code := found[1] or found[2] or found[3]:
        return chr(min(int(code, 16), 0x110000))  # raises ValueError, where a larger number would overflow
    if found[4] and found[4].isalnum() and found[4] not in _CONTROLS:
        raise ValueError(f"{found[0]} is not an escape")
    return _CONTROLS.get(found[4], found[4]) if found[4] else found[0]
